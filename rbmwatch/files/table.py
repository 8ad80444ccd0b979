"""Files as one table in time order. They are parsed once, into a temporary file that is then read in chunks."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.scan import Block, Findings, Scan
from rbmwatch.files.sensors import Tag, choose
from rbmwatch.files.sources import blamed_on, open_source
from rbmwatch.files.time_column import by_own_times

_CHUNK_CELLS = 1 << 21


@dataclass(frozen=True)
class Chunk:
    times: NDArray[np.float64]  # Epoch seconds, or row numbers from 0 in a table that is not timed.
    values: NDArray[np.float64]  # Rows by sensors; NaN is missing.
    labels: NDArray[np.bool_] | None


class _Spooled(NamedTuple):
    """A block in the temporary file: a line of times, one of labels, and one for each column of values."""

    first: float
    last: float
    file: int
    position: int
    shape: tuple[int, ...]
    runs: NDArray[np.intp]  # Of each channel: its line, the start and the end of its rows, and its sensor.


class _Spool:
    """Owns the temporary file. A copy in another process only refers to it."""

    def __init__(self) -> None:
        with tempfile.NamedTemporaryFile(prefix="rbmwatch-", delete=False) as empty:
            self.path = Path(empty.name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)

    def add(self, block: Block, file: int) -> _Spooled:
        """The rows of each series stand together, so that one machine can be read without the others."""
        lines, position = np.vstack([block.times, block.labels, block.values]), self.path.stat().st_size
        if len(block.channels) > 1:
            lines = lines[:, np.argsort(block.series, kind="stable")]
        try:
            with self.path.open("ab") as stream:
                stream.write(lines.ravel().data)
        except OSError as error:
            raise FileError(f"its numbers do not fit in {self.path} ({error.strerror}). Set TMPDIR") from None
        bounds = np.cumsum([0, *np.bincount(block.series, minlength=len(block.channels))])
        runs = [(line, *bounds[i : i + 2], c) for i, row in enumerate(block.channels) for line, c in enumerate(row, 2)]
        return _Spooled(lines[0].min(), lines[0].max(), file, position, lines.shape, np.array(runs, int).reshape(-1, 4))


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


def read(paths: os.PathLike[str] | Iterable[os.PathLike[str]], options: ReadOptions | None = None) -> "Table":
    """Read one file, or several as one table. Whatever is wrong with them is raised here, as a FileError."""
    options, findings = options or ReadOptions(), Findings()
    sources, blocks = [], list[_Spooled]()
    for path in map(Path, [paths] if isinstance(paths, (str, os.PathLike)) else paths):
        with blamed_on(path):
            sources += by_own_times(open_source(path, options), options)
    spool = _Spool()
    for file, source in enumerate(sources):
        with blamed_on(source.path):
            scan = Scan(source, sources[:file] + sources[file + 1 :], options, findings)
            blocks += (spool.add(block, file) for block in scan.blocks())
    with blamed_on(sources[0].path):
        tags, index = choose(findings, options)
    blocks = _renumbered(sorted(blocks, key=lambda block: block.first), index)
    ignored = list(findings.ignored.items())
    return Table(tags, findings.label, ignored, findings.notes, bool(findings.timed), findings.long, spool, blocks)


def _renumbered(blocks: list[_Spooled], sensors: NDArray[np.intp]) -> list[_Spooled]:
    """With other numbers for their sensors, and without those that get -1."""
    runs = (np.column_stack([block.runs[:, :3], sensors[block.runs[:, 3]]]) for block in blocks)
    kept = (own[(own[:, 3] >= 0) & (own[:, 1] < own[:, 2])] for own in runs)
    return [block._replace(runs=own) for block, own in zip(blocks, kept, strict=True) if len(own)]


@dataclass(frozen=True)
class Table:
    """What files hold, or one machine's part of that. It can be sent to another process."""

    tags: list[Tag]
    label: str | None
    ignored: list[tuple[str, str]]  # Column and reason.
    notes: list[str]  # Assumptions to tell the user.
    timed: bool
    _row_for_each_value: bool
    _spool: _Spool
    _blocks: list[_Spooled]
    _is_part: bool = False

    def part(self, names: Mapping[int, str]) -> "Table":
        """Some sensors, by position and under new names, at the times when one has a value. Namesakes are joined."""
        tags = {name: self.tags[column]._replace(name=name) for column, name in names.items()}
        places, index = {name: place for place, name in enumerate(tags)}, np.full(len(self.tags), -1)
        index[list(names)] = [places[name] for name in names.values()]
        blocks = _renumbered(self._blocks, index)
        return replace(self, tags=list(tags.values()), _blocks=blocks, _is_part=len(names) < len(index))

    @cached_property
    def sensors(self) -> tuple[str, ...]:
        return tuple(tag.name for tag in self.tags)

    @cached_property
    def rows(self) -> int:
        return sum(len(chunk.times) for chunk in self.chunks())

    @cached_property
    def sparse(self) -> bool:
        """Whether a missing value means "not reported now" rather than "not known"."""
        side_by_side = any(
            a.last >= b.first and set(a.runs[:, 3]) != set(b.runs[:, 3]) for a, b in pairwise(self._blocks)
        )
        return self._long or side_by_side or sum(tag.values for tag in self.tags) <= 0.6 * self.rows * len(self.tags)

    @cached_property
    def _long(self) -> bool:
        ragged = any(np.ptp(b.runs[:, 1]) or len(set(b.runs[:, 3])) < len(b.runs) for b in self._blocks)
        return self._row_for_each_value or ragged or len({tag.series for tag in self.tags}) > 1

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

    def _load(self, block: _Spooled) -> _Merged:
        lines = np.memmap(self._spool.path, np.float64, "r", block.position, block.shape)
        values = [np.array(lines[line, start:end]) for line, start, end, _ in block.runs]
        for own, sensor in zip(values, block.runs[:, 3], strict=True):
            words = np.isinf(own)
            own[words] = own[words] > 0 if self.tags[sensor].switch else np.nan
        if self._long:
            rows = np.concatenate([np.arange(start, end) for _, start, end, _ in block.runs])
            sensors, cells = np.repeat(block.runs[:, 3], list(map(len, values))), np.concatenate(values)
        else:
            rows = sensors = np.arange(*block.runs[0, 1:3])
            cells = np.full((len(rows), len(self.tags)), np.nan)
            cells[:, block.runs[:, 3]] = np.transpose(values)
        times, labels = np.asarray(lines[:2, rows])
        order, files = np.full(len(rows), block.position), np.full(len(rows), block.file)
        merged = _Merged(times, order, files, labels > 0, sensors, cells)
        if self._long or self._is_part:
            return merged.take(np.flatnonzero(~np.isnan(cells).reshape(len(rows), -1).all(axis=1)))
        return merged

    def _in_order(self) -> Iterator[_Merged]:
        """A merge that holds only the blocks that overlap in time, and never parts rows of one time."""
        waiting: _Merged | None = None
        for block, following in zip(self._blocks, [*self._blocks[1:], None], strict=True):
            rows = self._load(block)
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
