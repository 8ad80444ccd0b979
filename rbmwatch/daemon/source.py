"""What the web server may read of the daemon, from its own threads. The store is read over a private connection."""

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from rbmwatch.daemon.daemon import Daemon
from rbmwatch.detect.expectations import expectations
from rbmwatch.errors import UserError
from rbmwatch.records import ModelRecord
from rbmwatch.rows import History
from rbmwatch.store import Store
from rbmwatch.views import AssetDetail, AssetStatus, DaemonStatus, IgnoredTopic, SensorInfo
from rbmwatch.web.source import Replay

_LONGEST_WAIT = 0.02
_MOST_VALUES = 12_000_000  # read for one chart: a week and its lead-in of a dozen sensors, once a second
_PIECE_VALUES = 4096


class LiveView:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._overview = daemon.runtime.engine.overview
        self.folder = daemon.runtime.store.folder
        self._own_until = 0.0

    def give_way(self) -> None:
        working = self._daemon.working
        if working.locked() and (began := time.monotonic()) >= self._own_until:
            if working.acquire(timeout=_LONGEST_WAIT):
                working.release()
            # Each wait earns as long a turn, so that an overloaded daemon still answers.
            self._own_until = 2 * time.monotonic() - began

    def daemon(self) -> DaemonStatus:
        return self._daemon.status()

    def assets(self) -> Iterator[AssetStatus]:
        for status in self._overview.statuses(time.time()):
            self.give_way()
            yield status

    def sparkline(self, name: str) -> list[float]:
        return self._overview.sparkline(name)

    def ignored(self) -> list[IgnoredTopic]:
        return list(self._daemon.listener.tally.topics.values())

    def heard(self) -> int:
        return self.daemon().received - self._daemon.listener.tally.own_output

    def detail(self, name: str, closed: int) -> AssetDetail | None:
        asset = self._overview.profile(name)
        if asset is None or (status := next(self._overview.statuses(time.time(), [name]), None)) is None:
            return None
        record = asset.record
        with self._store() as store:
            stored, models = store.alerts(record.id, len(status.alerts) + closed), store.models(record.id)
        # Memory is ahead of the store, by much when the disk is full.
        known = {
            alert.id: alert for alert in (*status.recent, *(a for a in stored if a.end is not None), *status.alerts)
        }
        alerts = sorted(known.values(), key=lambda alert: (alert.end is not None, -alert.start))
        del alerts[len(status.alerts) + closed :]
        left_out = next((model.left_out for model in models if model.version == status.model_version), {})
        sensors = [
            SensorInfo(
                sensor,
                asset.settings.units.get(sensor, ""),
                sensor in asset.rates,
                left_out.get(sensor),
                asset.kinds[sensor].word if sensor in asset.kinds else None,
            )
            for sensor in record.sensors
        ]
        return AssetDetail(status, sensors, alerts, models, record.reference_version)

    @contextmanager
    def replay(self, name: str, start: float, end: float) -> Iterator[Replay]:
        if (asset := self._overview.profile(name)) is None:
            yield Replay(False, iter(()))
            return
        key, sensors, version = asset.record.id, list(asset.record.sensors), asset.record.model_version or 0
        with self._store() as store:
            kept = [record for record in store.models(key) if record.version <= version]
            since = [-math.inf, *(_took_over(*pair) for pair in pairwise(kept))]
            models = [(at, store.model(key, record.version) or b"") for at, record in zip(since, kept, strict=False)]
            partial, pages = store.readings.spread(key, start, math.nextafter(end, math.inf), _MOST_VALUES)
            yield Replay(partial, expectations(self._pieces(pages, len(sensors)), sensors, models, asset.rates))

    def _pieces(self, pages: Iterator[History], width: int) -> Iterator[History]:
        """Small enough that the scoring loop never waits long for its turn."""
        rows = max(_PIECE_VALUES // width, 16)
        for page in pages:
            for row in range(0, len(page.times), rows):
                self.give_way()
                piece = page.take(slice(row, row + rows))
                yield History.join([piece._replace(values=piece.values[:, :width])], width)

    @contextmanager
    def _store(self) -> Iterator[Store]:
        try:
            with Store(self.folder) as store, store.snapshot():
                yield store
        except sqlite3.Error as error:
            raise UserError(f"cannot read the store: {error}") from None


def _took_over(before: ModelRecord, model: ModelRecord) -> float:
    """About when its history ended. Where models are no longer kept, the nearest one stands in."""
    return model.last if model.version == before.version + 1 else (before.last + model.last) / 2
