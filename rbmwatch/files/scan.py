"""One pass over a file: its rows as numbers, and a tally of what each column held."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rbmwatch.clock import DAY
from rbmwatch.files.clock import Clock, as_text, stamps
from rbmwatch.files.header import LINE, clean
from rbmwatch.files.layout import Layout, faults, plan
from rbmwatch.files.numbers import Numbers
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


class Block(NamedTuple):
    lines: NDArray[np.float64]  # Times, labels, and then each column of values.
    series: NDArray[np.intp]  # Of each row.
    channels: list[list[int]]  # By series, then by column of values.


class UnseenDevices(Exception):
    """The times start again where this column first changes, so one machine follows another."""

    def __init__(self, column: str) -> None:
        self.column = column


class Scan:
    """Owns how far one file has been read. What it learns of the columns goes into the shared findings."""

    def __init__(self, source: FileSource, sources: list[FileSource], options: ReadOptions, findings: Findings) -> None:
        self.source = source
        self.options = options
        self.findings = findings
        self.sources = sorted(sources, key=lambda one: one is not source)  # Its own say comes first.
        self.numbers = Numbers(options.decimal, source.usual_decimal, source.frames)
        self.quality = cache(lambda name: Quality(name, source.frames, findings.note))
        self.clock: Clock | None = None
        self.times = np.empty(0)
        self.timeless = self.first_timeless = 0

    def blocks(self) -> Iterator[Block]:
        layout, columns, before = None, None, self.findings.rows
        if self.source.note:
            self.findings.note(f"{self.source.path.name}: {self.source.note}")
        for frame in self.source.frames():
            if frame.null_count().sum_horizontal()[0] == len(frame) * (frame.width - 1):
                continue
            if layout is None or frame.columns != columns:
                layout, columns = self._plan(frame, layout), frame.columns
            block = self._block(frame, layout)
            self.findings.rows += (rows := len(block.series))
            if self.clock and len(block.channels) == 1 and (np.diff(block.lines[0]) == 0).sum() * 3 > rows:
                self.findings.note("Many rows share a time and no column tells them apart: each is kept as a reading.")
            if rows:
                yield block
        if self.timeless > max(5, (self.findings.rows - before) // 10):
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
            self.clock = Clock(self.options, layout.time, self.sources, findings.note)
        return layout

    def _block(self, frame: pl.DataFrame, layout: Layout) -> Block:
        if layout.sensor:  # WinCC logs its own starts and stops among the tags.
            frame = frame.filter(~as_text(frame[layout.sensor]).str.starts_with("$RT_"))
        series, channels = _series(frame, layout)
        if self.clock:
            times = self.clock.read(frame, frame[LINE], series)
            if not (kept := np.isfinite(times)).all():
                self._check_timeless(frame.filter(~kept), layout)
        else:
            cells = frame.drop(LINE)
            summary = as_text(cells.to_series()).str.contains(_SUMMARY).fill_null(False)
            filled = np.any([as_text(column).is_not_null().to_numpy() for column in cells], axis=0)
            kept = filled & ~summary.to_numpy()
            times = np.cumsum(kept) + (self.findings.rows - 1.0)
        if not kept.all():  # A row that is no reading must name no machine or sensor.
            frame, times = frame.filter(kept), times[kept]
            series, channels = _series(frame, layout)
        self.times = np.concatenate([self.times[:1], self.times[1:][-1:], times])  # The first, the last, and these.
        for name, first in list(layout.steady.items()):
            for row in (frame[name] != first).arg_true()[:1] + (len(self.times) - len(times)):
                before, step = self.times[row - 1] - self.times[0], self.times[row] - self.times[row - 1]
                if not self.options.device_column and before * step < 0 and abs(step) > min(abs(before) / 2, DAY):
                    raise UnseenDevices(name)
                del layout.steady[name]
        self.numbers.look(pl.DataFrame([frame[name] for name in layout.values]))
        bad = {flag: self.quality(flag).bad(frame) for flag in set(layout.quality.values())}
        lines, known = np.empty((2 + len(layout.values), len(frame))), self.findings.channels
        lines[0], lines[1] = times, faults(frame[layout.label]).to_numpy() if layout.label else 0
        for i, name in enumerate(layout.values):
            values, odd = self.numbers.read(frame[name], frame[LINE])
            missing = np.isin(values, list(NO_VALUE)) | (name in layout.quality and bad[layout.quality[name]])
            lines[2 + i] = np.where(missing, np.nan, values)
            self._count(lines[2 + i], series, own := [row[i] for row in channels])
            if odd is not None:
                self._note_odd(odd.with_columns(series=series[odd["row"]], line=frame[LINE].gather(odd["row"])), own)
        return Block(lines, series, [[known.setdefault(channel, len(known)) for channel in row] for row in channels])

    def _check_timeless(self, frame: pl.DataFrame, layout: Layout) -> None:
        """Blank rows, footers and repeated headers can go. A reading whose time is garbled cannot."""
        values = [self.numbers.read(frame[name], frame[LINE]).values for name in layout.values]
        frame = frame.filter(np.isfinite(np.reshape(values, (-1, len(frame)))).sum(axis=0) > 0)
        for line, cell in zip(frame[LINE], as_text(stamps(frame, layout.time)), strict=True):
            if cell and re.search(r"\d", cell) and not re.match(f"{_SUMMARY}|#", cell):
                order = self.clock and self.clock.order
                raise FileError(
                    f"line {line}: {cell!r} in column {layout.time[0]!r} is no time that can be read"
                    + (f" in the order {order}. Mend it, or give --date-order" if order else ". Mend or remove it")
                )
            self.timeless += 1
            self.first_timeless = self.first_timeless or line

    def _count(self, values: NDArray[np.float64], series: NDArray[np.intp], channels: list[Channel]) -> None:
        kinds = np.isfinite(values), np.isinf(values), np.isfinite(values) & (values != 0) & (values != 1)
        counts = (np.bincount(series[kind], minlength=len(channels)).tolist() for kind in kinds)
        for channel, numbers, switches, analogue in zip(channels, *counts, strict=True):
            tally = self.findings.tallies[channel]
            tally.numbers += numbers
            tally.switches += switches
            tally.analogue |= analogue > 0

    def _note_odd(self, cells: pl.DataFrame, channels: list[Channel]) -> None:
        firsts = cells.group_by("series", "unit", maintain_order=True).agg(pl.first("line", "text"), pl.len())
        for series, unit, line, text, count in firsts.iter_rows():
            tally, name = self.findings.tallies[channels[series]], channels[series][1]
            if unit is None:
                tally.texts += count
                tally.example = tally.example or f"{text[:40]!r} on line {line}"
            elif tally.unit not in (None, unit) and not self.options.excludes(name):
                raise FileError(
                    f"line {line}: {name!r} changes its unit from {tally.unit} to {unit}. "
                    "Export plain numbers (in Grafana, turn off Formatted data), or --exclude it"
                )
            tally.unit = unit or tally.unit


def _series(frame: pl.DataFrame, layout: Layout) -> tuple[NDArray[np.intp], list[list[Channel]]]:
    """The series of each row, and the channels of each series."""
    keys = [*layout.machine, *filter(None, [layout.sensor])]
    if not keys:
        return np.zeros(len(frame), np.intp), [[((), name) for name in layout.values]]
    cells = pl.DataFrame({str(i): as_text(frame[name]).fill_null("") for i, name in enumerate(keys)})
    found = cells.unique(maintain_order=True)
    series = cells.join(found.with_row_index(), on=cells.columns, how="left", maintain_order="left")["index"]
    rows = [(tuple(zip(layout.machine, map(clean, row), strict=False)), clean(row[-1])) for row in found.iter_rows()]
    channels = [[(machine, last if layout.sensor else name) for name in layout.values] for machine, last in rows]
    return series.to_numpy().astype(np.intp), channels
