"""Finds the column names and the first row of data among titles, export details and unit rows."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from rbmwatch.files.dates import is_date
from rbmwatch.files.numbers import is_value
from rbmwatch.files.write import FORMULA
from rbmwatch.text import words
from rbmwatch.values import UNIT, is_nothing

HEAD_ROWS = 300
LINE = " line"  # The column that numbers a frame's rows. No name from a file starts with a space.
TIME_WORDS = "time|timestamp|datetime|date|ts|epoch|unix|unixtime|utc|zeit|zeitstempel|datum|uhrzeit|fecha|hora|heure"

_NOT_A_NAME = re.compile(
    rf"(?i){UNIT}|[\[(].*[\])]|-+|units?|rn|smp|avg|min|max|tot|std|analog|status|counter|volts?|amps?|deg ?[cf]?"
    r"|celsius|seconds?|(met(er|re)s?|lit(er|re)s?)(/\w+)?|percent|text|string|number|float|double|int(eger)?|bool(ean)?"
)


class Header(NamedTuple):
    names: list[str]
    start: int  # Index of the first row of data.
    heading: str  # All that stands above it.
    named: bool = True


def clean(name: str) -> str:
    name = re.sub(r"[\0-\x1f]+", " ", re.sub(f"^'({FORMULA})", r"\1", name.lstrip("\ufeff")))
    return unicodedata.normalize("NFC", name).strip()


def is_time_name(name: str) -> bool:
    return bool(re.search(rf"\b({TIME_WORDS})\b|^t( stamp)?$|^last (changed|updated)$|\w at$", words(name)))


def distinct(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    result = []
    for position, name in enumerate(names, 1):
        # To polars, * and ^...$ are patterns.
        name = base = re.sub(r"^(\*|\^.*\$)$", r"(\1)", clean(name)) or f"column {position}"
        while seen[name.casefold()]:
            seen[base.casefold()] += 1
            name = f"{base} ({seen[base.casefold()]})"
        seen[name.casefold()] += 1
        result.append(name)
    return result


def find_header(rows: list[list[str]]) -> Header | None:
    """None if the first rows of a file hold no data."""
    width = max(map(len, rows), default=0)
    lengths = [len(row) for row in rows]
    rows = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows]
    kinds = [[_kind(cell) for cell in row] for row in rows]
    filled = [row for row in kinds if "value" in row or "date" in row]
    if not filled:
        return None
    body = [Counter(column) for column in zip(*filled[len(filled) // 2 :], strict=True)]
    used = [i for i, count in enumerate(body) if set(count) != {""}]
    numeric = [i for i in used if body[i]["value"] > body[i]["text"] + body[i]["date"]]
    dated = max(used, key=lambda i: body[i]["date"])
    timed = body[dated]["date"] * 2 > body[dated].total()

    def is_data(i: int) -> bool:
        count = Counter(kinds[i][column] for column in numeric)
        if timed:
            return kinds[i][dated] == "date" and (count["value"] > 0 or not numeric)
        counts_columns = i == 0 and width > 2 and all(cell == str(n) for n, cell in enumerate(filter(None, rows[0])))
        return count["value"] > count["text"] and not counts_columns and not is_time_name(rows[i][used[0]])

    def is_names(i: int) -> bool:
        return "date" not in kinds[i] and sum(kinds[i][column] == "text" for column in used) * 2 > len(used)

    data = [i for i in range(len(rows)) if is_data(i)]
    if not data:
        return None
    wordy = list(filter(is_names, range(len(rows))))
    certain = [i for i in wordy if timed and is_time_name(rows[i][dated])]
    # Export details can look like data, but there are few of them and the names come after.
    detailed = next((i for i in data if kinds[i][used[0]] == kinds[data[-1]][used[0]]), 0)
    names_row = min(certain) if certain else max((i for i in wordy if i < detailed), default=min(wordy, default=0))
    early = sum(i < names_row for i in data)
    start = data[early if early < min(len(data), 20) and (certain or kinds[data[0]] != kinds[data[-1]]) else 0]
    while start and (not any(rows[start - 1]) or _continues(kinds[start - 1], dated if timed else None, body)):
        start -= 1
    above = [i for i in range(start) if any(rows[i])]
    heading = "\n".join(" ".join(row) for row in rows[:start])
    if not above:
        return Header(distinct([""] * max(lengths[i] for i in data)), start, heading, named=False)

    def merit(i: int) -> tuple[float, int]:
        names = {rows[i][c] for c in used if kinds[i][c] == "text" and not (timed and c == dated)}
        names_time = is_time_name(rows[i][dated]) if timed else any(map(is_time_name, names))
        return sum(not _NOT_A_NAME.fullmatch(name) for name in names) + 1.5 * names_time, i

    candidates = [i for i in above if i in wordy and not re.match("#(group|datatype|default)", rows[i][0])]
    gap = max((i for i in range(max(candidates, default=0)) if i in data or not any(rows[i])), default=-1)
    best = max((i for i in candidates if i > gap), key=merit, default=above[-1])
    names = rows[best][: lengths[best]]
    names[0] = re.sub(r"^(#|//|;) ?(?=\w)", "", names[0])
    return Header(distinct(_grouped(names, rows[best - 1] if best else [])), start, heading)


def _kind(cell: str) -> str:
    return "" if is_nothing(cell) else "date" if is_date(cell) else "value" if is_value(cell) else "text"


def _continues(row: list[str], dated: int | None, body: list[Counter[str]]) -> bool:
    """Whether the row above the first clear data is data too, with status text or nothing in place of numbers."""
    if dated is not None:
        return row[dated] == "date"
    return row[0] == "value" and body[0]["value"] > 0 and "text" in row


def _grouped(names: list[str], groups: list[str]) -> list[str]:
    """Names that repeat get the group above them in front, where that tells them apart."""
    group, joined = "", []
    for name, above in zip(names, groups, strict=False):
        group = above or group
        joined.append(f"{group}/{name}" if group and name and names.count(name) > 1 else name)
    return joined if len(set(joined)) > len(set(names)) else names
