"""Keeping the store in bounds, in steps so small that scoring does not notice."""

import logging
import math
import sqlite3
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from rbmwatch.clock import HOUR, MINUTE
from rbmwatch.monitor.monitor import Monitor

log = logging.getLogger(__name__)
Item = TypeVar("Item")

_JOURNAL_BYTES = 32_000_000
_JOURNAL_ENTRIES = 20_000
_STEP_ASSETS, _STEP_ROWS = 32, 4096
_SWEEP = 10 * MINUTE
_THIN_FROM, _THIN_TO = 0.85, 0.8  # which leaves room for the journal to fill again, and for SQLite's own log
_LEAST_QUOTA = 64


class Upkeep:
    def __init__(self, monitor: Monitor, sweep: float = _SWEEP, journal_entries: int = _JOURNAL_ENTRIES) -> None:
        self._monitor, self._store, self._fleet = monitor, monitor.store, monitor.fleet
        self._period, self._swept = min(sweep, self._fleet.settings.state.forget_after), monitor.engine.listened
        self._quota, self._entries = math.inf, journal_entries
        self._folding: Iterator[bool] | None = None
        self._sweeping: Iterator[bool] | None = None

    def step(self) -> bool:
        """Do a little, right after a commit. Says whether more may be waiting. Folding goes before sweeping."""
        monitor = self._monitor
        if monitor.problem:
            return False
        try:
            if self._folding or self._journal_full():
                self._folding = self._folding or self._fold()
                if not next(self._folding, False):
                    self._folding = None
                    if self._store.used() > _THIN_FROM * self._fleet.settings.state.max_disk:
                        self._swept = -math.inf
            elif self._sweeping or monitor.engine.listened - self._swept > self._period:
                self._sweeping = self._sweeping or self._sweep()
                if not next(self._sweeping, False):
                    self._sweeping, self._swept = None, monitor.engine.listened
            else:
                return False
        except sqlite3.OperationalError as error:
            self._folding = self._sweeping = None
            monitor.fail(error)
        return True

    def _journal_full(self) -> bool:
        room = min(_JOURNAL_BYTES, self._fleet.settings.state.max_disk // 16)
        return self._monitor.journal_bytes > room or self._monitor.journal_entries > self._entries

    def _sweep(self) -> Iterator[bool]:
        limit = self._fleet.settings.state.max_disk
        yield from self._retire()
        largest = yield from self._prune(math.inf)
        quota, before = min(2 * self._quota, largest), self._store.used()
        while self._store.used() > _THIN_TO * limit and quota > _LEAST_QUOTA:
            self._quota = quota = max(quota / 2, _LEAST_QUOTA)
            yield from self._prune(quota)
        if (freed := before - self._store.used()) > 0:
            log.warning(
                "the store is near state.max_disk (%.0f MB), so %.1f MB of older readings were thinned out; "
                "raise it, or shorten state.retention",
                limit / 1e6,
                freed / 1e6,
            )
        if quota > self._quota:
            self._quota = quota
        while self._store.shrink(limit):
            yield True

    def _fold(self) -> Iterator[bool]:
        monitor, store = self._monitor, self._store
        entries, size = monitor.journal_entries, monitor.journal_bytes
        journal = store.readings.journal()
        yield True
        assets = {asset.record.id: asset for asset in self._fleet.assets.values()}
        per_step = min(max(_STEP_ROWS * len(assets) // max(len(journal.heads), 1), 1), _STEP_ASSETS)
        for group in _groups(journal.by_asset(), per_step):
            with store.transaction():
                for key, rows in group:
                    if (asset := assets.get(key)) and self._fleet.holds(asset):
                        store.readings.fold(key, journal, rows)
                        monitor.save(asset)  # a restart can no longer catch up from these entries
                store.put("listened", monitor.engine.listened)
            yield True
        store.readings.trim_journal(int(journal.entries.max(initial=0)))
        monitor.journal_entries -= entries
        monitor.journal_bytes -= size

    def _prune(self, quota: float) -> Generator[bool, None, int]:
        """Returns how many values the largest history has left."""
        state, largest = self._fleet.settings.state, 0
        for group in _groups([asset.record.id for asset in self._fleet.assets.values()], _STEP_ASSETS):
            with self._store.transaction():
                for key in group:
                    largest = max(largest, self._store.readings.prune(key, state.retention, quota))
                    self._store.prune_alerts(key, state.alert_retention)
            yield True
        return largest

    def _retire(self) -> Iterator[bool]:
        """Forget assets that have long been silent. When there is no room for more, those without a model go first."""
        fleet = self._fleet
        full, forget_after = len(fleet.assets) >= fleet.settings.state.max_assets, fleet.settings.state.forget_after
        for group in _groups(list(fleet.assets.values()), _STEP_ASSETS):
            for asset in group:
                silence = self._monitor.engine.listened - fleet.track(asset)["heard"]
                in_the_way = full and not asset.modelled and silence > HOUR
                if fleet.holds(asset) and (in_the_way or silence > forget_after):
                    log.info("%s: forgotten after a long silence", asset.name)
                    self._monitor.forget(asset)
            self._monitor.commit()
            yield True


def _groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group
