"""Finds the field that tells apart the devices on one topic, from how its values take turns."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import pairwise
from math import isnan
from statistics import fmean, median
from typing import NamedTuple

import msgspec

from rbmwatch.clock import HOUR
from rbmwatch.decode.collector import Collector
from rbmwatch.decode.fields import Fields
from rbmwatch.decode.scalars import is_text, is_time, label
from rbmwatch.decode.vocabulary import DEVICE, MACHINE, STATE, TAG, Object, role_of, says
from rbmwatch.events import Ignored
from rbmwatch.text import printable
from rbmwatch.values import SWITCHES

_MOST_WATCHES, _MOST_WAITING, _MOST_FIELDS, _LONGEST = 128, 100_000, 16, 64
_QUIET = 32  # messages in a row that end a watch, if nothing changes in them
_LOOKS = (6, 12, 24, 48, 96, 192, 384)
_ADVICE = 'it may name several devices, which are now read as one; if so, give the topic a family with device = "{}"'


class Sighting(NamedTuple):
    names: dict[str, str]  # by path, each field that could name a device
    labels: list[str]  # those of them that are more than a whole number, which may well be a sensor
    values: dict[str, float]


class Lookout(msgspec.Struct, gc=False):
    """What is kept for every topic, in order to notice a second device on it."""

    settled: tuple[str, str] | None  # the path by which devices take turns, and the first name under it
    on: bool
    last: bytes = b""  # the last sighting, without its values
    restless: tuple[str, ...] = ()  # fields whose changing is no news

    def sight(self, body: Object, fields: Fields, start: int) -> Sighting:
        """The labels are asked through the trace, so that a plan fails when one of them changes."""
        added = fields.out.added[start : start + _MOST_FIELDS]
        seen = Sighting({}, [], {name: value for name, value in added if not isnan(value)})
        for path, part, key in _candidates(body, fields.trace.entered):
            if path in self.restless or len(seen.names) == _MOST_FIELDS:
                continue
            if is_text(part[key]) or says(DEVICE, key) or says(TAG, key) or fields.out.is_identifier(key):
                seen.names[path] = printable(fields.ask(part, key, label))
                seen.labels.append(path)
            elif isinstance(part[key], int):
                seen.names[path] = label(part[key])
        return seen


class Watches:
    """Owns the latest messages of the few topics on which a name has changed, until that is explained."""

    def __init__(self) -> None:
        self.open: dict[str, tuple[float, list[Sighting]]] = {}  # when each was heard, the longest ago first
        self.waiting: deque[str] = deque(maxlen=_MOST_WAITING)  # topics whose lookout is off for want of room

    def add(self, topic: str, lookout: Lookout, seen: Sighting, out: Collector, now: float) -> bool:
        """Settles the topic, or says that it is unsure. Returns whether a watch has ended."""
        rows = self.open.pop(topic)[1] if topic in self.open else self._begin(topic, lookout, seen, now)
        if not rows:
            return False
        rows.append(seen)
        over = len(rows) > _QUIET and not _changing(rows[-_QUIET:], 0)
        if len(rows) in _LOOKS:
            paths = sorted(_changing(rows, 0), key=lambda path: (not says(DEVICE, path), path))
            verdicts = {path: sure for path in paths if (sure := _judge(path, rows)) is not None}
            path = max(verdicts, key=verdicts.__getitem__, default="")
            if verdicts.get(path):
                first = next(row.names[path] for row in rows if path in row.names)
                lookout.settled = out.precedents.turns(topic, path, first)
                lookout.on = False
            elif path:
                out.notes.append(Ignored("shared_topic", _ADVICE.format(path), path))
            # A hundred devices need many messages to show themselves three times each.
            needed = (384 if says(DEVICE, path) else 96 if path in seen.labels else 24 for path in paths)
            over |= len(rows) >= max(needed, default=24)
        if over or not lookout.on:
            lookout.restless, lookout.last = (*lookout.restless[-_LONGEST:], *_changing(rows, len(rows) // 8)), b""
            return True
        self.open[topic] = now, rows
        return False

    def _begin(self, topic: str, lookout: Lookout, seen: Sighting, now: float) -> list[Sighting]:
        """The first row of a new watch, if a name has changed and there is room."""
        last, lookout.last = lookout.last, msgspec.json.encode(seen[:2]) if seen.names else b""
        if not last or last == lookout.last or not lookout.on:
            return []
        if self.open and abs(now - self.open[oldest := next(iter(self.open))][0]) > HOUR:
            del self.open[oldest]
        names, labels = msgspec.json.decode(last)
        # Half of the room is kept for labels, since on most topics some whole number changes.
        urgent = any(names.get(path) != seen.names.get(path) for path in labels + seen.labels)
        if len(self.open) < (_MOST_WATCHES if urgent else _MOST_WATCHES // 2):
            return [Sighting(names, labels, {})]
        if urgent:
            lookout.on, lookout.last = False, last
            self.waiting.append(topic)
        return []


def _candidates(body: Object, entered: set[int], prefix: str = "") -> Iterator[tuple[str, Object, str]]:
    for key, raw in body.items():
        plain = len(key) <= _LONGEST and key.isprintable() and "." not in key and "=" not in key
        if not plain or says(STATE, key) or role_of(key) in ("time", "value", "quality"):
            continue
        if isinstance(raw, dict) and prefix.count(".") < 3 and id(raw) in entered:
            yield from _candidates(raw, entered, f"{prefix}{key}.")
        elif 0 < len(label(raw)) <= _LONGEST and label(raw).lower() not in SWITCHES and not is_time(raw):
            yield prefix + key, body, key


def _changing(rows: list[Sighting], more_than: int) -> list[str]:
    steps = list(pairwise(row.names for row in rows))
    return [path for path in rows[-1].names if sum(a.get(path) != b.get(path) for a, b in steps) > more_than]


def _judge(path: str, records: list[Sighting]) -> bool | None:
    """True if the field names devices, False if it may, None if nothing suggests so."""
    is_label = path in records[-1].labels
    rows = [(record.names[path], record.values) for record in records if path in record.names]
    turns: dict[str, list[int]] = defaultdict(list)
    for at, (name, _) in enumerate(rows):
        turns[name].append(at)
    streams = [places for places in turns.values() if len(places) >= 3]
    if len(streams) < 2 or sum(map(len, streams)) * 4 < len(rows) * 3 or not (contrast := _contrast(path, rows)):
        return None
    # A device speaks at its own pace from start to end. A mode comes in spells, with long absences between.
    gaps = [[b - a for a, b in pairwise([-1, *places, len(rows)])] for places in streams]
    steady = sum(max(one) <= 1.5 * median(one[1:-1]) + 1 for one in gaps) * 4 >= len(gaps) * 3
    exact = all(max(one[1:-1]) - min(one[1:-1]) <= 1 for one in gaps)
    mixed = sum(a[0] != b[0] for a, b in pairwise(rows)) * 4 >= len(rows)
    apart, long = contrast > 3, len(rows) >= 48
    if not (steady or mixed):
        return None
    if is_label and (says(DEVICE, path) or says(TAG, path)):
        return steady or apart or long
    # Any other field needs two signs besides its rhythm. A "pump" that goes 0, 1, 0, 1 is a switch.
    signs = is_label + apart + (says(MACHINE, path) and (is_label or "0" not in turns))
    regular = steady and (exact or (long and is_label))
    return None if len(rows) < 12 or signs + regular < 2 else regular and signs >= 2


def _contrast(path: str, rows: list[tuple[str, dict[str, float]]]) -> float:
    """How much further a sensor jumps between labels than within one, and at least 1. Zero if they share no sensor."""
    last: dict[tuple[str, str], float] = {}
    latest: dict[str, tuple[str, float]] = {}
    inside: dict[str, list[float]] = defaultdict(list)
    across: dict[str, list[float]] = defaultdict(list)
    for name, values in rows:
        for sensor, value in values.items():
            if (name, sensor) in last:
                inside[sensor].append(abs(value - last[name, sensor]))
            if sensor in latest and latest[sensor][0] != name:
                across[sensor].append(abs(value - latest[sensor][1]))
            last[name, sensor], latest[sensor] = value, (name, value)
    shared = (across.keys() & inside.keys()) - {path}
    return max((max(1, fmean(across[one]) / (fmean(inside[one]) or 1e-9)) for one in shared), default=0)
