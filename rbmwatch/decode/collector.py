"""Gathers what a format finds in one message into samples, under safe names and within the limits."""

from collections import defaultdict
from math import inf, isnan, nan

from rbmwatch.decode.places import Place
from rbmwatch.decode.precedents import Precedents
from rbmwatch.decode.rules import Field, Rules
from rbmwatch.decode.scalars import Unreadable, checked, parts, too_long
from rbmwatch.events import Decoded, Ignored, Liveness, Samples
from rbmwatch.limits import NAME_LENGTH, SENSORS_PER_ASSET
from rbmwatch.text import printable

_WHY = {
    "identifier": "it identifies or counts messages, and measures nothing",
    "diagnostic": "it is about the device or its link, not about what the device measures",
    "time": "it is a time",
    "text": "it is not a number or an on/off value",
    "lapse": "it was a number and is now text, so it counts as missing; check the sensor",
    "code": "it looks like hexadecimal, bits or a list; if it is a decimal number, name it under keep in a family",
    "unit": "its unit has changed; publish it in one unit, or name it under keep in a family",
    "ambiguous": "its comma may mark decimals or thousands; publish it with a decimal point",
}
_MOST_SKIPPED = 10 * SENSORS_PER_ASSET


def _ignored(why: str, field: str | None = None) -> Ignored:
    return Ignored("text" if why in ("code", "unit", "ambiguous") else why, _WHY[why], field)


class Collector:
    def __init__(self, place: Place, rules: Rules, precedents: Precedents, known: tuple[str, ...] = ()) -> None:
        self.place, self.rules, self.precedents = place, rules, precedents
        self.added: list[tuple[str, float]] = []
        self.irregular = False  # some value was read by precedent, which no plan can repeat
        self.standing = False
        self.notes: list[Decoded] = []
        self.skipped: dict[str, str] = {}
        self._known = known  # the sensors of the topic's last message
        self._rows: dict[tuple[str, float | None, bool], list[dict[str, float]]] = {}
        self._sensors: dict[str, set[str]] = defaultdict(set)
        self._long_name = ""

    def asset(self, asset: str) -> str:
        asset = checked(asset)
        return self.place.group or asset

    def sensor(self, asset: str, name: str) -> str:
        return printable(f"{asset}/{name}" if self.place.group else name)

    def field(self, name: str) -> Field | None:
        if len(name) <= NAME_LENGTH:
            return self.rules.field(name)
        self._long_name = name
        return None

    def is_identifier(self, name: str) -> bool:
        return len(name) <= NAME_LENGTH and self.rules.field(name).ignored == "identifier"

    def skip(self, name: str, reason: str) -> None:
        self.skipped[name[:NAME_LENGTH]] = reason
        if len(self.skipped) > _MOST_SKIPPED:
            raise Unreadable(
                "too_many_sensors", f"the message has more than {_MOST_SKIPPED} fields that are no sensors"
            )

    def add(self, asset: str, time: float | None, name: str, raw: object, historical: bool = False) -> Field | None:
        """Returns the field's rules if it gave a sample."""
        field = self.field(name or "value")
        if field is None:
            return None
        if field.ignored:
            self.skip(name, field.ignored)
            return None
        sensor = self.sensor(asset, name or "value")
        if len(sensor) > NAME_LENGTH:
            self._long_name = sensor
            return None
        if isinstance(raw, str) and (listed := parts(raw)):
            self.irregular = True
            for at, part in enumerate(listed):
                self.add(asset, time, f"{name}.{at}" if listed[1:] else name, part.strip(' "'), historical)
            return None
        value, why = field.read(raw), "diagnostic" if isinstance(raw, (int, float)) else "text"
        if isinstance(raw, str):
            known, plain = sensor in self._known, value is not None
            read, why = self.precedents.read(f"{asset}/{name}", raw, known, field.kept)
            self.irregular |= known if why else not plain
            value = None if why else field.read(read)
            if known and why in ("text", "ambiguous"):
                value = nan
                self.notes.append(Ignored("text", _WHY["lapse" if why == "text" else why], printable(name)))
        if value is None:
            self.skip(name, why or "diagnostic")
            return None
        self.added.append((sensor, value))
        rows = self._rows.get((asset, time, historical))
        if rows is None:
            self.asset(asset)
            rows = self._rows[asset, time, historical] = [{}]
        elif sensor in rows[-1]:
            rows.append({})
        rows[-1][sensor] = value
        sensors = self._sensors[asset]
        sensors.add(sensor)
        if len(sensors) > SENSORS_PER_ASSET:
            detail = f"the message has more than {SENSORS_PER_ASSET} sensors; choose some with keep in a family"
            raise Unreadable("too_many_sensors", detail)
        return field

    def alive(self, asset: str, online: bool) -> None:
        if self.place.group:
            self.notes.append(Ignored("event", "one member's coming or going says nothing of its whole group"))
        else:
            self.notes.append(Liveness(self.asset(asset), online))

    def samples(self) -> list[Samples]:
        found = [
            Samples(self.asset(asset), time, tuple(row), tuple(row.values()), historical, self.standing)
            for (asset, time, historical), rows in self._rows.items()
            for row in rows
        ]
        if len(found) > 1:
            found.sort(key=lambda samples: inf if samples.time is None else samples.time)
        return found

    def remarks(self, samples: list[Samples]) -> list[Decoded]:
        """What is said with every such message: liveness, refusals, and why there was no reading."""
        if self._long_name:
            return [*self.notes, Ignored("name_too_long", too_long(self._long_name), rejected=True)]
        if self.notes or not all(isnan(value) for found in samples for value in found.values):
            return self.notes
        if samples:
            return [Ignored("missing", "the message says that its values are missing")]
        if len(self.skipped) == 1:
            (reason,) = self.skipped.values()
            return [_ignored(reason)]
        return [Ignored("no_values", "the message holds no measurement")]

    def skipped_fields(self) -> list[Ignored]:
        return [_ignored(why, printable(name)[:NAME_LENGTH]) for name, why in self.skipped.items()]
