"""Once all has been read: which channels are sensors, what they are called, and whose they are."""

import re
import unicodedata
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbmwatch.files.layout import MACHINE, PERIOD
from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.scan import Channel, Findings
from rbmwatch.text import words

MOST_SENSORS = 10_000


class Tag(NamedTuple):
    name: str  # Unique in its table: pump1/flow.
    device: str  # pump1, or nothing if no column says.
    sensor: str  # flow
    series: str  # Tags of one series share the file's rows.
    switch: bool  # On and off are its values.
    values: int


def choose(findings: Findings, options: ReadOptions) -> tuple[list[Tag], NDArray[np.intp]]:
    """The sensors, and which of them each channel feeds, or -1. Adds to the findings what is left out, and why."""
    differing, devices = _key_columns(findings)
    if not findings.timed and (differing or findings.long):
        raise FileError(
            "its rows belong to several sensors or machines, but no time column lines them up. Give --time-column"
            + "".join(f", or --exclude {column!r}" for column in differing[:1])
        )
    of_sensor = [column for column in differing if _names_sensor(column)]
    # Files read together may spell one name in different letter cases.
    groups: dict[str, list[Channel]] = defaultdict(list)
    for channel in findings.channels:
        groups[unicodedata.normalize("NFKC", _path(channel, differing, channel[1])).casefold()].append(channel)

    tags = list[Tag]()
    index = np.full(len(findings.channels), -1)
    for first, *others in groups.values():
        name, tallies = _path(first, differing, first[1]), [findings.tallies[channel] for channel in (first, *others)]
        numbers, switches, texts, analogue = np.sum([(t.numbers, t.switches, t.texts, t.analogue) for t in tallies], 0)
        example = next((tally.example for tally in tallies if tally.example), "on or off")
        switch = not analogue and numbers + switches >= texts
        count, unread = (numbers + switches, texts) if switch else (numbers, texts + switches)
        if options.excludes(name) or options.excludes(first[1]):
            findings.ignored[name] = "excluded"
        elif not count and not unread:
            if not name.startswith("column "):
                findings.ignored[name] = "no values"
        elif count < min(unread, 10) and (not analogue or count < 2):
            findings.ignored[name] = f"text, such as {example}"
        else:
            index[[findings.channels[channel] for channel in (first, *others)]] = len(tags)
            sensor, series = _path(first, of_sensor, first[1]), _path(first, differing).casefold()
            tags.append(Tag(name, _path(first, devices), sensor, series, bool(switch), int(count)))
            if unread:
                findings.note(f"In {name!r}, cells of text were taken as missing ({unread}, such as {example}).")
    known = [*findings.ignored, *(channel[1] for channel in findings.channels)]
    for pattern in options.exclude:
        if not any(pattern in options.excludes(name) for name in known):
            findings.note(f"--exclude {pattern!r} matches nothing.")
    if not tags:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in list(findings.ignored.items())[:8])
        raise FileError(f"no column holds readings{f' ({reasons})' * bool(reasons)}. Export it again with numbers")
    if len(tags) > MOST_SENSORS:
        raise FileError(f"it holds {len(tags)} sensors, and the limit is {MOST_SENSORS}. Give --exclude")
    return tags, index


def _key_columns(findings: Findings) -> tuple[list[str], list[str]]:
    """Those whose cells differ, and the fewest that name each machine. A column such as "device" is the last to go."""
    filled = [channel for channel, tally in findings.tallies.items() if tally.numbers or tally.switches]

    def count(columns: list[str]) -> int:
        return len({_path(channel, columns).casefold() for channel in filled})

    cells = Counter(column for column, _ in {(key[0], key[1].casefold()) for keys, _ in filled for key in keys})
    columns = list(dict.fromkeys(column for keys, _ in findings.channels for column, _ in keys))
    differing = [column for column in columns if cells[column] > 1]
    named = [column for column in columns if re.fullmatch(MACHINE, words(column))]
    devices = [column for column in differing if not _names_sensor(column)]
    # A file of one machine is better known by its own name than by a serial number.
    devices = devices or [column for column in named if filled and not _path(filled[0], [column]).isdigit()][:1]
    for column in sorted(devices, key=named.__contains__):
        fewer = [other for other in devices if other != column]
        if fewer and count(fewer) == count(devices):
            devices = fewer
    findings.ignored |= {column: "the same in every row" for column in columns if column not in differing + devices}
    return differing, devices


def _names_sensor(column: str) -> bool:
    return bool(re.fullmatch(f"{PERIOD}|measurement|quantity", words(column)))


def _path(channel: Channel, columns: list[str], *last: str) -> str:
    return "/".join([*(cell for column, cell in channel[0] if column in columns and cell), *last])
