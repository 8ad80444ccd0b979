"""Sparkplug B: births, data by alias or by name, and deaths."""

import re
from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from rbmwatch.clock import MINUTE
from rbmwatch.decode import sparkplug_wire as wire
from rbmwatch.decode.births import Birth, Births, Metric
from rbmwatch.decode.caches import Cache
from rbmwatch.decode.collector import Collector
from rbmwatch.decode.columns import Column, Columns, signed
from rbmwatch.decode.places import Place, Places
from rbmwatch.decode.rules import Rules
from rbmwatch.decode.scalars import Skip, moment
from rbmwatch.decode.syntax import too_deep
from rbmwatch.events import Ignored, Publish, Refused, Samples
from rbmwatch.limits import NAME_LENGTH, NESTING

_TOPIC = re.compile(r"((?:[^/]*/)*?)spBv1\.0/(?:STATE/.*|([^/]+)/([ND](?:BIRTH|DATA|DEATH|CMD))/([^/]+)(?:/([^/]+))?)")
_SIGN_BITS = {1: 1 << 7, 2: 1 << 15, 3: 1 << 31, 4: 1 << 63}  # by datatype: Int8 to Int64
_BOOLEAN = 11  # the last datatype that is a number
_PROTOCOL = ("bdSeq", "Node Control/", "Device Control/", "Properties/", "Node Info/", "Device Info/")
_GOOD = 192
_LATEST_WILL = 5 * MINUTE  # by then a broker has noticed that the connection before a birth is dead
_REBIRTH_PER_NODE, _REBIRTH_OVERALL = 5 * MINUTE, 0.1


class Address(NamedTuple):
    bridge: str  # levels before the namespace
    group: str
    verb: str  # empty for a host's STATE
    node: str
    device: str
    node_key: str  # among the births
    key: str

    def topic(self, verb: str, device: str) -> str:
        return f"{self.bridge}spBv1.0/{self.group}/{verb}/{self.node}" + (device and "/" + device)


def address(topic: str) -> Address | None:
    found = _TOPIC.fullmatch(topic) if "spBv1.0/" in topic else None
    if found is None:
        return None
    bridge, group, verb, node, device = found.groups("")
    return Address(bridge, group, verb, node, device, f"{bridge}{group}/{node}", f"{bridge}{group}/{node}/{device}")


def _is_bad(metric: Any) -> bool:
    """By the Quality property."""
    if not metric.HasField("properties"):
        return False
    pairs = zip(metric.properties.keys, metric.properties.values, strict=False)
    return any(key == b"Quality" and (value.int_value or value.long_value) != _GOOD for key, value in pairs)


def _flatten(
    metrics: Any, birth: Birth | None, prefix: str = "", parents: tuple[Any, ...] = ()
) -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
    """Each metric with its full name, empty if that is unknown, and the template instances that hold it."""
    if len(parents) > NESTING:
        raise too_deep()
    for metric in metrics:
        if metric.name:
            name = (prefix + metric.name.decode(errors="replace"))[: NAME_LENGTH + 1]
        else:
            declared = birth.declared.get(metric.alias) if birth and metric.HasField("alias") else None
            name = declared.name if declared else ""
        yield name, metric, parents
        if name and metric.HasField("template_value") and not metric.template_value.is_definition:
            yield from _flatten(metric.template_value.metrics, birth, name + "/", (metric, *parents))


def _is_sensor(name: str, datatype: int) -> bool:
    return datatype <= _BOOLEAN and not name.startswith(_PROTOCOL)


def _is_of_earlier_connection(death: int | None, birth: Birth, now: float) -> bool:
    """bdSeq counts connections up to 255, or starts anew. Any other mismatch means that a birth was missed."""
    if death is None or birth.sequence is None:
        return False
    return abs(now - birth.time) < _LATEST_WILL and 0 < (birth.sequence - death) % 256 < 128


