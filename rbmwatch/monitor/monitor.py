"""Restores the engine from the store, and commits each batch's readings, alerts and models together."""

import logging
import math
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from rbmwatch.alerts.book import Change
from rbmwatch.clock import DAY
from rbmwatch.config.settings import Settings
from rbmwatch.detect import Model
from rbmwatch.detect.tuning import MEMORY
from rbmwatch.engine import Engine
from rbmwatch.errors import ModelError
from rbmwatch.events import Alert, State
from rbmwatch.learn.jobs import Job, Outcome
from rbmwatch.learn.periods import teachable
from rbmwatch.learn.training import MOST_ROWS, MOST_VALUES, Material, retrain
from rbmwatch.monitor.outbox import Outbox
from rbmwatch.records import ModelRecord
from rbmwatch.rows import OPEN, Rows
from rbmwatch.store import Store, StoredAsset, damaged
from rbmwatch.stream.fleet import Asset

log = logging.getLogger(__name__)

_RETRY = 1.0  # seconds between attempts on a full disk
_TEACHING_ROWS = 2048  # of each accepted period


class Monitor:
    def __init__(self, settings: Settings, store: Store, now: float) -> None:
        self.store, self.engine, self.outbox = store, Engine(settings), Outbox(store.outbox())
        self.fleet = self.engine.fleet
        self.on_alert: Callable[[Alert], None] = lambda alert: None
        self.states: dict[str, State | None] = {}  # changes that wait to be announced; None is a forgotten asset
        # Forgotten assets whose retained messages may still stand at the broker.
        self.departed = store.departed()
        self.unannounced: set[str] = set()  # new assets of which the broker retains nothing yet
        self.memory: dict[str, bytes] = {}  # the decoder's, waiting to be stored
        self.problem: str | None = None  # why the store cannot be written
        self.unstored = 0
        self.entry, self.journal_entries, self.journal_bytes = store.journal_extent()
        self._writes: list[Callable[[], None]] = []
        self._forgotten: list[int] = []
        self._alerts: dict[str, Change] = {}
        self._failed_at = 0.0
        self._restore(now)

    def commit(self) -> None:
        """Store all that has happened. If the disk is full, readings are counted as lost and the rest is kept."""
        engine, outbox = self.engine, self.outbox
        if engine.book.changes or engine.book.touched:
            self._gather()
        rows, engine.rows = engine.rows, []
        more = bool(
            self.fleet.changed
            or self._alerts
            or self._writes
            or self._forgotten
            or self.memory
            or outbox.added
            or outbox.done
        )
        if not (rows or more):
            return
        if not (self.problem and abs(engine.book.now - self._failed_at) < _RETRY):
            self.entry += bool(rows)
            try:
                size = self._write_all(rows) if more else self.store.readings.append(self.entry, rows)
            except sqlite3.OperationalError as error:
                self.fail(error)
            else:
                self.journal_entries += bool(rows)
                self.journal_bytes += size
                if self.problem:
                    log.warning("the store can be written again; %d readings were not stored", self.unstored)
                    self.problem = None
                return
        self.unstored += sum(int(((batch.heads["flags"] & OPEN) == 0).sum()) for batch in rows)

    def fail(self, error: sqlite3.OperationalError) -> None:
        if not self.problem:
            log.error("cannot write to %s: %s; scoring and alerts go on from memory", self.store.folder, error)
        self.problem, self._failed_at = str(error), self.engine.book.now

    def publish(self, alert: Alert) -> None:
        self.outbox.post(alert, self.fleet.settings)
        self.on_alert(alert)

    def later(self, write: Callable[[], None]) -> None:
        """Add a write to the next commit that succeeds."""
        self._writes.append(write)

    def save(self, asset: Asset) -> None:
        scoring = self.engine.bank.state(asset.slot)
        self.store.save_asset(StoredAsset(asset.record, self.fleet.snapshot(asset), scoring, self.entry))

    def cleared(self, name: str) -> None:
        """The broker retains nothing more of this forgotten asset."""
        self.departed.discard(name)
        self.later(partial(self.store.mark_departed, name, False))

    def checkpoint(self) -> None:
        self.fleet.changed.update(self.fleet.assets.values())
        self.commit()

    def finish(self, job: Job, outcome: Outcome) -> None:
        """Take the result of a training."""
        asset = self.fleet.assets.get(job.record.name)
        if asset is None or (asset.record.id, asset.revision) != (job.record.id, job.revision):
            return  # an operator has spoken since the job began
        installed = self.engine.lifecycle.finish(asset, job, outcome)
        if installed and outcome.model:
            keep = self.fleet.settings.state.keep_models
            self.later(partial(self.store.save_model, asset.record, installed, outcome.model, keep))
        level = logging.WARNING if outcome.status == "failed" else logging.INFO
        version = f"model {installed.version} " if installed else ""
        log.log(level, "%s: %s%s", asset.name, version, asset.record.last_training)

    def switch(self, asset: Asset, stored: ModelRecord) -> None:
        """Put a stored model to work, with all that belonged to it."""
        model, record = load_model(self.store, asset.record.id, stored.version), asset.record
        assert model is not None
        record.model_version, record.covered, record.habits = stored.version, stored.covered, stored.habits
        record.reference_version = stored.reference_version or record.reference_version
        record.excuses = [excuse for excuse in record.excuses if excuse.kind != "anomaly"]
        self.engine.lifecycle.load(asset, model, self.engine.bank.state(asset.slot))

    def forget(self, asset: Asset) -> None:
        self.engine.forget(asset)
        self._forgotten.append(asset.record.id)
        if asset.name in self.unannounced:  # or names would pile up while assets pass faster than they are announced
            self.unannounced.remove(asset.name)
            self.states.pop(asset.name, None)
            return
        self.states[asset.name] = None
        self.departed.add(asset.name)
        self.later(partial(self.store.mark_departed, asset.name, True))

    def reconfigure(self, settings: Settings) -> None:
        before = self.fleet.settings
        self.engine.reconfigure(settings)
        for asset in self.fleet.assets.values():
            if before.of(asset.name) != asset.settings or before.model.sensitivity != settings.model.sensitivity:
                self._load(asset, self.engine.bank.state(asset.slot))

    def _gather(self) -> None:
        book = self.engine.book
        for change in book.changes:
            self._alerts[change.alert.id] = change
            if change.publish:
                self.publish(change.alert)
        for asset in book.touched:
            if asset.state is None and asset.name not in self.departed:
                self.unannounced.add(asset.name)
            if (state := self.engine.state(asset)) != asset.state:
                asset.state = self.states[asset.name] = state
        # An asset is saved with its alerts, or after a crash its old charts would open them again.
        self.fleet.changed |= book.touched
        book.changes, book.touched = [], set()

    def _write_all(self, rows: list[Rows]) -> int:
        store = self.store
        with store.transaction():
            size = store.readings.append(self.entry, rows) if rows else 0
            for key in self._forgotten:
                store.delete_asset(key)
            for asset in self.fleet.changed:
                self.save(asset)
            for change in self._alerts.values():
                store.save_alert(change.asset_id, change.alert)
            for write in self._writes:
                # A write may have waited for a full disk until its asset was forgotten.
                with suppress(sqlite3.IntegrityError):
                    write()
            store.save_outbox(self.outbox.added.values(), self.outbox.done)
            store.save_decoder_memory(self.memory)
            store.put("last_asset", self.fleet.last_id)
            store.put("listened", self.engine.listened)
        for waiting in (
            self.fleet.changed,
            self._alerts,
            self._writes,
            self._forgotten,
            self.memory,
            self.outbox.added,
            self.outbox.done,
        ):
            waiting.clear()
        return size

    def _restore(self, now: float) -> None:
        store, engine, fleet = self.store, self.engine, self.fleet
        engine.set_clocks(now, store.get("listened", 0.0))
        fleet.last_id = store.get("last_asset", 0)
        journal = store.readings.journal()
        unfolded = dict(journal.by_asset())
        alerts: dict[str, dict[str, Alert]] = {}
        for alert in store.open_alerts():
            alerts.setdefault(alert.asset, {})[alert.id] = alert
        for stored in store.assets():
            asset = fleet.restore(stored.record, stored.snapshot)
            asset.alerts = alerts.get(asset.name, {})
            if (rows := unfolded.get(stored.record.id)) is not None and journal.entries[rows[-1]] > stored.upto:
                fleet.catch_up(asset, journal.history(rows, stored.upto), engine.listened)
            self._load(asset, stored.scoring)
            engine.lifecycle.plan(asset)
            asset.state = engine.state(asset)
        engine.book.touched.clear()

    def _load(self, asset: Asset, state: bytes | None) -> None:
        try:
            model = load_model(self.store, asset.record.id, asset.record.model_version)
        except ModelError as error:
            raise damaged(self.store.folder, f"the model of {asset.name}: {error}") from None
        if model:
            self.engine.lifecycle.load(asset, model, state)


def load_model(store: Store, asset: int, version: int | None) -> Model | None:
    data = store.model(asset, version)
    return Model.from_bytes(data) if data else None


def run_job(store: Store, job: Job) -> Outcome:
    """Read what a training needs, and train."""
    key, most = job.record.id, min(MOST_ROWS, MOST_VALUES // max(len(job.record.sensors), 1))
    alerts, current = store.alerts(key), load_model(store, key, job.record.model_version)
    # The readings that the model has not seen give its peaks, and the recent ones weigh most.
    dense = [(current.last - DAY, math.inf, 2 * most), (current.last - MEMORY, math.inf, most // 2)] if current else []
    dense += [(start, end, _TEACHING_ROWS) for start, end in teachable(alerts)]
    history = store.readings.recent(key, job.training.window, 4 * job.training.min_readings, most, dense)
    material = Material(history, alerts, current, partial(load_model, store, key))
    return retrain(job, material)
