"""Columns of cells to numbers. What one cell can mean is in `rbmwatch.values`; here its column and file decide."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rbmwatch.files.options import FileError
from rbmwatch.values import SWITCHES, is_nothing, may_be_list, numeral

# Whether "off" is a zero or a status depends on the rest of its column, so until then words are infinities.
_WORDS = {word: np.inf if value else -np.inf for word, value in SWITCHES.items()}
_PADDING = " \t\0'\""


def is_value(cell: str) -> bool:
    """A look at one cell, for finding one's way in a file; `Numbers.read` has the last word."""
    return cell.lower() in SWITCHES or numeral(cell.strip(_PADDING)) is not None


class Parsed(NamedTuple):
    values: NDArray[np.float64]
    # The `row` of each cell that was neither a value nor a word for nothing, with its `text`, or that had a `unit`.
    odd: pl.DataFrame | None = None


class Numbers:
    """Reads the number columns of one file. Only cells such as 1,234 depend on its decimal mark."""

    def __init__(self, mark: str | None, usual: str | None, frames: Callable[[], Iterable[pl.DataFrame]]) -> None:
        self.given = mark
        self.mark = mark  # The file's, once it has shown it.
        self.usual = usual
        self.shown_anywhere = cache(lambda: next(filter(None, map(_shown, frames())), None))
        self.marks: dict[str, str] = {}
        self.grouped: dict[str, bool] = {}  # Whether 118,118,118 is one number in a column.

    def look(self, frame: pl.DataFrame) -> None:
        self.mark = self.mark or _shown(column.head(200) for column in frame)

    def read(self, column: pl.Series, lines: pl.Series) -> Parsed:
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return Parsed(finite(column.cast(pl.Float64)))
        cells, mark = column.cast(pl.String), self.mark or self.usual
        plain = cells if mark == "." else cells.str.replace_many([",", "."], [".", ","])
        values = plain.cast(pl.Float64, strict=False)
        rows = (values.is_null() & cells.is_not_null()).arg_true()
        if mark is None or plain.gather(rows).str.contains(r"\d[,. ]\d{3}|\d,\d").any():
            rows = cells.is_not_null().arg_true()  # The whole column must be weighed.
        if rows.is_empty():
            return Parsed(finite(values))
        read, numbers = self._spelled_out(cells.gather(rows), lines.gather(rows)), finite(values)
        numbers[rows.to_numpy()] = read["value"].to_numpy()
        return Parsed(numbers, read.with_columns(row=rows).filter(pl.coalesce("text", "unit").is_not_null()))

    def _spelled_out(self, cells: pl.Series, lines: pl.Series) -> pl.DataFrame:
        # Whatever is odd in a column usually repeats, so each spelling is worked out once.
        bare = {cell: cell.strip(_PADDING) for cell in cells.unique(maintain_order=True)}
        numerals = {cell: found for cell, text in bare.items() if (found := numeral(text))}
        lists = {cell for cell, text in bare.items() if may_be_list(text)}
        if lists and not self.given:
            # They are thousands if all of them can be, and the column also has a number that is shorter.
            shorter = any(cell not in lists or not bare[cell][:3].isdigit() for cell in numerals)
            if not self.grouped.setdefault(cells.name, shorter and lists <= numerals.keys()):
                numerals = {cell: found for cell, found in numerals.items() if cell not in lists}
        mark = None
        if unsure := [cell for cell, found in numerals.items() if found.ambiguous]:
            mark = self._mark_of(cells.name, list(numerals), unsure)
            if mark is None:
                raise FileError(
                    f"line {lines.filter(cells == unsure[0])[0]}: {unsure[0]!r} in column {cells.name!r} may hold a "
                    "decimal mark or a thousands mark, and nothing in the file settles which. "
                    "Give --decimal . or --decimal ,"
                )
        rows: list[tuple[str, float | None, str | None, str | None]] = []
        for cell, text in bare.items():
            if found := numerals.get(cell):
                rows.append((cell, found.read(mark), None, found.unit or None))
            else:
                word = _WORDS.get(text.lower())
                rows.append((cell, word, None if word or is_nothing(text) else cell, None))
        known = pl.DataFrame(rows, {"cell": str, "value": float, "text": str, "unit": str}, orient="row")
        return cells.to_frame("cell").join(known, on="cell", how="left", maintain_order="left")

    def _mark_of(self, name: str, cells: list[str], unsure: list[str]) -> str | None:
        if own := self.given or self.marks.get(name) or _shown([pl.Series(cells)]):
            return self.marks.setdefault(name, own)
        self.mark = self.mark or self.shown_anywhere()
        if self.mark or any("," in cell for cell in unsure):
            return self.mark
        # 1.234 beside 987 may well be a count; a column with three decimals throughout is not.
        return self.usual or (None if any("." not in cell and cell.strip("-0 ") for cell in cells) else ".")


def finite(values: pl.Series) -> NDArray[np.float64]:
    return np.where(np.isinf(array := values.to_numpy()), np.nan, array)


def _shown(columns: Iterable[pl.Series]) -> str | None:
    """The decimal mark of most of the cells that can be read in only one way."""
    lead = 0
    for column in columns:
        if column.dtype == pl.String:
            for cell, count in column.filter(column.str.contains(r"[.,]\d")).alias("").value_counts().iter_rows():
                if not may_be_list(cell) and (found := numeral(cell.strip(_PADDING))):
                    lead += count * ((found.comma is None) - (found.point is None))
    return None if lead == 0 else "." if lead > 0 else ","