class Sparkplug:
    """Owns the births, and when each node was last asked for one."""

    def __init__(self, places: Places, rebirth: bool) -> None:
        self.births = Births()
        self._places, self._rebirth = places, rebirth
        self._asked: Cache[float] = Cache(100_000)
        self._last_asked = -inf

    def place(self, at: Address, device: str, rules: Rules) -> Place:
        """Births and deaths are named by the topic of the data."""
        topic = at.topic("DDATA" if device else "NDATA", device)
        return self._places.find(topic, rules, f"{at.node_key}/{device}".rstrip("/"))

    def quick(self, key: str, payload: bytes, asset: str) -> tuple[Samples] | None:
        birth = self.births.memory.get(key)
        return birth.columns.read(payload, asset) if birth and birth.columns else None

    def read(self, at: Address, payload: bytes, out: Collector, now: float) -> None:
        try:
            message = wire.Payload.FromString(payload)
        except DecodeError:
            raise Refused("malformed", "the payload is not Sparkplug B protobuf; check the publisher") from None
        if message.uuid == b"SPBV1.0_COMPRESSED":
            raise Refused("not_decoded", "the Sparkplug payload is compressed; turn compression off at the node")
        sequence = None
        if at.verb in ("NBIRTH", "NDEATH"):
            sequence = next((m.long_value or m.int_value for m in message.metrics if m.name == b"bdSeq"), None)
        if at.verb.endswith("DEATH"):
            return self._die(at, sequence, out, now)
        if at.verb.endswith("BIRTH"):
            self._be_born(at, message, sequence, out, now)
        if (birth := self.births.memory.get(at.key)) is None:
            self.births.put(at.key, birth := Birth([], None, now))  # so that its node's death reaches it
        # A part of an asset dies by the names of its metrics, which only its birth gives.
        mortal = bool(birth.metrics) or not (out.place.group or out.place.prefix)
        out.standing = mortal and self._places.is_heard(at.topic("NDEATH", ""))
        unknown = self._collect(message, birth, out)
        if unknown:
            detail = f"{unknown} metrics have aliases from a birth that was not seen; restart the node or set rebirth"
            out.notes.append(Ignored("unknown_alias", detail + " in [decode]", rejected=True))
        if (unknown or not birth.metrics) and self._rebirth and at.verb.endswith("DATA"):
            self._ask_for_rebirth(at, out, now)
        if birth.metrics and birth.columns is None and at.verb.endswith("DATA"):
            birth.columns = Columns(dict(self._columns(birth, out)), out.standing)

    def _be_born(self, at: Address, message: Any, sequence: int | None, out: Collector, now: float) -> None:
        if at.verb == "NBIRTH":
            self.births.forget(at.node_key)  # its devices may come back under other aliases
        metrics = [
            Metric(
                name,
                metric.alias if metric.HasField("alias") else None,
                metric.datatype,
                wire.VALUE_FIELDS.get(metric.WhichOneof("value"), 0),
            )
            for name, metric, _ in _flatten(message.metrics, None)
            if name
        ]
        self.births.put(at.key, Birth(metrics, sequence, now))
        if not out.place.group:
            out.alive(out.place.asset, True)

    def _collect(self, message: Any, birth: Birth, out: Collector) -> int:
        """Returns how many metrics had no name."""
        unknown = 0
        for name, metric, parents in _flatten(message.metrics, birth):
            field = metric.WhichOneof("value")
            declared = birth.declared.get(name)
            datatype = declared.datatype if declared else metric.datatype
            if not name:
                unknown += 1
            elif field == "template_value":
                continue
            elif field == "string_value" or not _is_sensor(name, datatype):
                out.skip(name, Skip.DIAGNOSTIC if name.startswith(_PROTOCOL) else Skip.TEXT)
            else:
                value = None if field is None or metric.is_null or _is_bad(metric) else getattr(metric, field)
                # Without a datatype, a top bit is far more often a sign than a count in the billions.
                bit = _SIGN_BITS.get(datatype or (3 if field == "int_value" else 4))
                if bit and type(value) is int:
                    value = signed(value, bit)
                time, historical = metric.timestamp, metric.is_historical
                for parent in parents:
                    time, historical = time or parent.timestamp, historical or parent.is_historical
                out.add(out.place.asset, moment(time or message.timestamp), out.place.prefix + name, value, historical)
        return unknown

    def _columns(self, birth: Birth, out: Collector) -> Iterator[tuple[int | bytes, Column]]:
        for key, metric in birth.declared.items():
            name = out.place.prefix + metric.name
            field, sensor = out.field(name), out.sensor(out.place.asset, name)
            usable = metric.datatype and _is_sensor(metric.name, metric.datatype) and len(sensor) <= NAME_LENGTH
            if usable and field and field.plain and not field.ignored and birth.declared[metric.name] is metric:
                column = (sensor, metric.field, _SIGN_BITS.get(metric.datatype, 0))
                yield key.encode() if isinstance(key, str) else key, column

    def _die(self, at: Address, sequence: int | None, out: Collector, now: float) -> None:
        birth = self.births.memory.get(at.key)
        if birth and _is_of_earlier_connection(sequence, birth, now):
            out.notes.append(Ignored("event", "this death is of an earlier connection than the node's last birth"))
            return
        for device in dict.fromkeys([at.device, *(self.births.devices(at.node_key) if at.verb == "NDEATH" else ())]):
            one = Collector(self.place(at, device, out.rules), out.rules, out.precedents)
            birth = self.births.memory.get(f"{at.node_key}/{device}")
            try:
                if birth and (one.place.group or one.place.prefix):
                    # The asset has other members, which live on.
                    for metric in birth.metrics:
                        if _is_sensor(metric.name, metric.datatype):
                            one.add(one.place.asset, None, one.place.prefix + metric.name, None)
                else:
                    one.alive(one.place.asset, False)
            except Refused:  # such a device was refused at its birth too
                continue
            out.notes += one.samples() + one.notes

    def _ask_for_rebirth(self, at: Address, out: Collector, now: float) -> None:
        topic = at.topic("NCMD", "")
        last = self._asked.get(topic)
        # By distance, so that a clock that steps back does not silence requests for as long.
        if abs(now - self._last_asked) < _REBIRTH_OVERALL or (last is not None and abs(now - last) < _REBIRTH_PER_NODE):
            return
        if "+" in topic or "#" in topic:
            return
        self._last_asked = self._asked.put(topic, now)
        request = wire.Payload(timestamp=max(0, int(now * 1000)))
        request.metrics.add(
            name=b"Node Control/Rebirth", timestamp=request.timestamp, datatype=_BOOLEAN, boolean_value=True
        )
        out.notes.append(Publish(topic, request.SerializeToString()))
