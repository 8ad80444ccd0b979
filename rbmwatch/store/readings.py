"""Stored readings. Each batch is one row of the journal; the journal is later compacted into chunks, asset by asset."""

import math
import sqlite3
import struct
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbmwatch.rows import HEAD, LONGEST_GAP, OFF, History, Rows
from rbmwatch.store.database import transaction

# History is thinned in blocks of this many neighbouring readings, since a model needs them at their own spacing.
# Block n has rank r if 2**r divides n, so the blocks of rank r and above are spread evenly.
BLOCK = 512
_TOP_RANK = 30
_ALL_OFF = -1.0  # as format 1 has it in the column `covered`, for a chunk in which the machine never ran
_PAGE = 100_000
_PAGE_VALUES = 250_000
_CATALOGUE = np.dtype(
    [(name, "f8") for name in ("first", "last", "covered")] + [(name, "i8") for name in ("rows", "width", "rank", "id")]
)


def pack(history: History) -> bytes:
    """Column after column, which is what lets a slowly changing sensor compress."""
    rows, width = history.values.shape
    columns = (history.times, history.values.T, history.scores, history.flags)
    return struct.pack("<II", rows, width) + zlib.compress(b"".join(column.tobytes() for column in columns), 1)


def unpack(data: bytes) -> History:
    rows, width = struct.unpack_from("<II", data)
    raw = zlib.decompress(data[8:])
    numbers = np.frombuffer(raw, np.float64, rows * (width + 1)).reshape(width + 1, rows)
    scores = np.frombuffer(raw, np.float32, rows, numbers.nbytes)
    return History(numbers[0], numbers[1:].T, np.frombuffer(raw, np.uint16, rows, numbers.nbytes + 4 * rows), scores)


class Journal(NamedTuple):
    """The journal's readings, with the entry that holds each and where its values start."""

    heads: NDArray[Any]
    entries: NDArray[np.int64]
    starts: NDArray[np.int64]
    values: NDArray[np.float64]

    def by_asset(self) -> Iterator[tuple[int, NDArray[np.intp]]]:
        order = np.argsort(self.heads["asset"], kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(self.heads["asset"][order])) + 1):
            if len(rows):
                yield int(self.heads["asset"][rows[0]]), rows

    def history(self, rows: NDArray[np.intp], after: int) -> History:
        rows = rows[self.entries[rows] > after]
        return History.of(self.heads[rows], self.starts[rows], self.values)


