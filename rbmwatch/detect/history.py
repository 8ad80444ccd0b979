"""A history as training reads it: labelled periods, and which rows are drawn."""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from rbmwatch.clock import DAY
from rbmwatch.detect import tuning
from rbmwatch.rbm.units import F64, Flags, Ints
from rbmwatch.rows import ages
from rbmwatch.terms import SensorKind

_MOST_CANDIDATES = 8192


class Label(Enum):
    NORMAL = "normal"  # learned however rare it is, and kept under the thresholds
    FAULT = "fault"  # left out


class Period(NamedTuple):
    start: float
    end: float
    label: Label
    sensor: str | None = None  # all of them, if None
    kind: SensorKind | None = None  # what the sensor was taken for; a label given under a mistake does not count

    def rows(self, times: F64) -> slice:
        return slice(times.searchsorted(self.start), times.searchsorted(self.end, "right"))


def masked(times: F64, values: F64, names: Sequence[str], periods: Iterable[Period]) -> F64:
    """The values, with those that are not to be learned missing."""
    result, columns = values.copy(), {name: column for column, name in enumerate(names)}
    for period in periods:
        if period.label is Label.FAULT and (period.sensor is None or period.sensor in columns):
            result[period.rows(times), slice(None) if period.sensor is None else columns[period.sensor]] = np.nan
    return result


def trusted_rows(times: F64, periods: Iterable[Period]) -> Flags:
    trusted = np.zeros(len(times), bool)
    for period in periods:
        if period.label is Label.NORMAL:
            trusted[period.rows(times)] = True
    return trusted


def draw_rows(times: F64, usable: Flags, trusted: Flags, count: int, rng: np.random.Generator) -> Ints:
    """So many ascending rows, with repeats. Recent days weigh more, and a day no more for having been read faster."""
    candidates = np.flatnonzero(usable)
    if len(candidates) > _MOST_CANDIDATES:
        candidates = candidates[_systematic(np.ones(len(candidates)), _MOST_CANDIDATES, rng)]
    age = ages(times[candidates])
    day = (age / DAY).astype(np.int64)
    per_day = np.bincount(day)
    weights = (np.exp(-age / tuning.MEMORY) + tuning.OLD_WEIGHT) / np.maximum(per_day[day], per_day.mean())
    sure = np.flatnonzero(trusted & usable)
    extra = int(tuning.TRUSTED_SHARE * count) if len(sure) else 0
    rows = candidates[_systematic(weights, count - extra, rng)]
    return np.sort(np.concatenate([rows, rng.choice(sure, extra)])) if extra else rows


def _systematic(weights: F64, count: int, rng: np.random.Generator) -> Ints:
    """Stratified sampling: one draw from each of `count` equal parts of the total weight."""
    total = weights.cumsum()
    drawn: Ints = total.searchsorted((np.arange(count) + rng.random(count)) * (total[-1] / count))
    return drawn.clip(max=len(weights) - 1)


def stretches(count: int, most: int) -> Flags:
    """About `most` of so many rows, in 64 stretches, since charts build over neighbouring rows."""
    part, position = np.divmod(np.arange(count)[::-1] * 64 / count, 1)
    share = min(most / count, 1)
    # Evenly spaced stretches could all fall at one time of day, so each is moved on by the golden ratio.
    start = part * 0.618034 % 1 * (1 - share)
    return np.asarray((start <= position) & (position < start + share))
