"""From raw values to the machine's visible units: each sensor's level and recent change, and the clock."""

from typing import Any

import numpy as np

from rbmwatch.clock import DAY, WEEK
from rbmwatch.jit import kernel
from rbmwatch.rbm.units import F32, F64, Flags, Records
from rbmwatch.terms import Chart, SensorKind

TOTAL, DIRECTION, SWITCH = int(SensorKind.TOTAL), int(SensorKind.DIRECTION), int(SensorKind.SWITCH)
RECENT = 5  # values whose median is a sensor's recent past
LARGEST = 1e150  # squares of this are still finite
FARTHEST = 1e4  # in standard deviations; the machine's float32 sums stay finite
CLOCK_PERIODS = (DAY, DAY / 2, WEEK, WEEK / 2)  # each gives two visible units
# The ends of integer ranges and of float32, as registers are commonly scaled.
_CODES = np.outer(
    2.0 ** np.array([15, 16, 31, 32, 63, 64, 128]), [10, 1, 0.1, 0.01, 1e-3, 1e-4, 1 / 16, 1 / 256]
).ravel()

# What training learned about one sensor. This is part of the model file's format.
PROFILE = np.dtype(
    [
        ("centre", "<f8"),
        ("scale", "<f8"),
        ("change_scale", "<f8"),
        ("low", "<f8"),
        ("high", "<f8"),
        ("rest", "<f8"),  # here, as at either end of its range, it may stand still without being frozen
        ("gap", "<f8"),  # seconds without a value after which its past says nothing
        ("on_above", "<f8"),
        ("resolution", "<f8"),  # its least step, in `scale`
        ("kind", "<i4"),
        ("lively", "<i4"),  # whether it moves so often that standing still means something
        ("usual_residual", "<f4"),
        ("usual_innovation", "<f4"),
        ("usual_others", "<f4"),  # the reconstruction error of a reading without this sensor
        ("usual_jitter", "<f4"),
        ("cycle", "<f4"),  # a switch's usual seconds from start to start
        ("run", "<f4"),  # and from start to stop
        ("duty", "<f4", 24),  # its share of time on, in each hour of the day
    ]
)

# What is remembered of one sensor's values. It is in real units, so that it outlasts a change of model.
PAST = np.dtype(
    [
        ("time", "f8"),
        ("total", "f8"),
        ("recent", "f8", RECENT),  # newest first
        ("known", "i4"),  # how many of those are real
        ("kind", "i4"),
    ],
    align=True,
)

# One sensor in one reading.
CELL = np.dtype(
    [
        ("raw", "f8"),
        ("value", "f8"),  # a total's rate; NaN where it is missing
        ("elapsed", "f8"),  # seconds since its last value, or 0 after a gap
        ("z", "f4"),
        ("change", "f4"),  # from its recent past, in `change_scale`; NaN without one
        ("jitter", "f4"),  # zero unless it has just turned round
        ("mean", "f4"),  # conditional on the others, like `z`
        ("miss", "f4"),  # z less that mean
        ("residual", "f4"),  # the same in conditional standard deviations
        ("innovation", "f4"),  # likewise, given its recent past too
        ("jump", "f4"),  # the innovation, like `z`
        ("others", "f4"),
        ("lost", "f4"),  # the share of what informs it that is missing
        ("trust", "f4"),  # 1 where the other sensors are as usual, and less where they are not
        ("score", "f4"),
        ("chart", "i4"),  # the one that gives that score
        ("inputs", "f4", len(Chart)),
        ("is_code", "?"),
        ("moved", "?"),
        ("masked", "?"),
    ],
    align=True,
)


@kernel(allocates=False)
def is_range_end(value: float) -> bool:
    found = False
    for k in range(len(_CODES)):
        found |= abs(abs(value) - _CODES[k]) < 7e-5 * _CODES[k]
    return found


@kernel(inline=True, allocates=False)
def wrapped(degrees: float) -> float:
    return (degrees + 180) % 360 - 180


