"""What one field of a message can be, other than a number: a time, a name, a code or a list."""

import re
from datetime import datetime
from enum import Enum

from rbmwatch.events import Ignored, Refused
from rbmwatch.limits import NAME_LENGTH
from rbmwatch.text import printable
from rbmwatch.values import PLAIN_SWITCHES, SWITCHES, epoch_unit, number, numeral

# Text that float() would take, or would take on another day: 01E5, 01A0, 0199, 00000101.
HEX = re.compile(r"(?=\d+[a-f])(?:(?:[\da-f]{2})+|\d+[a-f][\da-f]*[a-f\d](?<!\de\d)(?<!\de\d{3}))", re.IGNORECASE)
PADDED = re.compile(r"0\d(?:\d\d)+|0[01]{3,}|0000\d+")


class Skip(Enum):
    """Why a field gave no sample: the word under which it is listed, and a sentence."""

    IDENTIFIER = "identifier", "it identifies or counts messages, and measures nothing"
    DIAGNOSTIC = "diagnostic", "it is about the device or its link, not about what the device measures"
    TIME = "time", "it is a time"
    TEXT = "text", "it is not a number or an on/off value"
    LAPSE = "text", "it was a number and is now text, so it counts as missing; check the sensor"
    CODE = "text", "it looks like hexadecimal, bits or a list; if it is a decimal, name it under keep in a family"
    UNIT = "text", "its unit has changed; publish it in one unit, or name it under keep in a family"
    AMBIGUOUS = "text", "its comma may mark decimals or thousands; publish it with a decimal point"

    def of(self, field: str | None = None) -> Ignored:
        return Ignored(*self.value, field)


def is_code(text: str) -> bool:
    return len(text) <= NAME_LENGTH and bool(HEX.fullmatch(text) or PADDED.fullmatch(text))


def is_text(raw: object) -> bool:
    """Whether this may well name or describe something, as "auto", "running", "0042" and the room "2L" may."""
    if not isinstance(raw, str):
        return False
    if is_code(raw) or (raw.lower() in SWITCHES and raw.lower() not in PLAIN_SWITCHES):
        return True
    return number(raw) is None and (raw.isalnum() or numeral(raw) is None)


def parts(text: str) -> list[str]:
    """The numbers of a short list that is written as text.

    >>> parts("[412]"), parts("18.2;64;1"), parts("[W] hot")
    (['412'], ['18.2', '64', '1'], [])
    """
    found = text[1:-1].split(",") if text[:1] + text[-1:] == "[]" else text.rstrip(";").split(";") * (";" in text)
    return found if found and len(text) <= NAME_LENGTH and numeral(found[0]) else []


def moment(raw: object) -> float | None:
    """A time with a zone, or an epoch whose size tells its unit.

    >>> [moment(raw) for raw in ("2026-03-10T09:15:00+01:00", 1773130500250, "2026-03-10T09:15:00", 86400)]
    [1773130500.0, 1773130500.25, None, None]
    """
    if isinstance(raw, str):
        if raw[4:5] == "-" or raw[8:9] == "T":
            try:
                time = datetime.fromisoformat(raw)
            except ValueError:
                return None
            return time.timestamp() if time.tzinfo else None
        raw = number(raw)
    return raw / unit if isinstance(raw, (int, float)) and (unit := epoch_unit(raw)) else None


def is_time(raw: object) -> bool:
    return moment(raw) is not None


def label(raw: object) -> str:
    """Text or a whole number as part of a name; otherwise empty."""
    return raw if isinstance(raw, str) else str(raw) if type(raw) is int and raw.bit_length() <= 128 else ""


def too_long(name: str) -> str:
    return f"the name {printable(name[:40])}... is longer than {NAME_LENGTH} characters; shorten it at the source"


def checked(asset: str) -> str:
    """A name made harmless, or a refusal if it is too long."""
    asset = printable(asset[: NAME_LENGTH + 1])
    if len(asset) > NAME_LENGTH:
        raise Refused("name_too_long", too_long(asset))
    return asset
