"""Columns of cells to numbers. What one cell can mean is in `rbmwatch.values`; here its column and file decide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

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


@dataclass
class Parsed:
    values: NDArray[np.float64]
    text: pl.Series | None = None  # The cells that were neither a value nor a word for nothing; null elsewhere.
    units: pl.Series | None = None  # What stood behind each number.
    rows: NDArray[np.intp] | slice = field(default_factory=lambda: slice(None))  # The rows that those two cover.
    plain_mark: str | None = None  # Set if the cells were text that held nothing but plain numbers with this mark.


class Numbers:
    """Reads the number columns of one file. Only cells such as 1,234 depend on its decimal mark."""

    def __init__(self, mark: str | None, usual: str | None, frames: Callable[[], Iterable[pl.DataFrame]]) -> None:
        self.given = mark
        self.mark = mark  # The file's, once it has shown it.
        self.usual = usual
        self.frames = frames
        self.searched = False
        self.marks: dict[str, str] = {}
        self.grouped: dict[str, bool] = {}  # Whether 118,118,118 is one number in a column.

    def look(self, frame: pl.DataFrame) -> None:
        self.mark = self.mark or _shown(column.head(2000) for column in frame)

    def read(self, column: pl.Series, lines: pl.Series) -> Parsed:
        if column.dtype == pl.Boolean:
            return Parsed(column.cast(pl.Float64).to_numpy())
        if column.dtype.is_numeric():
            return Parsed(finite(column.cast(pl.Float64)))
        cells = column.cast(pl.String)
        mark = self.mark or self.usual
        if mark is None:
            return self._spelled_out(cells, lines)
        plain = cells if mark == "." else cells.str.replace_many([",", "."], [".", ","])
        values = plain.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return Parsed(finite(values), plain_mark=mark)
        rows = (values.is_null() & cells.is_not_null()).arg_true()
        if plain.gather(rows).str.contains(r"\d[,. ]\d{3}|\d,\d").any():  # The whole column must be weighed.
            return self._spelled_out(cells, lines)
        rest = self._spelled_out(cells.gather(rows), lines.gather(rows))
        numbers = finite(values).copy()
        numbers[rows.to_numpy()] = rest.values
        return replace(rest, values=numbers, rows=rows.to_numpy())

    def _spelled_out(self, cells: pl.Series, lines: pl.Series) -> Parsed:
        # Whatever is odd in a column usually repeats, so each spelling is worked out once.
        bare = {cell: cell.strip(_PADDING) for cell in cells.drop_nulls().unique(maintain_order=True)}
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
        read = cells.to_frame("cell").join(known, on="cell", how="left", maintain_order="left")
        return Parsed(read["value"].to_numpy(), read["text"], read["unit"])

    def _mark_of(self, name: str, cells: list[str], unsure: list[str]) -> str | None:
        if own := self.given or self.marks.get(name) or _shown([pl.Series(cells)]):
            return self.marks.setdefault(name, own)
        if not self.mark and not self.searched:
            self.searched = True
            self.mark = next(filter(None, map(_shown, self.frames())), None)
        if self.mark or any("," in cell for cell in unsure):
            return self.mark
        # 1.234 beside 987 may well be a count; a column with three decimals throughout is not.
        return self.usual or (None if any("." not in cell and cell.strip("-0 ") for cell in cells) else ".")


def finite(values: pl.Series) -> NDArray[np.float64]:
    array = values.to_numpy()
    infinite = np.isinf(array)
    return np.where(infinite, np.nan, array) if infinite.any() else array


def _shown(columns: Iterable[pl.Series]) -> str | None:
    """The decimal mark of most of the cells that can be read in only one way."""
    lead = 0
    for column in columns:
        if column.dtype == pl.String:
            for cell, count in column.filter(column.str.contains(r"[.,]\d")).alias("").value_counts().iter_rows():
                if not may_be_list(cell) and (found := numeral(cell.strip(_PADDING))):
                    lead += count * ((found.comma is None) - (found.point is None))
    return None if lead == 0 else "." if lead > 0 else ","
