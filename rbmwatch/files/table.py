"""Files as one table in time order. They are parsed once, into a temporary file that is then read in chunks."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.scan import Block, Channel, Findings, Scan
from rbmwatch.files.sensors import choose
from rbmwatch.files.sources import blamed_on, open_source
from rbmwatch.files.time_column import by_own_times

_IN_MEMORY = 1 << 25
_CHUNK_CELLS = 1 << 21


@dataclass(frozen=True)
class Chunk:
    times: NDArray[np.float64]  # Epoch seconds, or row numbers from 0 in a table that is not timed.
    values: NDArray[np.float64]  # Rows by sensors; NaN is missing.
    labels: NDArray[np.bool_] | None


class _Spooled(NamedTuple):
    first: float
    last: float
    file: int
    row: int  # How many rows were read before it.
    rows: int
    position: int
    channels: list[list[Channel]]


class _Merged(NamedTuple):
    """Whole readings, with `values` in two dimensions, or else single samples of `sensors`."""

    times: NDArray[np.float64]
    order: NDArray[np.intp]
    files: NDArray[np.intp]
    labels: NDArray[np.bool_]
    sensors: NDArray[np.intp]
    values: NDArray[np.float64]

    def take(self, which: slice | NDArray[Any]) -> "_Merged":
        return _Merged._make(array[which] for array in self)


def read(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], options: ReadOptions | None = None
) -> "Table":
    """Read one file, or several as one asset. Whatever is wrong with them is raised here, as a FileError."""
    paths = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    return Table([Path(path) for path in paths], options or ReadOptions())


class Table:
    sensors: tuple[str, ...]
    label: str | None
    ignored: list[tuple[str, str]]  # Column and reason.
    notes: list[str]  # Assumptions to tell the user.
    timed: bool
    sparse: bool  # A missing value means "not reported now" rather than "not known".

    def __init__(self, paths: list[Path], options: ReadOptions) -> None:
        if not paths:
            raise FileError("no file was given")
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._stored: list[_Spooled] = []
        findings, sources = Findings(), []
        for path in paths:
            with blamed_on(path):
                sources += by_own_times(open_source(path, options), options)
        for file, source in enumerate(sources):
            if source.note:
                findings.note(f"{source.path.name}: {source.note}")
            with blamed_on(source.path):
                for block in Scan(source, sources[:file] + sources[file + 1 :], options, findings).blocks():
                    self._store(block, file, bool(findings.timed))
        with blamed_on(paths[0]):
            self._chosen = choose(findings, options)
        self.sensors = tuple(self._chosen.names)
        self.label, self.timed, self.notes = findings.label, bool(findings.timed), findings.notes
        self.ignored = list(findings.ignored.items())
        self._long = findings.long or self._chosen.machines
        self._stored.sort(key=lambda stored: stored.first)
        side_by_side = any(a.last >= b.first and a.channels != b.channels for a, b in pairwise(self._stored))
        self.sparse = self._long or side_by_side or self._chosen.count <= 0.6 * self.rows * len(self.sensors)

    @cached_property
    def rows(self) -> int:
        apart = all(a.last < b.first for a, b in pairwise(self._stored))
        if not self._long and (apart or len({stored.file for stored in self._stored}) == 1):
            return sum(stored.rows for stored in self._stored)
        return sum(len(chunk.times) for chunk in self.chunks())

    def chunks(self) -> Iterator[Chunk]:
        """All rows in ascending time; those of equal time keep the order of the files."""
        for rows in self._in_order():
            if self._long:
                yield from self._pivot(rows)
            elif ((np.diff(rows.times) == 0) & (np.diff(rows.files) != 0)).any():
                row, sensors = np.nonzero(~np.isnan(rows.values))
                whole = rows._replace(values=rows.times).take(row)
                yield from self._pivot(whole._replace(sensors=sensors, values=rows.values[row, sensors]))
            else:
                yield Chunk(rows.times, rows.values, rows.labels if self.label else None)

    def whole(self) -> Chunk:
        times, values = np.empty(self.rows), np.empty((self.rows, len(self.sensors)))
        labels, start = np.zeros(self.rows, bool), 0
        for chunk in self.chunks():
            span = slice(start, start := start + len(chunk.times))
            times[span], values[span] = chunk.times, chunk.values
            labels[span] = False if chunk.labels is None else chunk.labels
        return Chunk(times, values, labels if self.label else None)

    def _store(self, block: Block, file: int, timed: bool) -> None:
        row = self._stored[-1].row + self._stored[-1].rows if self._stored else 0
        times = block.times if timed else np.arange(row, row + len(block.times), dtype=np.float64)
        position = self._spool.tell()
        self._stored.append(_Spooled(times.min(), times.max(), file, row, len(times), position, block.channels))
        try:
            for array in (times, block.series, block.labels, block.values):
                self._spool.write(array.ravel().data)
        except OSError as error:
            raise FileError(
                f"its numbers do not fit in {tempfile.gettempdir()} ({error.strerror}). Set TMPDIR to another folder"
            ) from None

    def _load(self, stored: _Spooled) -> _Merged:
        count, width = stored.rows, len(stored.channels[0])
        times, series, labels = np.empty(count), np.empty(count, np.intp), np.empty(count, bool)
        values = np.empty((width, count))
        self._spool.seek(stored.position)
        for array in (times, series, labels, values):
            self._spool.readinto(array.ravel().data)
        index = np.array([[self._chosen.index.get(channel, -1) for channel in row] for row in stored.channels], np.intp)
        if (words := np.isinf(values)).any():
            column, row = np.nonzero(words)
            is_switch = np.array(self._chosen.switches)[index[series[row], column]]
            values[words] = np.where(is_switch, values[words] > 0, np.nan)
        rows = _Merged(times, np.arange(count) + stored.row, np.full(count, stored.file), labels, series, times)
        if self._long:
            row, column = np.nonzero(~np.isnan(values.T) & (index[series] >= 0))
            return rows.take(row)._replace(sensors=index[series[row], column], values=values[column, row])
        target = index.max(axis=0)
        if np.array_equal(target, np.arange(len(self.sensors))):
            return rows._replace(values=np.ascontiguousarray(values.T))
        dense = np.full((count, len(self.sensors)), np.nan)
        dense[:, target[target >= 0]] = values[target >= 0].T
        return rows._replace(values=dense)

    def _in_order(self) -> Iterator[_Merged]:
        """A merge that holds only the blocks that overlap in time, and never parts rows of one time."""
        waiting: _Merged | None = None
        for stored, following in zip(self._stored, [*self._stored[1:], None], strict=True):
            rows = self._load(stored)
            if waiting is not None and len(waiting.times):
                rows = _Merged._make(map(np.concatenate, zip(waiting, rows, strict=True)))
            steps = np.diff(rows.times)
            if ((steps < 0) | ((steps == 0) & (np.diff(rows.order) < 0))).any():
                rows = rows.take(np.lexsort((rows.order, rows.times)))
            cut = int(np.searchsorted(rows.times, following.first if following else np.inf))
            waiting = rows.take(slice(cut, None))
            if cut:
                yield rows.take(slice(cut))

    def _pivot(self, samples: _Merged) -> Iterator[Chunk]:
        """One row for each time, and a further row for each further value that a sensor has at that time."""
        if not len(samples.times):
            return
        if np.ptp(samples.files):  # Exports that overlap hold the same samples twice.
            same = ["times", "sensors", "values"]
            once = pl.struct(*same, pl.int_range(pl.len()).over(*same, "files")).is_first_distinct()
            samples = samples.take(pl.DataFrame(samples._asdict()).select(once).to_series().to_numpy())
        moment = np.cumsum(np.diff(samples.times, prepend=-np.inf) != 0)
        repeats = _occurrence(moment * len(self.sensors) + samples.sensors)
        order = np.argsort(moment * (repeats.max() + 1) + repeats, kind="stable")
        (times, _, _, labels, sensors, values), repeats = samples.take(order), repeats[order]
        new = (np.diff(times, prepend=-np.inf) != 0) | (np.diff(repeats, prepend=0) != 0)
        starts, row = np.flatnonzero(new), np.cumsum(new) - 1
        size = max(1, _CHUNK_CELLS // len(self.sensors))
        for first in range(0, len(starts), size):
            heads, span = starts[first : first + size], slice(*np.searchsorted(row, [first, first + size]))
            dense = np.full((len(heads), len(self.sensors)), np.nan)
            dense[row[span] - first, sensors[span]] = values[span]
            marked = np.logical_or.reduceat(labels[span], heads - heads[0]) if self.label else None
            yield Chunk(times[heads], dense, marked)


def _occurrence(keys: NDArray[np.intp]) -> NDArray[np.intp]:
    """How many times each key has come before."""
    order, position = np.argsort(keys, kind="stable"), np.arange(len(keys))
    counts = np.empty_like(position)
    counts[order] = position - np.maximum.accumulate(np.where(np.diff(keys[order], prepend=-1) != 0, position, 0))
    return counts
