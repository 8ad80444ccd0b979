"""Writing each batch's readings, alerts, models and deliveries in one transaction."""

import logging
import sqlite3
from contextlib import suppress
from dataclasses import dataclass, field

from rbmwatch.changes import AlertChange, Changes, NewModel, Snapshot
from rbmwatch.records import Delivery
from rbmwatch.rows import OPEN, History, Rows
from rbmwatch.store.store import Store

log = logging.getLogger(__name__)

_RETRY = 1.0  # seconds between attempts on a full disk


@dataclass(slots=True)
class _Pending:
    """All but the readings. A later entry for a thing replaces the earlier, so a full disk costs little memory."""

    forgotten: list[int] = field(default_factory=list)
    snapshots: dict[int, tuple[Snapshot, int]] = field(default_factory=dict)  # each with the last entry it has seen
    alerts: dict[str, AlertChange] = field(default_factory=dict)
    histories: list[tuple[int, History]] = field(default_factory=list)
    models: list[NewModel] = field(default_factory=list)
    deliveries: dict[int, Delivery] = field(default_factory=dict)
    delivered: list[int] = field(default_factory=list)
    departed: dict[str, bool] = field(default_factory=dict)
    answers: dict[int, bytes] = field(default_factory=dict)
    decoder: dict[str, bytes] = field(default_factory=dict)
    meta: dict[str, float | str | bytes] = field(default_factory=dict)


_NOTHING = _Pending()


class Committer:
    """Owns what waits to be written. On a full disk, readings are counted as lost and the rest is kept for later."""

    def __init__(self, store: Store, keep_models: int) -> None:
        self._store = store
        self.keep_models = keep_models
        self.problem: str | None = None  # why the store cannot be written
        self.unstored = 0
        self.entry, self.journal_entries, self.journal_bytes = store.journal_extent()
        self._pending = _Pending()
        self._now = 0.0
        self._failed_at = 0.0

    def put(self, key: str, value: float | str | bytes) -> None:
        self._pending.meta[key] = value

    def answer(self, key: int, answer: bytes) -> None:
        self._pending.answers[key] = answer

    def remember(self, memory: dict[str, bytes]) -> None:
        """Entries of the decoder's memory. An empty one is deleted."""
        self._pending.decoder.update(memory)

    def decoder_memory(self) -> dict[str, bytes]:
        return {key: value for key, value in (self._store.decoder_memory() | self._pending.decoder).items() if value}

    def enqueue(self, delivery: Delivery) -> None:
        self._pending.deliveries[delivery.id] = delivery

    def dequeue(self, delivery: Delivery) -> None:
        if not self._pending.deliveries.pop(delivery.id, None):
            self._pending.delivered.append(delivery.id)

    def mark_departed(self, name: str, marked: bool) -> None:
        """Whether the broker may still retain messages of this forgotten asset."""
        self._pending.departed[name] = marked

    def commit(self, changes: Changes) -> None:
        self._now = changes.now
        self.entry += bool(changes.rows)
        self._gather(changes)
        if not changes.rows and self._pending == _NOTHING:
            return
        resting = self.problem and abs(self._now - self._failed_at) < _RETRY
        if resting or not self._write(changes):
            self.unstored += sum(int(((batch.heads["flags"] & OPEN) == 0).sum()) for batch in changes.rows)
        elif self.problem:
            log.warning("the store can be written again; %d readings were not stored", self.unstored)
            self.problem = None

    def fail(self, error: sqlite3.OperationalError) -> None:
        if not self.problem:
            log.error("cannot write to %s: %s; scoring and alerts go on from memory", self._store.folder, error)
        self.problem = str(error)
        self._failed_at = self._now

    def compacted(self, entries: int, size: int) -> None:
        """So much of the journal has been deleted."""
        self.journal_entries -= entries
        self.journal_bytes -= size

    def _gather(self, changes: Changes) -> None:
        pending = self._pending
        for record in changes.forgotten:
            pending.forgotten.append(record.id)
            pending.snapshots.pop(record.id, None)
        for snapshot in changes.snapshots:
            pending.snapshots[snapshot.record.id] = snapshot, self.entry
        for change in changes.alerts:
            pending.alerts[change.alert.id] = change
        pending.histories += changes.histories
        pending.models += changes.models

    def _write(self, changes: Changes) -> bool:
        try:
            if self._pending == _NOTHING:
                size = self._append(changes.rows)
            else:
                with self._store.transaction():
                    size = self._append(changes.rows)
                    self._write_pending({"last_asset": changes.last_id, "listened": changes.listened})
                self._pending = _Pending()
        except sqlite3.OperationalError as error:
            self.fail(error)
            return False
        self.journal_entries += bool(changes.rows)
        self.journal_bytes += size
        return True

    def _append(self, rows: list[Rows]) -> int:
        return self._store.readings.append(self.entry, rows) if rows else 0

    def _write_pending(self, clocks: dict[str, float]) -> None:
        store = self._store
        pending = self._pending
        for key in pending.forgotten:
            store.delete_asset(key)
        for snapshot, entry in pending.snapshots.values():
            store.save_asset(snapshot, entry)
        for change in pending.alerts.values():
            store.save_alert(change.asset_id, change.alert)
        # These may have waited for a full disk until their asset was forgotten.
        for key, history in pending.histories:
            if key not in pending.forgotten:
                store.readings.add(key, history)
        for model in pending.models:
            with suppress(sqlite3.IntegrityError):
                store.save_model(*model, self.keep_models)
        store.save_outbox(pending.deliveries.values(), pending.delivered)
        store.save_decoder_memory(pending.decoder)
        for name, marked in pending.departed.items():
            store.mark_departed(name, marked)
        for key, answer in pending.answers.items():
            store.save_answer(key, answer)
        for name, value in (pending.meta | clocks).items():
            store.put(name, value)
