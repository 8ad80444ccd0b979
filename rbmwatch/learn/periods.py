"""What alerts, verdicts, habits and maintenance say about an asset's history."""

import math
from collections.abc import Iterator, Sequence

from rbmwatch.alerts.incidents import EXCUSED_FOR, open_causes
from rbmwatch.clock import DAY
from rbmwatch.detect import Label, Period, tuning
from rbmwatch.events import Alert, Cause
from rbmwatch.records import Habit
from rbmwatch.terms import Chart

_MOST_TEACHABLE = 24


def is_gross(cause: Cause) -> bool:
    """A dead sensor, or one that stays several times past its threshold while the others are as usual."""
    return cause.chart >= Chart.FROZEN or (cause.size >= tuning.GROSS and _is_own_doing(cause))


def is_doubtful(alert: Alert) -> bool:
    """Of an anomaly that has ended: it barely passed its threshold, or the machine was on strange ground."""
    return alert.resolution == "recovered" and not any(map(_was_clear, alert.causes))


def _was_clear(cause: Cause) -> bool:
    if cause.whole:
        return cause.peak >= tuning.GROSS
    return cause.chart >= Chart.FROZEN or (cause.peak >= tuning.MARGINAL and _is_own_doing(cause))


def _is_own_doing(cause: Cause) -> bool:
    return not cause.whole and cause.trust >= tuning.FAMILIAR


def patience(alert: Alert, covered: float) -> float:
    """How long a small change must last to be learned. A model of an hour waits no longer than that."""
    return tuning.PATIENCE if alert.severity == "warning" else min(covered, tuning.PATIENCE)


def outlasting(alert: Alert, now: float, covered: float) -> list[Cause]:
    """The causes of an open anomaly that are now to be learned."""
    if alert.end is not None or alert.verdict == "confirmed" or now - alert.start < patience(alert, covered):
        return []
    young = alert.severity == "info"
    return [cause for cause in alert.causes if cause.end is None and (young or not is_gross(cause))]


def was_learned(alert: Alert) -> bool:
    """Whether any of it may have gone into a model."""
    lasting = alert.kind == "drift" or any(cause.learned or cause.early for cause in alert.causes)
    return lasting or alert.verdict in ("accepted", "learned") or alert.severity == "info" or is_doubtful(alert)


def periods(alerts: Sequence[Alert], now: float) -> Iterator[Period]:
    successors = {
        (cause.key, cause.onset): alert
        for alert in sorted(alerts, key=lambda a: a.generation)
        for cause in alert.causes
    }
    firing = {cause.sensor for alert in alerts for cause in open_causes(alert)}
    for alert in alerts:
        end = math.inf if alert.end is None else alert.end
        if alert.causes:
            yield from (
                period
                for cause in alert.causes
                if successors[cause.key, cause.onset] is alert and (period := _of_cause(alert, cause, now, firing))
            )
        elif alert.kind == "anomaly" and alert.verdict in ("accepted", "learned"):
            yield Period(alert.start, end, Label.NORMAL)
        elif alert.kind == "anomaly" and (alert.verdict or alert.severity == "warning"):
            yield Period(alert.start, end, Label.FAULT)  # of a file's labels, or of format 1
        elif alert.kind == "limit" and alert.verdict != "accepted":
            yield Period(alert.start, end, Label.FAULT, alert.sensor)
        elif alert.kind == "drift" and alert.verdict == "confirmed":
            yield Period(alert.start - tuning.DRIFT_SPAN, min(end, alert.judged or end), Label.FAULT, alert.sensor)


def _of_cause(alert: Alert, cause: Cause, now: float, firing: set[str]) -> Period | None:
    end = math.inf if cause.end is None else cause.end
    cut_short = end == alert.end and alert.resolution == "accepted"
    # While its like is firing it stays out, or that alert would end for no better reason than having been learned.
    came_and_went = cause.early and alert.resolution in ("recovered", "removed") and cause.sensor not in firing
    if alert.verdict == "confirmed":
        label = Label.FAULT
        if cut_short or cause.learned:  # it may have gone on, unseen, until it was confirmed
            end = max(end, alert.judged or end)
    elif alert.verdict == "accepted":
        label, end = Label.NORMAL, end + EXCUSED_FOR * cut_short
    elif cause.learned or _went_with_learned(alert, cause) or came_and_went:
        if now - end > tuning.MEMORY:
            return None  # by now it is either common, or need not be stressed
        label = Label.NORMAL
    elif is_doubtful(alert):
        return None
    else:
        label = Label.FAULT
    # One cause of several excursions has probably disturbed other sensors too. A short one is left out whole.
    spread = label is Label.FAULT and len(alert.causes) > 1 and end - cause.onset < tuning.PATIENCE
    return Period(cause.onset, end, label, None if spread else cause.key, None if spread else cause.kind)


def _went_with_learned(alert: Alert, cause: Cause) -> bool:
    return cause.end is not None and cause.peak < tuning.GROSS and any(other.learned for other in alert.causes)


def of_habits(habits: Sequence[Habit], first: float, last: float) -> Iterator[Period]:
    """A habit is normal at its own time only, so the model must not learn it."""
    for habit in habits:
        for turn in range(
            int((max(first, last - 400 * DAY) - habit.phase) // habit.period),
            int((last - habit.phase) // habit.period) + 1,
        ):
            start = habit.phase + turn * habit.period
            yield from (Period(start, start + habit.length, Label.FAULT, sensor) for sensor, _ in habit.misses)


def teachable(alerts: Sequence[Alert]) -> list[tuple[float, float]]:
    """The spans that a training must see, however thinly it samples the rest. `alerts` are newest first."""
    accepted = [a for a in alerts if a.kind == "anomaly" and a.verdict == "accepted"]
    return [
        (alert.start, (alert.end or alert.start) + EXCUSED_FOR * (alert.resolution == "accepted"))
        for alert in accepted[:_MOST_TEACHABLE]
    ]
