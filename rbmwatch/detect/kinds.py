"""What kind of sensor a column of values comes from. Names play no part."""

import numpy as np

from rbmwatch.clock import DAY, HOUR
from rbmwatch.detect.inputs import mark_range_ends
from rbmwatch.rbm.units import F64, Flags, Records
from rbmwatch.terms import SensorKind

MOST_STATES = 8


def is_clock(times: F64, seen: F64) -> bool:
    """Its first and last values are their own time, to a day or two, as an epoch or as YYYYMMDD."""
    times, seen = times[[0, -1], None], seen[[0, -1], None]
    if not (1e8 < times.min() <= times.max() < 1e10 and seen.min() > 1e7):
        return False
    days = (times // DAY + [-1, 0, 1]).astype("datetime64[D]")
    dates = np.strings.replace(days.astype(str), "-", "").astype(float)
    return bool(((seen == dates) | (np.abs(seen / [1, 1e3, 1e6] - times) < DAY)).any(axis=1).all())


def error_codes(seen: F64) -> Flags:
    """The ends of integer ranges, where they lie far outside the other values."""
    ends = np.zeros(len(seen), bool)
    large = np.flatnonzero(np.abs(seen) > 3)
    marks = np.zeros(len(large), bool)
    mark_range_ends(seen[large], marks)
    ends[large] = marks
    if ends.all() or not ends.any():
        return ends & (np.abs(seen) > 3000)
    low, high = seen[~ends].min(), seen[~ends].max()
    return np.asarray(ends & ((seen < 2 * low - high) | (seen > 2 * high - low)))


def quantity(seen: F64, before: SensorKind | None) -> SensorKind:
    """A total, a direction or a level. What was recognised once needs less to be recognised again."""
    steps = np.diff(seen)
    rises, falls = steps > 0, steps < 0
    strictness = 3 if before is SensorKind.TOTAL else 8
    # A total falls all at once, when it is reset, wraps or dips. A level that fills slowly also empties slowly.
    slides = np.count_nonzero(falls[1:] & falls[:-1])
    if seen.min() >= 0 and rises.sum() >= max(2 + strictness * falls.sum(), 6 * strictness * slides):
        return SensorKind.TOTAL
    if seen.min() >= 0 and 300 < seen.max() <= 360:
        crossings = np.abs(steps) > 300
        beyond = np.minimum(seen[1:], seen[:-1])[crossings]
        # A switch from 0 to 350 W jumps as far, but always to the same place.
        lands_anywhere = len(np.unique(beyond)) > min(len(beyond) // 2, 4)
        usual = np.sqrt(np.mean(steps[~crossings] ** 2)) if not crossings.all() else 0.0
        smooth = crossings.sum() >= 2 and np.median(360 - np.abs(steps[crossings])) < 3 * usual
        if before is SensorKind.DIRECTION or (smooth and lands_anywhere):
            return SensorKind.DIRECTION
    return SensorKind.LEVEL


def states(levels: F64) -> tuple[float, ...]:
    """The values of a sensor that takes only a few whole numbers, unless they are a rounded measurement."""
    if len(levels) > MOST_STATES or (levels % 1).any():
        return ()
    rounded = np.ptp(levels) == len(levels) - 1 and not 0 <= levels[0] <= 1
    return () if rounded else tuple(levels.tolist())


def time_switch(times: F64, seen: F64, profile: Records, forced: bool) -> bool:
    """If the values go on and off often enough to have a timing, note that in the profile."""
    low, extent = profile["low"], profile["high"] - profile["low"]
    on = seen > low + 0.3 * extent
    starts = np.flatnonzero(on[1:] & ~on[:-1]) + 1
    if len(starts) < (3 if forced else 6):
        return False
    cycle = float(np.median(np.diff(times[starts])))
    between = np.count_nonzero(np.abs(seen - low - 0.3 * extent) < 0.15 * extent)
    two_states = between < 0.1 * min(on.sum(), (~on).sum()) and abs(low) <= extent / 3
    if cycle <= 0 or not (forced or (two_states and cycle <= DAY / 2 and len(starts) < 0.75 * on.sum())):
        return False
    hours = (times / HOUR % 24).astype(int) % 24
    # Hours that have hardly been seen are taken to be like the rest.
    prior = cycle / 4 / max(float(np.median(np.diff(times))), 1e-3)
    profile["duty"] = (np.bincount(hours, on, 24) + prior * on.mean()) / (np.bincount(hours, minlength=24) + prior)
    profile["on_above"], profile["cycle"] = low + 0.3 * extent, cycle
    profile["run"] = on.sum() / len(starts) * np.median(np.diff(times))
    return True
