"""An asset's whole history, packed small enough for a report. static/series.js unpacks it.

A line is whole numbers of a step, less those of another line or of the point before. These differences are
made positive (zigzag), with 0 for a missing value, laid out byte plane by byte plane, and deflated.
"""

import base64
import math
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rbmwatch.events import Alert
from rbmwatch.rows import Floats, History
from rbmwatch.web.plots import Plot

_LEAST_BYTES, _MOST_BYTES, _SITE_BYTES = 600_000, 3_000_000, 9_000_000
_READINGS_A_BYTE = 0.75  # of one sensor with its expected value, at the coarsest step that still looks smooth
_LEAST_POINTS = 1000
_FINE_ALERTS, _ALERT_POINTS, _MARGIN = 40, 200, 60
_LARGEST = 2.0**50  # differences of such counts are still exact in JavaScript


def room_for(assets: int) -> int:
    """The bytes that each asset of a report may take."""
    return min(max(_SITE_BYTES // assets, _LEAST_BYTES), _MOST_BYTES)


def packed(
    pieces: Iterable[tuple[History, Floats]], times: Floats, width: int, alerts: Sequence[Alert], room: int
) -> dict[str, Any]:
    """Every reading, if there is room. Otherwise the mean and extremes of each few, and finer around the alerts."""
    plot = Plot(times[0], times[-1], range(width), _edges(times, int(room * _READINGS_A_BYTE / width), alerts))
    for piece in pieces:
        plot.add(*piece)
    points = plot.points()
    share = room / (width + 1)
    sensors = []
    for column in range(width):
        others = {"expected": points.expected[column]}
        if points.counts.max() > 1:
            others |= {"low": points.low[column], "high": points.high[column]}
        sensors.append(_sensor(points.observed[column], others, share))
    return {
        "points": len(points.times),
        "times": _line(points.times, 1000),
        "counts": _line(points.counts, 1),
        "score": _line(points.score, 100),
        "sensors": sensors,
    }


def _edges(times: Floats, most: int, alerts: Sequence[Alert]) -> Floats:
    if len(times) <= most:
        return np.unique(times)[1:]
    rows = [np.arange(0, len(times), -(-len(times) // max(most // 3, _LEAST_POINTS)))]  # a point has more lines
    for alert in sorted(alerts, key=lambda alert: alert.severity != "warning")[:_FINE_ALERTS]:
        first, last = times.searchsorted([alert.start, alert.end or times[-1]])
        rows += [
            np.arange(first - _MARGIN, first + _MARGIN),
            np.linspace(first, last + _MARGIN, _ALERT_POINTS, dtype=int),
        ]
    return np.unique(times[np.concatenate(rows).clip(0, len(times) - 1)])[1:]


def _sensor(observed: Floats, others: dict[str, Floats], room: float) -> dict[str, Any]:
    """As finely as there is room for: in steps of a 100,000th of its usual range or less, up to a 25th."""
    seen = observed[~np.isnan(observed)]
    ranges = [np.ptp(np.quantile(seen, [0.01, 0.99])), np.ptp(seen), abs(seen[0])] if len(seen) else []
    usual = float(np.clip(next(filter(None, ranges), 1.0), 1e-20, 1e20))
    decade = math.floor(math.log10(usual))
    scales = [10.0 ** (digits - decade) / step for digits in range(5, 0, -1) for step in (1, 2, 5)]
    for scale in (scale for scale in scales if usual * scale >= 25):
        lines = {"observed": _line(observed, scale)}
        lines |= {name: _line(values, scale, observed) for name, values in others.items()}
        if sum(map(len, lines.values())) * 3 / 4 <= room:
            break
    return {"scale": scale, **lines}


def _line(values: Floats, scale: float, base: Floats | None = None) -> str:
    def counted(line: Floats) -> Floats:
        return np.asarray(np.rint(line.clip(-_LARGEST / scale, _LARGEST / scale) * scale))

    counts = counted(values) - (0 if base is None else counted(base))
    known = ~np.isnan(counts)
    steps = (np.diff(counts[known], prepend=0) if base is None else counts[known]).astype(np.int64)
    codes = np.zeros(len(values), "<i8")
    codes[known] = 2 * np.abs(steps) + (steps >= 0)
    planes = codes.view(np.uint8).reshape(-1, 8).T[: -(-int(codes.max()).bit_length() // 8)]
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return base64.b64encode(packer.compress(planes.tobytes()) + packer.flush()).decode()
