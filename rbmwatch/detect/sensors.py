"""The survey of a history: which columns can be judged, what each is, and how it is scaled."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rbmwatch.detect import kinds, tuning
from rbmwatch.detect.history import Period, masked, trusted_rows
from rbmwatch.detect.inputs import LARGEST, PROFILE, observed, running_median
from rbmwatch.detect.model import Model
from rbmwatch.rbm.units import F64, Flags, Records
from rbmwatch.rows import spans
from rbmwatch.terms import SensorKind

LEAST_VALUES = 20
_GAP_INTERVALS = 10
_HANDFUL = 3


class Survey(NamedTuple):
    sensors: tuple[str, ...]
    profiles: Records
    states: dict[str, tuple[float, ...]]
    left_out: dict[str, str]


class _LeftOut(Exception):
    pass


def applying(periods: Sequence[Period], taken_for: Mapping[str, SensorKind]) -> list[Period]:
    """Without the labels that were given while a sensor was taken for another quantity."""
    return [p for p in periods if p.kind is None or p.kind.quantity is taken_for.get(p.sensor or "", p.kind).quantity]


def survey(
    times: F64,
    values: F64,
    names: Sequence[str],
    periods: Sequence[Period],
    given: Mapping[str, SensorKind],
    previous: Model | None,
) -> Survey:
    """A sensor of the previous model that has too few values left to learn from keeps its profile."""
    before = previous.kinds if previous else {}
    profiles, trusted = np.zeros(len(names), PROFILE), trusted_rows(times, periods)
    states, left_out = {}, {}
    for i, name in enumerate(names):
        try:
            column = _identify(times, values[:, i], profiles[i], given.get(name), before.get(name))
            labels = applying(periods, {name: SensorKind(profiles[i]["kind"])})
            column = masked(times, column[:, None], [name], labels)
            states[name] = _describe(times, column, trusted, profiles[i : i + 1], given.get(name))
        except _LeftOut as reason:
            if previous and name in before:
                profiles[i], states[name] = (
                    previous.profiles[previous.sensors.index(name)],
                    previous.states.get(name, ()),
                )
            else:
                left_out[name] = str(reason)
    kept = [i for i, name in enumerate(names) if name not in left_out]
    return Survey(tuple(names[i] for i in kept), profiles[kept], {k: v for k, v in states.items() if v}, left_out)


def _enough(count: int) -> None:
    if count < LEAST_VALUES:
        raise _LeftOut(f"it has {count} values, and needs {LEAST_VALUES}")


def _identify(times: F64, raw: F64, profile: Records, given: SensorKind | None, before: SensorKind | None) -> F64:
    """Set what `observe` must know to read the column at all. Returns it without its error codes."""
    rows = np.flatnonzero(np.isfinite(raw))
    rows = rows[~kinds.error_codes(raw[rows].clip(-LARGEST, LARGEST))]
    _enough(len(rows))
    seen, column = raw[rows].clip(-LARGEST, LARGEST), np.full(len(raw), np.nan)
    column[rows] = seen
    if kinds.is_clock(times[rows], seen):
        raise _LeftOut("it is the date or the time")
    intervals = np.diff(times[rows])
    intervals = np.sort(intervals[intervals > 0][:: len(rows) // 2048 + 1]) if (intervals > 0).any() else np.ones(1)
    profile["gap"] = max(_GAP_INTERVALS * intervals[len(intervals) // 2], 3 * intervals[len(intervals) * 19 // 20])
    profile["kind"] = kinds.quantity(seen, before) if given is None else given.quantity
    profile["scale"] = profile["change_scale"] = profile["cycle"] = 1
    profile["low"], profile["high"] = -LARGEST, LARGEST
    if profile["kind"] == SensorKind.DIRECTION:
        profile["centre"] = np.angle(np.exp(1j * np.radians(seen)).mean(), deg=True) % 360
    return column


def _describe(
    times: F64, column: F64, trusted: Flags, profiles: Records, given: SensorKind | None
) -> tuple[float, ...]:
    """Fill in the one profile's range, scales and timing. Returns its states, if it has any."""
    profile = profiles[0]
    values = observed(times, column, profiles)[0, :, 0]
    rows = np.flatnonzero(np.isfinite(values))
    _enough(len(rows))
    rows = rows[~_wild(values[rows], trusted[rows])]
    seen = values[rows]
    levels, counts = np.unique(seen, return_counts=True)
    profile["low"], profile["high"] = levels[0], levels[-1]
    profile["rest"] = levels[counts.argmax()] if counts.max() > len(seen) / 20 else levels[0]
    centre, extent = seen.mean(), levels[-1] - levels[0]
    scale = extent * np.std((seen - centre) / extent) if extent > 1e-300 else 0.0
    if extent <= abs(centre) * (0.01 if len(levels) <= 2 else 1e-13) or not scale:
        # A constant, or one that flickers in its last digit. The detector notices about a hundredth of a scale,
        # so this one is reported when it moves by some 5%, or at all if it was zero.
        scale = max(5 * abs(centre), 1e-9)
    elif len(levels) > 2:
        profile["resolution"] = np.diff(levels).min() / scale
    profile["scale"] = scale
    if profile["kind"] != SensorKind.DIRECTION:
        profile["centre"] = centre
    _, changes, jitters = observed(times, column, profiles, slack=0.5)[:, rows, 0]
    changes, jitters = (part[np.isfinite(part)] for part in (changes / scale, jitters))
    profile["change_scale"] = scale * np.sqrt(np.sum(changes.clip(-10, 10) ** 2) / max(len(changes), 1) + 0.02**2)
    profile["usual_jitter"] = np.sqrt(jitters.clip(max=4)).sum() / max(len(jitters), 1)
    free = (seen != levels[0]) & (seen != levels[-1]) & (seen != profile["rest"])
    moves = np.count_nonzero(free[1:] & (seen[1:] != seen[:-1]))
    profile["lively"] = moves > max(50, free.sum() / 10)
    if profile["kind"] != SensorKind.LEVEL or given is SensorKind.LEVEL:
        return ()
    states = tuple(levels[:64].tolist()) if given is SensorKind.STATE else kinds.states(levels)
    if given is not SensorKind.STATE and kinds.time_switch(times[rows], seen, profile, given is SensorKind.SWITCH):
        profile["kind"] = SensorKind.SWITCH
    elif len(states) > 1 or given is SensorKind.STATE:
        profile["kind"] = SensorKind.STATE
    return states


def _wild(seen: F64, trusted: Flags) -> Flags:
    """Values that must not set a sensor's scale: lone ones outside its sustained range, and a few far-off bursts."""
    sustained = running_median(np.pad(seen, 2, "reflect"))
    low, high = np.quantile(sustained[:: len(seen) // 4096 + 1], [0.05, 0.95])
    far = np.abs(sustained - (low + high) / 2) > tuning.WILD * (high - low)
    if high == low:  # an idle machine reads exactly the same, and all that it does is far from that
        far[:] = False
    bursts = spans(far)
    for start, end in bursts:
        brief = end - start < tuning.SAME_CAUSE
        few = len(bursts) <= _HANDFUL or (brief and far.mean() < 0.003)
        far[start:end] &= few and (brief or not trusted[start:end].any())
    low, high = sustained[~far].min(), sustained[~far].max()
    return np.asarray((np.abs(seen - (low + high) / 2) > high - low) & (high > low))


def outside(values: F64, profiles: Records, by: float) -> Flags:
    """Which observed values lie outside their sensor's range by more than so many times its extent."""
    slack = by * (profiles["high"] - profiles["low"])
    return np.asarray((values < profiles["low"] - slack) | (values > profiles["high"] + slack))
