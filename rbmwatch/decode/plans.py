"""The fast way through a JSON message that is laid out like an earlier one.

The general reader leaves a trace of the fields that it used and of the questions that it asked of them. From that
comes a typed msgspec decoder, which refuses any other layout, and the same questions as guards. A message that
fails either goes back to the general reader, so a plan holds no rule of its own.
"""

from collections.abc import Callable
from operator import attrgetter, call
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary, finalize

import msgspec

from rbmwatch.decode.caches import Cache
from rbmwatch.decode.rules import Field
from rbmwatch.decode.scalars import moment
from rbmwatch.events import Samples
from rbmwatch.values import NO_VALUE

T = TypeVar("T")
Question = Callable[[Any], object]
_Spot = tuple[int, str]  # an object's identity, and one of its keys
_Shape = tuple[tuple[str, Any], ...]  # keys with their types, or with the shapes nested under them
_MOST_SHARERS = 20_000
_LONGEST_REMEMBERED = 1000
_MOST_FIELDS = 200_000  # in all layouts together; past that, new layouts are left to the general reader


def is_nested(raw: object) -> bool:
    return isinstance(raw, (dict, list))


class Trace:
    def __init__(self, wanted: bool) -> None:
        self.values: list[tuple[_Spot, Field]] = []
        self.times: list[tuple[_Spot, float]] = []
        self.questions: list[tuple[_Spot, Question, object]] = []
        self.entered: set[int] = set()
        self.repeatable = wanted

    def ask(self, body: dict[str, Any], key: str, question: Callable[[Any], T]) -> T:
        answer = question(body[key])
        if self.repeatable:
            self.questions.append(((id(body), key), question, answer))
        return answer

    def enter(self, body: dict[str, Any]) -> None:
        self.entered.add(id(body))


class _Blueprint(NamedTuple):
    shape: _Shape
    paths: tuple[str, ...]  # of the values, then of what is questioned, then of the time
    names: tuple[str, ...]
    conversions: tuple[tuple[int, Field], ...]
    questions: tuple[Question, ...]
    timed: bool


def _struct(shape: _Shape) -> type:
    fields = [(f"f{at}", _struct(kind) if isinstance(kind, tuple) else kind) for at, (_, kind) in enumerate(shape)]
    keys = {f"f{at}": key for at, (key, _) in enumerate(shape)}
    return msgspec.defstruct("Plan", fields, rename=keys, forbid_unknown_fields=True, gc=False)


class Plan:
    """Shared by every topic whose messages look the same."""

    def __init__(self, blueprint: _Blueprint, sharers: "Cache[tuple[Plan, str]]") -> None:
        self.names, self._sharers = blueprint.names, sharers
        self._decode: Callable[[bytes], object] = msgspec.json.Decoder(_struct(blueprint.shape)).decode
        # A lone path is repeated, because attrgetter gives a tuple only for two or more.
        self._get = attrgetter(*blueprint.paths * (2 if len(blueprint.paths) == 1 else 1))
        self._conversions, self._timed = blueprint.conversions, blueprint.timed
        self._count = len(blueprint.names)
        self._questions = blueprint.questions
        self._asked = slice(self._count, self._count + len(self._questions))
        self._last: tuple[bytes, list[object]] = (b"", [])  # the questioned values, which seldom change, and answers

    def share(self, topic: str, asset: str, answers: list[object]) -> None:
        """Notes one more device on a topic. The answers, which hold its name, say which one a message is from."""
        self._sharers.put(f"{topic}{answers}", (self, asset))

    def read(self, topic: str, payload: bytes, asset: str, answers: list[object] | None) -> tuple[Samples] | None:
        try:
            got = self._get(self._decode(payload))
            given = self._answers(got[self._asked]) if answers else None
        except (ValueError, RecursionError):
            return None
        if given != answers:
            layout, asset = self._sharers.get(f"{topic}{given}") or (None, "")
            if layout is not self:
                return None
        values: Any = got[: self._count]
        if self._conversions:
            values = list(values)
            for at, field in self._conversions:
                values[at] = field.read(values[at])
            if None in values:
                return None
        if not NO_VALUE.isdisjoint(values):
            return None
        if not self._timed:
            return (Samples(asset, None, self.names, values),)
        time = moment(got[-1])
        return None if time is None else (Samples(asset, time, self.names, values),)

    def _answers(self, asked: tuple[Any, ...]) -> list[object]:
        written = msgspec.json.encode(asked)  # To ==, 0 and false are the same.
        if written == self._last[0]:
            return self._last[1]
        answers = list(map(call, self._questions, asked))
        self._last = (written[:_LONGEST_REMEMBERED], answers)
        return answers


class Planner:
    """Owns the plans in use, and the room that is left for more."""

    def __init__(self) -> None:
        self._layouts: WeakValueDictionary[_Blueprint, Plan] = WeakValueDictionary()
        self._room = _MOST_FIELDS
        self._sharers: Cache[tuple[Plan, str]] = Cache(_MOST_SHARERS)

    def plan(self, body: dict[str, Any], trace: Trace, samples: Samples) -> Plan | None:
        times = [time for _, time in trace.times]
        if len(trace.values) != len(samples.names):
            return None
        if times != ([] if samples.time is None else [samples.time]):
            return None
        fields = dict(trace.values)  # A sensor's value that turns into an object fails the plan unasked.
        trace.questions = [one for one in trace.questions if not (one[1] is is_nested and one[0] in fields)]
        spots = [spot for spot, _ in trace.values] + [spot for spot, _, _ in trace.questions]
        spots += [spot for spot, _ in trace.times]
        used = set(spots)
        paths: dict[_Spot, str] = {}
        converted: set[_Spot] = set()

        def shape(part: dict[str, Any], path: str) -> _Shape:
            kinds: list[tuple[str, Any]] = []
            for at, (key, raw) in enumerate(part.items()):
                spot = (id(part), key)
                paths[spot] = f"{path}f{at}"
                if id(raw) in trace.entered:
                    kinds.append((key, shape(raw, paths[spot] + ".")))
                elif spot in fields and fields[spot].plain and isinstance(raw, (int, float)):
                    kinds.append((key, bool if isinstance(raw, bool) else float))
                else:
                    converted.add(spot)
                    kinds.append((key, Any if spot in used else msgspec.Raw))
            return tuple(kinds)

        top = shape(body, "")
        if not used <= paths.keys():
            return None
        blueprint = _Blueprint(
            top,
            tuple(paths[spot] for spot in spots),
            samples.names,
            tuple((at, field) for at, (spot, field) in enumerate(trace.values) if spot in converted),
            tuple(question for _, question, _ in trace.questions),
            bool(times),
        )
        # A class weighs about as much as thirty fields.
        size = len(paths) + 30 * len(trace.entered) + sum(len(key) for _, key in paths) // 100
        return self._layouts.get(blueprint) or self._compile(blueprint, size)

    def _compile(self, blueprint: _Blueprint, size: int) -> Plan | None:
        if size > self._room:
            return None
        try:
            layout = self._layouts[blueprint] = Plan(blueprint, self._sharers)
        except ValueError:  # msgspec takes no quote, backslash or control character in a key
            return None
        self._room -= size
        finalize(layout, self._release, size)
        return layout

    def _release(self, size: int) -> None:
        self._room += size
