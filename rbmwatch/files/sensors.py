"""Once all has been read: which channels are sensors, and what they are called."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field

from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.scan import CellCounts, Channel, Findings

MOST_SENSORS = 10_000


@dataclass
class Sensors:
    names: list[str] = field(default_factory=list)
    index: dict[Channel, int] = field(default_factory=dict)
    switches: list[bool] = field(default_factory=list)  # Whether on and off are this sensor's values.
    machines: bool = False
    count: int = 0


def choose(findings: Findings, options: ReadOptions) -> Sensors:
    """Also adds to the findings what is left out, and why."""
    cells: dict[str, set[str]] = defaultdict(set)
    for (machine, _), tally in findings.tallies.items():
        for column, cell in machine:
            cells[column] |= {cell.casefold()} if tally.numbers or tally.switches else set()
    differing = [column for column in cells if len(cells[column]) > 1]
    findings.ignored |= {column: "the same in every row" for column in cells if column not in differing}
    if not findings.timed and (differing or findings.long):
        raise FileError(
            "its rows belong to several sensors or machines, but no time column lines them up. Give --time-column"
            + "".join(f", or --exclude {column!r}" for column in differing[:1])
        )
    if differing:
        findings.note(f"Rows differ by {', '.join(map(repr, differing))}, which is put before each sensor's name.")

    # Files read together may spell one name in different letter cases.
    groups: dict[str, tuple[str, list[Channel]]] = {}
    for channel in findings.tallies:
        name = "/".join([*(cell for column, cell in channel[0] if column in differing and cell), channel[1]])
        groups.setdefault(unicodedata.normalize("NFKC", name).casefold(), (name, []))[1].append(channel)

    sensors = Sensors(machines=bool(differing))
    for name, channels in groups.values():
        tally = _total([findings.tallies[channel] for channel in channels])
        switch = not tally.analogue and tally.numbers + tally.switches >= tally.texts
        count = tally.numbers + tally.switches * switch
        others = tally.texts + tally.switches * (not switch)
        if options.excludes(name) or options.excludes(channels[0][1]):
            findings.ignored[name] = "excluded"
        elif not count and not others:
            if not name.startswith("column "):
                findings.ignored[name] = "no values"
        elif count < min(others, 10) and (not tally.analogue or count < 2):
            findings.ignored[name] = f"text, such as {tally.example}"
        else:
            sensors.index |= dict.fromkeys(channels, len(sensors.names))
            sensors.names.append(name)
            sensors.switches.append(switch)
            sensors.count += count
            if others:
                example = tally.example or "on or off"
                findings.note(f"In {name!r}, cells of text were taken as missing ({others}, such as {example}).")
    known = [*findings.ignored, *(channel[1] for channel in findings.tallies)]
    for pattern in options.exclude:
        if not any(pattern in options.excludes(name) for name in known):
            findings.note(f"--exclude {pattern!r} matches nothing.")
    if not sensors.names:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in list(findings.ignored.items())[:8])
        raise FileError(f"no column holds readings{f' ({reasons})' * bool(reasons)}. Export it again with numbers")
    if len(sensors.names) > MOST_SENSORS:
        raise FileError(f"it holds {len(sensors.names)} sensors, and the limit is {MOST_SENSORS}. Give --exclude")
    return sensors


def _total(tallies: list[CellCounts]) -> CellCounts:
    return CellCounts(
        sum(tally.numbers for tally in tallies),
        sum(tally.switches for tally in tallies),
        sum(tally.texts for tally in tallies),
        any(tally.analogue for tally in tallies),
        next((tally.example for tally in tallies if tally.example), ""),
    )
