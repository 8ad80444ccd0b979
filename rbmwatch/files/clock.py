"""A file's time column to UTC: the order of day and month, the zone, and the hour that autumn repeats."""

import re
from collections.abc import Callable
from datetime import UTC, timedelta, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rbmwatch.clock import DAY
from rbmwatch.files import dates
from rbmwatch.files.numbers import finite
from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.sources import FileSource
from rbmwatch.rows import Floats

_MOST_FAILURES = 50
_END_OF_DAY = r"([ t])24:00"


def stamps(frame: pl.DataFrame, columns: tuple[str, ...]) -> pl.Series:
    """The time as one column: from itself, from a date and a time of day, or from year, month, day and so on."""
    if len(columns) == 1:
        return frame[columns[0]]
    parts = [as_text(frame[name]) for name in columns]
    if len(parts) == 2:
        day = parts[0].str.replace(r"[ T]00:00(:00)?(\.0+)?$", "")
        day = day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
        if columns[1].lower() == "hour":
            return day + " " + parts[1].str.replace(r"^(\d+)$", "${1}:00")
        if parts[1].str.contains(r"^\d+$").any():
            return day + " " + parts[1].str.zfill(6).str.replace(r"^(\d\d)(\d\d)(\d\d)$", "${1}:${2}:${3}")
        return day + " " + parts[1]
    text = parts[0]
    for mark, part in zip("-- ::", [*parts[1:], "0", "0", "0"], strict=False):
        text = text + mark + part
    return text


def as_text(column: pl.Series) -> pl.Series:
    """A column of any type as a CSV file would hold it."""
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds().cast(pl.Datetime("us")).dt.time()
    text = column.cast(pl.String).str.strip_chars()
    if column.dtype.is_float():
        text = text.str.strip_suffix(".0")
    return text.str.replace(r"^1899-12-3\d ", "").replace("", None)  # A spreadsheet's time of day has this date.


def as_floats(column: pl.Series) -> Floats:
    if not column.dtype.is_numeric():
        column = as_text(column).str.replace(",", ".", literal=True)
    return finite(column.cast(pl.Float64, strict=False))


def zone_of(name: str | None) -> tzinfo:
    if not name or name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    try:
        return ZoneInfo(name) if (east := dates.offset(name)) is None else timezone(timedelta(seconds=east))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise FileError(f"--timezone {name!r} is not a zone. Give one such as Europe/Berlin or +01:00") from None


def through_its_day(cell: str) -> str:
    """As the end of a period, a date alone includes that day."""
    return f"{cell} 24:00" if dates.is_date(cell) and not dates.has_clock(cell) else cell


def read_cell(cell: str, options: ReadOptions, note: Callable[[str], None]) -> tuple[float, bool]:
    """One time on its own, or NaN if it is not certain; and whether it still lacks its zone."""
    frame = pl.DataFrame({"time": [cell]})
    try:
        seconds, local = Clock.of(frame, options, "", note).shown(frame, pl.Series([1]))
    except FileError:  # nothing settles its day and month
        return np.nan, False
    return float(seconds[0]), bool(local[0])


