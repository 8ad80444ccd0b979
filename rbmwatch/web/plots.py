"""Any number of readings, reduced to what a chart can show."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rbmwatch.rows import Floats, History

_GAP = 5  # times the usual step: a line is broken rather than drawn across it


class Points(NamedTuple):
    """Of the stretches that hold a reading. The last four have a row for each sensor."""

    times: Floats
    counts: Floats
    score: Floats
    observed: Floats
    expected: Floats
    low: Floats
    high: Floats


class Plot:
    """Stretches of time. Each keeps its highest score, and each sensor's mean and extremes: no spike is lost."""

    def __init__(self, start: float, end: float, columns: Sequence[int], stretches: int | Floats) -> None:
        """`stretches` is how many equal ones there are, or else the times between them."""
        self.start = float(start)
        self.end = float(end)
        self._columns = list(columns)
        self._edges = np.linspace(start, end, stretches + 1)[1:-1] if isinstance(stretches, int) else stretches
        # The columns are the time, the score, the sensors, and their expected values.
        shape = (len(self._edges) + 1, 2 + 2 * len(columns))
        self._count = np.zeros(shape)
        self._sum = np.zeros(shape)
        self._low = np.full(shape, np.nan)
        self._high = np.full(shape, np.nan)
        self._last: list[dict[str, float] | None] = [None] * len(columns)

    def add(self, history: History, expected: Floats) -> None:
        """Readings in order of time. Those outside the plot are passed over."""
        rows = slice(np.searchsorted(history.times, self.start), np.searchsorted(history.times, self.end, "right"))
        if not len(times := history.times[rows]):
            return
        sensors = history.values[rows, self._columns], expected[rows, self._columns]
        cells = np.column_stack([times - self.start, history.scores[rows], *sensors])
        known = np.abs(cells) < 1e300
        cells[~known] = np.nan
        points, firsts = np.unique(np.searchsorted(self._edges, times, "right"), return_index=True)
        self._count[points] += np.add.reduceat(known, firsts, dtype=np.float64)
        self._sum[points] += np.add.reduceat(np.where(known, cells, 0.0), firsts)
        self._low[points] = np.fmin(self._low[points], np.fmin.reduceat(cells, firsts))
        self._high[points] = np.fmax(self._high[points], np.fmax.reduceat(cells, firsts))
        width = len(self._columns)
        newest = len(times) - 1 - known[::-1, 2 : 2 + width].argmax(axis=0)
        for i, row in enumerate(newest):
            if known[row, 2 + i]:
                observed, foreseen = cells[row, 2 + i :: width].tolist()
                self._last[i] = {"time": float(times[row]), "observed": observed, "expected": foreseen}

    def points(self) -> Points:
        used, width = self._count[:, 0] > 0, len(self._columns)
        counts = self._count[used].T
        mean, low, high = self._sum[used].T / np.where(counts, counts, np.nan), self._low[used].T, self._high[used].T
        own = slice(2, 2 + width)
        return Points(mean[0] + self.start, counts[0], high[1], mean[own], mean[2 + width :], low[own], high[own])

    def json(self) -> dict[str, Any]:
        """Times are seconds since 1970. A NaN, which JSON writes as null, is a break in a line."""
        times, counts, *lines = self.points()
        steps = np.diff(times)
        gaps = np.flatnonzero(steps > _GAP * np.quantile(steps, 0.9, method="lower")) if len(steps) else np.arange(0)
        score, observed, expected, low, high = (np.insert(line, gaps + 1, np.nan, -1) for line in lines)
        return {
            "start": self.start,
            "end": self.end,
            "readings": int(counts.sum()),
            "times": np.insert(times, gaps + 1, times[gaps] + steps[gaps] / 2).round(4).tolist(),
            "score": score.round(3).tolist(),
            "sensors": [
                {"column": column, "last": self._last[i]}
                | _rounded(observed=observed[i], low=low[i], high=high[i], expected=expected[i])
                for i, column in enumerate(self._columns)
            ],
        }


def _rounded(**lines: Floats) -> dict[str, Any]:
    """To a ten-thousandth of the sensor's usual spread, which is finer than a chart and halves the text."""
    seen = lines["observed"][~np.isnan(lines["observed"])]
    spread = float(np.median(np.abs(seen - np.median(seen)))) if len(seen) else 0.0
    if not 1e-12 < spread < 1e12:
        return {name: line.tolist() for name, line in lines.items()}
    digits = max(4 - int(np.floor(np.log10(spread))), 0)
    return {name: [round(value, digits) for value in line.tolist()] for name, line in lines.items()}
