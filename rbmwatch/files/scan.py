"""One pass over a file: its rows as numbers, and a tally of what each column held."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rbmwatch.files.clock import Clock, as_text, stamps
from rbmwatch.files.header import LINE, clean
from rbmwatch.files.layout import Layout, faults, plan
from rbmwatch.files.numbers import Numbers, Parsed
from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.quality import Quality
from rbmwatch.files.sources import FileSource
from rbmwatch.values import NO_VALUE

_SUMMARY = r"(?i)^\s*(grand total|totals?|summe?|gesamt|average|avg|mean|min(imum)?|max(imum)?)\b"

# Whose values these are: the (column, cell) pairs that tell machines apart, and the sensor's own name.
Channel = tuple[tuple[tuple[str, str], ...], str]


@dataclass
class CellCounts:
    numbers: int = 0
    switches: int = 0  # Words such as on and off.
    texts: int = 0
    analogue: bool = False  # It holds a number other than 0 and 1.
    example: str = ""
    unit: str | None = None


@dataclass
class Findings:
    """What all the files read together have shown so far."""

    channels: dict[Channel, int] = field(default_factory=dict)  # Numbered as they are met.
    tallies: defaultdict[Channel, CellCounts] = field(default_factory=lambda: defaultdict(CellCounts))
    ignored: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    label: str | None = None
    long: bool = False
    timed: bool | None = None
    rows: int = 0

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


@dataclass
class Block:
    """Rows in the file's order. `values[column, row]` belongs to `channels[series[row]][column]`."""

    times: NDArray[np.float64]
    series: NDArray[np.intp]
    labels: NDArray[np.bool_]
    values: NDArray[np.float64]
    channels: list[list[int]]


