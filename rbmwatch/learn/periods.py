"""What alerts, verdicts, habits and maintenance say about an asset's history."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rbmwatch.alerts.incidents import EXCUSED_FOR, open_causes
from rbmwatch.clock import DAY
from rbmwatch.detect import Label, Period, tuning
from rbmwatch.events import Alert, Cause
from rbmwatch.records import AssetRecord, Habit, Marked
from rbmwatch.rows import Floats
from rbmwatch.terms import Chart

_MOST_TEACHABLE = 24
_LONGEST_STEP = tuning.PATIENCE / 10  # so that no fewer than ten readings show a change to last


def is_gross(cause: Cause) -> bool:
    """A dead sensor, or one that stays several times past its threshold while the others are as usual."""
    return cause.chart >= Chart.FROZEN or (cause.size >= tuning.GROSS and _is_own_doing(cause))


def is_doubtful(alert: Alert) -> bool:
    """Of an anomaly that has ended: it was not far past its threshold. On strange ground it may go further."""
    return alert.resolution == "recovered" and not any(map(_was_clear, alert.causes))


def _was_clear(cause: Cause) -> bool:
    dead = cause.chart >= Chart.FROZEN and not cause.whole
    return dead or cause.peak >= (tuning.MARGINAL if _is_own_doing(cause) else tuning.GROSS)


def _is_own_doing(cause: Cause) -> bool:
    return not cause.whole and cause.trust >= tuning.FAMILIAR


def patience(alert: Alert, covered: float) -> float:
    """How long a small change must last to be learned. A model of an hour waits no longer than that."""
    return tuning.PATIENCE if alert.severity == "warning" else min(covered, tuning.PATIENCE)


def outlasting(alert: Alert, times: Floats, covered: float) -> list[Cause]:
    """The causes of an open anomaly that are now to be learned. It has lasted only while there were readings."""
    if alert.end is not None or alert.verdict == "confirmed":
        return []
    steps = np.diff(times[times.searchsorted(alert.start) :], prepend=alert.start)
    if steps.clip(max=_LONGEST_STEP).sum() < patience(alert, covered):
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
    if alert.verdict == "confirmed" or (cut_short and not alert.verdict):
        label = Label.FAULT
        if cut_short or cause.learned:  # it may have gone on, unseen, until somebody said otherwise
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


def with_marks(found: Iterable[Period], record: AssetRecord) -> list[Period]:
    """What people have said of the history goes over what its alerts say."""
    result = [*found, *(Period(start, end, Label.FAULT) for start, end in record.maintenance)]
    if record.silenced_until:
        result[-1] = result[-1]._replace(end=math.inf)
    for mark in record.marks:
        if mark.label == "normal":
            result = [part for period in result for part in _outside(period, mark)]
            result.append(Period(mark.start, mark.end, Label.NORMAL))
        elif mark.label != "relearn":
            result.append(Period(mark.start, mark.end, Label.FAULT, mark.sensor))
    return result


def _outside(period: Period, mark: Marked) -> list[Period]:
    before = period._replace(end=min(period.end, math.nextafter(mark.start, -math.inf)))
    after = period._replace(start=max(period.start, math.nextafter(mark.end, math.inf)))
    return [part for part in (before, after) if part.start <= part.end]


def is_void(alert: Alert, marks: Sequence[Marked]) -> bool:
    """Whether it was raised against a normal that no longer counts, and nobody has judged it."""
    return alert.verdict in (None, "learned") and any(
        mark.label == "relearn"
        and (alert.model_version or 0) <= mark.version
        and (alert.end or math.inf) >= mark.start
        and any(mark.sensor in (None, cause.sensor) for cause in alert.causes)
        for mark in marks
    )


def fresh_starts(marks: Sequence[Marked]) -> dict[str | None, float]:
    """From when the readings of a sensor count; under None, those of the whole asset."""
    return {mark.sensor: mark.start for mark in marks if mark.label == "relearn"}


def replaced_sensors(record: AssetRecord) -> set[str | None]:
    """Those whose fresh start the model at work does not know of."""
    version = record.model_version or 0
    return {mark.sensor for mark in record.marks if mark.label == "relearn" and version <= mark.version}


def of_habits(habits: Sequence[Habit], first: float, last: float) -> Iterator[Period]:
    """A habit is normal at its own time only, so the model must not learn it."""
    for habit in habits:
        for turn in range(
            int((max(first, last - 400 * DAY) - habit.phase) // habit.period),
            int((last - habit.phase) // habit.period) + 1,
        ):
            start = habit.phase + turn * habit.period
            yield from (Period(start, start + habit.length, Label.FAULT, sensor) for sensor, _ in habit.misses)


def teachable(alerts: Sequence[Alert], marks: Sequence[Marked]) -> list[tuple[float, float]]:
    """The spans that a training must see, however thinly it samples the rest. `alerts` are newest first."""
    accepted = [
        (alert.start, (alert.end or alert.start) + EXCUSED_FOR * (alert.resolution == "accepted"))
        for alert in alerts
        if alert.kind == "anomaly" and alert.verdict == "accepted"
    ]
    marked = [(mark.start, mark.end) for mark in reversed(marks) if mark.label == "normal"]
    return accepted[:_MOST_TEACHABLE] + marked[:_MOST_TEACHABLE]
