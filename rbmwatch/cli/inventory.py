"""What `inspect` and `discover` report: assets and sensors as decoded, and what was ignored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from rbmwatch.cli.output import moment, print_json, print_table, say
from rbmwatch.clock import rfc3339

if TYPE_CHECKING:
    from rbmwatch.files import Table


@dataclass
class _Seen:
    span: tuple[float, float] | None = None
    sensors: dict[str, dict[str, Any]] = field(default_factory=dict)


class Inventory:
    """Owns the counts and extremes of what has been seen."""

    def __init__(self) -> None:
        self.assets: dict[str, _Seen] = {}

    def add(
        self, asset: str, sensor: str, count: int, values: tuple[float, float], times: tuple[float, float] | None
    ) -> None:
        """`values` and `times` are each the least and the greatest of `count` samples."""
        seen = self.assets.setdefault(asset, _Seen())
        if times:
            first, last = seen.span or times
            seen.span = min(first, times[0]), max(last, times[1])
        low, high = values
        entry = seen.sensors.setdefault(sensor, {"name": sensor, "count": 0, "min": low, "max": high})
        entry.update(count=entry["count"] + count, min=min(entry["min"], low), max=max(entry["max"], high))

    def add_table(self, asset: str, sensors: Sequence[str], table: "Table") -> None:
        for chunk in table.chunks():
            span = (float(chunk.times[0]), float(chunk.times[-1])) if table.timed else None
            for sensor, column in zip(sensors, chunk.values.T, strict=True):
                if len(values := column[~np.isnan(column)]):
                    self.add(asset, sensor, len(values), (float(values.min()), float(values.max())), span)

    def note_kinds(self, asset: str, kinds: Mapping[str, str]) -> None:
        """What each sensor would be taken for. One that would be left out has no kind."""
        for name, entry in self.assets.get(asset, _Seen()).sensors.items():
            entry["kind"] = kinds.get(name)

    def show(self, ignored: Sequence[dict[str, Any]], as_json: bool, notes: Sequence[str] = ()) -> None:
        if as_json:
            assets = [
                {
                    "name": name,
                    "first": seen.span and rfc3339(seen.span[0]),
                    "last": seen.span and rfc3339(seen.span[1]),
                    "sensors": list(seen.sensors.values()),
                }
                for name, seen in sorted(self.assets.items())
            ]
            print_json({"assets": assets, "ignored": ignored, "notes": notes})
            return
        for name, seen in sorted(self.assets.items()):
            say(f"{name}, {moment(seen.span[0])} to {moment(seen.span[1])}" if seen.span else name)
            entries = list(seen.sensors.values())
            print_table(["sensor", *list(entries[0])[1:]], (list(entry.values()) for entry in entries))
            print()
        if ignored:
            print("Ignored")
            print_table(list(ignored[0]), (list(entry.values()) for entry in ignored))
