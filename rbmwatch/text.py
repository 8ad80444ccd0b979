"""Names: made harmless before a store, a terminal or a log sees them, listed, and cut into words for comparing."""

import re
from collections.abc import Collection

# Controls, line breaks, marks that turn the direction of writing, and what UTF-8 or MQTT cannot carry. Stored names
# depend on this set: a no-break space or a joined emoji must stay as it is.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    r"""
    >>> print(printable("pump\n\x1b[2J\ud800 °C"))
    pump\n\x1b[2J\ud800 °C
    """
    return text if text.isprintable() else UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def listed(names: Collection[str], most: int = 20) -> str:
    """
    >>> listed(["flow", "rpm", "amps"], 2)
    'flow, rpm and 1 more'
    """
    more = len(names) - most
    return ", ".join(list(names)[:most]) + (f" and {more} more" if more > 0 else "")


def words(name: str) -> str:
    """A name as lower-case words, for comparing: LoggerID and logger_id are both "logger id"."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