class Clock:
    """Reads the times of one file, frame by frame. Owns its order of dates, and its place in a repeated hour."""

    def __init__(
        self, options: ReadOptions, columns: tuple[str, ...], sources: list[FileSource], note: Callable[[str], None]
    ) -> None:
        """The first of `sources` is the file itself. The others may settle the order of its day and month."""
        self.options = options
        self.columns = columns
        self.sources = sources
        self.note = note
        self.order = options.date_order
        self.elapsed = False
        in_name = re.search(r"(?i)(?<![a-z])(?:utc|gmt)(?: ?[-+]\d\d?(?::?\d\d)?)?", " ".join(columns))
        self.zone = options.timezone or (in_name and in_name[0].upper())
        self.repeated: dict[tuple[int, float], tuple[float, bool]] = {}

    @classmethod
    def of(cls, frame: pl.DataFrame, options: ReadOptions, heading: str, note: Callable[[str], None]) -> "Clock":
        """For times that are all at hand, in a frame of their own."""
        return cls(options, tuple(frame.columns), [FileSource(Path(), lambda: iter([frame]), heading)], note)

    def read(self, frame: pl.DataFrame, lines: pl.Series, series: NDArray[np.intp]) -> Floats:
        """Epoch seconds, and NaN for a row without a readable time."""
        seconds, local = self.shown(frame, lines)
        if local.any():
            seconds[local] = self._to_utc(seconds[local], lines.filter(local), series[local])
        return np.asarray(seconds, np.float64)

    def shown(self, frame: pl.DataFrame, lines: pl.Series) -> tuple[Floats, NDArray[np.bool_]]:
        """The seconds as if no zone applied, and the rows to which one has yet to."""
        column = stamps(frame, self.columns)
        top = column.drop_nulls().head(9)
        if column.dtype in (pl.Datetime, pl.Date):
            seconds = column.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6
            local = np.full(len(column), getattr(column.dtype, "time_zone", None) is None)
        elif column.dtype.is_numeric() or np.isfinite(as_floats(top)).sum() * 2 > len(top):
            numbers = as_floats(column)
            found = None if self.elapsed else dates.from_numbers(numbers)
            # Only a column that the user named may be a plain count of seconds, and then it is one throughout.
            self.elapsed = not found and self.options.time_column is not None and len(top) > 0
            seconds, kind = found or ((numbers.copy(), "seconds") if self.elapsed else (numbers * np.nan, ""))
            local = np.full(len(column), kind in ("serial", "digits"))
            if kind in ("serial", "seconds"):
                meaning = "a spreadsheet's count of days" if kind == "serial" else "seconds since 1970"
                self.note(f"Column {self.columns[0]!r} was read as {meaning}.")
        else:
            seconds, local = self._from_text(column.cast(pl.String), lines)
        return seconds, local & np.isfinite(seconds)

    def _from_text(self, column: pl.Series, lines: pl.Series) -> tuple[Floats, NDArray[np.bool_]]:
        seconds, local = np.full(len(column), np.nan), np.zeros(len(column), bool)
        next_day = local.copy()
        rows = column.is_not_null().arg_true().to_numpy()
        cells = column.drop_nulls().str.to_lowercase()
        failures = 0
        tidied = False
        while len(rows) and failures < _MOST_FAILURES:
            example = cells[0] if tidied else dates.tidy_cell(cells[0])
            if not tidied and (example != cells[0] or failures or re.search(_END_OF_DAY, example)):
                cells = dates.tidy(cells)
                tidied = True
                next_day[rows] = cells.str.contains(_END_OF_DAY).to_numpy()
                cells = cells.str.replace(_END_OF_DAY, "${1}00:00")
                example = cells[0]
            if self.order is None and dates.needs_order(example):
                self.order = self._settle_order(column[int(rows[0])], lines[int(rows[0])])
            left = (cells != example).to_numpy()
            if spelling := dates.spelling(example, self.order):
                found = dates.parse(cells, spelling.format)
                read = np.isfinite(found)
                east = None if spelling.zone_name and self.zone else spelling.offset
                seconds[rows[read]], local[rows[read]] = found[read] - (east or 0), east is None
                if spelling.zone_name and east is not None:
                    self.note(f"{spelling.zone_name} was taken as UTC{east / 3600:+g}. If not, give --timezone.")
                left = left & ~read
            if np.isnan(seconds[rows[0]]):
                failures += 1
                left = left & cells.str.contains(r"\d.*\d.*\d").to_numpy()
            rows, cells = rows[left], cells.filter(left)
        return seconds + DAY * next_day, local

    def _settle_order(self, cell: str, line: int) -> str:
        """Look as far through the files as it takes to find what tells day from month."""
        stated = {
            order
            for order, pattern in (("dmy", r"(dd|tt|jj)\Wmm\W[yja]{2}"), ("mdy", r"mm\Wdd\Wyy"), ("ymd", r"\byy\Wmm"))
            if re.search(pattern, self.sources[0].heading, re.IGNORECASE)
        }
        if len(stated) == 1:
            return stated.pop()
        seen: set[tuple[int, ...]] = set()
        doubt = False
        short_year = not re.search(r"\d[-/. ]+\d\d?[-/. ]+\d{4}", cell)
        for frame in (frame for source in self.sources for frame in source.frames()):
            if not set(self.columns) <= set(frame.columns):
                continue
            text = stamps(frame, self.columns).cast(pl.String)
            days = text.str.extract(r"^\D*(?:\d\d?:[\d:.]+\D+)?(\d\d?[-/. ]+\d\d?[-/. ]+\d+)").drop_nulls().unique()
            seen |= {tuple(map(int, re.findall(r"\d+", day))) for day in days}
            if order := _witnessed_order(frame, text):
                return order
            # Of two-digit fields, the year is the end that changes less.
            firsts, middles, lasts = (len({day[i] for day in seen}) for i in range(3))
            doubt = short_year and firsts < lasts and all(day[1] <= 12 and day[2] <= 31 for day in seen)
            if doubt and lasts > middles:
                return "ymd"
            if not doubt and (firsts != lasts or not short_year) and (order := _possible_order(seen)):
                return order
        order = _possible_order(seen) or ("dmy" if seen and all(day[0] == day[1] for day in seen) else None)
        if order and not doubt and not (short_year and re.search(r"\d-\d+-\d", cell)):
            if short_year and order == "dmy":
                self.note(f"The year in {cell!r} was taken to come last. If not, give --date-order ymd.")
            return order
        raise FileError(
            f"line {line}: nothing in the file settles which is the day and which the month in {cell!r}. "
            f"Give --date-order dmy or --date-order mdy{' or --date-order ymd' * short_year}"
        )

    def _to_utc(self, seconds: Floats, lines: pl.Series, series: NDArray[np.intp]) -> Floats:
        if not self.zone:
            self.note("Times without a zone were taken as UTC. If they are local, give --timezone.")
        if (east := zone_of(self.zone).utcoffset(None)) is not None:
            return seconds - east.total_seconds()
        shown = pl.Series(np.rint(seconds * 1e6)).cast(pl.Int64).cast(pl.Datetime("us"))
        early, late = (
            shown.dt.replace_time_zone(self.zone, ambiguous=which, non_existent="null").dt.epoch("us").to_numpy() / 1e6
            for which in ("earliest", "latest")
        )
        if np.isnan(early).any():
            row = int(np.isnan(early).argmax())
            raise FileError(
                f"line {lines[row]}: clocks in {self.zone} skipped {shown[row]}. If the logger keeps no summer time, "
                "give its offset instead, as in --timezone +01:00"
            )
        twice = np.flatnonzero(early != late).tolist()
        steps = np.diff(seconds) if len(twice) else np.zeros(0)
        step = float(np.median(steps[steps != 0])) if steps.any() else 1.0
        for row in twice:
            # A series is in its second pass through the hour once its clock has jumped against the file's direction.
            key, now = (int(series[row]), seconds[row] // DAY), seconds[row]
            before, again = self.repeated.get(key, (np.nan, False))
            again = again or (now - before) * np.sign(step) < -60 or (now == before and abs(step) >= 3600)
            self.repeated[key] = now, again
            if again == (step > 0):
                early[row] = late[row]
        return np.asarray(early, np.float64)


def _possible_order(days: set[tuple[int, ...]]) -> str | None:
    if any(day[0] > 12 for day in days):
        return "dmy"
    return "mdy" if any(day[1] > 12 for day in days) else None


def _witnessed_order(frame: pl.DataFrame, text: pl.Series) -> str | None:
    """The one order by which the times agree, give or take a day, with another column that holds them as numbers."""
    cells = dates.tidy(text.head(200))
    example = next(filter(dates.needs_order, cells.drop_nulls()), "")
    columns = (column for column in frame.head(200) if re.search("(?i)time|dat|zeit|epoch", column.name))
    agreed = {
        order
        for seconds, _ in filter(None, (dates.from_numbers(as_floats(column)) for column in columns))
        for order in ("dmy", "mdy")
        if (spelling := dates.spelling(example, order))
        and (np.abs(seconds - dates.parse(cells, spelling.format)) <= DAY).mean() > 0.8
    }
    return agreed.pop() if len(agreed) == 1 else None