class Scan:
    def __init__(self, source: FileSource, others: list[FileSource], options: ReadOptions, findings: Findings) -> None:
        self.source, self.others, self.options, self.findings = source, others, options, findings
        self.again: Callable[[], Iterator[pl.DataFrame]] = partial(source.frames, {})
        self.numbers = Numbers(options.decimal, source.usual_decimal, self.again)
        self.floats: dict[str, str] = {}
        self.qualities: dict[str, Quality] = {}
        self.clock: Clock | None = None
        self.rows = self.timeless = self.first_timeless = 0

    def blocks(self) -> Iterator[Block]:
        layout, columns = None, None
        if self.source.note:
            self.findings.note(f"{self.source.path.name}: {self.source.note}")
        for frame in self.source.frames(self.floats):
            if frame.null_count().sum_horizontal()[0] == len(frame) * (frame.width - 1):
                continue
            if layout is None or frame.columns != columns:
                layout, columns = self._plan(frame, layout), frame.columns
            block = self._block(frame, layout)
            self.rows += len(block.times)
            self.findings.rows += len(block.times)
            if self.clock and len(block.channels) == 1 and (np.diff(block.times) == 0).sum() * 3 > len(block.times):
                self.findings.note("Many rows share a time and no column tells them apart: each is kept as a reading.")
            if len(block.times):
                yield block
        if self.timeless > max(5, self.rows // 10):
            raise FileError(
                f"line {self.first_timeless} and {self.timeless - 1} more have values but no time. "
                "Fill the times in, or give --time-column another column"
            )
        if self.timeless:
            self.findings.note(
                f"{self.source.path.name}: rows with values but no time, such as totals, were left out "
                f"({self.timeless}, from line {self.first_timeless})."
            )

    def _plan(self, frame: pl.DataFrame, earlier: Layout | None) -> Layout:
        layout, findings = plan(frame, self.options, earlier), self.findings
        if findings.timed not in (None, bool(layout.time)):
            raise FileError("only some of the files have a time column. Give --time-column, or read them apart")
        findings.timed = bool(layout.time)
        findings.ignored |= layout.ignored
        findings.label = findings.label or layout.label
        findings.long |= layout.sensor is not None
        if layout.time and (self.clock is None or self.clock.columns != layout.time):
            self.clock = Clock(self.options, layout.time, self.source.heading, self._all_frames, findings.note)
        for name in layout.quality.values():
            self.qualities.setdefault(name, Quality(name, self.again, findings.note))
        return layout

    def _all_frames(self) -> Iterator[pl.DataFrame]:
        for source in (self.source, *self.others):
            yield from source.frames({})

    def _block(self, frame: pl.DataFrame, layout: Layout) -> Block:
        if layout.sensor:  # WinCC logs its own starts and stops among the tags.
            frame = frame.filter(~as_text(frame[layout.sensor]).str.starts_with("$RT_"))
        series, channels = _series(frame, layout)
        if self.clock:
            times = self.clock.read(frame, frame[LINE], series)
            kept = np.isfinite(times)
            if not kept.all():
                self._check_timeless(frame.filter(~kept), layout)
        else:
            cells = frame.drop(LINE)
            summary = as_text(cells.to_series()).str.contains(_SUMMARY).fill_null(False)
            filled = np.any([as_text(column).is_not_null().to_numpy() for column in cells], axis=0)
            kept = filled & ~summary.to_numpy()
            times = np.cumsum(kept) + (self.findings.rows - 1.0)
        if not kept.all():
            frame, times, series = frame.filter(kept), times[kept], series[kept]
        self.numbers.look(pl.DataFrame([frame[name] for name in layout.values]))
        bad = {name: self.qualities[name].bad(frame) for name in set(layout.quality.values())}
        values, known = np.empty((len(layout.values), len(frame))), self.findings.channels
        numbered = [[known.setdefault(channel, len(known)) for channel in row] for row in channels]
        for i, name in enumerate(layout.values):
            parsed = self.numbers.read(frame[name], frame[LINE])
            values[i] = np.where(np.isin(parsed.values, list(NO_VALUE)), np.nan, parsed.values)
            if name in layout.quality:
                values[i, bad[layout.quality[name]]] = np.nan
            self._tally(values[i], parsed, series, [row[i] for row in channels], frame[LINE])
            self._speed_up(frame[name], parsed.plain_mark)
        labels = faults(frame[layout.label]).to_numpy() if layout.label else np.zeros(len(frame), bool)
        return Block(times, series, labels, values, numbered)

    def _speed_up(self, column: pl.Series, mark: str | None) -> None:
        """Have the CSV parser itself read a column for as long as it holds plain numbers."""
        if mark and mark not in self.floats.values():
            self.floats.clear()
        if mark:
            self.floats[column.name] = mark
        elif column.dtype == pl.String:
            self.floats.pop(column.name, None)

    def _check_timeless(self, frame: pl.DataFrame, layout: Layout) -> None:
        """Blank rows, footers and repeated headers can go. A reading whose time is garbled cannot."""
        has_values = np.zeros(len(frame), bool)
        for name in layout.values:
            has_values |= np.isfinite(self.numbers.read(frame[name], frame[LINE]).values)
        frame = frame.filter(has_values)
        for line, cell in zip(frame[LINE], as_text(stamps(frame, layout.time)), strict=True):
            if cell and re.search(r"\d", cell) and not re.match(f"{_SUMMARY}|#", cell):
                order = self.clock and self.clock.order
                raise FileError(
                    f"line {line}: {cell!r} in column {layout.time[0]!r} is no time that can be read"
                    + (f" in the order {order}. Mend it, or give --date-order" if order else ". Mend or remove it")
                )
            self.timeless += 1
            self.first_timeless = self.first_timeless or line

    def _tally(
        self,
        values: NDArray[np.float64],
        parsed: Parsed,
        series: NDArray[np.intp],
        channels: list[Channel],
        lines: pl.Series,
    ) -> None:
        def count(mask: NDArray[np.bool_]) -> list[int]:
            if len(channels) == 1:
                return [int(np.count_nonzero(mask))]
            return list(map(int, np.bincount(series[mask], minlength=len(channels))))

        def firsts(cells: pl.Series | None) -> Iterator[tuple[int, int, str, int]]:
            if cells is not None and cells.null_count() < len(cells):
                rows = pl.DataFrame(
                    {"series": series[parsed.rows], "line": lines.to_numpy()[parsed.rows], "cell": cells}
                ).drop_nulls()
                by = ["series", "cell"] if cells is parsed.units else ["series"]
                found = rows.group_by(by, maintain_order=True).agg(pl.all().first(), pl.len())
                yield from found.select("series", "line", "cell", "len").iter_rows()

        tallies = [self.findings.tallies[channel] for channel in channels]
        finite = np.isfinite(values)
        counts = count(finite), count(np.isinf(values)), count(finite & (values != 0) & (values != 1))
        for tally, numbers, switches, analogue in zip(tallies, *counts, strict=True):
            tally.numbers += numbers
            tally.switches += switches
            tally.analogue |= analogue > 0
        for i, line, cell, times in firsts(parsed.text):
            tallies[i].texts += times
            tallies[i].example = tallies[i].example or f"{cell[:40]!r} on line {line}"
        for i, line, unit, _ in firsts(parsed.units):
            if tallies[i].unit not in (None, unit) and not self.options.excludes(channels[i][1]):
                raise FileError(
                    f"line {line}: {channels[i][1]!r} changes its unit from {tallies[i].unit} to {unit}. "
                    "Export plain numbers (in Grafana, turn off Formatted data), or --exclude it"
                )
            tallies[i].unit = unit


def _series(frame: pl.DataFrame, layout: Layout) -> tuple[NDArray[np.intp], list[list[Channel]]]:
    """The series of each row, and the channels of each series."""
    keys = [*layout.machine, *filter(None, [layout.sensor])]
    if not keys:
        return np.zeros(len(frame), np.intp), [[((), name) for name in layout.values]]
    cells = pl.DataFrame({str(i): as_text(frame[name]).fill_null("") for i, name in enumerate(keys)})
    found = cells.unique(maintain_order=True)
    series = cells.join(found.with_row_index(), on=cells.columns, how="left", maintain_order="left")["index"]
    channels = []
    for row in found.iter_rows():
        machine = tuple(zip(layout.machine, map(clean, row), strict=False))
        channels.append([(machine, clean(row[-1]) if layout.sensor else name) for name in layout.values])
    return series.to_numpy().astype(np.intp), channels
