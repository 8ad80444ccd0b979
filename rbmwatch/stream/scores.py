"""Each asset's latest score, and a sparkline of those before it."""

import math

import numpy as np

from rbmwatch.arena import grown
from rbmwatch.clock import DAY
from rbmwatch.jit import kernel
from rbmwatch.rows import Floats
from rbmwatch.snapshots import Array

_SPARK = 48
SCORES = np.dtype(
    [
        ("score", "f8"),
        ("free_energy", "f8"),
        ("reconstruction_error", "f8"),
        ("spark_since", "f8"),  # when the newest stretch began
        ("spark_at", "i8"),  # the count of stretches so far
        ("spark", "f4", _SPARK),  # a ring of the highest score in each
    ]
)


class Scoreboard:
    """Owns the latest scores, by the assets' slots."""

    def __init__(self) -> None:
        self.latest: Array = np.zeros(0, SCORES)
        self.scored = 0

    def start(self, slot: int) -> Array:
        """Blank the slot for a new asset, and return it."""
        self.latest = grown(self.latest, slot + 1)
        self.latest[slot] = 0
        self.latest["score"][slot] = math.nan
        return self.of(slot)

    def of(self, slot: int) -> Array:
        return self.latest[slot : slot + 1]

    def record(self, streams: Array, heads: Array, slots: Array, score: Floats, energy: Floats, error: Floats) -> None:
        """Also writes each score into its reading's head, with which it is stored."""
        self.scored += _record(self.latest, streams, heads, slots, score, energy, error)

    def sparkline(self, slot: int) -> list[float]:
        """Oldest first."""
        at, ring = int(self.latest["spark_at"][slot]), self.latest["spark"][slot].tolist()
        return [round(ring[i % _SPARK], 2) for i in range(max(at - _SPARK + 1, 1), at + 1)]


@kernel()
def _record(
    latest: Array, streams: Array, heads: Array, slots: Array, score: Floats, energy: Floats, error: Floats
) -> int:
    scored = 0
    for row in range(len(slots)):
        if math.isnan(score[row]):
            continue
        own, head = latest[slots[row]], heads[row]
        scored += 1
        head.score = own.score = score[row]
        own.free_energy = energy[row]
        own.reconstruction_error = error[row]
        # The sparkline spans about half of the history, and at most a day.
        if not 0 <= head.time - own.spark_since < min(streams[slots[row]].age / 2, DAY) / _SPARK:
            own.spark_at += 1
            own.spark_since = head.time
            own.spark[own.spark_at % _SPARK] = 0.0
        own.spark[own.spark_at % _SPARK] = max(own.spark[own.spark_at % _SPARK], score[row])
    return scored
