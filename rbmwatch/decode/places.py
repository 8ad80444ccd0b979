"""Which asset and sensor a topic stands for."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from rbmwatch.config.decoding import DecodeSettings, split_share
from rbmwatch.decode.patterns import Pattern
from rbmwatch.decode.rules import Rules

# Levels that say only that data follows, and so add nothing to a sensor's name.
_FILLERS = frozenset(("data", "json", "state", "status", "tele", "telemetry", "value", "values"))


class Place(NamedTuple):
    asset: str  # of a message with named fields
    prefix: str  # before the names of those fields
    bare_asset: str  # of a message that is one value
    bare_sensor: str
    chosen: bool  # the user's pattern named the asset, so a name in the payload does not replace it
    group: str


def join(*parts: str) -> str:
    return "/".join(filter(None, parts))


def within(asset: str, devices: Iterable[str]) -> str:
    """The name of one of the devices that share a topic.

    >>> within("telegraf/edge1/fan", ["fan", "edge1", "f3"])
    'telegraf/edge1/fan/f3'
    """
    levels = asset.split("/")
    return join(asset, *(part for part in devices if part.isdigit() or part not in levels))


def _telling(levels: str) -> str:
    return join(*(level for level in levels.split("/") if level.lower() not in _FILLERS))


class Places:
    def __init__(
        self, patterns: Sequence[str], settings: DecodeSettings, sensors_of: Callable[[str], Collection[str]]
    ) -> None:
        self._sensors_of = sensors_of
        self._filters = [Pattern(split_share(text)[1]) for text in patterns]
        self._patterns = [pattern for pattern, text in zip(self._filters, patterns, strict=True) if "{" in text]
        self._groups = [(name, Pattern(text)) for name, topics in settings.groups.items() for text in topics]

    def is_heard(self, topic: str) -> bool:
        return any(pattern.regex.fullmatch("/" + topic) for pattern in self._filters)

    def find(self, topic: str, rules: Rules, default: str = "") -> Place:
        """The user's pattern comes first, then the family's, then `default` or the topic itself."""
        group, mine = next(((name, found) for name, of in self._groups if (found := of.match(topic))), ("", None))
        if not (mine and (mine.asset or mine.sensor)):
            mine = next(filter(None, (pattern.match(topic) for pattern in self._patterns)), None)
        theirs = rules.capture(topic)
        asset = join(rules.family.prefix or "", theirs.asset if theirs else "") or default
        sensor = theirs.sensor if theirs else ""
        tail = open_tail = ""
        if mine:
            sensor = mine.sensor or sensor
            if not (theirs and theirs.asset):
                tail, open_tail = _telling(mine.tail) or mine.tail, _telling(mine.open_tail)
            asset = mine.asset or (mine.others if mine.sensor else asset)
        elif theirs and theirs.sensor:
            asset = asset or theirs.others
        if asset:
            prefix = sensor or open_tail
            return Place(asset, prefix and prefix + ".", asset, sensor or tail or "value", bool(mine), group)
        parent, _, last = topic.rstrip("/").rpartition("/")
        in_use = group or last in self._sensors_of(parent)  # What is stored under a name goes on under it.
        if not parent.strip("/"):
            parent, last = topic, "value"
        elif last.lower() in ("value", "val") and "/" in parent.strip("/") and not in_use:
            parent, _, last = parent.rpartition("/")
        return Place(topic, sensor and sensor + ".", parent, sensor or last, False, group)
