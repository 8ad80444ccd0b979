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
from rbmwatch.decode.plans import Trace
from rbmwatch.decode.scalars import is_text, is_time, label
from rbmwatch.decode.vocabulary import Object, is_state, names_device, names_machine, names_tag, role_of
from rbmwatch.events import Ignored
from rbmwatch.text import printable
from rbmwatch.values import SWITCHES

_MOST_WATCHES, _MOST_WAITING, _MOST_FIELDS, _LONGEST = 128, 100_000, 16, 64
_QUIET = 32  # messages in a row that end a watch, if nothing changes in them
_LOOKS = (6, 12, 24, 48, 96, 192, 384)
_ADVICE = 'it may name several devices, which are now read as one; if so, give the topic a family with device = "{}"'


class Sighting(NamedTuple):
    labels: dict[str, str]  # by path, the fields that could name a device
    counts: dict[str, str]  # other whole numbers, which are more likely to be sensors
    values: dict[str, float]


class Lookout(msgspec.Struct, gc=False):
    """What is kept for every topic, in order to notice a second device on it."""

    on: bool = True
    last: bytes = b""  # the labels and counts of the last message
    restless: tuple[str, ...] = ()  # fields whose changing is no news

    def sight(self, body: Object, out: Collector, start: int, trace: Trace) -> Sighting:
        """The labels are asked through the trace, so that a plan fails when one of them changes."""
        seen = Sighting({}, {}, {name: v for name, v in out.added[start : start + _MOST_FIELDS] if not isnan(v)})
        for path, part, key in _candidates(body, trace):
            if path in self.restless or len(seen.labels) + len(seen.counts) == _MOST_FIELDS:
                continue
            if label(part[key]).lower() in SWITCHES:
                continue
            if is_text(part[key]) or names_device(key) or names_tag(key) or out.is_identifier(key):
                seen.labels[path] = printable(trace.ask(part, key, label))
            elif isinstance(part[key], int):
                seen.counts[path] = label(part[key])
        return seen


class Watches:
    """Owns the latest messages of the few topics on which a label has changed, until that is explained."""

    def __init__(self) -> None:
        self.open: dict[str, list[Sighting]] = {}
        self._waiting: deque[str] = deque(maxlen=_MOST_WAITING)  # topics whose lookout is off for want of room
        self._heard: dict[str, float] = {}

    def add(self, topic: str, lookout: Lookout, seen: Sighting, out: Collector, now: float) -> bool:
        """Sets the topic's precedent, or says that it is unsure. Returns whether a watch has ended."""
        before, lookout.last = lookout.last, msgspec.json.encode(seen[:2]) if any(seen[:2]) else b""
        if topic not in self.open:
            if not before or before == lookout.last:
                return False
            labels, counts = msgspec.json.decode(before)
            # Half of the room is kept for labels, since on most topics some whole number changes.
            if self._taken(now) >= (_MOST_WATCHES // 2 if labels == seen.labels else _MOST_WATCHES):
                if labels != seen.labels and lookout.on:
                    lookout.on, lookout.last = False, before
                    self._waiting.append(topic)
                return False
            self.open[topic] = [Sighting(labels, counts, {})]
        rows, self._heard[topic] = self.open[topic], now
        rows.append(seen)
        over = len(rows) > _QUIET and rows[-1][:2] == rows[-_QUIET][:2] and not _changing(rows[-_QUIET:], 0)
        if len(rows) in _LOOKS:
            paths = sorted(_changing(rows, 0), key=lambda path: (not names_device(path), path))
            verdicts = {path: sure for path in paths if (sure := _judge(path, rows)) is not None}
            if path := next((path for path, sure in verdicts.items() if sure), None):
                first = next(filter(None, ((row.labels | row.counts).get(path) for row in rows)))
                over = bool(out.precedents.first("turns", topic, f"{path}={first}"))
            else:
                out.notes += [Ignored("shared_topic", _ADVICE.format(path), path) for path in list(verdicts)[:1]]
            # A hundred devices need many messages to show themselves three times each.
            over |= len(rows) >= (384 if any(map(names_device, paths)) else 96 if seen.labels.keys() & paths else 24)
        if over:
            lookout.restless, lookout.last = (*lookout.restless[-_LONGEST:], *_changing(rows, len(rows) // 8)), b""
            self.end(topic)
        return over

    def end(self, topic: str) -> None:
        if self.open.pop(topic, None):
            del self._heard[topic]

    def next_up(self) -> list[str]:
        """Two for each watch that ends, since one may have gone silent."""
        return [self._waiting.popleft() for _ in range(min(2, len(self._waiting)))]

    def _taken(self, now: float) -> int:
        """Looks at one watch each time, and gives it up if its topic has gone silent."""
        if topic := next(iter(self._heard), ""):
            if abs(now - (heard := self._heard.pop(topic))) < HOUR:
                self._heard[topic] = heard
            else:
                del self.open[topic]
        return len(self.open)


def _candidates(body: Object, trace: Trace, prefix: str = "") -> Iterator[tuple[str, Object, str]]:
    for key, raw in body.items():
        if len(key) > _LONGEST or not key.isprintable() or "." in key or "=" in key or is_state(key):
            continue
        if isinstance(raw, dict) and not prefix and id(raw) in trace.entered:
            yield from _candidates(raw, trace, key + ".")
        elif 0 < len(label(raw)) <= _LONGEST and role_of(key) not in ("time", "value", "quality") and not is_time(raw):
            yield prefix + key, body, key


def _changing(rows: list[Sighting], more_than: int) -> list[str]:
    fields = [row.labels | row.counts for row in rows]
    return [path for path in fields[-1] if sum(a.get(path) != b.get(path) for a, b in pairwise(fields)) > more_than]


def _judge(path: str, records: list[Sighting]) -> bool | None:
    """True if the field names devices, False if it may, None if nothing suggests so."""
    is_label = path in records[-1].labels
    rows = [(name, r.values) for r in records if (name := r.labels.get(path) or r.counts.get(path))]
    turns: dict[str, list[int]] = defaultdict(list)
    for at, (name, _) in enumerate(rows):
        turns[name].append(at)
    streams = [places for places in turns.values() if len(places) >= 3]
    if len(streams) < 2 or sum(map(len, streams)) * 4 < len(rows) * 3 or not (contrast := _contrast(path, rows)):
        return None
    # A device speaks at its own pace from start to end. A mode comes in spells, with long absences between.
    gaps = [[b - a for a, b in pairwise([-1, *places, len(rows)])] for places in streams]
    steady = sum(max(one) <= 1.5 * median(one[1:-1]) + 1 for one in gaps) * 4 >= len(gaps) * 3
    exact = all(max(one[1:-1]) - min(one[1:-1]) <= 1 for one in gaps) and len(rows) >= 12
    mixed = sum(a[0] != b[0] for a, b in pairwise(rows)) * 4 >= len(rows)
    apart, long = contrast > 3, len(rows) >= 48
    if is_label and (names_device(path) or names_tag(path)):
        sure, likely = steady or (mixed and (apart or long)), mixed
    elif names_machine(path):  # A "pump" that goes 0, 1, 0, 1 is a switch.
        sure = steady and ((exact or long) if is_label else (exact and apart and "0" not in turns))
        likely = is_label and mixed and len(rows) >= 12
    else:
        sure = is_label and steady and apart and (exact or long)
        likely = len(rows) >= 12 and (is_label + apart + (steady and exact) >= 2) and (steady or mixed)
    return sure if sure or likely else None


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
