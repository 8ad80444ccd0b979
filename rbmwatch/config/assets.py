"""The [assets."NAME"] sections."""

import math
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from rbmwatch.clock import MINUTE
from rbmwatch.config.section import Duration, DurationOrZero, Section
from rbmwatch.limits import NAME_LENGTH
from rbmwatch.terms import SensorKind

MOST_CODES = 4
_CONDITION = re.compile(r"\s*(.+?)(?:\s*(<=|>=|==|<|>|=)|\s+(below|above|is)\s)\s*([-+]?\d+(?:\.\d+)?)\s*")


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Only `*` is special, since brackets are common in sensor names."""
    return any(fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]")) for pattern in patterns)


class Interval(NamedTuple):
    """A sensor inside a closed range."""

    sensor: str
    low: float
    high: float

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _CONDITION.fullmatch(text)
        if not found:
            raise ValueError(f'{text!r} is not a condition; write a sensor, a comparison and a number: "rpm below 10"')
        comparison, number = found[2] or found[3], float(found[4])
        if comparison in ("<", "below"):
            return cls(found[1], -math.inf, math.nextafter(number, -math.inf))
        if comparison in (">", "above"):
            return cls(found[1], math.nextafter(number, math.inf), math.inf)
        return cls(found[1], -math.inf if comparison == "<=" else number, math.inf if comparison == ">=" else number)


class Limit(Section):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class AssetSettings(Section):
    ignore: bool = False
    labels: dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")], str] = Field(default_factory=dict)
    rename: dict[str, Annotated[str, Field(min_length=1, max_length=NAME_LENGTH)]] = Field(default_factory=dict)
    aliases: tuple[str, ...] = ()  # what exports and logs call the asset
    include: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    kinds: dict[str, Literal["level", "total", "direction", "switch", "state"]] = Field(default_factory=dict)
    missing_codes: dict[str, Annotated[tuple[float, ...], Field(max_length=MOST_CODES)]] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    limits: dict[str, Limit] = Field(default_factory=dict)
    interval: Duration | None = None
    hold: Duration | None = None
    off_when: str | None = None
    grace: DurationOrZero = 2 * MINUTE
    sensitivity: float | None = Field(None, gt=0, le=1000)

    @field_validator("off_when")
    @classmethod
    def _condition(cls, text: str | None) -> str | None:
        if text is not None:
            Interval.parse(text)
        return text

    @field_validator("labels")
    @classmethod
    def _free_label(cls, labels: dict[str, str]) -> dict[str, str]:
        if "asset" in labels:
            raise ValueError("a label cannot be called asset, since that one holds the asset's name")
        return labels

    def renamed(self, tag: str) -> str:
        return self.rename.get(tag, tag)

    def takes(self, sensor: str) -> bool:
        """Of a name after renaming. What was stored under an old name is left out."""
        old = sensor in self.rename and sensor not in self.rename.values()
        return matches(sensor, self.include) and not matches(sensor, self.exclude) and not old

    def watched(self, tags: Iterable[str]) -> list[str]:
        """The sensors that these tags become, each once."""
        return [] if self.ignore else list(dict.fromkeys(filter(self.takes, map(self.renamed, tags))))

    def given_kinds(self, sensors: Iterable[str]) -> dict[str, SensorKind]:
        """What some of these sensors must be taken for; the last pattern that matches decides."""
        patterns = [*((pattern, "total") for pattern in self.counters), *self.kinds.items()]
        return {name: SensorKind[word.upper()] for name in sensors for key, word in patterns if matches(name, [key])}

    def codes(self, sensor: str) -> tuple[float, ...]:
        """The values that stand for a dead probe; the last pattern that matches decides."""
        return next((codes for key, codes in reversed(self.missing_codes.items()) if matches(sensor, [key])), ())
