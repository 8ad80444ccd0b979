"""Habits: the same thing, at the same size, at the same time of the day or week."""

from collections.abc import Sequence
from itertools import pairwise

from rbmwatch.clock import DAY, WEEK
from rbmwatch.detect import tuning
from rbmwatch.events import Alert
from rbmwatch.records import Habit
from rbmwatch.terms import Chart


def habits(alerts: Sequence[Alert]) -> list[tuple[Habit, list[Alert]]]:
    """Each with the alerts that showed it. A sensor with a confirmed fault of that size has no habit like it."""
    anomalies = sorted((alert for alert in alerts if alert.causes), key=lambda alert: alert.start)
    confirmed = [alert for alert in anomalies if alert.verdict == "confirmed"]
    waiting = [
        alert
        for alert in anomalies
        if alert.resolution == "recovered"
        and alert.verdict in (None, "learned")
        and alert.causes[0].chart is not Chart.FROZEN
        and not any(_same_size(alert, fault) for fault in confirmed)
    ]
    found = []
    while waiting:
        first, *waiting = waiting
        recent = [alert for alert in waiting if alert.start - first.start < 2 * tuning.MEMORY]
        alike = [first]
        for alert in recent:
            on_time = abs(_offset(alert, first, DAY)) <= tuning.CLOCK_SLACK and alert.start - alike[-1].start > DAY / 2
            if on_time and all(_same_size(alert, other) for other in alike):
                alike.append(alert)
        if len(alike) >= tuning.HABIT_COUNT and (habit := _habit(alike)):
            found.append((habit, alike))
            waiting = [alert for alert in waiting if alert not in alike]
    return found


def _habit(alike: list[Alert]) -> Habit | None:
    first = alike[0]
    period = WEEK if all(abs(_offset(alert, first, WEEK)) <= tuning.CLOCK_SLACK for alert in alike) else DAY
    # A fault that comes back now and then may well do so at the same hour. A habit keeps to its rhythm.
    gaps = sorted(later.start - earlier.start for earlier, later in pairwise(alike))
    if gaps[tuning.HABIT_COUNT - 2] > (1.5 * WEEK if period == WEEK else 4.5 * DAY):
        return None
    offsets = [_offset(alert, first, period) for alert in alike]
    start = min(offsets) - tuning.CLOCK_SLACK
    end = max(offset + (alert.end or 0.0) - alert.start for offset, alert in zip(offsets, alike, strict=True))
    misses = {cause.key: cause.miss for alert in alike for cause in alert.causes}
    length = end + tuning.CLOCK_SLACK - start
    return (
        Habit(period, (first.start + start) % period, length, tuple(misses.items())) if length < 0.8 * period else None
    )


def _offset(alert: Alert, first: Alert, period: float) -> float:
    return (alert.start - first.start + period / 2) % period - period / 2


def _same_size(one: Alert, other: Alert) -> bool:
    """Whether the sensor that either names first is about as far off in the other."""
    for alert, peer in ((one, other), (other, one)):
        lead = alert.causes[0]
        for cause in peer.causes:
            if (
                cause.sensor == lead.sensor
                and lead.miss
                and 1 / tuning.HABIT_SIZE <= cause.miss / lead.miss <= tuning.HABIT_SIZE
            ):
                return True
    return False
