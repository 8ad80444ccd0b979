"""CSV out, safe to open in a spreadsheet."""

import io
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Text that starts so is a formula to a spreadsheet. Leading apostrophes count, so that the guard can be undone.
FORMULA = r"'*[=+\-@\t\r]"


def write_csv(
    stream: IO[bytes],
    names: Sequence[str],
    times: NDArray[np.float64] | None,
    columns: Sequence[NDArray[Any] | Sequence[str | None]] | NDArray[Any],
    header: bool = True,
) -> None:
    """One chunk of rows, after a column `time` unless `times` is None. NaN and None are empty; booleans are digits."""
    series = [_cells(column) for _, column in zip(names, columns, strict=True)]
    if times is not None:
        names = ["time", *names]
        micros = pl.Series(np.rint(times * 1e6), nan_to_null=True).cast(pl.Int64)
        series.insert(0, micros.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))
    # Through a buffer, so that a closed pipe or a full disk is Python's own OSError.
    out = io.BytesIO()
    for cells in [[_cells([name]) for name in names]] * header + [series]:
        pl.DataFrame({str(i): column for i, column in enumerate(cells)}).write_csv(out, include_header=False)
    stream.write(out.getbuffer())


def _cells(column: NDArray[Any] | Sequence[str | None]) -> pl.Series:
    if isinstance(column, np.ndarray) and column.dtype.kind in "OU":
        column = column.tolist()
    series = pl.Series(column, nan_to_null=True)
    if series.dtype == pl.String:
        return series.replace("", None).str.replace(f"^({FORMULA})", "'${1}")
    return series.cast(pl.UInt8) if series.dtype == pl.Boolean else series