class ReadingTables:
    """Owns the tables `journal` and `chunks`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._unpacked: dict[tuple[Any, ...], History] = {}  # the chunks that were last read

    def append(self, entry: int, batches: list[Rows]) -> int:
        """Returns the bytes written."""
        heads = b"".join([rows.heads.tobytes() for rows in batches])
        values = b"".join([rows.values.data for rows in batches])
        self._database.execute("INSERT INTO journal VALUES (?, ?, ?)", (entry, heads, values))
        return len(heads) + len(values)

    def journal(self, asset: int | None = None) -> Journal:
        """With `asset`, the entries in whose heads its id cannot be found are skipped, which saves reading them."""
        sought = b"" if asset is None else np.array(asset, HEAD["asset"]).tobytes()
        query = "SELECT * FROM journal WHERE instr(heads, ?) OR ? ORDER BY id"
        entries, counts = [], []
        heads, values = bytearray(), bytearray()
        for entry, own_heads, own_values in self._database.execute(query, (sought, asset is None)):
            entries.append(entry)
            counts.append(len(own_heads) // HEAD.itemsize)
            heads += own_heads
            values += own_values
        parsed = np.frombuffer(heads, HEAD)
        starts = np.cumsum(parsed["width"], dtype=np.int64) - parsed["width"]
        return Journal(parsed, np.repeat(np.array(entries, np.int64), counts), starts, np.frombuffer(values))

    def compact(self, asset: int, journal: Journal, rows: NDArray[np.intp]) -> None:
        """Copy one asset's part of the journal into chunks. After a crash it is safe to do so again."""
        if found := self._database.execute("SELECT folded FROM assets WHERE id = ?", (asset,)).fetchone():
            self.add(asset, journal.history(rows, found[0]).closed())
            self._database.execute("UPDATE assets SET folded = ? WHERE id = ?", (int(journal.entries[-1]), asset))

    def trim_journal(self, upto: int) -> None:
        self._database.execute("DELETE FROM journal WHERE id <= ?", (upto,))

    def add(self, asset: int, history: History) -> None:
        count = len(history.times)
        start = 0
        update = "UPDATE assets SET chunked = chunked + ? WHERE id = ? RETURNING chunked"
        before = self._database.execute(update, (count, asset)).fetchall()[0][0] - count
        while start < count:
            block, filled = divmod(before + start, BLOCK)
            part = history.take(slice(start, start + BLOCK - filled))
            rank = (block & -block).bit_length() - 1 if block else _TOP_RANK
            running = np.sort(part.times[(part.flags & OFF) == 0])
            covered = np.minimum(running[1:] - running[:-1], LONGEST_GAP).sum() if len(running) else _ALL_OFF
            self._database.execute(
                "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                (asset, part.times.min(), part.times.max(), covered, *part.values.shape, rank, pack(part)),
            )
            start += len(part.times)

    def recent(
        self,
        asset: int,
        reach: float = math.inf,
        least: int = 0,
        most: int = 2**62,
        dense: Sequence[tuple[float, float, int]] = (),
    ) -> History:
        """At least the last `reach` seconds and `least` readings. Past about `most`, older blocks are spaced out,
        but each of the `dense` spans keeps about as many readings as it asks for."""
        with transaction(self._database, "DEFERRED"):
            chunks = self._catalogue(asset)
            latest = self._journalled(asset)
            after = _after(chunks["rows"]) + len(latest.times)
            wanted = (_ages(chunks) <= reach) | (after < least)
            chunks, after = chunks[wanted], after[wanted]
            running = chunks["rows"][chunks["covered"] != _ALL_OFF].sum() + len(latest.times)
            rank = (int(running) // (most + 1)).bit_length()
            row = np.arange(len(latest.times))
            chosen = (chunks["rank"] >= rank) | (after < most // 4)
            journalled = (row // BLOCK % 2**rank == 0) | (row >= len(row) - most // 4)
            for start, end, rows in dense if rank else ():
                inside = np.flatnonzero((chunks["last"] >= start) & (chunks["first"] <= end))
                chosen[inside[:: int(chunks["rows"][inside].sum()) // rows + 1]] = True
                inside = np.flatnonzero((latest.times >= start) & (latest.times <= end))
                journalled[inside[np.arange(len(inside)) // BLOCK % (len(inside) // rows + 1) == 0]] = True
            return History.join([*self._load(chunks[chosen]), latest.take(journalled)]).tidy()

    def between(self, asset: int, start: float, end: float, most: int = 2**62) -> History:
        """Of a span that holds more than `most` readings, about the newest that many."""
        with transaction(self._database, "DEFERRED"):
            chunks = self._catalogue(asset)
            chunks = chunks[_after(chunks["rows"] * (chunks["first"] < end)) < most]
            return self._between(chunks, self._journalled(asset), start, end)

    def pages(self, asset: int) -> Iterator[History]:
        """All readings in order of time, a bounded number at once."""
        with transaction(self._database, "DEFERRED"):
            chunks = self._catalogue(asset)
            latest = self._journalled(asset)
            cuts = chunks["last"][np.flatnonzero(np.diff(chunks["rows"].cumsum() // _PAGE))]
            for start, end in zip([-math.inf, *cuts], [*cuts, math.inf], strict=True):
                yield self._between(chunks, latest, start, end)

    def spread(self, asset: int, start: float, end: float, most: int) -> tuple[bool, Iterator[History]]:
        """Whether blocks are skipped, evenly, to keep a span to about `most` values; and its readings, page by page.
        The pages must be read in the same snapshot."""
        chunks = self._catalogue(asset)
        latest = self._journalled(asset)
        chunks = chunks[(chunks["last"] >= start) & (chunks["first"] < end)]
        sizes = chunks["rows"] * (chunks["width"] + 2)
        stride = int(sizes.sum()) // most + 1
        chosen = np.arange(len(chunks))[::-1] % stride == 0  # counted from the newest, which is always there
        chunks, sizes = chunks[chosen], sizes[chosen]
        cuts = chunks["last"][np.flatnonzero(np.diff(sizes.cumsum() // _PAGE_VALUES))].clip(max=end)
        return stride > 1, (self._between(chunks, latest, *span) for span in pairwise([start, *cuts, end]))

    def prune(self, asset: int, retention: float, quota: float) -> int:
        """Drop what is past retention, and thin the rest: beyond the newest `quota` values, each doubling of the
        distance keeps half as many blocks. Returns the values that remain."""
        chunks = self._catalogue(asset)
        sizes = chunks["rows"] * (chunks["width"] + 2)
        gone = (_ages(chunks) > retention) | (_after(sizes) > quota * 2.0 ** chunks["rank"])
        gone &= _after(chunks["rows"]) >= BLOCK
        self._database.executemany("DELETE FROM chunks WHERE id = ?", chunks["id"][gone, None].tolist())
        return int(sizes[~gone].sum())

    def _between(self, chunks: NDArray[Any], latest: History, start: float, end: float) -> History:
        # The neighbours are read too: they may hold what replaces or repeats a reading at the edge.
        inside = (chunks["last"] >= start) & (chunks["first"] < end)
        history = History.join([*self._load(chunks[inside | np.roll(inside, 1)]), latest]).tidy()
        return history.take((history.times >= start) & (history.times < end))

    def _catalogue(self, asset: int) -> NDArray[Any]:
        query = "SELECT first, last, covered, rows, width, rank, id FROM chunks WHERE asset = ? ORDER BY last"
        return np.array(self._database.execute(query, (asset,)).fetchall(), _CATALOGUE)

    def _load(self, chunks: NDArray[Any]) -> list[History]:
        query = "SELECT data FROM chunks WHERE id = ?"
        # One asset may be trained again and again, as in a backtest. An id alone may be used a second time.
        keys = sorted(chunks[["id", "first", "last", "rows"]].tolist())
        known = self._unpacked
        self._unpacked = {
            key: known.get(key) or unpack(self._database.execute(query, key[:1]).fetchone()[0]) for key in keys
        }
        return list(self._unpacked.values())

    def _journalled(self, asset: int) -> History:
        found = self._database.execute("SELECT folded FROM assets WHERE id = ?", (asset,)).fetchone()
        journal = self.journal(asset)
        return journal.history(np.flatnonzero(journal.heads["asset"] == asset), found[0] if found else 0)


def _after(amounts: NDArray[Any]) -> NDArray[Any]:
    """For each chunk, the total of those that are newer."""
    total: NDArray[Any] = amounts.sum() - amounts.cumsum()
    return total


def _ages(chunks: NDArray[Any]) -> NDArray[Any]:
    """The age of each chunk's newest reading. Long gaps, and time with the machine off, are cut short."""
    ages: NDArray[Any] = chunks["last"].max(initial=0.0) - chunks["last"]
    running = chunks[chunks["covered"] != _ALL_OFF]
    steps = np.diff(running["last"], prepend=running["last"][:1])
    ages[chunks["covered"] != _ALL_OFF] = _after(np.minimum(steps, running["covered"] + LONGEST_GAP))
    return ages
