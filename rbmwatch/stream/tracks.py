"""The running state of every asset and sensor, as arrays, and what time and scores do to it.

Two clocks appear here. Data time is the time of readings. Listening time is monotonic, and stands still while the
broker is away: silence is judged by it.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbmwatch.clock import DAY
from rbmwatch.config.assets import MOST_CODES
from rbmwatch.jit import kernel
from rbmwatch.rows import BACKLOG, JOIN, LATE, LONGEST_GAP, OFF, OPEN, Floats

SPARK = 48
_RHYTHM = [("longest", "f8"), ("second", "f8"), ("gaps", "i8"), ("heard", "f8")]

# Both layouts are stored as they are, so a change to either needs a migration.
CELL = np.dtype(
    [
        *_RHYTHM,
        ("value", "f8"),  # the held value
        ("seen", "f8"),  # the data time from which it is held; NaN until the next reading dates it
        ("sampled", "f8"),  # the data time of the last sample, or 0 if that is not known
        ("stamp", "f8"),  # the newest device time
        ("fresh", "i8"),  # samples in the open reading
        ("codes", "f8", MOST_CODES),
        ("modelled", "?"),
        ("quiet", "?"),
        ("paused", "?"),  # its last gap spanned a pause of the whole asset
    ],
    align=True,
)
TRACK = np.dtype(
    [
        *_RHYTHM,
        *[(name, "i8") for name in ("id", "cells", "width", "flags", "readings", "usable", "off_cell", "spark_at")],
        *[(name, "f8") for name in ("time", "began", "latest", "age", "aged_to", "resumed")],
        *[(name, "f8") for name in ("late_since", "on_since", "spark_since", "slept")],
        *[(name, "f8") for name in ("interval", "hold", "off_low", "off_high", "grace")],
        *[(name, "f8") for name in ("score", "free_energy", "reconstruction_error", "spare")],
        *[(name, "f8") for name in ("train_rows", "train_age", "train_time", "trained_rows")],
        *[(name, "?") for name in ("open", "touched", "off", "offline", "spare_flag", "quiet", "limited")],
        ("spark", "f4", SPARK),
    ],
    align=True,
)

ESTABLISHED = 20  # samples before a sensor's rhythm is believed
_RHYTHM_MEMORY = 14 * DAY
_LINGER = 1.0

Array = NDArray[Any]


@kernel(inline=True)
def beat(rhythm: Any, gap: float) -> None:
    """Keep the two longest recent gaps. The second is the usual one: one outage does not make a habit."""
    fade = _RHYTHM_MEMORY / (_RHYTHM_MEMORY + gap)
    rhythm.second = max(rhythm.second * fade, min(rhythm.longest * fade, gap))
    rhythm.longest = max(rhythm.longest * fade, gap)
    rhythm.gaps += 1


@kernel(inline=True)
def patience(track: Any, stale_after: float) -> float:
    """The silence after which an asset is stale. One that said goodbye gets no longer than its last sleep suggests."""
    if track.gaps < 3 and track.readings < ESTABLISHED:
        return max(stale_after, DAY)
    return max(stale_after, 3 * float(min(track.second, track.slept) if track.offline else track.second))


@kernel(inline=True)
def _usual_gap(track: Any, cell: Any) -> float:
    return float(cell.second if cell.gaps >= ESTABLISHED else track.second)


@kernel()
def hear(track: Any, own: Array, heard: float, backlog: bool, stale_after: float) -> None:
    gap = heard - track.heard
    if gap > stale_after / 2:
        for cell in own:
            if gap > 3 * _usual_gap(track, cell) or gap > patience(track, stale_after):
                cell.heard += gap  # the asset's silence was not its sensors'
    if gap > 0.5 and (track.readings or track.open) and not backlog:
        beat(track, gap)
    if track.offline:
        track.slept = gap
    track.heard, track.offline = heard, False


@kernel(inline=True)
def hold(track: Any, cell: Any) -> float:
    return float(track.hold or (min(max(1.5 * cell.second, JOIN), DAY) if cell.gaps >= ESTABLISHED else DAY))


@kernel(inline=True)
def is_held(track: Any, cell: Any, time: float) -> bool:
    return not math.isnan(cell.value) and not time - cell.seen > hold(track, cell)


@kernel()
def count_reading(track: Any, time: float, flags: int) -> None:
    track.readings += 1
    track.usable += not flags & (OFF | BACKLOG)
    if not flags & LATE:
        track.latest = time
    if not flags & (LATE | OFF) and time > track.aged_to:
        track.age += min(time - track.aged_to, LONGEST_GAP) if track.aged_to else 0.0
        track.aged_to = time


@kernel()
def note(tracks: Array, heads: Array, slots: Array, score: Array, energy: Array, error: Array) -> tuple[int, bool]:
    """Record scores. Returns the count of readings scored, and whether any has fixed limits."""
    scored, limited = 0, False
    for row in range(len(slots)):
        track, head = tracks[slots[row]], heads[row]
        limited |= track.limited
        if not math.isnan(score[row]):
            scored += 1
            head.score = track.score = score[row]
            track.free_energy, track.reconstruction_error = energy[row], error[row]
            # The sparkline spans about half of the history, and at most a day.
            if not 0 <= head.time - track.spark_since < min(track.age / 2, DAY) / SPARK:
                track.spark_at, track.spark_since = track.spark_at + 1, head.time
                track.spark[track.spark_at % SPARK] = 0.0
            track.spark[track.spark_at % SPARK] = max(track.spark[track.spark_at % SPARK], score[row])
    return scored, limited


@kernel()
def survey(tracks: Array, cells: Array, listened: float, stale_after: float) -> tuple[Array, Array]:
    """The slots whose open reading has waited long enough, and those where some silence began or ended."""
    due, changed = np.zeros(len(tracks), np.bool_), np.zeros(len(tracks), np.bool_)
    for slot in range(len(tracks)):
        track = tracks[slot]
        silence = listened - track.heard
        due[slot] = track.open and silence >= max(_LINGER, track.interval)
        quiet = track.readings > 0 and silence > patience(track, stale_after)
        changed[slot], track.quiet = quiet != track.quiet, quiet
        for column in range(track.width):
            cell, switch = cells[track.cells + column], column == track.off_cell
            resting = track.off and not switch
            if resting:
                cell.heard = track.heard
            unheard = math.isnan(cell.value) and not (cell.gaps or cell.sampled)  # a model from a file may have such
            watched = (cell.modelled or switch) and not resting and (cell.gaps >= ESTABLISHED or unheard)
            quiet = watched and track.heard - cell.heard > max(stale_after, 3 * _usual_gap(track, cell))
            # A sensor that was quiet stays so until it gives a value, even when its asset has been away since.
            quiet |= watched and cell.quiet and not is_held(track, cell, track.time)
            changed[slot] |= quiet != cell.quiet
            cell.quiet = quiet
    return np.flatnonzero(due), np.flatnonzero(changed)


@kernel()
def vouch(track: Any, own: Array, online: bool, listened: float, stale_after: float) -> None:
    """A device says that its held values still stand, or that it has gone and they do not."""
    if online:
        hear(track, own, listened, False, stale_after)
    track.offline = not online
    for cell in own:
        if not online:
            cell.seen = -math.inf
        elif is_held(track, cell, track.time):
            cell.seen, cell.heard = math.nan, listened


@kernel()
def recount(track: Any, times: Floats, flags: Array) -> None:
    """Count readings that reached the store by another way than this track."""
    for row in range(len(times)):
        if not flags[row] & OPEN:
            count_reading(track, times[row], flags[row])
