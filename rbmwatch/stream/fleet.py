"""The assets: their names, sensors and settings, and their places in the shared arrays."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from rbmwatch import limits
from rbmwatch.arena import Arena, grown
from rbmwatch.config.assets import AssetSettings, Interval
from rbmwatch.config.settings import Settings
from rbmwatch.errors import unknown_asset
from rbmwatch.events import Alert, Refused, State
from rbmwatch.records import AssetRecord
from rbmwatch.rows import BACKLOG, DEVICE_TIME, LATE, OFF, OPEN, History, ages
from rbmwatch.snapshots import Array, assign
from rbmwatch.stream.state import CELL, STREAM, never_heard, recount
from rbmwatch.terms import SensorKind


@dataclass(eq=False, slots=True)
class Asset:
    # The fleet's
    record: AssetRecord
    slot: int
    settings: AssetSettings
    columns: dict[str, int] = field(default_factory=dict)
    # The lifecycle's
    modelled: tuple[str, ...] = ()
    kinds: dict[str, SensorKind] = field(default_factory=dict)  # what the model takes each of those for
    states: dict[str, tuple[float, ...]] = field(default_factory=dict)  # of those that have only a few values
    constant: tuple[str, ...] = ()  # those that it has never seen move
    revision: int = 0  # counts the operators' commands that outdate a training under way
    # The alert book's
    alerts: dict[str, Alert] = field(default_factory=dict)  # the open ones, by id
    recent: tuple[tuple[float, Alert], ...] = ()  # the last few to close, and when; also of late readings
    # As the engine last gave it out
    state: State | None = None

    @property
    def name(self) -> str:
        return self.record.name


class Fleet:
    """Owns the assets' records, which change only through `update`, and the state of their streams."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.assets: dict[str, Asset] = {}
        self.slots: list[Asset | None] = []
        self.streams: Array = np.zeros(0, STREAM)
        self.cells = Arena(CELL)
        self._changed: set[Asset] = set()
        self.last_id = 0
        self._free: list[int] = []

    def update(self, asset: Asset, **fields: object) -> None:
        """Change its record, which is then stored with the next commit."""
        if (record := replace(asset.record, **fields)) != asset.record:
            asset.record = record
            self._changed.add(asset)

    def collect_changed(self) -> set[Asset]:
        changed, self._changed = self._changed, set()
        return changed

    def named(self, name: str) -> Asset:
        if name not in self.assets:
            raise unknown_asset(name)
        return self.assets[name]

    def stream(self, asset: Asset) -> Any:
        return self.streams[asset.slot]

    def cells_of(self, asset: Asset) -> Array:
        stream = self.streams[asset.slot]
        return self.cells.data[stream["cells"] : stream["cells"] + stream["width"]]

    def latest(self, asset: Asset) -> float:
        """The time of its last reading."""
        return float(self.streams[asset.slot]["latest"])

    def unmatched(self, asset: Asset) -> tuple[list[str], list[str]]:
        """Its model's sensors that have never been heard, and those heard that the model lacks; or neither."""
        cells = dict(zip(asset.columns, self.cells_of(asset), strict=False))
        absent = [name for name, cell in cells.items() if cell["modelled"] and never_heard(cell)]
        strangers = [name for name, cell in cells.items() if absent and not (cell["modelled"] or never_heard(cell))]
        return absent if strangers else [], strangers

    def holds(self, asset: Asset) -> bool:
        """False once it is forgotten, even if another has taken its slot or name."""
        return self.slots[asset.slot] is asset

    def at(self, slot: int) -> Asset:
        asset = self.slots[slot]
        assert asset is not None
        return asset

    def create(self, name: str, listened: float) -> Asset:
        if len(self.assets) >= self.settings.state.max_assets:
            raise Refused("too_many_assets", f"{len(self.assets)} assets are watched already; raise state.max_assets")
        if not 0 < len(name) <= limits.NAME_LENGTH:
            raise Refused("name_too_long", f"an asset's name takes 1 to {limits.NAME_LENGTH} characters")
        self.last_id += 1
        asset = self._place(AssetRecord(self.last_id, name))
        stream = self.stream(asset)
        stream["heard"] = listened
        stream["on_since"] = math.nan
        self._changed.add(asset)
        return asset

    def arrays(self, asset: Asset) -> dict[str, Array]:
        """Its state, for a snapshot."""
        return {"stream": self.streams[asset.slot : asset.slot + 1], "cells": self.cells_of(asset)}

    def restore(self, record: AssetRecord, saved: dict[str, Array]) -> Asset:
        asset = self._place(record)
        offset = self.stream(asset)["cells"]
        for name, array in self.arrays(asset).items():
            assign(array, saved[name])
        self.stream(asset)["cells"] = offset
        self._configure(asset)
        return asset

    def count_in(self, asset: Asset, history: History) -> None:
        """Add readings from elsewhere to its counts."""
        stream = self.stream(asset)
        stream["readings"] += len(history.times)
        stream["usable"] += np.count_nonzero((history.flags & (OFF | BACKLOG)) == 0)
        # The two histories may overlap, so their ages do not add up.
        stream["age"] = max(stream["age"], ages(history.times[(history.flags & OFF) == 0]).max(initial=0.0))
        if not stream["gaps"] and len(history.times) > 1:  # until it is heard, its rhythm is that of its history
            stream["longest"] = stream["second"] = np.quantile(np.diff(history.times), 0.99)
        stream["latest"] = stream["latest"] or history.times.max(initial=0.0)
        self._changed.add(asset)

    def count_anew(self, asset: Asset, pages: Iterable[History]) -> None:
        """Only these readings count towards learning."""
        stream = self.stream(asset)
        history = History.join([page._replace(values=page.values[:, :0]) for page in pages])
        stream["readings"] -= len(history.times)
        stream["usable"] = stream["age"] = 0
        self.count_in(asset, history)

    def catch_up(self, asset: Asset, history: History, listened: float) -> None:
        """Take in the readings that were stored after the snapshot, as happens after a crash."""
        stream, live = self.stream(asset), np.flatnonzero((history.flags & LATE) == 0)
        recount(stream, history.times, history.flags)
        if not len(live):
            return
        time, values, flags, _ = (column[live[-1]] for column in history)
        cells = self.cells_of(asset)[: len(values)]
        cells["value"] = values
        cells["seen"] = time
        cells["sampled"] = cells["fresh"] = 0
        cells["heard"][~np.isnan(values)] = stream["heard"] = listened
        if flags & DEVICE_TIME:
            cells["stamp"] = cells["stamp_before"] = time
        stream["time"] = stream["began"] = time
        stream["open"] = bool(flags & OPEN)
        stream["flags"] = int(flags) & ~(OPEN | OFF)

    def remove(self, asset: Asset) -> None:
        self.cells.release(int(self.stream(asset)["cells"]))
        self.streams[asset.slot] = 0
        self.slots[asset.slot] = None
        self._free.append(asset.slot)
        self._changed.discard(asset)
        del self.assets[asset.name]

    def admit(self, asset: Asset, names: list[str]) -> list[int]:
        """The column of each sensor. New ones get new columns."""
        new = [name for name in dict.fromkeys(names) if name not in asset.columns]
        if len(asset.columns) + len(new) > limits.SENSORS_PER_ASSET:
            raise Refused("too_many_sensors", f"an asset takes {limits.SENSORS_PER_ASSET} sensors; exclude some")
        if new:
            self._widen(asset, new)
        return [asset.columns[name] for name in names]

    def reconfigure(self, settings: Settings) -> None:
        self.settings = settings
        for asset in self.assets.values():
            self._configure(asset)

    def _configure(self, asset: Asset) -> None:
        """Copy the asset's settings to where the kernels read them."""
        settings = asset.settings = self.settings.of(asset.name)
        stream, cells = self.stream(asset), self.cells_of(asset)
        stream["interval"] = settings.interval or 0
        stream["hold"] = settings.hold or 0
        stream["grace"] = settings.grace
        off = Interval.parse(settings.off_when) if settings.off_when else None
        stream["switched"] = off is not None and off.sensor in asset.columns
        if off and stream["switched"]:
            stream["off_cell"], stream["off_low"], stream["off_high"] = asset.columns[off.sensor], off.low, off.high
        else:
            stream["off"] = False
        stream["limited"] = bool(settings.limits)
        cells["codes"] = math.nan
        if settings.missing_codes:
            for name, column in asset.columns.items():
                codes = settings.codes(name)
                cells["codes"][column, : len(codes)] = codes

    def _place(self, record: AssetRecord) -> Asset:
        if not self._free:
            self._free.append(len(self.slots))
            self.slots.append(None)
            self.streams = grown(self.streams, len(self.slots))
        asset = Asset(record, self._free.pop(), self.settings.of(record.name))
        asset.columns = {name: column for column, name in enumerate(record.sensors)}
        self.assets[record.name] = self.slots[asset.slot] = asset
        stream = self.stream(asset)
        stream["id"] = record.id
        stream["width"] = len(record.sensors)
        stream["cells"] = self.cells.allocate(len(record.sensors))
        return asset

    def _widen(self, asset: Asset, names: list[str]) -> None:
        stream, old = self.stream(asset), self.cells_of(asset).copy()
        self.cells.release(int(stream["cells"]))
        asset.columns.update({name: len(old) + i for i, name in enumerate(names)})
        self.update(asset, sensors=list(asset.columns))
        stream["cells"], stream["width"] = self.cells.allocate(len(asset.columns)), len(asset.columns)
        cells = self.cells_of(asset)
        cells["value"], cells["heard"] = math.nan, stream["heard"]
        cells[: len(old)] = old
        self._configure(asset)
