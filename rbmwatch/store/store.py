"""Everything in the state folder but the readings: assets, models, alerts, the outbox and operators' commands."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

from msgspec import json

from rbmwatch.changes import Snapshot
from rbmwatch.errors import unknown_asset
from rbmwatch.events import Alert
from rbmwatch.records import AssetRecord, Delivery, ModelRecord
from rbmwatch.rows import History
from rbmwatch.store.database import connect, transaction
from rbmwatch.store.format1 import upgrade_store
from rbmwatch.store.readings import ReadingTables

_MOST_ALERTS = 5000  # for each asset


class Store:
    """Owns one connection, for one thread. Any number may read while the owner of the folder writes."""

    def __init__(self, folder: Path, *, create: bool = False, check: bool = False) -> None:
        self.folder = folder
        self._database = connect(folder, [upgrade_store], create=create, check=check)
        self._execute = self._database.execute
        self.readings = ReadingTables(self._database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self._database)

    def snapshot(self) -> AbstractContextManager[None]:
        """Reads inside it all see the same moment."""
        return transaction(self._database, "DEFERRED")

    def get(self, key: str, default: Any = None) -> Any:
        return self._value("SELECT value FROM meta WHERE key = ?", key, default=default)

    def put(self, key: str, value: float | str | bytes) -> None:
        self._execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))

    def decoder_memory(self) -> dict[str, bytes]:
        return dict(self._execute("SELECT key, value FROM decoder"))

    def save_decoder_memory(self, entries: Mapping[str, bytes]) -> None:
        self._database.executemany("DELETE FROM decoder WHERE key = ?", [(key,) for key in entries])
        self._database.executemany("INSERT INTO decoder VALUES (?, ?)", [item for item in entries.items() if item[1]])

    def assets(self) -> list[AssetRecord]:
        return [json.decode(record, type=AssetRecord) for (record,) in self._execute("SELECT record FROM assets")]

    def snapshots(self) -> Iterator[tuple[Snapshot, History | None]]:
        """Each with the readings that were stored after it, as there are after a crash."""
        journal = self.readings.journal()
        rows = dict(journal.by_asset())
        for key, upto, record, *state in self._execute("SELECT id, upto, record, snapshot, scoring FROM assets"):
            missed = key in rows and journal.entries[rows[key][-1]] > upto
            snapshot = Snapshot(json.decode(record, type=AssetRecord), *state)
            yield snapshot, journal.history(rows[key], upto) if missed else None

    def asset(self, name: str) -> AssetRecord:
        record = self._value("SELECT record FROM assets WHERE name = ?", name)
        if record is None:
            raise unknown_asset(name)
        return json.decode(record, type=AssetRecord)

    def save_asset(self, asset: Snapshot, upto: int) -> None:
        """`upto` is the last entry of the journal that the snapshot has seen."""
        self._execute(
            "INSERT INTO assets (id, name, record, snapshot, scoring, upto) VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
            "ON CONFLICT (id) DO UPDATE SET record = ?3, snapshot = ?4, scoring = ?5, upto = ?6",
            (asset.record.id, asset.record.name, json.encode(asset.record), asset.stream, asset.scoring, upto),
        )

    def delete_asset(self, asset: int) -> None:
        self._execute("DELETE FROM assets WHERE id = ?", (asset,))

    def departed(self) -> set[str]:
        return {name for (name,) in self._execute("SELECT name FROM departed")}

    def mark_departed(self, name: str, marked: bool) -> None:
        self._execute(
            "INSERT OR IGNORE INTO departed VALUES (?)" if marked else "DELETE FROM departed WHERE name = ?", (name,)
        )

    def models(self, asset: int) -> list[ModelRecord]:
        rows = self._execute("SELECT record FROM models WHERE asset = ? ORDER BY version", (asset,))
        return [json.decode(record, type=ModelRecord) for (record,) in rows]

    def model(self, asset: int, version: int | None) -> bytes | None:
        data: bytes | None = self._value("SELECT data FROM models WHERE asset = ? AND version = ?", asset, version)
        return data

    def save_model(self, asset: AssetRecord, record: ModelRecord, data: bytes, keep: int) -> None:
        """Older models go, except the one at work and those that drift is measured from, or may be after a rollback."""
        self._execute("INSERT INTO models VALUES (?, ?, ?, ?)", (asset.id, record.version, json.encode(record), data))
        self._execute(
            "DELETE FROM models WHERE asset = ?1 AND version <= ?2 AND version IS NOT ?3 AND version IS NOT ?4 "
            "AND version NOT IN ("
            " SELECT ifnull(json_extract(CAST(record AS TEXT), '$.model_version'), 0) FROM alerts"
            " WHERE asset = ?1 AND end IS NULL"
            " UNION SELECT ifnull(json_extract(CAST(record AS TEXT), '$.reference_version'), 0) FROM models"
            " WHERE asset = ?1 AND version > ?2)",
            (asset.id, record.version - keep, asset.model_version, asset.reference_version),
        )

    def alerts(self, asset: int | None = None, limit: int | None = None, since: float = -math.inf) -> list[Alert]:
        """Those that had not ended before `since`: open ones first, then the newest."""
        of_asset = "" if asset is None else "AND asset = ?1"
        rows = self._execute(
            f"SELECT record FROM alerts WHERE (end IS NULL OR end >= ?2) {of_asset} "
            "ORDER BY end IS NULL DESC, start DESC LIMIT ifnull(?3, -1)",
            (asset, since, limit),
        )
        return [json.decode(record, type=Alert) for (record,) in rows]

    def alert(self, key: str) -> Alert | None:
        record = self._value("SELECT record FROM alerts WHERE id = ?", key)
        return json.decode(record, type=Alert) if record else None

    def open_alerts(self) -> list[Alert]:
        rows = self._execute("SELECT record FROM alerts WHERE end IS NULL ORDER BY start")
        return [json.decode(record, type=Alert) for (record,) in rows]

    def save_alert(self, asset: int, alert: Alert) -> None:
        self._execute(
            "INSERT OR REPLACE INTO alerts SELECT ?, id, ?, ?, ?, ? FROM assets WHERE id = ?",
            (alert.id, alert.kind, alert.start, alert.end, json.encode(alert), asset),
        )

    def prune_alerts(self, asset: int, retention: float) -> None:
        """An alert outlives the readings in its span, or they would be learned as normal."""
        self._execute(
            "DELETE FROM alerts WHERE asset = ?1 AND end IS NOT NULL AND ("
            " end < (SELECT min(max(last) - ?2, min(first)) FROM chunks WHERE asset = ?1)"
            " OR start < (SELECT start FROM alerts WHERE asset = ?1 ORDER BY start DESC LIMIT 1 OFFSET ?3))",
            (asset, retention, _MOST_ALERTS),
        )

    def outbox(self) -> list[Delivery]:
        return [Delivery(*row) for row in self._execute("SELECT * FROM outbox ORDER BY id")]

    def save_outbox(self, added: Iterable[Delivery], done: Iterable[int]) -> None:
        rows = [(item.id, item.route, item.asset, item.payload) for item in added]
        self._database.executemany("INSERT INTO outbox VALUES (?, ?, ?, ?)", rows)
        self._database.executemany("DELETE FROM outbox WHERE id = ?", [(key,) for key in done])

    def submit(self, request: bytes) -> int:
        return self._execute("INSERT INTO commands (request) VALUES (?)", (request,)).lastrowid or 0

    def requests(self) -> list[tuple[int, bytes]]:
        return self._execute("SELECT id, request FROM commands WHERE request IS NOT NULL ORDER BY id").fetchall()

    def save_answer(self, key: int, answer: bytes) -> None:
        self._execute("UPDATE commands SET request = NULL, answer = ? WHERE id = ?", (answer, key))

    def answer(self, key: int) -> bytes | None:
        answer: bytes | None = self._value("SELECT answer FROM commands WHERE id = ?", key)
        return answer

    def withdraw(self, key: int) -> None:
        self._execute("DELETE FROM commands WHERE id = ?", (key,))

    def journal_extent(self) -> tuple[int, int, int]:
        """The last entry ever written, and the count and bytes of those that remain."""
        query = "SELECT max(id), count(*), total(length(heads) + length(readings)) FROM journal"
        last, count, size = self._execute(query).fetchone()
        return max(last or 0, self._value("SELECT max(max(upto, folded)) FROM assets") or 0), count, int(size)

    def used(self) -> int:
        """Bytes, without the free pages that the file will use again."""
        pages = self._value("PRAGMA page_count") - self._value("PRAGMA freelist_count")
        return int(pages * self._value("PRAGMA page_size"))

    def shrink(self, limit: int) -> bool:
        """Give some free pages back if the file is larger than `limit`. Says whether there may be more to give."""
        if self._value("PRAGMA page_count") * self._value("PRAGMA page_size") <= max(limit, self.used()):
            return False
        self._database.executescript("PRAGMA incremental_vacuum(256)")
        return True

    def _value(self, query: str, *arguments: object, default: Any = None) -> Any:
        row = self._execute(query, arguments).fetchone()
        return row[0] if row else default
