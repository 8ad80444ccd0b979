"""Bytes to a JSON value or to text, bearing with what small firmware really sends."""

import json
import re
from typing import Any

import msgspec

from rbmwatch.events import Refused
from rbmwatch.limits import NESTING

# What printf and Arduino write for a float that is no number. Strings are matched only to step over them.
_NOT_A_NUMBER = re.compile(r'("(?:[^"\\]++|\\.?)*+"?)|[-+]?\b(?:nan|inf|infinity|ovf)\b', re.IGNORECASE | re.DOTALL)
_JSON = re.compile(r'\{|\[\s*[\[{"]')


def too_deep() -> Refused:
    return Refused("too_deep", f"the message is nested more than {NESTING} levels deep; flatten it at the source")


def _whole(digits: str) -> float:
    return int(digits) if len(digits) < 40 else float(digits)


def parse(payload: bytes) -> Any:
    """
    >>> parse(b'{"a": nan, "b": "nan"}'), parse(b"ON ")
    ({'a': None, 'b': 'nan'}, 'ON')
    """
    try:
        try:
            return msgspec.json.decode(payload)
        except ValueError:
            text = payload.decode("utf-8-sig", "replace").strip("\0 \t\r\n")
        if not text.startswith(("{", "[")):
            return text
        return json.loads(_NOT_A_NUMBER.sub(lambda found: found[1] or "null", text), strict=False, parse_int=_whole)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        if not _JSON.match(text):
            return text
        raise Refused("malformed", f"the JSON is broken or cut off ({error}); check the publisher") from None
