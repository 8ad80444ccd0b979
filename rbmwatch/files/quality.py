"""Columns that say whether a value can be trusted."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rbmwatch.files.clock import as_floats, as_text
from rbmwatch.text import words
from rbmwatch.values import BAD_QUALITY, GOOD_OPC_DA, GOOD_OPC_UA

_QUALITY = r"quality( code| flag)?|qual|qualität|validity|valid|status code|qc|data ?integrity|questionable"
_PERHAPS = r"status|flags?|q"  # Only with a historian's words or codes in it.
_HISTORIAN = r"^(good|bad|uncertain|invalid|valid|questionable|192$|\{ok\})"


def quality_columns(frame: pl.DataFrame, names: list[str]) -> dict[str, str | None]:
    """Each quality column, and the column that it speaks for; None for the whole row."""
    found: dict[str, str | None] = {}
    by_words = {re.sub(r" value$", "", words(name)): name for name in names}
    for position, name in enumerate(names):
        said = re.fullmatch(rf"(?:(.+?) )??(?:(?P<sure>{_QUALITY})|{_PERHAPS})(?P<again> \d+)?", words(name))
        if not said:
            continue
        cells = as_text(frame[name]).drop_nulls().str.to_lowercase()
        numbers = as_floats(cells)
        # "Air quality" and a product's quality in per cent are measurements.
        coded = not (numbers % 1 > 0).any() and cells.n_unique() <= 12
        plain = cells.str.contains(_HISTORIAN).sum() * 2 > len(cells)
        if said[1] in by_words and (plain or (said["sure"] and coded)):
            found[name] = by_words[said[1]]
        elif not said[1] and (plain or (said["sure"] and coded and not ((numbers > 3) & (numbers < 128)).all())):
            repeated = said["again"] or f"{name} (2)" in names
            found[name] = names[position - 1] if repeated and position else None
    return found


class Quality:
    """Reads one quality column. Words speak for themselves, but 0 is bad in OPC DA and good in OPC UA."""

    def __init__(self, name: str, frames: Callable[[], Iterable[pl.DataFrame]], note: Callable[[str], None]) -> None:
        self.name = name
        self.frames = frames
        self.note = note

    def bad(self, frame: pl.DataFrame) -> NDArray[np.bool_]:
        cells = as_text(frame[self.name]).str.to_lowercase()
        if "questionable" in self.name.lower():
            return np.asarray(cells.is_in(["true", "1"]).fill_null(False), bool)
        bad, codes = cells.str.contains(BAD_QUALITY).fill_null(False).to_numpy(), as_floats(cells)
        if np.isfinite(codes).any():
            low, high = self._good_codes
            bad = bad | (codes < low) | (codes > high)
        return np.asarray(bad, bool)

    @cached_property
    def _good_codes(self) -> tuple[float, float]:
        if "valid" in self.name.lower():
            return 1, 1
        counts: Counter[float] = Counter()
        for frame in self.frames():
            codes = as_floats(frame.get_column(self.name, default=pl.Series([])))
            if ((codes >= GOOD_OPC_DA[0]) & (codes <= GOOD_OPC_DA[1])).any():
                return GOOD_OPC_DA
            if (codes > GOOD_OPC_UA[1]).any():
                return GOOD_OPC_UA
            counts.update(codes[np.isfinite(codes)].tolist())
        usual = counts.most_common(1)[0][0]
        if len(counts) > 1:
            self.note(f"In {self.name!r}, only the usual code, {usual:g}, was taken as good. If not, --exclude it.")
        return usual, usual
