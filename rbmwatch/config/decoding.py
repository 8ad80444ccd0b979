"""The [decode] section: how messages become samples. Also the syntax of topic patterns."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rbmwatch.config.section import Section
from rbmwatch.limits import NAME_LENGTH
from rbmwatch.text import UNPRINTABLE

CAPTURE = re.compile(r"\{(?P<role>asset|sensor|asset,sensor)(?P<many>\.\.\.)?(?::(?P<only>[^{}]+))?\}")


def split_share(pattern: str) -> tuple[str, str]:
    """The part that only the broker reads, and the part that topics match.

    >>> split_share("$share/watchers/plant/#")
    ('$share/watchers/', 'plant/#')
    """
    if pattern.partition("/")[0] != "$share":
        return "", pattern
    shared = re.fullmatch(r"(\$share/[^/+#{}]+/)(.+)", pattern)
    if not shared:
        raise ValueError(f"{pattern!r} needs a group and a filter; write it as $share/GROUP/plant/#")
    return shared[1], shared[2]


def _levels(pattern: str) -> list[str]:
    if not pattern:
        raise ValueError("a topic pattern is empty; write # for every topic")
    if UNPRINTABLE.search(pattern) or len(pattern.encode()) > 65535:
        raise ValueError(f"{pattern[:80]!r} is too long or holds a control character, which MQTT does not allow")
    levels = pattern.split("/")
    for level in levels:
        if level not in ("+", "#") and re.search("[+#]", level):
            raise ValueError(f"in {pattern!r}, + and # must each be a whole level, as in plant/+/data or plant/#")
        if re.search("[{}]", level) and not CAPTURE.fullmatch(level):
            raise ValueError(
                f"in {pattern!r}, {level!r} is not understood; write {{asset}} or {{sensor}} as a whole level, "
                "or {asset...} or {sensor...} for the rest of the topic"
            )
    return levels


def subscription(pattern: str) -> str:
    """The MQTT filter for a pattern.

    >>> subscription("$share/g/plant/{asset}/{sensor...}")
    '$share/g/plant/+/#'
    """
    share, rest = split_share(pattern)
    levels = _levels(rest)
    for at, level in enumerate(levels):
        if capture := CAPTURE.fullmatch(level):
            if capture["only"]:
                raise ValueError(f"in {pattern!r}, {level} works only in a family; write {{{capture['role']}}}")
            levels[at] = "#" if capture["many"] else "+"
        if levels[at] == "#" and at < len(levels) - 1:
            raise ValueError(f"in {pattern!r}, {level} takes the rest of the topic, so it must come last")
    return share + "/".join(levels)


def _pattern(text: str) -> str:
    _levels(text)
    return text


def _name(text: str) -> str:
    if not text or len(text) > NAME_LENGTH or UNPRINTABLE.search(text):
        raise ValueError(f"a name must have 1 to {NAME_LENGTH} characters, none of them a control character")
    return text


def _several(value: object) -> object:
    return (value,) if isinstance(value, str) else value


Name = Annotated[str, AfterValidator(_name)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_several)]
Patterns = Annotated[
    tuple[Annotated[str, AfterValidator(_pattern)], ...], BeforeValidator(_several), Field(min_length=1)
]


class Family(Section):
    """One kind of message, and how to read it. docs/messages.md explains each key."""

    name: Name
    topics: Patterns = ("#",)
    when: Texts = ()
    bare: bool = False
    kind: Literal["readings", "liveness", "command", "log", "metadata", "event"] = "readings"
    prefix: Name | None = None
    envelope: Texts = ()
    time: Texts = ()
    device: Texts = ()
    label: Texts = ()
    failed: str | None = None
    keep: Texts = ()
    ignore: Texts = ()
    ignore_above: dict[str, float] = Field(default_factory=dict)
    dead: dict[str, tuple[float, ...]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        if self.bare and (self.when or self.envelope):
            raise ValueError("a bare value has no fields; remove either bare, or when and envelope")
        return self


class DecodeSettings(Section):
    rebirth: bool = False
    families: tuple[Family, ...] = ()
    groups: dict[Name, Patterns] = Field(default_factory=dict)
