"""The general reader of JSON: records, nested objects, lists, and values in wrappers."""

from collections.abc import Collection
from typing import Any

from rbmwatch.decode import influx, opcua, vocabulary
from rbmwatch.decode.fields import At, Fields
from rbmwatch.decode.places import within
from rbmwatch.decode.scalars import Skip, is_text, label
from rbmwatch.decode.turns import Lookout, Sighting
from rbmwatch.decode.vocabulary import MACHINE, TAG, WRAPPERS, Object, Roles, is_data_value, role_of, roles_in, says
from rbmwatch.text import printable


def _device_name(raw: object) -> str:
    return raw if isinstance(raw, str) and is_text(raw) else ""


def _is_failure(status: object) -> bool:
    return isinstance(status, int) and status >= 400


def _single(raw: Any) -> Any:
    return raw[0] if isinstance(raw, list) and len(raw) == 1 else raw


class Document:
    """Walks one message, and gives each value an asset and a sensor."""

    def __init__(self, fields: Fields, lookout: Lookout | None) -> None:
        self._fields, self._lookout = fields, lookout
        self._out, self._trace, self._ask = fields.out, fields.trace, fields.ask
        self._turn: list[tuple[Object, str]] = []  # where the present record says whose turn it is
        self.sightings: list[Sighting] = []

    def record(self, body: Object, at: At) -> None:
        """A whole message, or one of a batch, in no family's envelope."""
        self._trace.enter(body)
        if opcua.fits(body) and opcua.read(body, at, self._fields, self._value):
            return
        if isinstance(body.get("fields"), dict) and ("tags" in body or "name" in body):
            return influx.read_json(body, at, self._fields)
        roles, start = roles_in(body), len(self._out.added)
        asset, name = self._subject(body, at, roles)
        device = ""
        for key in roles.get("device", ()):
            device = device or self._ask(body, key, label if key.lower().endswith("id") else _device_name)
        own = self._out.precedents.share(asset, device)
        at, name = self._in_turn(body, at._replace(asset=own), name)
        if name:
            self._wrapper(body, at._replace(prefix=""), roles, name)
        else:
            self.object(body, at, roles, record=True)
        if self._lookout and self._lookout.on:
            self._lookout.on = own == asset  # Devices that name themselves need no watching.
            if (seen := self._lookout.sight(body, self._fields, start)).names or not at.depth:
                self.sightings.append(seen)

    def _subject(self, body: Object, at: At, roles: Roles) -> tuple[str, str]:
        """A record's asset and, if it is one value, its sensor. May add the value's key to `roles`."""
        place, point = self._out.place, self._fields.is_point(body, roles)
        wrapped = any(isinstance(body[key], dict) and is_data_value(body[key]) for key in roles.get("value", ()))
        if (point or wrapped) and not at.prefix:
            keys = roles.get("name") or (roles.get("id", []) if "v" in body else [])
            name = next(filter(None, (self._ask(body, key, label) for key in keys)), "")
            if name and (wrapped or not vocabulary.repeats(name, place.bare_sensor)):
                return at.asset, name
        if point and at.prefix != place.prefix:
            return at.asset, at.prefix[:-1]
        stored = point and roles["value"][0] in self._out.precedents.sensors_of(place.asset)
        if not (stored and place.asset != place.bare_asset) and (point or is_data_value(body)):
            return place.bare_asset, place.bare_sensor
        keys = [key for key in body if role_of(key) not in ("time", "about", "error")]
        if len(keys) == 1 and not at.prefix and self._echoes_topic(keys[0], _single(body[keys[0]])):
            roles["value"] = keys
            return place.bare_asset, place.bare_sensor
        return at.asset, ""

    def _echoes_topic(self, key: str, raw: Any) -> bool:
        """Whether a message's only field is one value under the topic's last level, and not stored otherwise."""
        place = self._out.place
        if key.lower() != place.bare_sensor.lower() or place.group or place.asset == place.bare_asset:
            return False
        single = self._fields.is_point(raw, roles_in(raw)) if isinstance(raw, dict) else not isinstance(raw, list)
        return single and not self._out.precedents.sensors_of(place.asset)

    def _in_turn(self, body: Object, at: At, name: str) -> tuple[At, str]:
        """Where devices or tags take turns on the topic, adds this one's name to the asset's or the sensor's."""
        if not (self._lookout and self._lookout.settled):
            return at, name
        path, first = self._lookout.settled
        self._turn = self._fields.find(body, [path])
        turn = next((self._ask(*spot, label) for spot in self._turn), "")
        if not turn or printable(turn) == first:
            return at, name
        if name == self._out.place.bare_sensor and not says(MACHINE, path):
            return at, within(name, [turn])  # Single values that take turns by "type" are one device's.
        if not name and says(TAG, path):
            return at._replace(prefix=f"{at.prefix}{turn}."), name
        return at._replace(asset=within(at.asset, [turn])), name

    def object(self, body: Object, at: At, roles: Roles, used: Collection[str] = (), record: bool = False) -> None:
        self._trace.enter(body)
        times = self._fields.times(body, roles, nested=at.depth > 0 and not record)
        if times and not self._out.rules.family.time:
            at = at._replace(time=self._fields.time(times, at.time))
        bad = self._fields.bad_verdicts(body)
        spent = {*used, *bad, *(key for _, key in times)}
        for key, raw in body.items():
            if key in spent:
                continue
            here = at._replace(bad=True) if bad and not {"", key}.isdisjoint(bad.values()) else at
            if isinstance(raw, (dict, list)):
                self._nested(raw, here, key, alone=len(body) == len(times) + 1)
            elif any(part is body and key == turn for part, turn in self._turn):
                self._out.skip(at.prefix + key, Skip.IDENTIFIER)
            else:
                self._fields.leaf(body, key, here, at.prefix + key)

    def _nested(self, body: Object | list[Any], at: At, key: str, alone: bool = False) -> None:
        name = at.prefix + key
        field = self._out.field(name)
        if field is None:
            return
        if field.ignored and field.pruned:
            return self._out.skip(name, field.ignored)
        if isinstance(body, list):
            return self.array(body, at, key)
        roles = roles_in(body)
        if is_data_value(body):
            self._wrapper(body, at, roles, key)
        elif self._fields.is_point(body, roles):
            self._wrapper(body, at, roles, f"{key}.{roles['value'][0]}")
        else:
            self.object(body, at.under(at.prefix if alone and key == "values" else name + "."), roles)

    def array(self, items: list[Any], at: At, key: str = "") -> None:
        self._trace.repeatable = False
        own = at.prefix + key + "." if key else at.prefix
        objects = items and all(isinstance(item, dict) for item in items)
        if objects and self._entries(items, at.under(at.prefix if WRAPPERS.fullmatch(key) else own), key):
            return
        if not own:
            at, own = at._replace(asset=self._out.place.bare_asset), self._out.place.bare_sensor + "."
        at = at.under(own)
        for index, item in enumerate(items):
            if not isinstance(item, (dict, list)):
                self._value(item, at, str(index))
            elif item:
                self._nested(item, at, str(index))

    def _entries(self, items: list[Object], at: At, key: str) -> bool:
        """Reads a list of tags, of records or of named objects. False if only their position tells them apart."""
        roles = [vocabulary.roles_in_entry(item) for item in items]
        valued = any("value" in role for role in roles)
        named = all("name" in role or "id" in role for role in roles)
        timed = not (named and valued) and all(map(self._fields.times, items, roles))
        names = list(map(vocabulary.name_in, items, roles))
        by = vocabulary.naming_key(items, timed) if not named and (valued or (key and not timed)) else ""
        if by and (key or role_of(by) != "device"):
            names, named = [label(item[by]) for item in items], True
            items = [{one: raw for one, raw in item.items() if one != by} for item in items]
        if named and valued:
            for item, role, name in zip(items, roles, names, strict=True):
                device = label(item.get(role["device"][0])) if role.get("device") else ""
                own = at._replace(asset=self._out.precedents.share(at.asset, device)) if device else at
                self._wrapper(item, own, role, name)
        elif timed or not (key or all(names)):
            for item in items:
                self.record(item, at)
        elif all(names):
            for item, name in zip(items, names, strict=True):
                self._nested(item, at, name)
        else:
            return False
        return True

    def _value(self, raw: Any, at: At, name: str) -> None:
        """What is known to be one sensor's value, whether it is wrapped or not."""
        self._trace.repeatable = False
        if isinstance(raw, dict):
            self._wrapper(raw, at, roles_in(raw), name)
        elif isinstance(raw, list):
            self._nested(raw, at, name)
        else:
            self._out.add(at.asset, at.time, at.prefix + name, None if at.bad else raw)

    def _wrapper(self, body: Object, at: At, roles: Roles, name: str) -> None:
        """A value among its quality, time and type."""
        key = roles["value"][0] if "value" in roles else "data" if "code" in body else "Body"
        if key not in body and not all(map(role_of, body)):
            return self._nested(body, at, name)
        at = self._fields.described(body, at.under(at.prefix), roles)
        if key == "data" and "code" in body and self._ask(body, "code", _is_failure):
            at = at._replace(bad=True)
        if isinstance(raw := body.get(key), (dict, list)):
            self._value(_single(raw) if key.lower() == name.lower() else raw, at, name)
        else:
            self._fields.leaf(body, key, at, at.prefix + name)