@kernel(inline=True, allocates=False)
def _median3(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@kernel(inline=True, allocates=False)
def _median5(a: float, b: float, c: float, d: float, e: float) -> float:
    return _median3(e, max(min(a, b), min(c, d)), min(max(a, b), max(c, d)))


@kernel()
def running_median(values: F64) -> F64:
    """Of each five neighbours, so that glitches of one or two values vanish."""
    medians = np.empty(len(values) - 4)
    for n in range(len(medians)):
        medians[n] = _median5(values[n], values[n + 1], values[n + 2], values[n + 3], values[n + 4])
    return medians


@kernel(inline=True, allocates=False)
def _scaled(difference: float, scale: float) -> float:
    return min(max(difference / scale, -FARTHEST), FARTHEST)


@kernel(inline=True, allocates=False)
def _since(profile: Any, past: Any, value: float, back: int) -> float:
    difference = float(value - past.recent[back])
    return wrapped(difference) if profile.kind == DIRECTION else difference


@kernel(allocates=False)
def observe(time: float, raw: float, profile: Any, past: Any, cell: Any) -> None:
    """Fill in what a cell knows before the machine is asked, and remember the value."""
    cell.raw = raw
    cell.value = cell.z = cell.change = np.nan
    cell.is_code = cell.moved = False
    known, past.known = past.known, min(past.known, 1)  # a past with a hole would lag behind those of the others
    if not (np.isfinite(raw) and np.isfinite(time)):
        return
    value = min(max(raw, -LARGEST), LARGEST)
    elapsed = time - past.time
    follows = 0 <= elapsed <= profile.gap
    if profile.kind == TOTAL:
        value = min((value - past.total) / elapsed, LARGEST) if elapsed > 0 else -1.0
    extent = profile.high - profile.low
    if not profile.low - extent <= value <= profile.high + extent and is_range_end(raw):
        cell.is_code = True
        return
    past.known = known if follows else 0
    past.time = time
    if profile.kind == TOTAL:
        past.total = min(max(raw, -LARGEST), LARGEST)
        if not follows or value < 0:  # a reset, a wrap or a dip says nothing of the rate
            past.known = min(past.known, 1)
            return
    elif profile.kind == DIRECTION:
        value = profile.centre + wrapped(value - profile.centre)
    cell.value = value
    cell.elapsed = elapsed if past.known else 0.0
    cell.z = _scaled(value - profile.centre, profile.scale)
    cell.moved = not past.known or value != past.recent[0]
    if past.known == RECENT:
        a, b, c = _since(profile, past, value, 0), _since(profile, past, value, 1), _since(profile, past, value, 2)
        d, e = _since(profile, past, value, 3), _since(profile, past, value, 4)
        cell.change = _scaled(_median5(a, b, c, d, e), profile.change_scale)
        cell.jitter = _scaled(abs(a - _median3(0.0, a, b)), profile.scale)
    for back in range(RECENT - 1, 0, -1):
        past.recent[back] = past.recent[back - 1]
    past.recent[0] = value
    past.known = min(past.known + 1, RECENT)


@kernel(fast=True, allocates=False)
def set_clock(time: float, units: F32) -> None:
    for k in range(len(units) // 2):
        turns = time / CLOCK_PERIODS[k] if np.isfinite(time) else 0.0
        angle = np.float32(2 * np.pi * (turns - np.floor(turns)))
        units[2 * k] = np.float32(2**0.5) * np.sin(angle)
        units[2 * k + 1] = np.float32(2**0.5) * np.cos(angle)


@kernel(allocates=False)
def set_clocks(times: F64, units: F32) -> None:
    for n in range(len(times)):
        set_clock(times[n], units[n])


@kernel(allocates=False)
def _observe_rows(
    times: F64, values: F64, rows: Any, profiles: Records, slack: float, pasts: Records, cell: Records, out: F64
) -> None:
    for i in range(len(profiles)):
        reached = -1
        for n in range(len(rows)):
            first = max(rows[n] - RECENT - 1, 0)
            if first > reached + 1:
                pasts[i].time = -np.inf
            for row in range(max(first, reached + 1), rows[n] + 1):
                observe(times[row], values[row, i], profiles[i], pasts[i], cell[0])
                low, high = profiles[i].low, profiles[i].high
                if cell[0].value < low - slack * (high - low) or cell[0].value > high + slack * (high - low):
                    cell[0].value = cell[0].change = np.nan
                    pasts[i].known = 0
            reached = rows[n]
            out[0, n, i] = cell[0].value
            out[1, n, i] = cell[0].change * profiles[i].change_scale
            out[2, n, i] = cell[0].jitter if cell[0].change == cell[0].change else np.nan


def observed(times: F64, values: F64, profiles: Records, rows: Any = None, slack: float = np.inf) -> F64:
    """The values, changes and jitters of some ascending rows of a history. The first two are in real units.

    A value is missing if it lies outside its range by more than `slack` times the range's extent.
    """
    rows = np.arange(len(times)) if rows is None else rows
    out = np.empty((3, len(rows), len(profiles)))
    pasts = np.zeros(len(profiles), PAST)
    pasts["time"] = -np.inf
    _observe_rows(times, values, rows, np.array(profiles), slack, pasts, np.zeros(1, CELL), out)
    return out


@kernel(allocates=False)
def mark_range_ends(values: F64, marks: Flags) -> None:
    for n in range(len(values)):
        marks[n] = is_range_end(values[n])
