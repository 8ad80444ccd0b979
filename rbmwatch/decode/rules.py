"""A family made ready for use: which messages it fits, and what becomes of each field."""

import re
from collections.abc import Sequence
from fnmatch import translate
from functools import lru_cache
from math import inf, nan
from typing import NamedTuple

from rbmwatch.config.decoding import Family
from rbmwatch.decode.families import CEILINGS_EVERYWHERE, DEAD_EVERYWHERE, EVERYWHERE
from rbmwatch.decode.patterns import Captured, Pattern
from rbmwatch.decode.scalars import Skip, is_code, parts
from rbmwatch.values import NO_VALUE, number, numeral

_CAMEL_ID = re.compile(r"(?s:.*)[a-z]I[dD]\Z")
_REMEMBERED_NAMES = 10_000


def _names(globs: Sequence[str]) -> re.Pattern[str]:
    """Matches a glob at the end of a name, from the start of any of its levels."""
    # One that starts with * already covers every level; trying it at each would take quadratic time.
    anywhere = "|".join(translate(glob) for glob in globs if glob.startswith("*")) or "(?!)"
    at_level = "|".join(translate(glob) for glob in globs if not glob.startswith("*")) or "(?!)"
    return re.compile(rf"{anywhere}|(?s:.*[./])?(?:{at_level})", re.IGNORECASE)


class Field(NamedTuple):
    ignored: Skip | None
    pruned: bool  # whatever is nested under it is ignored too
    dead: tuple[float, ...]
    ceiling: float
    kept: bool  # the user vouches for it

    @property
    def plain(self) -> bool:
        return not self.dead and self.ceiling == inf

    def read(self, raw: object) -> float | None:
        """None also for text that only the field's earlier messages can explain."""
        value = None if isinstance(raw, str) and is_code(raw) else number(raw)
        if value is None or value > self.ceiling:
            return None
        return nan if value in self.dead or value in NO_VALUE else value

    def declines(self, raw: object) -> bool:
        """Whether this gives no sample, and says nothing new of a field that is no sensor."""
        if not isinstance(raw, str):
            return not isinstance(raw, (dict, list)) and self.read(raw) is None
        return number(raw) is None and not (numeral(raw) or parts(raw))


class Rules:
    def __init__(self, family: Family, built_in: bool = False) -> None:
        self.family, self.built_in = family, built_in
        self._patterns = [Pattern(text, globs=True) for text in family.topics]
        self.topics = re.compile("|".join(pattern.regex.pattern for pattern in self._patterns), re.DOTALL)
        self._when = [keys.split("|") for keys in family.when]
        self.always = not family.when and not family.bare
        self._keep = _names(family.keep)
        self._ignore = [(Skip.DIAGNOSTIC, _names(family.ignore)), (Skip.IDENTIFIER, _CAMEL_ID)]
        self._ignore += [(reason, _names(globs.split())) for reason, globs in EVERYWHERE.items()]
        self._dead = [(_names([glob]), codes) for glob, codes in (DEAD_EVERYWHERE | family.dead).items()]
        self._ceilings = [(_names([glob]), top) for glob, top in (CEILINGS_EVERYWHERE | family.ignore_above).items()]
        self.field = lru_cache(_REMEMBERED_NAMES)(self._judge)

    def capture(self, topic: str) -> Captured | None:
        return next(filter(None, (pattern.match(topic) for pattern in self._patterns)), None)

    def fits(self, body: object) -> bool:
        if not isinstance(body, dict):
            return not self._when
        for keys in self._when:
            if body.keys().isdisjoint(keys):
                return False
        return not self.family.bare

    def _judge(self, name: str) -> Field:
        reason = next((reason for reason, names in self._ignore if names.match(name)), None)
        kept = self._keep.match(name)
        return Field(
            ignored=None if kept else reason or (Skip.DIAGNOSTIC if self.family.keep else None),
            pruned=bool(reason) and not kept,
            dead=tuple(code for names, codes in self._dead if names.match(name) for code in codes),
            ceiling=min((ceiling for names, ceiling in self._ceilings if names.match(name)), default=inf),
            kept=bool(kept) and not self.built_in,
        )
