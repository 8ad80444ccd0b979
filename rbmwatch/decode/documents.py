"""The general reader of JSON: envelopes, nested objects, batches, and values with a quality and a time."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from rbmwatch.decode import influx, senml
from rbmwatch.decode.collector import Collector
from rbmwatch.decode.places import join, within
from rbmwatch.decode.plans import Trace
from rbmwatch.decode.scalars import is_text, is_time, label, moment
from rbmwatch.decode.syntax import parse, too_deep
from rbmwatch.decode.turns import Lookout, Sighting
from rbmwatch.decode.vocabulary import (
    WRAPPERS,
    Object,
    Roles,
    is_data_value,
    name_in,
    names_machine,
    names_tag,
    naming_key,
    repeats,
    role_of,
    roles_in,
    roles_in_entry,
    verdict_in,
)
from rbmwatch.events import Ignored
from rbmwatch.limits import NAME_LENGTH, NESTING
from rbmwatch.text import printable
from rbmwatch.values import is_bad_quality, is_bad_status, is_called_bad

_PUBLISHER = ("PublisherId", "WriterGroupName", "DataSetWriterGroup")


class _At(NamedTuple):
    """What the enclosing objects have settled."""

    asset: str
    prefix: str
    time: float | None
    bad: bool = False
    depth: int = 0

    def under(self, prefix: str) -> "_At":
        if self.depth >= NESTING:
            raise too_deep()
        return _At(self.asset, prefix, self.time, self.bad, self.depth + 1)


def _kind(raw: object) -> type | None:
    return type(raw) if isinstance(raw, (dict, list)) else None


def _device_name(raw: object) -> str:
    return raw if isinstance(raw, str) and is_text(raw) else ""


class Document:
    """Reads one message. Every choice that depends on a value goes through `_ask`, so that a plan can repeat it."""

    def __init__(self, out: Collector, now: float, trace: Trace, turn: str, lookout: Lookout | None) -> None:
        """`turn` is `path=first` if the topic's devices are known to take turns by the field at that path."""
        self._out, self._now, self._trace, self._lookout = out, now, trace, lookout
        self._family, self._ask, self._share = out.rules.family, trace.ask, out.precedents.share
        self._turn_path, _, self._first = turn.partition("=")
        self._turn_spots: list[tuple[Object, str]] = []
        self.sightings: list[Sighting] = []

    def read(self, body: Object | list[Any]) -> None:
        place = self._out.place
        at = _At(place.asset, place.prefix, None)
        if isinstance(body, dict):
            self._message(body, at)
        elif senml.fits(body):
            senml.read(body, self._out, self._now)
        elif self._family.envelope or self._family.device or self._family.label:
            for part in body:
                if isinstance(part, dict):
                    self._message(part, at)
        else:
            self._array(body, at, "")

    def _find(self, body: Any, paths: Iterable[str]) -> list[tuple[Object, str]]:
        """The object and key at each dotted path that exists."""
        found = []
        for path in paths:
            *steps, key = path.split(".")
            part = body
            for step in steps:
                if isinstance(part, list):
                    self._trace.repeatable = False
                    part = dict(zip("0123456789", part, strict=False))
                if isinstance(part, dict) and step in part and not isinstance(part[step], dict):
                    self._trace.repeatable = False  # A plan would not notice an object coming in its place.
                part = part.get(step) if isinstance(part, dict) else None
                if isinstance(part, dict):
                    self._trace.enter(part)
            if isinstance(part, dict) and key in part:
                found.append((part, key))
        return found

    def _time(self, spots: Iterable[tuple[Object, str]]) -> float | None:
        for body, key in spots:
            if (time := moment(body[key])) is not None:
                self._trace.times.append(((id(body), key), time))
                return time
            self._ask(body, key, is_time)
        return None

    def _message(self, body: Object, at: _At) -> None:
        family = self._family
        self._trace.enter(body)
        if not (family.envelope or family.device or family.label or family.time or family.failed):
            return self._record(body, at)
        asset, time = at.asset, self._time(self._find(body, family.time))
        names = [self._ask(*spot, label) for spot in self._find(body, family.label)]
        if any(names) and not self._out.place.chosen:
            asset = join(family.prefix or "", *names)
        device = [self._ask(*spot, label) for spot in self._find(body, family.device)]
        stored, own = self._out.precedents.sensors_of, within(asset, device)
        inherits = device and self._out.rules.built_in and stored(asset) and not stored(own)
        asset = self._share(asset, own[len(asset) + 1 :]) if inherits else own
        if family.envelope and not family.time and "*" not in family.envelope:
            time = self._time((body, key) for key in self._time_keys(body, roles_in(body)))
        self._out.asset(asset)  # refuses a long name before it is copied for every record
        at = _At(asset, at.prefix, time)
        if family.envelope:
            self._envelope(body, at)
        else:
            self._object(body, at, roles_in(body), [*family.time, *family.device, *family.label])
        for part, key in self._find(body, [family.failed] if family.failed else []):
            if self._ask(part, key, bool) and isinstance(part[key], (dict, list)):
                self._trace.repeatable = False
                for name in filter(None, map(label, part[key])):
                    self._out.add(asset, time, at.prefix + name, None)

    def _envelope(self, body: Object, at: _At) -> None:
        for path in self._family.envelope:
            inside: Any = body if path == "*" else None
            for part, key in self._find(body, [path.removesuffix(".*")] if path != "*" else []):
                inside = parse(part[key].encode(errors="replace")) if isinstance(part[key], str) else part[key]
            if isinstance(inside, dict) and path.endswith("*"):
                self._trace.repeatable = False
                for device, part in inside.items():
                    self._out.asset(asset := join(at.asset, device))
                    self._contents(part, at._replace(asset=asset))
                return
            if inside and isinstance(inside, (dict, list)):
                return self._contents(inside, at)
            if self._find(body, [path]):
                self._trace.repeatable = False
        detail = f"the message has nothing under {self._family.envelope[0]}; a LoRaWAN device needs a payload formatter"
        self._out.notes.append(Ignored("not_decoded", detail))

    def _contents(self, inside: object, at: _At) -> None:
        if isinstance(inside, dict):
            self._object(inside, at, roles_in(inside))
        elif isinstance(inside, list):
            self._array(inside, at, "")

    def _record(self, body: Object, at: _At) -> None:
        """A whole message, or one of a batch, in no family's envelope."""
        if "MessageType" in body or "DataSetWriterId" in body or ("Messages" in body and "MessageId" in body):
            if self._opcua(body, at):
                return
        elif isinstance(body.get("fields"), dict) and ("tags" in body or "name" in body):
            return self._telegraf(body, at)
        roles = roles_in(body)
        device = ""
        for key in roles.get("device", ()):
            device = device or self._ask(body, key, label if key.lower().endswith("id") else _device_name)
        self._turn_spots = self._find(body, [self._turn_path] if self._turn_path else [])
        turn = next((self._ask(*spot, label) for spot in self._turn_spots), "")
        turn = "" if printable(turn) == self._first else turn
        base, name = self._subject(body, at, roles)
        if name == self._out.place.bare_sensor and turn and not names_machine(self._turn_path):
            name, turn = within(name, [turn]), ""  # Single values that take turns by "type" are one device's.
        elif not name and turn and names_tag(self._turn_path):
            at, turn = at._replace(prefix=f"{at.prefix}{turn}."), ""
        asset, start = self._share(base, device), len(self._out.added)
        at = at._replace(asset=within(asset, [turn]))
        if not name:
            self._object(body, at, roles, record=True)
        elif "value" not in roles:
            self._variant(body, at._replace(prefix=""), name)
        elif inside := self._ask(body, roles["value"][0], _kind):
            raw = body[roles["value"][0]]
            raw = raw[0] if inside is list and len(raw) == 1 else raw
            self._variant(raw, self._described(body, at._replace(prefix=""), roles), name)
        else:
            self._point(body, at, roles, name)
        if self._lookout and self._lookout.on:
            self._lookout.on = asset == base  # Devices that name themselves need no watching.
            self.sightings.append(self._lookout.sight(body, self._out, start, self._trace))

    def _subject(self, body: Object, at: _At, roles: Roles) -> tuple[str, str]:
        """A record's asset and, if it is one value, its sensor. May add the value's key to `roles`."""
        place, point = self._out.place, self._is_point(body, roles)
        wrapped = any(isinstance(body[key], dict) and is_data_value(body[key]) for key in roles.get("value", ()))
        if (point or wrapped) and not at.prefix:
            keys = roles.get("name") or (roles.get("id", []) if "v" in body else [])
            name = next(filter(None, (self._ask(body, key, label) for key in keys)), "")
            if name and (wrapped or not repeats(name, place.bare_sensor)):
                return at.asset, name
        if point and at.prefix != place.prefix:
            return at.asset, at.prefix[:-1]
        if point or is_data_value(body):
            return place.bare_asset, place.bare_sensor
        keys = [key for key in body if role_of(key) not in ("time", "about") and key != "ts"]
        if len(keys) == 1 and not at.prefix and self._echoes_topic(keys[0], body[keys[0]]):
            roles["value"] = keys
            return place.bare_asset, place.bare_sensor
        return at.asset, ""

    def _echoes_topic(self, key: str, raw: Any) -> bool:
        """Whether a message's only field is one value under the topic's last level, and not stored otherwise."""
        place = self._out.place
        if key.lower() != place.bare_sensor.lower() or place.group or place.asset == place.bare_asset:
            return False
        raw = raw[0] if isinstance(raw, list) and len(raw) == 1 else raw
        single = self._is_point(raw, roles_in(raw)) if isinstance(raw, dict) else not isinstance(raw, list)
        return single and not self._out.precedents.sensors_of(place.asset)

    def _time_keys(self, body: Object, roles: Roles, nested: bool = False) -> list[str]:
        """A message's one time field is never a sensor, even if it holds an uptime. Any other must look like a time."""
        short = roles.get("maybe time", [])
        keys = roles.get("time", []) + (["ts"] if "ts" in short else [])
        if nested or len(keys) > 1:
            keys = [key for key in keys if self._ask(body, key, is_time)]
        return keys + [key for key in short if key != "ts" and self._ask(body, key, is_time)]

    def _is_point(self, body: Object, roles: Roles) -> bool:
        """One value, with nothing beside it but what describes it."""
        if len(roles.get("value", ())) != 1 or self._ask(body, roles["value"][0], _kind):
            return False
        for key in body:
            role = role_of(key)
            if role == "maybe time" and key != "ts":
                if not (self._ask(body, key, is_time) or self._ask(body, key, is_text)):
                    return False
            elif role or key in roles["value"] or ("name" in roles and self._out.is_identifier(key)):
                continue
            elif not self._ask(body, key, is_text):
                return False
        return True

    def _described(self, body: Object, at: _At, roles: Roles) -> _At:
        """With the quality and the time that stand beside a value."""
        bad = at.bad or any(self._ask(body, key, is_bad_quality) for key in roles.get("quality", ()))
        bad = bad or any(self._ask(body, key, is_bad_status) for key in roles.get("status", ()))
        bad = bad or "" in self._bad_verdicts(body).values()
        bad = bad or ("error" in body and self._ask(body, "error", is_called_bad))
        time = self._time((body, key) for key in self._time_keys(body, roles))
        return _At(at.asset, at.prefix, at.time if time is None else time, bad, at.depth)

    def _bad_verdicts(self, body: Object) -> dict[str, str]:
        """Each key that reports bad quality, and the field that it speaks of; empty for all of them."""
        found = [(key, *said) for key in body if (said := verdict_in(key[:NAME_LENGTH]))]
        return {key: of for key, of, is_bad in found if (not of or of in body) and self._ask(body, key, is_bad)}

    def _point(self, body: Object, at: _At, roles: Roles, name: str) -> None:
        self._trace.enter(body)
        self._leaf(body, roles["value"][0], self._described(body, at, roles), name)

    def _leaf(self, body: Object, key: str, at: _At, name: str) -> None:
        if any(part is body and key == turn for part, turn in self._turn_spots):
            return self._out.skip(name, "identifier")
        field = self._out.add(at.asset, at.time, name, None if at.bad else body[key])
        if not self._trace.repeatable:
            return
        if at.bad:
            self._trace.repeatable = False
        elif field:
            self._trace.values.append(((id(body), key), field))
        elif (field := self._out.field(name)) and not field.pruned:
            self._trace.repeatable = bool(field.ignored) or field.declines(body[key])
            self._ask(body, key, _kind if field.ignored else field.declines)

    def _object(self, body: Object, at: _At, roles: Roles, used: Iterable[str] = (), record: bool = False) -> None:
        self._trace.enter(body)
        times = self._time_keys(body, roles, nested=at.depth > 0 and not record)
        if times and not self._family.time and (time := self._time((body, key) for key in times)) is not None:
            at = at._replace(time=time)
        bad = self._bad_verdicts(body)
        for key, raw in body.items():
            if key in times or key in used or key in bad:
                continue
            here = at._replace(bad=True) if bad and not {"", key}.isdisjoint(bad.values()) else at
            if isinstance(raw, (dict, list)):
                self._nested(raw, here, key, alone=len(body) == len(times) + 1)
            else:
                self._leaf(body, key, here, at.prefix + key)

    def _nested(self, body: Object | list[Any], at: _At, key: str, alone: bool = False) -> None:
        name = at.prefix + key
        field = self._out.field(name)
        if field is None:
            return
        if field.pruned:
            return self._out.skip(name, field.ignored)
        if isinstance(body, list):
            return self._array(body, at, key)
        if is_data_value(body):
            return self._variant(body, at, key)
        roles = roles_in(body)
        if self._is_point(body, roles):
            self._point(body, at.under(at.prefix), roles, f"{name}.{roles['value'][0]}")
        else:
            self._object(body, at.under(at.prefix if alone and key == "values" else name + "."), roles)

    def _array(self, items: list[Any], at: _At, key: str) -> None:
        self._trace.repeatable = False
        own = at.prefix + key + "." if key else at.prefix
        if items and all(isinstance(item, dict) for item in items):
            flat = at.under(at.prefix if WRAPPERS.fullmatch(key) else own)
            roles = [roles_in_entry(item) for item in items]
            timed = all(self._time_keys(item, role) for item, role in zip(items, roles, strict=True))
            valued = any("value" in role for role in roles)
            named = all("name" in role or "id" in role for role in roles)
            by = naming_key(items, timed) if not named and (valued or (key and not timed)) else ""
            if by and (key or role_of(by) != "device"):
                items = [{"name" if one == by else one: raw for one, raw in item.items()} for item in items]
                roles, named = [roles_in_entry(item) for item in items], True
            if named and valued:
                for item, role in zip(items, roles, strict=True):
                    self._tag(item, flat, role)
                return
            names = [name_in(item, role) for item, role in zip(items, roles, strict=True)]
            if timed or not (key or all(names)):
                for item in items:
                    self._record(item, flat)
                return
            if all(names):
                for name, item in zip(names, items, strict=True):
                    self._nested({one: raw for one, raw in item.items() if not by or one != "name"}, flat, name)
                return
        if not key and not own:
            at, own = at._replace(asset=self._out.place.bare_asset), self._out.place.bare_sensor + "."
        at = at.under(own)
        for index, item in enumerate(items):
            if not isinstance(item, (dict, list)):
                self._out.add(at.asset, at.time, f"{own}{index}", None if at.bad else item)
            elif item:
                self._nested(item, at, str(index))

    def _tag(self, body: Object, at: _At, roles: Roles) -> None:
        """One entry of a list of names and values."""
        device = label(body[roles["device"][0]]) if roles.get("device") else ""
        self._variant(body, at._replace(asset=self._share(at.asset, device)), name_in(body, roles))

    def _variant(self, raw: Any, at: _At, name: str) -> None:
        """A value that may be wrapped, even twice, in its quality, time and type. An empty wrapper is missing."""
        self._trace.repeatable = False
        while isinstance(raw, dict):
            roles = roles_in(raw)
            key = roles["value"][0] if "value" in roles else "data" if "code" in raw else "Body"
            if key not in raw and not all(map(role_of, raw)):
                break
            failed = key == "data" and isinstance(raw.get("code"), int) and raw["code"] >= 400
            at, raw = self._described(raw, at.under(at.prefix), roles), None if failed else raw.get(key)
        if isinstance(raw, (dict, list)):
            self._nested(raw, at, name)
        else:
            self._out.add(at.asset, at.time, at.prefix + name, None if at.bad else raw)

    def _opcua(self, body: Object, at: _At, publisher: str = "") -> bool:
        """Reads an OPC UA PubSub network or data set message, if this is one."""
        self._trace.repeatable = False
        kind, inside = label(body.get("MessageType")), body.get("Messages")
        # A writer's id is unique only within its publisher and group.
        publisher = publisher or join(*(label(body.get(key)) for key in _PUBLISHER))
        asset = at.asset
        if not isinstance(inside, (dict, list)):
            asset = self._share(self._share(asset, label(body.get("DataSetWriterId"))), publisher, "publisher")
        if kind == "ua-keepalive":
            self._out.alive(asset, True)
        elif kind.startswith("ua-") and kind not in ("ua-data", "ua-keyframe", "ua-deltaframe"):
            self._out.notes.append(Ignored("metadata", "this OPC UA message is no data set of readings"))
        elif isinstance(inside, (dict, list)):
            for part in inside if isinstance(inside, list) else [inside]:
                if isinstance(part, dict) and not self._opcua(part, at.under(at.prefix), publisher):
                    for name, raw in part.items():
                        self._variant(raw, at, name)
        elif isinstance(body.get("Payload"), dict):
            at = self._described(body, at._replace(asset=asset), roles_in(body))
            for name, raw in body["Payload"].items():
                self._variant(raw, at, name)
        else:
            return False
        return True

    def _telegraf(self, body: Object, at: _At) -> None:
        tags = body["tags"] if isinstance(body.get("tags"), dict) else {}
        for part in (body, body["fields"], tags):
            self._trace.enter(part)
        name = next((self._ask(body, key, label) for key in ("name", "measurement") if key in body), "")
        labels = {key: self._ask(tags, key, label) for key in tags}
        asset, names = influx.series(self._out.place, name, labels, list(body["fields"]))
        at = self._described(body, at._replace(asset=asset), roles_in(body))
        for key, sensor in zip(body["fields"], names, strict=True):
            self._leaf(body["fields"], key, at, sensor)
