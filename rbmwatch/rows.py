"""Readings in bulk: a batch across assets, and the history of one."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rbmwatch.clock import HOUR

Floats = NDArray[np.float64]

# Flags of a reading. They are stored, so their values are fixed.
DEVICE_TIME = 1
LATE = 2  # older than what had already arrived, or backfill: judged apart from the live readings
BACKLOG = 4  # waited at the broker and has no time of its own: not learned
OFF = 8  # the machine was off or starting: neither scored nor learned
OPEN = 16  # still gathering samples; the asset's next reading replaces it

HEAD = np.dtype([("time", "<f8"), ("score", "<f4"), ("asset", "<u4"), ("width", "<u2"), ("flags", "<u2")])

# A gap counts as at most one night. So a shutdown, or one stray timestamp, neither ages history out nor matures it.
LONGEST_GAP = 16 * HOUR
JOIN = 1.0  # samples further apart than this are never one reading


class Rows(NamedTuple):
    """Readings of any assets, in order of arrival. Each takes the next `width` of the values."""

    heads: NDArray[Any]
    values: Floats


class History(NamedTuple):
    """Readings of one asset, with a column for each of its sensors."""

    times: Floats
    values: Floats
    flags: NDArray[Any]  # uint16
    scores: NDArray[np.float32]

    @classmethod
    def of(cls, heads: NDArray[Any], starts: NDArray[np.int64], values: Floats, width: int = 0) -> Self:
        """From some heads of a batch, and where in its values each starts."""
        columns = np.arange(max(width, heads["width"].max(initial=0)))
        present = columns < heads["width"][:, None]
        matrix = np.full(present.shape, np.nan)
        matrix[present] = values[(starts[:, None] + columns)[present]]
        return cls(heads["time"].copy(), matrix, heads["flags"].copy(), heads["score"].copy())

    @classmethod
    def plain(cls, times: Floats, values: Floats) -> Self:
        return cls(times, values, np.zeros(len(times), np.uint16), np.full(len(times), np.nan, np.float32))

    @classmethod
    def empty(cls, width: int = 0) -> Self:
        return cls.plain(np.empty(0), np.empty((0, width)))

    @classmethod
    def join(cls, parts: list[Self], width: int = 0) -> Self:
        parts = [cls.empty(width), *parts]
        values = np.full((sum(len(part.times) for part in parts), max(part.values.shape[1] for part in parts)), np.nan)
        row = 0
        for part in parts:
            values[row : row + len(part.times), : part.values.shape[1]] = part.values
            row += len(part.times)
        return cls(
            np.concatenate([part.times for part in parts]),
            values,
            np.concatenate([part.flags for part in parts]),
            np.concatenate([part.scores for part in parts]),
        )

    def take(self, rows: Any) -> Self:
        return type(self)(*(column[rows] for column in self))

    def pieces(self, rows: int) -> Iterator[Self]:
        return (self.take(slice(first, first + rows)) for first in range(0, len(self.times), rows))

    def closed(self) -> Self:
        """Without the open readings that a later one replaced. Needs the order of arrival."""
        replaced = (self.flags & OPEN) != 0
        if not replaced.any():
            return self
        replaced[np.flatnonzero((self.flags & LATE) == 0)[-1]] = False
        return self.take(~replaced)

    def tidy(self) -> Self:
        """In order of time, and with each redelivered reading once."""
        history = self.closed()
        if (history.times[1:] > history.times[:-1]).all() and not (history.flags & LATE).any():
            return history
        history = history.take(np.argsort(history.times, kind="stable"))
        return history.take(~(history._copies() | history._fragments()))._joined()

    def _joined(self) -> Self:
        """Late readings of one time that agree, as from a file that was loaded again with more columns, become one."""
        late = (self.flags & LATE) != 0
        firsts = np.flatnonzero(np.r_[True, (np.diff(self.times) != 0) | ~late[1:] | ~late[:-1]])
        if len(firsts) >= len(late):
            return self
        highest, lowest = np.fmax.reduceat(self.values, firsts), np.fmin.reduceat(self.values, firsts)
        agree = ~(highest > lowest).any(axis=1)
        values, kept = self.values.copy(), np.repeat(~agree, np.diff(firsts, append=len(late)))
        values[firsts[agree]], kept[firsts] = highest[agree], True
        return self._replace(values=values).take(kept)

    def _copies(self) -> NDArray[np.bool_]:
        tied = np.diff(self.times, prepend=np.nan) == 0
        suspects = np.flatnonzero((tied | np.roll(tied, -1)) & ((self.flags & DEVICE_TIME) != 0))
        copies = np.zeros(len(tied), bool)
        if len(suspects):
            rows = np.column_stack([self.times[suspects], np.nan_to_num(self.values[suspects], nan=np.inf)])
            copies[suspects] = True
            copies[suspects[np.unique(rows, axis=0, return_index=True)[1]]] = False
        return copies

    def _fragments(self) -> NDArray[np.bool_]:
        """Late samples of a few sensors that the reading they belong to already holds."""
        late = (self.flags & LATE) != 0
        suspects, whole = np.flatnonzero(late), np.flatnonzero(~late)
        fragments = np.zeros(len(late), bool)
        if len(suspects) and len(whole):
            owner = whole[np.searchsorted(self.times[whole], self.times[suspects]).clip(max=len(whole) - 1)]
            own, theirs = self.values[suspects], self.values[owner]
            fewer = (np.isnan(own) & ~np.isnan(theirs)).any(axis=1)
            near = np.abs(self.times[owner] - self.times[suspects]) < JOIN
            fragments[suspects] = fewer & near & (np.isnan(own) | (own == theirs)).all(axis=1)
        return fragments


def ages(times: Floats) -> Floats:
    """How long before the last of these ascending times each one lies, with long gaps cut short."""
    steps = np.diff(times, append=times[-1:]).clip(0, LONGEST_GAP)
    return np.cumsum(steps[::-1])[::-1]


def spans(marked: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The first row and the end, exclusive, of each run of true values."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
