"""Compaction and retention: keeping the store in bounds, in steps so small that scoring does not notice."""

import logging
import math
import sqlite3
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

from rbmwatch.changes import Snapshot
from rbmwatch.clock import MINUTE
from rbmwatch.config.settings import Settings
from rbmwatch.store.commits import Committer
from rbmwatch.store.store import Store

log = logging.getLogger(__name__)
Item = TypeVar("Item")

_JOURNAL_BYTES = 32_000_000
_JOURNAL_ENTRIES = 20_000
_STEP_ASSETS = 32
_STEP_ROWS = 4096
_SWEEP = 10 * MINUTE
_THIN_FROM, _THIN_TO = 0.85, 0.8  # which leaves room for the journal to fill again, and for SQLite's own log
_LEAST_QUOTA = 64


class Thinned(NamedTuple):
    """What `state.max_disk` has cost so far."""

    time: float | None  # when readings were last thinned out
    freed: int  # bytes


class Assets(Protocol):
    """What retention asks of the engine."""

    @property
    def settings(self) -> Settings: ...

    @property
    def now(self) -> float: ...

    @property
    def listened(self) -> float: ...

    def ids(self) -> dict[int, str]: ...

    def snapshot(self, name: str) -> Snapshot | None: ...

    def retire(self, names: Iterable[str]) -> None: ...


class Retention:
    """Owns the compaction and the sweep that are under way, and how much of each history is kept unthinned."""

    def __init__(
        self, store: Store, committer: Committer, assets: Assets, sweep: float = _SWEEP, entries: int = _JOURNAL_ENTRIES
    ) -> None:
        self._store = store
        self._committer = committer
        self._assets = assets
        self._period = min(sweep, assets.settings.state.forget_after)
        self._next_sweep = assets.listened + self._period
        self._most_entries = entries
        self._quota = math.inf
        self.thinned = Thinned(store.get("thinned_at"), store.get("thinned_bytes", 0))
        self._compacting: Iterator[bool] | None = None
        self._sweeping: Iterator[bool] | None = None

    def step(self) -> bool:
        """Do a little, right after a commit. Says whether more may be waiting. Compaction goes before sweeping."""
        if self._committer.problem:
            return False
        try:
            if self._compacting or self._journal_full():
                self._compacting = self._compacting or self._compact()
                if not next(self._compacting, False):
                    self._compacting = None
            elif self._sweeping or self._assets.listened >= self._next_sweep:
                self._sweeping = self._sweeping or self._sweep()
                if not next(self._sweeping, False):
                    self._sweeping = None
            else:
                return False
        except sqlite3.OperationalError as error:
            self._compacting = self._sweeping = None
            self._committer.fail(error)
        return True

    def _journal_full(self) -> bool:
        room = min(_JOURNAL_BYTES, self._assets.settings.state.max_disk // 16)
        return self._committer.journal_bytes > room or self._committer.journal_entries > self._most_entries

    def _sweep(self) -> Iterator[bool]:
        limit = self._assets.settings.state.max_disk
        for names in _groups(self._assets.ids().values(), _STEP_ASSETS):
            self._assets.retire(names)
            yield True
        largest = yield from self._prune(math.inf)
        quota = min(2 * self._quota, largest)
        before = self._store.used()
        while self._store.used() > _THIN_TO * limit and quota > _LEAST_QUOTA:
            self._quota = quota = max(quota / 2, _LEAST_QUOTA)
            yield from self._prune(quota)
        if (freed := before - self._store.used()) > 0:
            self.thinned = Thinned(self._assets.now, self.thinned.freed + freed)
            self._committer.put("thinned_at", self._assets.now)
            self._committer.put("thinned_bytes", self.thinned.freed)
            log.warning(
                "the store is near state.max_disk (%.0f MB), so %.1f MB of older readings were thinned out; "
                "raise it, or shorten state.retention",
                limit / 1e6,
                freed / 1e6,
            )
        self._quota = max(self._quota, quota)
        while self._store.shrink(limit):
            yield True
        self._next_sweep = self._assets.listened + self._period

    def _compact(self) -> Iterator[bool]:
        """Move the journal into each asset's chunks."""
        committer, store = self._committer, self._store
        entries, size = committer.journal_entries, committer.journal_bytes
        journal = store.readings.journal()
        yield True
        names = self._assets.ids()
        per_step = min(max(_STEP_ROWS * len(names) // max(len(journal.heads), 1), 1), _STEP_ASSETS)
        for group in _groups(journal.by_asset(), per_step):
            with store.transaction():
                for key, rows in group:
                    if (snapshot := self._assets.snapshot(names.get(key, ""))) and snapshot.record.id == key:
                        store.readings.compact(key, journal, rows)
                        store.save_asset(snapshot, committer.entry)  # a restart can no longer catch up from these rows
                store.put("listened", self._assets.listened)
            yield True
        store.readings.trim_journal(int(journal.entries.max(initial=0)))
        committer.compacted(entries, size)
        if store.used() > _THIN_FROM * self._assets.settings.state.max_disk:
            self._next_sweep = self._assets.listened

    def _prune(self, quota: float) -> Generator[bool, None, int]:
        """Returns how many values the largest history has left."""
        state = self._assets.settings.state
        largest = 0
        for group in _groups(self._assets.ids(), _STEP_ASSETS):
            with self._store.transaction():
                for key in group:
                    largest = max(largest, self._store.readings.prune(key, state.retention, quota))
                    self._store.prune_alerts(key, state.alert_retention)
            yield True
        return largest


def _groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group
