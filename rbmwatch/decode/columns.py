"""The fast way through Sparkplug data: by column, with no Python object for each metric."""

from math import isfinite
from typing import NamedTuple

from google.protobuf.message import DecodeError

from rbmwatch.decode.scalars import moment
from rbmwatch.decode.sparkplug_wire import ALIAS, HISTORICAL, NAME, NULL, TIMESTAMP, Table
from rbmwatch.events import Samples
from rbmwatch.limits import SENSORS_PER_ASSET
from rbmwatch.values import NO_VALUE

Column = tuple[str, int, int]  # a sensor, the field that carries its value, and its sign bit or 0


def signed(value: int, bit: int) -> int:
    """Publishers widen a negative number to 32 or 64 bits, or not at all.

    >>> signed(2**16 - 12, 1 << 15), signed(2**32 - 12, 1 << 15)
    (-12, -12)
    """
    return (value & (bit - 1)) - (value & bit)


class _Arrangement(NamedTuple):
    """How to put the columns of one selection of metrics back in the order of the message."""

    keys: list[int | bytes]
    names: tuple[str, ...]
    counts: tuple[tuple[int, int], ...]  # each field, and how many values it must hold
    places: list[int] | None  # of each metric in the joined columns
    signs: tuple[tuple[int, int], ...]


class Columns:
    __slots__ = ("_declared", "_last", "_standing")

    def __init__(self, declared: dict[int | bytes, Column], standing: bool) -> None:
        """By alias, and by name as it is on the wire."""
        self._declared, self._standing = declared, standing
        self._last: _Arrangement | None = None

    def _order(self, keys: list[int | bytes]) -> _Arrangement | None:
        names, fields, bits = zip(*map(self._declared.__getitem__, keys), strict=False)
        if not len(set(names)) == len(names) <= SENSORS_PER_ASSET:
            return None
        counts = tuple([(field, fields.count(field)) for field in sorted(set(fields))])
        places = None
        if len(counts) > 1:
            joined = sorted(range(len(fields)), key=fields.__getitem__)
            places = sorted(range(len(fields)), key=joined.__getitem__)
        signs = tuple([(at, bit) for at, bit in enumerate(bits) if bit]) if any(bits) else ()
        self._last = _Arrangement(keys, names, counts, places, signs)
        return self._last

    def read(self, payload: bytes, asset: str) -> tuple[Samples] | None:
        """A message of live, good, declared numbers that share one time. None for any other."""
        try:
            table = Table.FromString(payload)
            columns = {field.number: column[:] for field, column in table.metrics.ListFields()}
            take = columns.pop
            aliases, named = take(ALIAS, None), take(NAME, None)
            keys, order = named or aliases, self._last
            if not keys or (aliases and len(aliases) != len(keys)):
                return None
            if (order is None or order.keys != keys) and (order := self._order(keys)) is None:
                return None
            _, names, counts, places, signs = order
            values = []
            for field, count in counts:
                if len(column := take(field)) != count:
                    return None
                values += column
        except (DecodeError, KeyError):
            return None
        times = take(TIMESTAMP, None)
        if (times and times != times[:1] * len(keys)) or not isfinite(sum(values)):
            return None
        if columns and (True in take(HISTORICAL, ()) or True in take(NULL, ()) or columns):
            return None
        if places:
            values = [values[at] for at in places]
        for at, bit in signs:
            if type(values[at]) is int:
                values[at] = signed(values[at], bit)
        if not NO_VALUE.isdisjoint(values):
            return None
        return (Samples(asset, moment((times and times[0]) or table.timestamp), names, values, False, self._standing),)
