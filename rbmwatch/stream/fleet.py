"""The assets: their names, sensors and settings, and their places in the shared arrays."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rbmwatch import limits
from rbmwatch.arena import Arena, grown
from rbmwatch.config.assets import AssetSettings, Interval
from rbmwatch.config.settings import Settings
from rbmwatch.errors import UserError
from rbmwatch.events import Alert, State
from rbmwatch.records import AssetRecord
from rbmwatch.rows import DEVICE_TIME, LATE, OFF, OPEN, History
from rbmwatch.stream.tracks import CELL, TRACK, Array, recount
from rbmwatch.terms import SensorKind


@dataclass(eq=False, slots=True)
class Asset:
    record: AssetRecord
    slot: int
    settings: AssetSettings
    columns: dict[str, int] = field(default_factory=dict)
    modelled: tuple[str, ...] = ()
    kinds: dict[str, SensorKind] = field(default_factory=dict)  # what the model takes each of those for
    states: dict[str, tuple[float, ...]] = field(default_factory=dict)  # of those that have only a few values
    constant: tuple[str, ...] = ()  # those that it has never seen move
    alerts: dict[str, Alert] = field(default_factory=dict)  # the open ones, by id
    recent: tuple[tuple[float, Alert], ...] = ()  # the last few to close, and when
    state: State | None = None
    failures: int = 0  # of training, in a row
    retry: float = 0.0
    revision: int = 0  # counts the operators' commands that outdate a training under way

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def rates(self) -> tuple[str, ...]:
        return tuple(name for name, kind in self.kinds.items() if kind is SensorKind.TOTAL)


class Refused(UserError):
    """Samples that a limit keeps out."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Fleet:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.assets: dict[str, Asset] = {}
        self.slots: list[Asset | None] = []
        self.tracks: Array = np.zeros(0, TRACK)
        self.cells = Arena(CELL)
        self.changed: set[Asset] = set()  # records to be stored
        self.last_id = 0
        self._free: list[int] = []

    def track(self, asset: Asset) -> Any:
        return self.tracks[asset.slot]

    def cells_of(self, asset: Asset) -> Array:
        track = self.tracks[asset.slot]
        return self.cells.data[track["cells"] : track["cells"] + track["width"]]

    def latest(self, asset: Asset) -> float:
        """The time of its last reading."""
        return float(self.tracks[asset.slot]["latest"])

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
        track = self.track(asset)
        track["heard"], track["late_since"], track["score"], track["on_since"] = listened, np.inf, np.nan, -np.inf
        self.changed.add(asset)
        return asset

    def restore(self, record: AssetRecord, snapshot: bytes) -> Asset:
        asset = self._place(record)
        cells = np.frombuffer(snapshot, CELL, offset=TRACK.itemsize)
        offset = self.track(asset)["cells"]
        self.tracks[asset.slot] = np.frombuffer(snapshot, TRACK, 1)[0]
        self.track(asset)["cells"] = offset
        self.cells_of(asset)[:] = cells
        self.configure(asset)
        return asset

    def snapshot(self, asset: Asset) -> bytes:
        return self.tracks[asset.slot : asset.slot + 1].tobytes() + self.cells_of(asset).tobytes()

    def catch_up(self, asset: Asset, history: History, listened: float) -> None:
        """Take in the readings that were stored after the snapshot, as happens after a crash."""
        track, live = self.track(asset), np.flatnonzero((history.flags & LATE) == 0)
        recount(track, history.times, history.flags)
        if not len(live):
            return
        time, values, flags, _ = (column[live[-1]] for column in history)
        cells = self.cells_of(asset)[: len(values)]
        cells["value"], cells["seen"], cells["sampled"], cells["fresh"] = values, time, 0, 0
        cells["heard"][~np.isnan(values)] = track["heard"] = listened
        if flags & DEVICE_TIME:
            cells["stamp"] = time
        track["time"] = track["began"] = time
        track["open"], track["flags"] = bool(flags & OPEN), int(flags) & ~(OPEN | OFF)

    def remove(self, asset: Asset) -> None:
        self.cells.release(int(self.track(asset)["cells"]))
        self.tracks[asset.slot] = 0
        self.slots[asset.slot] = None
        self._free.append(asset.slot)
        self.changed.discard(asset)
        del self.assets[asset.name]

    def admit(self, asset: Asset, names: list[str]) -> list[int]:
        """The column of each sensor. New ones get new columns."""
        new = [name for name in dict.fromkeys(names) if name not in asset.columns]
        if len(asset.columns) + len(new) > limits.SENSORS_PER_ASSET:
            raise Refused("too_many_sensors", f"an asset takes {limits.SENSORS_PER_ASSET} sensors; exclude some")
        if new:
            self._widen(asset, new)
        return [asset.columns[name] for name in names]

    def configure(self, asset: Asset) -> None:
        """Copy the asset's settings to where the kernels read them."""
        settings = asset.settings = self.settings.of(asset.name)
        track, cells = self.track(asset), self.cells_of(asset)
        off = Interval.parse(settings.off_when) if settings.off_when else Interval("", 0.0, 0.0)
        track["interval"], track["hold"], track["grace"] = settings.interval or 0, settings.hold or 0, settings.grace
        track["off_cell"], track["off_low"], track["off_high"] = asset.columns.get(off.sensor, -1), off.low, off.high
        track["off"] &= track["off_cell"] >= 0
        track["limited"] = bool(settings.limits)
        cells["codes"] = math.nan
        if settings.missing_codes:
            for name, column in asset.columns.items():
                codes = settings.codes(name)
                cells["codes"][column, : len(codes)] = codes

    def _place(self, record: AssetRecord) -> Asset:
        if not self._free:
            self._free.append(len(self.slots))
            self.slots.append(None)
            self.tracks = grown(self.tracks, len(self.slots))
        asset = Asset(record, self._free.pop(), self.settings.of(record.name))
        asset.columns = {name: column for column, name in enumerate(record.sensors)}
        self.assets[record.name] = self.slots[asset.slot] = asset
        track = self.track(asset)
        track["id"], track["width"], track["off_cell"] = record.id, len(record.sensors), -1
        track["cells"] = self.cells.allocate(len(record.sensors))
        return asset

    def _widen(self, asset: Asset, names: list[str]) -> None:
        track, old = self.track(asset), self.cells_of(asset).copy()
        self.cells.release(int(track["cells"]))
        asset.columns.update({name: len(old) + i for i, name in enumerate(names)})
        asset.record.sensors = list(asset.columns)
        track["cells"], track["width"] = self.cells.allocate(len(asset.columns)), len(asset.columns)
        cells = self.cells_of(asset)
        cells["value"], cells["heard"] = math.nan, track["heard"]
        cells[: len(old)] = old
        self.configure(asset)
        self.changed.add(asset)
