"""Which column, or which columns together, hold the time of a row."""

import re
from collections.abc import Iterable
from itertools import takewhile

import numpy as np
import polars as pl

from rbmwatch.files import dates
from rbmwatch.files.clock import as_floats, as_text
from rbmwatch.files.header import LINE, TIME_WORDS, is_time_name
from rbmwatch.files.numbers import is_value
from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.sources import FileSource
from rbmwatch.text import words
from rbmwatch.values import is_nothing


def sample(column: pl.Series) -> list[str]:
    column = column.drop_nulls()
    cells = as_text(column.gather_every(len(column) // 40 + 1)).drop_nulls()
    return [cell for cell in cells if not is_nothing(cell)]


def mostly(checks: Iterable[bool]) -> bool:
    results = list(checks)
    return sum(results) * 2 > len(results)


def _is_stamp(column: pl.Series, cells: list[str]) -> bool:
    if mostly(map(dates.is_date, cells)):
        return True
    found = dates.from_numbers(as_floats(column)) if column.dtype != pl.Duration else None
    if found and column.name == "column 1":
        return found[1] == "epoch"
    return found is not None and _only_time_words(column.name)


def find_time(frame: pl.DataFrame, samples: dict[str, list[str]]) -> tuple[str, ...]:
    def merit(name: str) -> tuple[bool, ...]:
        timed = len(with_clock(name, samples)) == 2 or not date_only(name, samples[name])
        full = frame[name].null_count() * 2 < len(frame)
        bound = bool(re.search(r"\b(start|stop|end|boot|last (?!changed))", words(name)))
        return full, timed, not bound, is_time_name(name), mostly(map(dates.is_date, samples[name]))

    found = [name for name in samples if _is_stamp(frame[name], samples[name])]
    by_words = {words(name): name for name in samples}
    parts = [by_words[part] for part in takewhile(by_words.get, ("year", "month", "day", "hour", "minute", "second"))]
    if found:
        return with_clock(max(found, key=merit), samples)
    if len(parts) >= 3:
        return tuple(parts)
    for name, cells in samples.items():
        elapsed = mostly(map(is_value, cells)) or mostly(map(dates.is_clock, cells))
        if cells and _only_time_words(name) and not elapsed:
            raise FileError(
                f"{cells[0]!r} in column {name!r} is no date that can be read. Write times as 2024-03-14 09:30:00, "
                "or give --time-column another column, or --exclude this one"
            )
    return ()


def _only_time_words(name: str) -> bool:
    """True of "Time (ms)" and "meta.created_at", but not of "run time"."""
    extras = "stamp|string|local|s|sec|seconds|ms|millis|us|ns|t|at|created|received|recorded|measured|event|log|sample"
    extras += "|last|updated|changed|start|server|device|reading|posix"
    last = words(name.rpartition(".")[2] or name)
    return is_time_name(last) and not re.sub(rf"\b({TIME_WORDS}|{extras}|\d)\b| ", "", last)


def date_only(name: str, cells: list[str]) -> bool:
    if _only_time_words(name) and mostly(bool(re.fullmatch(r"(19|20)\d{6}", cell)) for cell in cells):
        return True
    return mostly(map(dates.is_date, cells)) and all(
        not dates.has_clock(cell) or re.search(r"[ T]00:00(:00)?(\.0+)?$", cell) for cell in cells
    )


def with_clock(name: str, samples: dict[str, list[str]]) -> tuple[str, ...]:
    """The column, together with its other half if dates and times of day stand apart."""
    days = [other for other, cells in samples.items() if date_only(other, cells)]
    if days and mostly(map(dates.is_clock, samples[name])):
        return days[0], name
    if name not in days:
        return (name,)
    place = {other: i for i, other in enumerate(samples)}
    for other in sorted(set(samples) - {name}, key=lambda other: abs(place[other] - place[name] - 0.25)):
        cells = samples[other]
        digits = _only_time_words(other) and any(re.fullmatch(r"\d\d?(\.?)\d\d\1\d\d", cell) for cell in cells)
        if other not in days and (digits or other.lower() == "hour" or mostly(map(dates.is_clock, cells))):
            return name, other
    return (name,)


def by_own_times(source: FileSource, options: ReadOptions) -> list[FileSource]:
    """A historian's "time, a, time, b" as one source for each sensor: the first column's times are wrong for b."""
    frame = next(source.frames(), pl.DataFrame({LINE: []})).drop(LINE)
    names = [name for name in frame.columns if not options.names(name)]
    cuts = [i for i, name in enumerate(names) if is_time_name(name) and _is_stamp(frame[name], sample(frame[name]))]
    step = cuts[1] - cuts[0] if len(cuts) > 1 else 0
    if step < 2 or options.time_column:
        return [source]
    start = 0 if cuts[-1] == len(names) - 1 else cuts[0]  # The time may follow its value.
    groups = [names[i : i + step] for i in range(start, start + step * len(cuts), step)]
    # Less the sensor's name, "Oil Time" and "Valve Time" say the same. "Time" and "Service time" do not.
    said = {
        frozenset(words(names[cut]).split()) - set(words(" ".join(set(group) - {names[cut]})).split())
        for cut, group in zip(cuts, groups, strict=True)
    }
    alike = len({frozenset(word for word in one if not word.isdigit()) for one in said}) == 1
    if alike and all(names[cut] in group and len(group) == step for cut, group in zip(cuts, groups, strict=True)):
        grouped = {name for group in groups for name in group}

        def part(others: set[str]) -> FileSource:
            return source._replace(frames=lambda: (frame.drop(others, strict=False) for frame in source.frames()))

        return [part(grouped - set(group)) for group in groups]
    first, second = names[cuts[0]], names[cuts[1]]
    last_words = {re.sub(r"[\d ]+$", "", words(name)).rpartition(" ")[2] for name in (first, second)}
    if len(last_words) == 1 and second != names[-1] and not frame[first].equals(frame[second]):
        raise FileError(
            f"the columns after {second!r} seem to have their own times. Save each sensor as a file of its own and "
            f"name them all, or --exclude {second!r} if {first!r} holds for the whole row"
        )
    return [source]


def is_other_time(column: pl.Series, cells: list[str], time: tuple[str, ...]) -> bool:
    if column.dtype.is_temporal() or mostly(map(dates.is_date, cells)) or mostly(map(dates.is_clock, cells)):
        return True
    if len(column.name) > 2 or not _only_time_words(column.name):
        return _only_time_words(column.name)
    # T and TS may be temperatures, unless they hold dates or, for want of any other time, only rise.
    numbers = as_floats(column)
    return bool(dates.from_numbers(numbers) or (not time and (np.diff(numbers) > 0).all()))
