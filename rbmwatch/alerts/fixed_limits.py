"""The user's own limits, which need no model."""

import math

import numpy as np

from rbmwatch.alerts.book import AlertBook, Condition
from rbmwatch.clock import MINUTE
from rbmwatch.events import Blame, Latest
from rbmwatch.rows import LATE, OFF, OPEN
from rbmwatch.stream.fleet import Asset, Fleet
from rbmwatch.stream.intake import Readings

# A value that hovers at its limit is one incident: it must stay inside for this many readings, or this long.
_CALM_READINGS = 10
_CALM_TIME = 10 * MINUTE


class FixedLimits:
    """Owns how long each breached limit has been kept again."""

    def __init__(self, fleet: Fleet, book: AlertBook) -> None:
        self._fleet, self._book = fleet, book
        self._calm: dict[tuple[int, str], tuple[int, float]] = {}

    def check(self, readings: Readings) -> None:
        heads, slots, starts, values = readings
        limited = self._fleet.streams["limited"][slots]
        if not limited.any():
            return
        for row in np.flatnonzero(limited & ((heads["flags"] & (LATE | OPEN)) == 0)):
            asset, time, off = self._fleet.at(slots[row]), float(heads["time"][row]), heads["flags"][row] & OFF
            for sensor in asset.settings.limits:
                column = asset.columns.get(sensor)
                if column is not None and not math.isnan(value := float(values[starts[row] + column])):
                    self._judge(asset, sensor, value, time, bool(off))

    def _judge(self, asset: Asset, sensor: str, value: float, time: float, off: bool) -> None:
        limit, key, condition = asset.settings.limits[sensor], (asset.record.id, sensor), Condition("limit", sensor)
        below, above = limit.min is not None and value < limit.min, limit.max is not None and value > limit.max
        if (below or above) and not off:
            self._calm.pop(key, None)
            bound, unit = limit.min if below else limit.max, f" {asset.settings.units.get(sensor, '')}".rstrip()
            summary = f"{sensor} is {value:g}{unit}, {'below' if below else 'above'} its limit of {bound:g}{unit}"
            latest = Latest(time, None, summary, (Blame(sensor, value, bound, 1.0),))
            self._book.hold(asset, condition, latest, "warning")
        elif self._book.stands(asset, condition):
            count, since = self._calm.pop(key, (0, time))
            if count + 1 >= _CALM_READINGS or time - since >= _CALM_TIME:
                self._book.clear(asset, condition, time, "stopped" if below or above else "recovered")
            else:
                self._calm[key] = count + 1, since
