"""A maintenance log as people keep it: a row for each event, under whatever column names and date spellings."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from rbmwatch.cli.naming import Directory
from rbmwatch.errors import UserError
from rbmwatch.files import FileError, ReadOptions, dates
from rbmwatch.files.clock import Clock, as_floats, as_text, through_its_day
from rbmwatch.files.header import LINE, is_time_name
from rbmwatch.files.sources import blamed_on, open_source
from rbmwatch.files.time_column import mostly, sample
from rbmwatch.records import Marked
from rbmwatch.text import listed, words
from rbmwatch.values import is_nothing

# Words in a column's name, the most telling first.
_ASSET = ["asset", "equipment|equip|machine|maschine|anlage|gerät|équipement|equipo|máquina", "device|tag|unit|object"]
_ASSET += ["pump|pumpe|turbine|chiller|motor|compressor|aggregat|objekt|functional location", "location|name|system"]
_START = ["start|started|begin|began|beginn|from|von|début|inicio|anfang", "failed|failure|occurred|onset|down|since"]
_END = [
    "end|ended|to|until|ende|bis|fin|finish|finished",
    "stop|completed|resolved|restored|repaired|fixed|back|closed",
]
_DESCRIPTION = ["description|beschreibung|desc", "comments?|notes?|remarks?|summary|text|what|details|bemerkung"]
_DESCRIPTION += ["problem|fault|failure|event|reason|cause|work|action|issue|type|grund|störung"]
_LENGTH = ["duration|dauer|durée|duración", "downtime|down time|ausfallzeit"]
_UNITS = {60: "min|mins|minutes?|minuten", 3600: "h|hrs?|hours?|std|stunden?|heures?", 86400: "d|days?|tage?|jours?"}
_MOST_EVENTS = 100_000


def read_log(
    path: Path, options: ReadOptions, assets: Directory, sole: str | None, note: Callable[[str], None]
) -> dict[str, list[Marked]]:
    """Each asset's events, as faults. A log without a column of assets is about `sole`."""
    options = ReadOptions(timezone=options.timezone, date_order=options.date_order)
    with blamed_on(path):
        rows = _rows(path, options, sole, lambda text: note(f"{path.name}: {text}"))
    events, unknown = defaultdict[str, dict[Marked, None]](dict), dict[str, None]()
    for name, event in rows:
        several = map(str.strip, re.split("[,;+&]", name)) if not assets.find(name) else [name]
        for one in several:
            if found := assets.find(one):
                events[found][event] = None
            else:
                unknown[one or "(blank)"] = None
    advice = 'If one is another name for an asset, set aliases = ["NAME"] under its [assets] section.'
    if unknown and not events:
        raise UserError(f"{path}: it names none of the assets, but {listed(unknown)}. {advice}")
    if unknown:
        note(f"{path.name}: the events of {listed(unknown)} were left out, as there is no such asset. {advice}")
    return {name: sorted(own, key=lambda event: event.start) for name, own in events.items()}


def _rows(path: Path, options: ReadOptions, sole: str | None, note: Callable[[str], None]) -> list[tuple[str, Marked]]:
    source, frame = open_source(path, options), pl.DataFrame()
    for part in source.frames():
        frame = pl.concat([frame, part], how="diagonal_relaxed")
        if len(frame) > _MOST_EVENTS:
            raise FileError(f"it has more than {_MOST_EVENTS:,} rows, which is the limit. Is it the log?")
    frame = pl.DataFrame(list(map(_dated, frame)))
    samples = {column.name: sample(column) for column in frame.drop(LINE, strict=False)}
    days = [name for name, cells in samples.items() if _holds_dates(name, cells)]
    length = _called([name for name in samples if name not in days], _LENGTH)
    samples.pop(length or "", None)
    clocks = [name for name, cells in samples.items() if mostly(map(dates.is_clock, cells))]
    texts = [name for name in samples if name not in days + clocks]
    starts, stated_ends = _periods(frame, days, clocks, note)
    start_days = starts.str.replace(r"[ T,]+\d\d?:\d\d.*", "")
    ends = stated_ends.fill_null(start_days).map_elements(through_its_day, pl.String)
    lengths = _cells(frame[length]) if length else [None] * len(frame)
    asset = _called(texts, _ASSET)
    if not asset and not sole:
        raise FileError(f"none of its columns ({listed(frame.columns[1:])}) names the asset. Call that one 'asset'")
    about = _called([name for name in texts if name != asset], _DESCRIPTION)
    names, descriptions = (as_text(frame[c]).fill_null("") if c else [""] * len(frame) for c in (asset, about))
    lines, both = frame[LINE], pl.concat([starts, ends]).to_frame("time")
    clock = Clock.of(both, options, source.heading, note)
    times = clock.read(both, pl.concat([lines, lines]), np.arange(len(both))).reshape(2, -1)
    rows = []
    endless = False
    for line, name, description, stated_end, lasted, cells, (start, end) in zip(
        lines, names, descriptions, stated_ends, lengths, zip(starts, ends, strict=True), times.T.tolist(), strict=True
    ):
        if not any(re.search(r"\d", cell or "") for cell in cells):  # an empty row, a heading or a total
            if name and name != asset and description:
                note(f"line {line} has no date, and was left out.")
            continue
        for cell, time in zip(cells, (start, end), strict=True):
            if np.isnan(time):
                raise FileError(f"line {line}: {cell or ''!r} is no time that can be read. Write 2024-03-14 09:30")
        if not stated_end and length and lasted:
            over = start + _seconds(lasted, length, line)
            end = over if dates.has_clock(cells[0]) else max(over, end)
        endless |= not stated_end and not lasted
        if end < start:
            raise FileError(f"line {line} ends ({cells[1]}) before it starts ({cells[0]}). Mend it")
        event = Marked(start, end, "fault", description=" ".join(description.split())[:500])
        rows.append((name if asset else sole or "", event))
    if endless:
        note("An event without an end was taken to last until the end of its day.")
    return rows


