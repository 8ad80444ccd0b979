"""Reads single fields of a JSON object: a value, and the time and quality that stand beside it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from rbmwatch.decode.collector import Collector
from rbmwatch.decode.plans import Trace, is_nested
from rbmwatch.decode.scalars import is_text, is_time, moment
from rbmwatch.decode.syntax import too_deep
from rbmwatch.decode.vocabulary import BAD_BESIDE, Object, Roles, role_of, verdicts_in
from rbmwatch.limits import NESTING


class At(NamedTuple):
    """What the enclosing objects have settled."""

    asset: str
    prefix: str
    time: float | None
    bad: bool = False
    depth: int = 0

    def under(self, prefix: str) -> "At":
        if self.depth >= NESTING:
            raise too_deep()
        return At(self.asset, prefix, self.time, self.bad, self.depth + 1)


class Fields:
    """Every choice that depends on a value goes through `ask`, so that a plan can repeat it."""

    def __init__(self, out: Collector, trace: Trace) -> None:
        self.out, self.trace, self.ask = out, trace, trace.ask

    def find(self, body: Any, paths: Iterable[str]) -> list[tuple[Object, str]]:
        """The object and key at each dotted path that exists."""
        found = []
        for path in paths:
            *steps, key = path.split(".")
            part = body
            for step in steps:
                if isinstance(part, list):
                    self.trace.repeatable = False
                    part = dict(zip("0123456789", part, strict=False))
                if not isinstance(part, dict) or step not in part:
                    break
                part = part[step]
                if isinstance(part, dict):
                    self.trace.enter(part)
                else:
                    self.trace.repeatable = False  # A plan would not notice an object coming in its place.
            else:
                found += [(part, key)] if isinstance(part, dict) and key in part else []
        return found

    def time(self, spots: Iterable[tuple[Object, str]], otherwise: float | None = None) -> float | None:
        for body, key in spots:
            if (time := moment(body[key])) is not None:
                self.trace.times.append(((id(body), key), time))
                return time
            self.ask(body, key, is_time)
        return otherwise

    def times(self, body: Object, roles: Roles, nested: bool = False) -> list[tuple[Object, str]]:
        """A message's one time field is never a sensor, even if it holds an uptime. Any other must look like a time."""
        keys = roles.get("time", [])
        if nested or len(keys) > 1:
            keys = [key for key in keys if self.ask(body, key, is_time)]
        return [(body, key) for key in keys + [k for k in roles.get("maybe time", ()) if self.ask(body, k, is_time)]]

    def is_point(self, body: Object, roles: Roles) -> bool:
        """One value, with nothing beside it but what describes it."""
        if len(roles.get("value", ())) != 1 or self.ask(body, roles["value"][0], is_nested):
            return False
        return all(key in roles["value"] or self._describes(body, key, roles) for key in body)

    def _describes(self, body: Object, key: str, roles: Roles) -> bool:
        if key in roles.get("maybe time", ()):
            return self.ask(body, key, is_time) or self.ask(body, key, is_text)
        return bool(role_of(key)) or ("name" in roles and self.out.is_identifier(key)) or self.ask(body, key, is_text)

    def described(self, body: Object, at: At, roles: Roles) -> At:
        """With the quality and the time that stand beside a value."""
        self.trace.enter(body)
        bad = at.bad or "" in self.bad_verdicts(body).values()
        for role, is_bad in BAD_BESIDE.items():
            for key in roles.get(role, ()):
                bad |= self.ask(body, key, is_bad)
        time = self.time([(body, key) for key in roles.get("time", []) + roles.get("maybe time", [])], at.time)
        return At(at.asset, at.prefix, time, bad, at.depth)

    def bad_verdicts(self, body: Object) -> dict[str, str]:
        """Each key that reports bad quality, and the field that it speaks of; empty for all of them."""
        return {key: of for key, of, is_bad in verdicts_in(body) if self.ask(body, key, is_bad)}

    def leaf(self, body: Object, key: str, at: At, name: str) -> None:
        """A value that is absent is missing."""
        raw = None if at.bad else body.get(key)
        field = self.out.add(at.asset, at.time, name, raw)
        if at.bad or key not in body or not self.trace.repeatable:
            self.trace.repeatable = False
        elif field:
            self.trace.values.append(((id(body), key), field))
        elif (field := self.out.field(name)) and not field.pruned:
            self.trace.repeatable = bool(field.ignored) or field.declines(raw)
            self.ask(body, key, is_nested if field.ignored else field.declines)
