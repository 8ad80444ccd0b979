"""Durations and times, as people write them."""

import re
from datetime import UTC, datetime

MINUTE, HOUR, DAY, WEEK = 60.0, 3600.0, 86400.0, 604800.0
AHEAD = 5 * MINUTE  # the most that a device's clock may be fast
_UNITS = {"ms": 0.001, "s": 1.0, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|min|s|m|h|d|w)\s*"


def plausible(time: float, now: float) -> bool:
    """Whether a device's time can be believed. A clock that was never set says 1970 or 2000."""
    return 1e9 < time < now + AHEAD


def parse_duration(text: str) -> float:
    """Seconds.

    >>> parse_duration("1h30m")
    5400.0
    """
    plain = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", plain):
        raise ValueError(f"{text!r} is not a duration; write a number and a unit, such as 90s, 6h or 14d")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, plain))


def spoken(seconds: float) -> str:
    """A duration, rounded for reading.

    >>> spoken(5400)
    '90m'
    """
    for unit in "dhm":
        if seconds >= 2 * _UNITS[unit]:
            return f"{seconds / _UNITS[unit]:.0f}{unit}"
    return f"{seconds:.0f}s"


def rfc3339(time: float) -> str:
    """
    >>> rfc3339(1798898400.25)
    '2027-01-02T14:00:00.25Z'
    """
    text = datetime.fromtimestamp(time, UTC).replace(tzinfo=None).isoformat(timespec="microseconds")
    return text.rstrip("0").rstrip(".") + "Z"
