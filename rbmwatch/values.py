"""How a text becomes a number, a switch, a quality or an epoch. Messages and files both ask here, so they agree."""

import re
import unicodedata
from math import isfinite, nan
from typing import NamedTuple

# These can only be a switch. The words below them may also be one mode among several, or a name.
PLAIN_SWITCHES = dict.fromkeys(("on", "true", "yes", "open", "opened"), 1.0)
PLAIN_SWITCHES |= dict.fromkeys(("off", "false", "no", "close", "closed"), 0.0)
SWITCHES = PLAIN_SWITCHES | dict.fromkeys(("running", "active", "wahr", "ein", "an", "ja", "vrai"), 1.0)
SWITCHES |= dict.fromkeys(("stopped", "inactive", "falsch", "aus", "nein", "faux"), 0.0)

# The ends of 32-bit integers, with which Modbus devices say that they have no value.
NO_VALUE = frozenset((-(2.0**31), 2.0**31 - 1, 2.0**32 - 1))

UNIT = (
    r"(?:%(?:\s?(?:RH|rH|H))?|[°º]\s?[CFcf]?|℃|℉|[CFK]|pp[mb]|rpm|psi|lx|lux|dB[mA]?|gpm|cfm|mph|min|h"
    r"|(?i:[kmh]?(?:wh?|v|a|pa|bar|hz)|ppm|rpm|lx)"
    r"|[kKMGmµμuhc]?(?:Wh?|VAh?|[vV][aA][rR]h?|V|Ah?|Hz|Pa|[bB]ar|g|[lL]|m[23²³]?|s|i?B|J|S|Ω|Ohm))"
    r"(?:/(?:s|min|h|c?m[23²³]?))?"
)
_NOTHING = re.compile(
    r"[-\u2013\u2014?*]*|[-+]?(nan|inf|infinity)|ovf|n/?a|#n/a|null|none|nil|undef(ined)?|unavailable|unknown",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]+)?")
_WITH_UNIT = re.compile(rf"(.*\d)\s?({UNIT})")
_BOOKKEEPING_MINUS = re.compile(r"\(([\d., ]+)\)|([\d., ]+)-")
_LONGEST = 64

# For polars as well as for `re`, on lower-case text. The braces are Niagara's flags.
BAD_QUALITY = (
    r"^(bad|uncertain|invalid|questionable|suspect|doubtful|error|fail|stale|false|no$|nok$|not.?(good|connected)"
    r"|offline|disconnected|timeout|comm.*(fail|error|lost)|schlecht|ungültig|0x[48]|\{.*(fault|down|stale|disabled|null))"
)
GOOD_OPC_DA = (128, 255)
GOOD_OPC_UA = (0, 2**30 - 1)  # The top two bits say uncertain or bad.

EPOCH_END = 4.2e9  # In 2103.
_EPOCH_START = 6e8  # In 1989.


class Numeral(NamedTuple):
    """A written number. Each reading is None if the text cannot be meant so."""

    point: float | None  # With the point as decimal mark.
    comma: float | None
    unit: str

    @property
    def ambiguous(self) -> bool:
        return self.point is not None and self.comma is not None and abs(self.point - self.comma) > 0

    def read(self, mark: str | None) -> float:
        """The decimal mark matters only if both readings are possible."""
        readings = (self.comma, self.point) if mark == "," else (self.point, self.comma)
        return next(value for value in readings if value is not None)


def _reading(body: str, mark: str, thousands: str) -> float | None:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:(?:[ '\u2019]\d{{3}})+|(?:[{thousands}]\d{{3}})+)"
    if not re.fullmatch(rf"[-+]?(?=[{mark}]?\d)(?:{whole})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?", body):
        return None
    return finite(float(re.sub(rf"[ '\u2019{thousands}]", "", body).replace(mark, ".")))


def numeral(text: str) -> Numeral | None:
    """
    >>> numeral("1.234,5 kW"), numeral("1,234"), numeral("1.2.3")
    (Numeral(point=None, comma=1234.5, unit='kW'), Numeral(point=1234.0, comma=1.234, unit=''), None)
    """
    body = unicodedata.normalize("NFKC", text).strip(" \t\r\n\0").replace("\u2212", "-")
    unit = ""
    if len(body) > _LONGEST:
        return None
    if found := _WITH_UNIT.fullmatch(body):
        body, unit = found.groups()
    if found := _BOOKKEEPING_MINUS.fullmatch(body):
        body = "-" + (found[1] or found[2])
    point, comma = _reading(body, ".", ","), _reading(body, ",", ".")
    return None if point is None and comma is None else Numeral(point, comma, unit)


def may_be_list(text: str) -> bool:
    """Whether this could be three or more numbers, or an address, as well as one number with thousands marks.

    >>> may_be_list("118,118,118"), may_be_list("1,234,567.5"), may_be_list("412,7")
    (True, False, False)
    """
    return bool(re.fullmatch(r"-?\d+([,. ])\d+(?:\1\d+)+", text))


def is_nothing(text: str) -> bool:
    return bool(_NOTHING.fullmatch(text))


def finite(value: float) -> float:
    return value if isfinite(value) else nan


def number(raw: object) -> float | None:
    """A value that needs no context: NaN if it is missing, None if it is none. `numeral` reads other spellings.

    >>> [number(raw) for raw in ("ON", "21.5", True, "stopped", "unavailable", None, 10**400, "auto")]
    [1.0, 21.5, 1.0, 0.0, nan, nan, nan, None]
    """
    if isinstance(raw, float):
        return raw if isfinite(raw) else nan
    if isinstance(raw, int):
        return float(raw) if raw.bit_length() < 1024 else nan
    if not isinstance(raw, str):
        return nan if raw is None else None
    word = raw.strip().lower()
    if _PLAIN.fullmatch(word):
        return finite(float(word))
    return nan if is_nothing(word) else SWITCHES.get(word)


def epoch_unit(count: float) -> int | None:
    """How many of this count make a second, if its size is that of a time since 1970.

    >>> epoch_unit(1773130500), epoch_unit(1773130500250), epoch_unit(86400)
    (1, 1000, None)
    """
    unit = 1 if count < 1e11 else 1000 if count < 1e14 else 10**6 if count < 1e17 else 10**9
    return unit if _EPOCH_START * unit < count < EPOCH_END * unit else None


def is_called_bad(raw: object) -> bool:
    return isinstance(raw, str) and bool(re.match(BAD_QUALITY, raw[:_LONGEST].strip().lower()))


def is_bad_quality(raw: object) -> bool:
    """One quality on its own: a flag, a word, a small grade, a percentage, or OPC DA's byte."""
    if raw is True:
        return False
    if isinstance(raw, dict):
        return any(map(is_called_bad, raw.values()))
    code = number(raw)
    if raw is None or code is None:
        return is_called_bad(raw)
    return not (1 <= code <= 3 or code == 100 or GOOD_OPC_DA[0] <= code <= GOOD_OPC_DA[1])


def is_bad_status(raw: object) -> bool:
    """By an OPC UA status code, or its name."""
    if isinstance(raw, dict):
        return any(is_bad_status(part) for part in raw.values() if not isinstance(part, dict))
    return not GOOD_OPC_UA[0] <= raw <= GOOD_OPC_UA[1] if isinstance(raw, int) else is_called_bad(raw)
