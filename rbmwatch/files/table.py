"""Files as one table in time order. They are parsed once, into a temporary file that is then read in chunks."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.scan import Block, Findings, Scan, UnseenDevices
from rbmwatch.files.sensors import Tag, choose
from rbmwatch.files.sources import blamed_on, open_source
from rbmwatch.files.time_column import by_own_times

_CHUNK_CELLS = 1 << 21


class Chunk(NamedTuple):
    times: NDArray[np.float64]  # Epoch seconds, or row numbers from 0 in a table that is not timed.
    values: NDArray[np.float64]  # Rows by sensors; NaN is missing.
    labels: NDArray[np.bool_] | None


class _Spooled(NamedTuple):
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
        lines, position = block.lines.take(np.argsort(block.series, kind="stable"), axis=1), self.path.stat().st_size
        try:
            with self.path.open("ab") as stream:
                stream.write(lines.ravel().data)
        except OSError as error:
            raise FileError(f"its numbers do not fit in {self.path} ({error.strerror}). Set TMPDIR") from None
        bounds = np.cumsum([0, *np.bincount(block.series, minlength=len(block.channels))])
        runs = [(line, *bounds[i : i + 2], c) for i, row in enumerate(block.channels) for line, c in enumerate(row, 2)]
        return _Spooled(lines[0].min(), lines[0].max(), file, position, lines.shape, np.array(runs, int).reshape(-1, 4))


def read(paths: os.PathLike[str] | Iterable[os.PathLike[str]], options: ReadOptions | None = None) -> "Table":
    """Read one file, or several as one table. Whatever is wrong with them is raised here, as a FileError."""
    options, findings, spool = options or ReadOptions(), Findings(), _Spool()
    paths = [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)
    sources = []
    blocks = list[_Spooled]()
    for path in map(Path, paths):
        with blamed_on(path):
            sources += by_own_times(open_source(path, options), options)
    try:
        for file, source in enumerate(sources):
            with blamed_on(source.path):
                blocks += (spool.add(block, file) for block in Scan(source, sources, options, findings).blocks())
    except UnseenDevices as found:
        return read(paths, replace(options, device_column=found.column))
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
        waiting = pl.DataFrame()
        for block, until in zip(self._blocks, [*(block.first for block in self._blocks[1:]), np.inf], strict=True):
            # Only the blocks that overlap in time are held together, and rows of one time are never parted.
            rows = pl.concat([waiting, self._load(block)]).sort("time", "position", maintain_order=True)
            cut = rows["time"].search_sorted(until, "left")
            rows, waiting = rows[:cut], rows[cut:]
            if self._long or ((rows["time"].diff() == 0) & (rows["file"].diff() != 0)).any():
                yield from self._pivot(rows)
            elif cut:
                times, values, labels = (rows[name].to_numpy(writable=True) for name in ("time", "value", "label"))
                yield Chunk(times, values, labels if self.label else None)

    def _load(self, block: _Spooled) -> pl.DataFrame:
        """A row for each sample if the table is long, and otherwise for each reading, with an array of values."""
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
        frame = pl.DataFrame({"time": times, "label": labels > 0, "sensor": sensors, "value": cells})
        frame = frame.with_columns(file=block.file, position=pl.lit(block.position, pl.Int64))
        return frame.filter(np.isfinite(cells).reshape(len(rows), -1).sum(axis=1) > 0) if self._is_part else frame

    def _pivot(self, rows: pl.DataFrame) -> Iterator[Chunk]:
        """One row for each time, and a further row for each further value that a sensor has at that time."""
        if not self._long:
            rows = rows.with_columns(pl.col("value").arr.to_list(), sensor=pl.int_ranges(len(self.tags)))
            rows = rows.explode("sensor", "value")
        samples, earlier = rows.drop_nans("value"), pl.int_range(pl.len())
        if samples["file"].n_unique() > 1:  # Exports that overlap hold the same samples twice.
            same = ["time", "sensor", "value"]
            samples = samples.filter(pl.struct(*same, earlier.over(*same, "file")).is_first_distinct())
        samples = samples.with_columns(row=pl.col("time").rle_id())
        if samples.n_unique(pl.col("row").cast(pl.Int64) * len(self.tags) + pl.col("sensor")) < len(samples):
            samples = samples.with_columns(repeat=earlier.over("row", "sensor")).sort("time", "repeat")
            samples = samples.with_columns(row=pl.struct("time", "repeat").rle_id())
        size = max(1, _CHUNK_CELLS // len(self.tags))
        for _, part in samples.group_by(pl.col("row") // size, maintain_order=True):
            heads = part.group_by("row", maintain_order=True).agg(pl.first("time"), pl.col("label").any())
            dense = np.full((len(heads), len(self.tags)), np.nan)
            dense[(part["row"] % size).to_numpy(), part["sensor"].to_numpy()] = part["value"].to_numpy()
            yield Chunk(heads["time"].to_numpy(writable=True), dense, heads["label"].to_numpy() if self.label else None)