def _holds_dates(name: str, cells: list[str]) -> bool:
    """A start or an end in an unknown spelling counts too, so that it is refused rather than passed over."""
    if mostly(map(dates.is_date, cells)):
        return True
    datelike = (bool(re.search(r"\b20\d\d\b", cell)) and len(re.findall(r"\d+", cell)) > 2 for cell in cells)
    return bool(_called([name], [_START[0], _END[0]])) and mostly(datelike)


def _seconds(cell: str, column: str, line: int) -> float:
    """How long an event lasted: 2:30, 3 days, or a number whose unit is in the column's name."""
    if found := re.fullmatch(r"(\d+):(\d\d)(?::(\d\d))?", cell):
        return 3600 * int(found[1]) + 60 * int(found[2]) + int(found[3] or 0)
    if found := re.fullmatch(r"(\d+(?:\.\d+|,\d\d?)?) *([^\W\d]*)\.?", cell):
        for seconds, unit in _UNITS.items():
            if _called([found[2] or column], [unit]):
                return seconds * float(found[1].replace(",", "."))
    raise FileError(f"line {line}: {cell!r} under {column!r} is no length of time with a unit. Write 2.5 h, or 2:30")


def _periods(
    frame: pl.DataFrame, days: list[str], clocks: list[str], note: Callable[[str], None]
) -> tuple[pl.Series, pl.Series]:
    """The start and any end of each row, as text. Either may have its date and its time of day in two columns."""
    last_day, last_clock = _called(days, _END), _called(clocks, _END)
    days, clocks = [name for name in days if name != last_day], [name for name in clocks if name != last_clock]
    first_day = _called(days, _START) or next(iter(days), None)
    if first_day is None:
        raise FileError("no column holds the dates on which events began. Call that one 'start'")
    if not last_day and not last_clock and len(days) == 2:
        last_day = next(name for name in days if name != first_day)
        note(f"Events were taken to run from {first_day!r} to {last_day!r}.")
    # A lone time of day such as 02:30 may be how long it lasted.
    first_clock = _called(clocks, [*_START, "time|zeit|uhrzeit|heure|hora"])

    def stamps(day: str | None, clock: str | None) -> pl.Series:
        text = _cells(frame[day]) if day else pl.Series([None] * len(frame), dtype=pl.String)
        return (text + " " + _cells(frame[clock])).fill_null(text) if clock else text

    starts, ends = stamps(first_day, first_clock), stamps(last_day or (last_clock and first_day), last_clock)
    return starts, ends.zip_with(ends.str.contains(r"\d").fill_null(False), pl.Series([None], dtype=pl.String))


def _cells(column: pl.Series) -> pl.Series:
    """A spreadsheet's date has no time of day to tell it from midnight, unless others in its column do."""
    text = as_text(column)
    if column.dtype == pl.Datetime and (column.dt.truncate("1d") == column).all():
        return text.str.head(10)
    return text.replace([cell for cell in text.drop_nulls().unique() if is_nothing(cell)], None)


def _dated(column: pl.Series) -> pl.Series:
    """Numbers are times only under a name that says so: an order's number may be as large as a spreadsheet's date."""
    named = is_time_name(column.name) or _called([column.name], _START + _END)
    if not named or column.dtype.is_temporal() or not (found := dates.from_numbers(as_floats(column))):
        return column
    seconds = pl.Series(column.name, found[0].round(), nan_to_null=True).cast(pl.Int64)
    text = _cells(pl.from_epoch(seconds)) if found[1] != "epoch" else pl.from_epoch(seconds).dt.to_string("%FT%TZ")
    return text.fill_null(as_text(column))


def _called(names: list[str], patterns: list[str]) -> str | None:
    """The shortest name with a word of the first pattern that any has."""
    for pattern in patterns:
        if found := [name for name in names if re.search(rf"\b({pattern})\b", words(name))]:
            return min(found, key=len)
    return None
