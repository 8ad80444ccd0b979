"""Gathers samples into a batch, and has them assembled into readings by one kernel call."""

import math
from array import array
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rbmwatch.clock import plausible
from rbmwatch.events import Refused, Samples
from rbmwatch.rows import DEVICE_TIME, LATE, Floats
from rbmwatch.snapshots import Array
from rbmwatch.stream.assembly import RETIMED, SEED, SPARSE, STANDING, Arrivals, assemble
from rbmwatch.stream.fleet import Asset, Fleet

_LAYOUT_ROOM = 4_000_000
_NONE = np.empty(0, np.int64)

_Key = tuple[str, tuple[str, ...], int]  # asset, sensors and mode


class Readings(NamedTuple):
    heads: Array
    slots: Array
    starts: Array
    values: Floats


class Intake:
    """Owns the batch that is being gathered, and the columns that each known shape of message goes to."""

    def __init__(self, fleet: Fleet, create: Callable[[str], Asset]) -> None:
        self._fleet, self._create = fleet, create
        self._known: dict[_Key, int | None] = {}  # None where the settings take none of the sensors
        self._keys: dict[str, list[_Key]] = {}
        self._layouts = array("q")
        self._dropped = 0
        self._which = array("q")
        self._times = array("d")
        self._values = array("d")

    def add(self, samples: Samples, arrival: float, retained: bool = False) -> None:
        """Raises Refused past a limit."""
        time = samples.time
        if retained:
            mode, time = SEED, arrival
        elif time is not None and plausible(time, arrival):
            mode = DEVICE_TIME | LATE if samples.historical else DEVICE_TIME
        elif samples.historical:
            raise Refused("implausible_time", "backfill without a plausible time cannot be placed")
        else:
            mode, time = 0 if time is None else RETIMED, arrival
        if samples.standing:
            mode |= STANDING
        key = (samples.asset, samples.names, mode)
        try:
            layout = self._known[key]
        except KeyError:
            if samples.asset not in self._fleet.assets and all(map(math.isnan, samples.values)):
                return
            layout = self._layout(*key)
        if layout is not None:
            self._values.extend(samples.values)
            self._which.append(layout)
            self._times.append(time)

    def flush(self, now: float, listened: float, backlog: bool = False, due: Array = _NONE) -> Readings:
        which = np.frombuffer(self._which, np.int64)
        samples = Arrivals(
            which, np.frombuffer(self._times), np.full(len(which), listened), np.frombuffer(self._values), now
        )
        self._which = array("q")
        self._times = array("d")
        self._values = array("d")
        return self._assemble(samples, due, backlog)

    def table(
        self, asset: str, names: tuple[str, ...], times: Floats, values: Floats, *, sparse: bool, live: bool
    ) -> Readings:
        """Rows of a file, each arriving at its own time. Only `live` ones are checked for repeats."""
        key = (asset, names, (DEVICE_TIME if live else 0) | (SPARSE if sparse else 0))
        layout = self._known[key] if key in self._known else self._layout(*key)
        times = np.array(() if layout is None else times, np.float64)
        which = np.full(len(times), layout, np.int64) if len(times) else _NONE
        return self._assemble(Arrivals(which, times, times, values.flatten(), math.nan), _NONE, False)

    def drop(self, asset: Asset) -> None:
        """Its slot is about to be free. Only between batches."""
        for key in self._keys.pop(asset.name, ()):
            del self._known[key]
            self._dropped += 1
        if self._dropped > len(self._known):  # most layouts are now dead weight
            self.reset()

    def reset(self) -> None:
        """Forget the layouts, which are made again as they are needed. Only between batches."""
        self._known = {}
        self._keys = {}
        self._layouts = array("q")
        self._dropped = 0

    def _assemble(self, samples: Arrivals, due: Array, backlog: bool) -> Readings:
        fleet, layouts = self._fleet, np.frombuffer(self._layouts, np.int64)
        stale_after = fleet.settings.alerts.stale_after
        readings = Readings(*assemble(fleet.streams, fleet.cells.data, layouts, samples, due, backlog, stale_after))
        if len(layouts) + 16 * len(self._known) > _LAYOUT_ROOM:
            self.reset()
        return readings

    def _layout(self, name: str, names: tuple[str, ...], mode: int) -> int | None:
        fleet = self._fleet
        layout = None
        settings = fleet.settings.of(name)
        sensors = list(map(settings.renamed, names))
        if taken := settings.watched(names):
            asset = fleet.assets.get(name) or self._create(name)
            columns = dict(zip(taken, fleet.admit(asset, taken), strict=True))
            layout = len(self._layouts)
            self._layouts.extend([asset.slot, mode, len(names), *(columns.pop(sensor, -1) for sensor in sensors)])
        self._known[name, names, mode] = layout
        self._keys.setdefault(name, []).append((name, names, mode))
        return layout
