"""Drift: how the last day looks to an earlier model, which has not learned what the later ones have."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rbmwatch.clock import DAY
from rbmwatch.detect import Bank, Model, tuning, watch
from rbmwatch.detect.history import stretches
from rbmwatch.rbm.units import F32, F64, Ints
from rbmwatch.terms import Chart

_MOST_ROWS = 8192
_LEAST_ROWS = 12
_DAYS = round(tuning.DRIFT_SPAN / DAY)
_FILLED = 2 * tuning.CHARTS[Chart.CREEP].span  # values; after fewer, a low chart does not mean a recovery


class Departure(NamedTuple):
    """How far one sensor is from a reference."""

    score: float  # that it reached on each of the last days
    lately: float  # the highest of the last day
    chart: Chart
    observed: float
    expected: float
    alone: bool  # the reference knows this sensor well, and the rest of the reading, so it is no new season


class Comparison(NamedTuple):
    departures: dict[str, Departure]
    familiar: bool


def last_days(times: F64) -> slice:
    return slice(
        min(int(times.searchsorted(times[-1] - tuning.DRIFT_SPAN)), max(len(times) - 2 * _LEAST_ROWS, 0)), None
    )


def compare(
    reference: Model,
    current: Model,
    sensitivity: float,
    times: F64,
    values: F64,
    names: Sequence[str],
    hidden: Collection[str],
    drifting: Collection[str],
) -> Comparison:
    """`hidden` sensors are known to be off, and would disturb the others."""
    rows = stretches(len(times), _MOST_ROWS)
    times, values = times[rows], values[rows]
    kinds = current.kinds
    places = {name: column for column, name in enumerate(names)}
    columns = np.array(
        [
            places[name] if name in kinds and kinds[name].quantity is kind.quantity and name not in hidden else -1
            for name, kind in reference.kinds.items()
        ]
    )
    thresholds = reference.thresholds / sensitivity
    day = slice(-len(times) // _DAYS, None)
    scores, worst, familiar = _scores(reference, columns, times[day], values[day], thresholds, 1)
    if not familiar or scores[:, :-1].min(axis=0).max() >= 1:  # on most days the last one settles it
        scores, worst, familiar = _scores(reference, columns, times, values, thresholds, _DAYS)
    departures = {}
    least = min(len(times[day]) // 2, _FILLED)
    for i in np.flatnonzero(columns >= 0):
        if np.isfinite(values[day, columns[i]]).sum() < least:
            continue
        own = scores[:, i]
        lasting, lately = own.min(axis=0), own[-1]
        chart = Chart(int((lasting if lasting.max() >= 1 else lately).argmax()))
        observed = expected = np.nan
        if lasting.max() >= 1 or (lately.max() >= tuning.CLEAR and reference.sensors[i] in drifting):
            observed, expected = _quoted(reference, columns, int(i), times[day], values[day])
        alone = bool(familiar and i == worst and reference.profiles["lively"][i])
        departures[reference.sensors[i]] = Departure(
            float(lasting.max()), float(lately.max()), chart, observed, expected, alone
        )
    return Comparison(departures, familiar)


def _scores(model: Model, columns: Ints, times: F64, values: F64, thresholds: F32, parts: int) -> tuple[F32, int, bool]:
    """The highest score of each chart in each part, the worst sensor, and whether the rest look familiar."""

    def peaks(columns: Ints) -> F32:
        bank = Bank()
        bank.load(0, model, columns.tolist())
        highest = bank.peaks(times, values, np.arange(len(times)) * parts // len(times), parts)
        return np.asarray(np.fmax(highest, 0) / thresholds)

    def usual(scores: F32) -> F32:
        return np.asarray(np.sort(scores, axis=0)[parts // 2])

    def is_familiar(scores: F32) -> bool:
        return bool(usual(scores)[-1].max() < tuning.CLEAR and usual(scores)[:-1, Chart.CREEP].max() < 1)

    scores = rest = peaks(columns)
    highest = usual(scores)[:-1].max(axis=1)
    worst = int(highest.argmax())
    if highest[worst] >= tuning.CLEAR or not is_familiar(scores):  # it smears the rest, which are judged without it
        rest = peaks(np.where(np.arange(len(columns)) == worst, -1, columns))
    familiar = is_familiar(rest)
    rest[:, worst] = scores[:, worst]
    return rest, worst, familiar


def _quoted(model: Model, columns: Ints, sensor: int, times: F64, values: F64) -> tuple[float, float]:
    """The sensor's value and its conditional mean, at a reading that is typical of the day."""
    given = np.where(columns >= 0, values[:, columns], np.nan)
    observed = watch(model, times, given, model.sensors).observed[:, sensor]
    given[:, sensor] = np.nan
    expected = watch(model, times, given, model.sensors).expected[:, sensor]
    order = np.argsort(np.nan_to_num(np.abs(observed - expected), nan=-1.0))
    row = order[-max(np.isfinite(observed).sum() // 3, 1)]
    return float(observed[row]), float(expected[row])
