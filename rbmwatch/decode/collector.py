"""Gathers what a format finds in one message into samples, under safe names and within the limits."""

from collections import defaultdict
from math import inf, isnan, nan

from rbmwatch.decode.places import Place
from rbmwatch.decode.precedents import Precedents
from rbmwatch.decode.rules import Field, Rules
from rbmwatch.decode.scalars import Skip, checked, parts, too_long
from rbmwatch.events import Decoded, Ignored, Liveness, Refused, Samples
from rbmwatch.limits import NAME_LENGTH, SENSORS_PER_ASSET
from rbmwatch.text import printable

_MOST_SKIPPED = 10 * SENSORS_PER_ASSET


class Collector:
    """Owns what has been found in one message."""

    def __init__(self, place: Place, rules: Rules, precedents: Precedents, known: tuple[str, ...] = ()) -> None:
        self.place, self.rules, self.precedents = place, rules, precedents
        self.added: list[tuple[str, float]] = []
        self.irregular = False  # some value was read by precedent, which no plan can repeat
        self.standing = False
        self.notes: list[Decoded] = []
        self.skipped: dict[str, Skip] = {}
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
        return len(name) <= NAME_LENGTH and self.rules.field(name).ignored is Skip.IDENTIFIER

    def skip(self, name: str, reason: Skip) -> None:
        self.skipped[name[:NAME_LENGTH]] = reason
        if len(self.skipped) > _MOST_SKIPPED:
            raise Refused("too_many_sensors", f"the message has more than {_MOST_SKIPPED} fields that are no sensors")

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
        value, why = field.read(raw), None
        if isinstance(raw, str):
            known, plain = sensor in self._known, value is not None
            read = self.precedents.read(f"{asset}/{name}", raw, known, field.kept)
            value, why = (None, read) if isinstance(read, Skip) else (field.read(read), None)
            self.irregular |= known if why else not plain
            if known and why in (Skip.TEXT, Skip.AMBIGUOUS):
                value = nan
                self.notes.append((Skip.LAPSE if why is Skip.TEXT else Skip.AMBIGUOUS).of(printable(name)))
        if value is None:
            self.skip(name, why or (Skip.DIAGNOSTIC if isinstance(raw, (int, float, str)) else Skip.TEXT))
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
            raise Refused("too_many_sensors", detail)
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
            return [reason.of()]
        return [Ignored("no_values", "the message holds no measurement")]

    def skipped_fields(self) -> list[Ignored]:
        return [why.of(printable(name)[:NAME_LENGTH]) for name, why in self.skipped.items()]
