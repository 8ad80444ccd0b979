"""From a topic and its payload to samples: finds the topic's route, tries the fast way, then the general one."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf
from typing import Any

import msgspec

from rbmwatch.config.decoding import DecodeSettings, Family
from rbmwatch.decode import births, envelopes, influx
from rbmwatch.decode.caches import Cache
from rbmwatch.decode.collector import Collector
from rbmwatch.decode.documents import Document
from rbmwatch.decode.families import FAMILIES
from rbmwatch.decode.fields import Fields
from rbmwatch.decode.places import Place, Places
from rbmwatch.decode.plans import Plan, Planner, Trace
from rbmwatch.decode.precedents import Precedents
from rbmwatch.decode.rules import Rules
from rbmwatch.decode.scalars import moment
from rbmwatch.decode.sparkplug import Address, Sparkplug, address
from rbmwatch.decode.syntax import parse
from rbmwatch.decode.turns import Lookout, Watches
from rbmwatch.events import Decoded, Ignored, Refused, Samples
from rbmwatch.limits import NAME_LENGTH, PAYLOAD_BYTES
from rbmwatch.text import printable
from rbmwatch.values import NO_VALUE, PLAIN_SWITCHES

_TOPICS = 110_000
_TOPIC_LENGTH, _TOPIC_LEVELS = 4 * NAME_LENGTH, 64
_KINDS = {
    "command": "a command to a device, not a reading",
    "log": "a log line",
    "metadata": "about a device or a service, not a reading",
    "event": "an event, not a reading",
}
_PRESENCE = {"online": True, "offline": False}
_LIVENESS = (
    _PRESENCE
    | dict.fromkeys(("true", "1", "connected", "init", "ready", "sleeping", "alert", "alive", "awake", "asleep"), True)
    | dict.fromkeys(("false", "0", "disconnected", "lost", "dead"), False)
)
_PRESENCE_LEVELS = ("status", "state", "availability", "available", "connection", "connected", "will")
_SWITCHES = {spelled.encode(): value for word, value in PLAIN_SWITCHES.items() for spelled in (word, word.upper())}
_COLLECTD = re.compile(r"(\d{10}(?:\.\d+)?):([-+\w.:]+)")  # a time, then values; U is an unknown one
_bare_number = msgspec.json.Decoder(float).decode


class _Topic(msgspec.Struct, gc=False):
    """What is known of one topic."""

    choices: tuple[Rules, ...]
    address: Address | None
    fixed: tuple[Ignored] | None  # the answer to every message
    rules: Rules | None = None
    place: Place | None = None
    known: tuple[str, ...] = ()
    told: tuple[int, ...] = ()  # hashes of the sets of ignored fields that have been reported
    misses: int = 0
    # The fast ways: a layout with the answers that its questions must get, or the name of a bare number.
    asset: str = ""
    layout: Plan | None = None
    answers: list[object] | None = None
    bare: tuple[str, ...] = ()
    dead: frozenset[float] = NO_VALUE
    lookout: Lookout | None = None


def _not_a_reading(family: Family) -> tuple[Ignored]:
    return (Ignored(family.kind, f"{family.name}: {_KINDS[family.kind]}"),)


def _liveness(topic: str, body: Any, family: Family) -> bool | None:
    if isinstance(body, dict):
        body = body.get("state", body.get("status")) if family.kind == "liveness" or len(body) == 1 else None
    if family.kind == "liveness":
        return _LIVENESS.get(str(body).lower()) if isinstance(body, (str, int)) else None
    if isinstance(body, str) and topic.lower().endswith(_PRESENCE_LEVELS):
        return _PRESENCE.get(body.lower())
    return None


class Decoder:
    """Owns what is known of each topic, and what must be remembered to read its next message."""

    def __init__(
        self,
        patterns: Sequence[str],
        settings: DecodeSettings,
        own_prefix: str = "rbmwatch",
        sensors_of: Callable[[str], Collection[str]] = lambda asset: (),
    ) -> None:
        """`sensors_of` gives the sensors of a stored asset, so that it goes on under the name that it has."""
        self._own = own_prefix.rstrip("/") + "/"
        self._users = [Rules(family) for family in settings.families]
        self._families = self._users + [Rules(Family(**row), built_in=True) for row in FAMILIES]
        self._plain = self._families[-1]  # which fits any message
        self._choices: dict[tuple[Rules, ...], tuple[Rules, ...]] = {}
        self._places = Places(patterns, settings, sensors_of)
        self._routes: Cache[_Topic] = Cache(_TOPICS)
        self._planner = Planner()
        self._sparkplug = Sparkplug(self._places, settings.rebirth)
        self._precedents = Precedents(_TOPICS, sensors_of)
        self._watches = Watches()

    def decode(self, topic: str, payload: bytes, now: float) -> Sequence[Decoded]:
        """Never raises. `now` is the time of arrival."""
        if len(payload) > PAYLOAD_BYTES:
            detail = f"the payload has {len(payload)} bytes and the limit is {PAYLOAD_BYTES}; send smaller batches"
            return (Ignored("too_large", detail, rejected=True),)
        route = self._routes.recent.get(topic)
        if route is not None:
            if route.layout is not None:
                if found := route.layout.read(topic, payload, route.asset, route.answers):
                    return found
            elif route.bare:
                try:
                    if (value := _bare_number(payload)) not in route.dead:
                        return (Samples(route.asset, None, route.bare, (value,)),)
                except ValueError:
                    if payload in _SWITCHES:
                        return (Samples(route.asset, None, route.bare, (_SWITCHES[payload],)),)
            elif (
                route.address
                and route.asset
                and (found := self._sparkplug.quick(route.address.key, payload, route.asset))
            ):
                return found
        try:
            route = route or self._routes.get(topic) or self._routes.put(topic, self._route(topic))
            return route.fixed or self._read(route, topic, payload, now)
        except Refused as refused:
            return (refused.ignored,)

    def age(self) -> None:
        """Free what is known of the topics that have been silent since the last call."""
        self._routes.age()

    def memory(self) -> dict[str, bytes]:
        """The entries that changed since the last call and must survive a restart. An empty one is to be deleted."""
        return self._sparkplug.births.changes() | self._precedents.changes()

    def restore(self, entries: Mapping[str, bytes]) -> None:
        for key, entry in entries.items():
            if key.startswith(births.PREFIX):
                self._sparkplug.births.restore(key, entry)
            elif entry:
                self._precedents.restore(key, entry)

    def _route(self, topic: str) -> _Topic:
        if len(topic) > _TOPIC_LENGTH or topic.count("/") > _TOPIC_LEVELS:
            raise Refused("name_too_long", f"the topic has over {_TOPIC_LENGTH} characters or {_TOPIC_LEVELS} levels")
        if not topic:
            raise Refused("malformed", "the topic is empty")
        if (topic + "/").startswith(self._own):
            return _Topic((), None, (Ignored("own_output", "rbmwatch published this itself"),))
        at = None if topic.startswith("$") else address(printable(topic))
        if at and (not at.verb or at.verb.endswith("CMD")):
            return _Topic((), None, _not_a_reading(Family(name="Sparkplug", kind="command" if at.verb else "metadata")))
        fitting, levels = [], "/" + topic
        for rules in [*self._users, self._plain] if at else self._families:
            if (rules.always or not at) and rules.topics.fullmatch(levels):
                fitting.append(rules)
                if rules.always:
                    break
        choices = tuple(fitting)
        first = choices[0]
        fixed = _not_a_reading(first.family) if first.always and first.family.kind in _KINDS else None
        return _Topic(self._choices.setdefault(choices, choices), at, fixed)

    def _read(self, route: _Topic, topic: str, payload: bytes, now: float) -> Sequence[Decoded]:
        body: Any = None if route.address else parse(payload)
        first = body[0] if isinstance(body, list) and body else body
        rules = next(rules for rules in route.choices if rules.fits(first))
        if rules.family.kind in _KINDS:
            return _not_a_reading(rules.family)
        if route.place is None or rules is not route.rules:
            at, route.rules = route.address, rules
            route.place = self._sparkplug.place(at, at.device, rules) if at else self._places.find(topic, rules)
        out = Collector(route.place, rules, self._precedents, route.known)
        route.misses += 1
        # Tracing costs time, so a topic whose layout keeps changing is traced only now and then.
        trace = Trace(wanted=route.misses in (2, 4, 8) or route.misses % 16 == 0)
        if route.address:
            self._sparkplug.read(route.address, payload, out, now)
            route.asset = out.asset(out.place.asset) if route.address.verb.endswith("DATA") else ""
        elif (online := _liveness(topic, body, rules.family)) is not None:
            out.alive(out.place.bare_asset, online)
        elif rules.family.kind == "liveness":
            return (Ignored("event", f"{rules.family.name}: says neither online nor offline"),)
        elif isinstance(body, (dict, list)):
            self._read_document(route, topic, body, Fields(out, trace), now)
        elif not (isinstance(body, str) and "=" in body and influx.read(body, out)):
            self._read_bare(route, payload, body, out)
        if out.irregular or topic in self._watches.open:
            route.layout, route.bare, trace.repeatable = None, (), False
        samples = out.samples()
        remarks = out.remarks(samples)
        if len(samples) == 1 and route.known != samples[0].names:
            route.known = samples[0].names
        if len(samples) == 1 and trace.repeatable and isinstance(body, dict) and not remarks:
            self._plan(route, topic, body, trace, samples[0])
        has_fields = samples or isinstance(body, (dict, list))
        if has_fields and out.skipped and (told := hash(tuple(out.skipped))) not in route.told:
            route.told = (*route.told[-15:], told)
            return [*samples, *remarks, *out.skipped_fields()]
        return [*samples, *remarks]

    def _plan(self, route: _Topic, topic: str, body: dict[str, Any], trace: Trace, samples: Samples) -> None:
        layout = self._planner.plan(body, trace, samples)
        answers = [answer for _, _, answer in trace.questions]
        if layout and layout is route.layout:
            layout.share(topic, samples.asset, answers)
        elif layout:
            route.asset, route.layout, route.answers = samples.asset, layout, answers or None
            route.known, route.bare = layout.names, ()

    def _read_bare(self, route: _Topic, payload: bytes, body: object, out: Collector) -> None:
        time = None
        if type(body) in (int, float):
            body = payload.strip().decode()  # To JSON, the codes 12E4 and 11001010 are numbers.
        elif isinstance(body, str) and (found := _COLLECTD.fullmatch(body)):
            time, body, out.irregular = moment(found[1]), found[2].replace(":", ";").replace("U", "nan"), True
        field = out.add(out.place.bare_asset, time, out.place.bare_sensor, body)
        if field and field.ceiling == inf and {0, 1}.isdisjoint(field.dead):
            (samples,) = out.samples()
            route.asset, route.bare, route.layout = samples.asset, samples.names, None
            route.dead = NO_VALUE.union(field.dead) if field.dead else NO_VALUE

    def _read_document(self, route: _Topic, topic: str, body: Any, fields: Fields, now: float) -> None:
        """Only where no family describes the messages are they watched for devices that take turns."""
        if route.lookout is None and fields.out.rules is self._plain:
            settled = self._precedents.turns(topic)
            route.lookout = Lookout(settled, on=not settled)
        lookout = route.lookout if fields.out.rules is self._plain else None
        document = Document(fields, lookout)
        envelopes.read(body, fields, document, now)
        if lookout and any(self._watches.add(topic, lookout, seen, fields.out, now) for seen in document.sightings):
            fields.trace.repeatable = False  # It asked for labels that no longer matter.
            for _ in range(min(2, len(self._watches.waiting))):  # Two, since one may have gone silent.
                if (waiting := self._routes.get(self._watches.waiting.popleft())) and waiting.lookout:
                    waiting.lookout.on, waiting.layout = True, None
