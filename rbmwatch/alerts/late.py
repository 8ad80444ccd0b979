"""Judges readings that come late, apart from the live ones, so that neither disturbs the other's charts or alerts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from msgspec.structs import replace

from rbmwatch.alerts.book import AlertBook
from rbmwatch.alerts.fixed_limits import FixedLimits
from rbmwatch.alerts.incidents import Incidents
from rbmwatch.changes import AlertChange
from rbmwatch.clock import MINUTE
from rbmwatch.detect import Bank, Excursion, Model
from rbmwatch.events import Alert
from rbmwatch.rows import JOIN, LATE, OFF, OPEN, Floats, History
from rbmwatch.snapshots import Array
from rbmwatch.store import Store
from rbmwatch.stream.assembly import SPARSE, STANDING, Arrivals, assemble
from rbmwatch.stream.fleet import Asset, Fleet
from rbmwatch.stream.intake import Readings
from rbmwatch.stream.timing import FAR_BEHIND

_PAUSE = MINUTE  # without a late reading, that ends an upload
_OPERATORS = ("acknowledged", "verdict", "judged", "actions")


@dataclass(slots=True)
class _Upload:
    twin: Asset  # stands in for the asset, in a fleet of its own
    heard: float = 0.0
    told: dict[str, bool] = field(default_factory=dict)  # by open alert, whether it was news


class LateReadings:
    """Owns the uploads under way. Each goes through the same steps as live readings do, on a twin of its asset."""

    def __init__(self, fleet: Fleet, store: Store, model_of: Callable[[Asset], Model | None]) -> None:
        self._fleet, self._store, self._model_of = fleet, store, model_of
        self._twins = Fleet(fleet.settings)
        self._book = AlertBook(self._twins)
        self._bank = Bank()
        self._incidents = Incidents(self._twins, self._book, self._bank)
        self._limits = FixedLimits(self._twins, self._book)
        self._uploads: dict[Asset, _Upload] = {}
        self._changes: list[AlertChange] = []

    def collect(self) -> list[AlertChange]:
        changes, self._changes = self._changes, []
        return changes

    def take(self, readings: Readings, now: float, listened: float) -> int:
        """Writes their scores, and whether the machine was off, into the batch. Returns how many were scored."""
        heads, slots, starts, values = readings
        late = np.flatnonzero(heads["flags"] & LATE)
        if not len(late):
            return 0
        late = late[np.lexsort((heads["time"][late], slots[late]))]
        self._book.now = now
        for own in np.split(late, np.flatnonzero(np.diff(slots[late])) + 1):
            asset = self._fleet.at(slots[own[0]])
            stream = self._fleet.stream(asset)
            rows = own[heads["time"][own] > (stream["latest"] or now) - FAR_BEHIND]
            stream["late_readings"] += len(own)
            stream["unscored"] += len(own) - len(rows)
            if len(rows) and (asset.modelled or stream["limited"] or stream["switched"]):
                history = History.of(heads[rows], starts[rows], values)
                self._upload(asset).heard = listened
                judged = self._judge(asset, history.times, history.values)
                joined = judged["time"].searchsorted(history.times)  # the reading that each became a part of
                closed = joined < len(judged)
                heads["score"][rows[closed]] = judged["score"][joined[closed]]
                heads["flags"][rows[closed]] |= judged["flags"][joined[closed]] & OFF
        return int(np.isfinite(heads["score"][late]).sum())

    def tick(self, listened: float) -> None:
        for asset, upload in list(self._uploads.items()):
            stream, idle = self._twins.stream(upload.twin), listened - upload.heard
            if idle >= _PAUSE:
                self.end(asset)
            elif stream["open"] and idle >= max(JOIN, stream["interval"]):
                self._close_reading(asset)

    def end(self, asset: Asset) -> None:
        """From here on, the live readings say how the asset is."""
        if upload := self._uploads.get(asset):
            self._close_reading(asset)
            for alert in list(upload.twin.alerts.values()):
                self._book.close(upload.twin, alert, self._twins.latest(upload.twin), "recovered")
            self._pass_on(asset, cut_short=True)
            self._bank.unload(upload.twin.slot)
            self._incidents.refresh()
            self._twins.remove(self._uploads.pop(asset).twin)

    def end_all(self) -> None:
        for asset in list(self._uploads):
            self.end(asset)

    def _upload(self, asset: Asset) -> _Upload:
        if upload := self._uploads.get(asset):
            if upload.twin.columns.keys() == asset.columns.keys() and bool(upload.twin.modelled) == bool(
                asset.modelled
            ):
                return upload
            self.end(asset)
        self._twins.settings = settings = self._fleet.settings
        twin = self._twins.restore(replace(asset.record, silenced_until=0.0), self._fleet.arrays(asset))
        stream, cells = self._twins.stream(twin), self._twins.cells_of(twin)
        stream["open"] = stream["readings"] = cells["fresh"] = cells["sampled"] = 0
        stream["on_since"] = cells["value"] = math.nan
        if asset.modelled and (model := self._model_of(asset)):
            columns = [asset.columns[name] for name in model.sensors]
            self._bank.load(twin.slot, model, columns, sensitivity=settings.sensitivity(asset.name))
            twin.modelled, twin.kinds = asset.modelled, asset.kinds
            twin.states, twin.constant = asset.states, asset.constant
        upload = self._uploads[asset] = _Upload(twin)
        return upload

    def _close_reading(self, asset: Asset) -> None:
        if self._twins.stream(self._uploads[asset].twin)["open"]:
            self._judge(asset, np.empty(0), np.empty((0, 0)))

    def _judge(self, asset: Asset, times: Floats, values: Floats) -> Array:
        """Returns the heads of the readings that these rows complete. No rows at all close the open one."""
        twins, slot, width = self._twins, self._uploads[asset].twin.slot, values.shape[1]
        mode = SPARSE | (STANDING if twins.streams["standing"][slot] else 0)
        layout = np.array([slot, mode, width, *range(width)], np.int64)
        samples = Arrivals(np.zeros(len(times), np.int64), times, times, values.flatten(), math.nan)
        due = np.array([] if len(times) else [slot], np.int64)
        readings = Readings(*assemble(twins.streams, twins.cells.data, layout, samples, due, False, math.inf))
        heads = readings.heads
        scores = self._bank.score(
            readings.slots, heads["time"].copy(), readings.starts, readings.values, heads["flags"]
        )
        heads["score"] = scores.score
        for excursion in map(Excursion.of, scores.reports):
            self._incidents.take(twins.at(slot), excursion)
        self._limits.check(readings)
        self._pass_on(asset)
        return np.sort(heads[(heads["flags"] & OPEN) == 0], order="time")

    def _pass_on(self, asset: Asset, cut_short: bool = False) -> None:
        """The twin's alerts become the asset's, if they are news."""
        told = self._uploads[asset].told
        self._book.collect_touched()
        stored_alert = cache(self._store.alert)
        for change in self._book.collect():
            alert = change.alert
            if alert.id not in told:
                told[alert.id] = self._is_news(asset, alert)
            if not (told[alert.id] if alert.end is None else told.pop(alert.id)):
                continue
            if stored := stored_alert(alert.id):  # An operator may have answered it meanwhile.
                alert = replace(alert, **{name: getattr(stored, name) for name in _OPERATORS})
            if cut_short and any(_is_alike(alert, live) for live in asset.alerts.values()):
                alert = replace(alert, resolution="superseded")
            if alert.end is not None:
                asset.recent = (*asset.recent[-2:], (self._book.now, alert))
            self._changes.append(change._replace(alert=alert))

    def _is_news(self, asset: Asset, alert: Alert) -> bool:
        """A broker repeats messages, and people replay files. And somebody may have said what that time was."""
        record, time = asset.record, alert.start
        spans = [*record.maintenance, *((mark.start, mark.end) for mark in record.marks)]
        if record.silenced_until:
            spans.append((record.maintenance[-1][0], math.inf))
        stored = self._store.alerts(record.id, since=time)
        for known in (*stored, *asset.alerts.values(), *(closed for _, closed in asset.recent)):
            if _is_alike(alert, known) and known.id not in self._uploads[asset].told:
                spans.append((min([known.start, *(cause.onset for cause in known.causes)]), known.end or math.inf))
        return not any(start <= time <= end for start, end in spans)


def _is_alike(alert: Alert, other: Alert) -> bool:
    return alert.kind == other.kind and alert.sensor in (other.sensor, *(cause.sensor for cause in other.causes))
