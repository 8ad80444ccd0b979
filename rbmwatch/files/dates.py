"""The spellings of a date and time. One example of a spelling gives the format that polars reads the rest by."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rbmwatch.clock import DAY
from rbmwatch.values import EPOCH_END, epoch_unit

_SERIAL_1970 = 25569  # Spreadsheets count days from the end of 1899.

# English, German, French, Spanish, Italian, Dutch and Portuguese.
_NAMES = "jan|jän|ene|gen feb|f[eé]v mar|mär|mrz|mrt|maa apr|avr|abr may|mai|mag|mei jun|juin|giu jul|juil|lug"
_NAMES += " aug|ao[uû]|ago sep|set oct|okt|ott|out nov dec|dez|déc|dic"
_MONTHS = {spellings[:3]: spellings for spellings in _NAMES.split()}
_MONTH = "|".join(_MONTHS)
_CLOCK = (
    r"(?P<hour>\d\d?)(?P<colon>[:.\-])\d\d?(?P<second>(?P=colon)\d\d?(?P<fraction>\.\d+)?)?(?P<half> ?[ap]m)?"
    r"(?P<zone>z| ?(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?| [a-z]{3,5})?"
)
_STAMP = re.compile(
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH})(?P<ab>[-/. ]|\. )(?P<b>\d\d?|{_MONTH})(?P<bc>[-/. ]|[.,] )(?P<c>\d{{4}}|\d\d?)"
    rf"(?:(?P<gap>[t _\-:]|[,.] | - | at | @ ){_CLOCK})?"
)
_PLAIN_NUMBER = re.compile(r"-?\d*[.,]?\d*")
# Applied in order to lower-case text, by Python to a single cell and by polars to a column.
_REWRITES = [
    (r"\s\s+|[^\S ]", " "),
    (r"^[ '\x22]+|[ '\x22\x00]+$", ""),
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? | ?\[[a-z_/]+\]$| \([a-z ]+\)$", ""),
    (r"^([a-z]{3} \d\d?) (\d\d:\d\d:\d\d)( [a-z]{3,5})? (\d{4})$", r"\1 \4 \2\3"),
    *((rf"\b(?:{spellings})[a-zäéû]*\.?([-/ ])", rf"{month}\1") for month, spellings in _MONTHS.items()),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"年(\d+)月(\d+)日 ?", r"-\1-\2 "),
    (r"^(\d{4})(\d\d)(\d\d)[t _\-](\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"(\d ?[ap])(?:\. ?m\.?| m\b|$)", r"\1m"),
    (r"(:\d\d(?: ?[ap]m)?) - \d.*:.*| $", r"\1"),  # An interval counts from its start.
    (r"^(\d\d?:[\d:.]+(?: ?[ap]m)?),? (.{6,})$", r"\2 \1"),
    (r"((?:^|[ t])\d\d?:\d\d:\d\d)[,:](\d)", r"\1.\2"),
]
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2}
_ZONES |= {"eet": 2, "eest": 3, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES |= {"jst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}


class Spelling(NamedTuple):
    format: str
    offset: float | None  # Seconds east of UTC that are not in the format; None for a local time.
    zone_name: str | None = None  # An abbreviation such as CST, which more than one zone may use.


@lru_cache(maxsize=1024)
def tidy_cell(cell: str) -> str:
    """Lower case, single spaces, English months, and nothing that a format cannot express."""
    cell = cell.lower()
    for pattern, plain in _REWRITES:
        cell = re.sub(pattern, plain, cell)
    return cell


def tidy(cells: pl.Series) -> pl.Series:
    cells = cells.str.to_lowercase()
    for pattern, plain in _REWRITES:
        if cells.str.contains(pattern).any():
            cells = cells.str.replace_all(pattern, re.sub(r"\\(\d)", r"${\1}", plain))
    return cells


def is_date(cell: str) -> bool:
    if len(cell) > 80 or _PLAIN_NUMBER.fullmatch(cell) or not (found := _STAMP.fullmatch(tidy_cell(cell))):
        return False
    return found["ab"] != "." or len(found[0]) > 7  # 1.2.10 is a version.


def has_clock(cell: str) -> bool:
    found = _STAMP.fullmatch(tidy_cell(cell))
    return bool(found and found["hour"])


def is_clock(cell: str) -> bool:
    return ":" in cell and bool(re.fullmatch(_CLOCK, tidy_cell(cell)))


def needs_order(cell: str) -> bool:
    found = _STAMP.fullmatch(cell)
    return bool(found and found["a"].isdigit() and len(found["a"]) < 3 and found["b"].isdigit())


def spelling(cell: str, order: str | None) -> Spelling | None:
    """How a tidy cell is written. `order` matters where `needs_order` says so."""
    found = _STAMP.fullmatch(cell)
    if not found or (found["a"].isalpha() and found["b"].isalpha()):
        return None
    a, b, c = found["a"], found["b"], found["c"]
    if a.isalpha():
        order = "mdy"
    elif len(a) == 4:
        order = "ymd"
    elif b.isalpha() and (order != "ymd" or len(c) == 4):
        order = "dmy"
    first, second, third = (
        {"d": "%d", "m": "%b" if text.isalpha() else "%m", "y": "%Y" if len(text) == 4 else "%y"}[part]
        for part, text in zip(order or "ymd", (a, b, c), strict=True)
    )
    pattern = first + found["ab"] + second + found["bc"] + third
    if not found["hour"]:
        return Spelling(pattern, None)
    pattern += found["gap"] + ("%I" if found["half"] else "%H") + found["colon"] + "%M"
    pattern += (found["colon"] + "%S") * bool(found["second"]) + "%.f" * bool(found["fraction"])
    pattern += (found["half"] or "").replace("am", "%p").replace("pm", "%p")
    zone = found["zone"] or ""
    name = zone.strip()
    if name.isalpha():
        hours = _ZONES.get(name)
        return Spelling(pattern + zone, None if hours is None else hours * 3600.0, name.upper() if hours else None)
    return Spelling(pattern + zone, offset(name))


def offset(text: str) -> float | None:
    """Seconds east of UTC in +02:00, -0500 or GMT+1."""
    found = re.fullmatch(r"(?i)(?:utc|gmt)? ?([-+])([01]?\d)(?::?([0-5]\d))?", text)
    return int(found[1] + "1") * (int(found[2]) * 3600.0 + int(found[3] or 0) * 60) if found else None


def parse(cells: pl.Series, pattern: str) -> NDArray[np.float64]:
    """Seconds since 1970 as the cells show them; NaN for those written in another way."""
    stamps = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    seconds = stamps.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6
    return np.where(seconds > -70 * 365 * DAY, seconds, np.nan)  # %Y would take 24 for the year 24.


def from_numbers(numbers: NDArray[np.float64]) -> tuple[NDArray[np.float64], str] | None:
    """Seconds since 1970 and what kind of number held them, told by size; None if the numbers are no dates."""
    known = numbers[np.isfinite(numbers)]
    if not len(known):
        return None
    # Not the middle one: seconds since a start pass through every size, and must not be taken for dates.
    usual = float(np.quantile(known, 0.01, method="higher"))
    for digits, pattern in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if 1990 <= usual / 10 ** (digits - 4) < 2100:
            seconds = parse(pl.Series(numbers).cast(pl.Int64, strict=False).cast(pl.String), pattern)
            if np.isfinite(seconds).sum() > len(known) / 2:
                return seconds, "digits"
    if unit := epoch_unit(usual):
        # A device that has not set its clock yet is in 1970; a time far ahead is in another unit.
        return np.where(numbers / unit < EPOCH_END, numbers / unit, np.nan), "epoch"
    for scale in (1, 1e6):  # WinCC stores a million times the spreadsheet's number.
        if 32874 < usual / scale < 73050:
            days = np.where(numbers / scale < 73050, numbers / scale, np.nan)
            return np.round((days - _SERIAL_1970) * DAY, 3), "serial"
    return None
