"""The running state of every asset and sensor, as arrays, and what the passing of time does to it.

Two clocks appear here. Data time is the time of readings. Listening time is monotonic, and stands still while the
broker is away: silence is judged by it.
"""

import math
from typing import Any

import numpy as np

from rbmwatch.clock import DAY
from rbmwatch.config.assets import MOST_CODES
from rbmwatch.jit import kernel
from rbmwatch.rows import BACKLOG, JOIN, LATE, LONGEST_GAP, OFF, OPEN, Floats
from rbmwatch.snapshots import Array

_RHYTHM = [
    ("longest", "f8"),  # the two longest recent gaps
    ("second", "f8"),
    ("gaps", "i8"),  # how many have been seen
    ("heard", "f8"),  # the listening time of the last value
]

# What is counted for each asset, and how to say it after the number.
COUNTS = {
    "late_readings": "readings came late, and are stored at their own times",
    "unscored": "readings were not scored: they came over 30 days late, or in a backlog that interval cannot average",
    "repeats": "messages repeated the last one, with its time, and were left out",
    "retimed": "messages had a time that was stuck or far off, and are stored at their arrival",
}

# Both are stored by field name. A field that a snapshot lacks starts at zero.
CELL = np.dtype(
    [
        *_RHYTHM,
        ("value", "f8"),  # the held value
        ("seen", "f8"),  # the data time from which it is held; NaN until the next reading dates it
        ("sampled", "f8"),  # the data time of the last sample, or 0 if that is not known
        ("stamp", "f8"),  # the newest device time
        ("stamp_before", "f8"),
        ("doubts", "i8"),  # samples in a row whose device time was not new...
        ("doubted_at", "f8"),  # ...and the listening time and the device time of the first
        ("doubted_time", "f8"),
        ("standing", "?"),  # it is sent only on change
        ("fresh", "i8"),  # samples in the open reading
        ("codes", "f8", MOST_CODES),
        ("modelled", "?"),
        ("quiet", "?"),
        ("paused", "?"),  # its last gap spanned a pause of the whole asset
    ],
    align=True,
)
STREAM = np.dtype(
    [
        ("id", "i8"),  # of the asset; 0 in a free slot
        ("cells", "i8"),  # where its sensors' cells start
        ("width", "i8"),
        # The reading that is being assembled, or was last
        ("time", "f8"),
        ("began", "f8"),
        ("flags", "i8"),
        ("open", "?"),
        ("touched", "?"),  # by the batch at hand
        # The history so far
        ("readings", "i8"),
        ("usable", "i8"),  # for learning
        ("latest", "f8"),
        ("age", "f8"),  # running time, with long gaps cut short...
        ("aged_to", "f8"),  # ...up to this time
        # Liveness
        *_RHYTHM,
        ("resumed", "f8"),  # when its last pause ended
        ("slept", "f8"),  # how long it was last away after saying goodbye
        ("offline", "?"),
        ("quiet", "?"),
        ("unmatched", "?"),  # a sensor of its model has never been heard, while others that the model lacks are
        ("standing", "?"),  # its values are sent only on change, and its end would be announced
        # Its device's clock
        ("stuck_at", "f8"),  # the time that it gives again and again, or 0
        ("lag", "f8"),  # how far it is behind since it was reset, or 0
        ("clock_untold", "?"),  # one of these has just been found, for the first time
        *((name, "i8") for name in COUNTS),
        # Whether the machine runs
        ("off", "?"),
        ("was_off", "?"),  # at the last check
        ("on_since", "f8"),  # NaN until it has been seen to start
        # Its settings
        ("interval", "f8"),
        ("hold", "f8"),
        ("grace", "f8"),
        ("switched", "?"),  # `off_when` names one of its sensors, in...
        ("off_cell", "i8"),  # ...this column
        ("off_low", "f8"),
        ("off_high", "f8"),
        ("limited", "?"),
    ],
    align=True,
)

ESTABLISHED = 20  # samples before a sensor's rhythm is believed
_RHYTHM_MEMORY = 14 * DAY
_LINGER = 1.0
_FOR_GOOD = 10_000 * DAY


@kernel(inline=True)
def beat(rhythm: Any, gap: float) -> None:
    """Keep the two longest recent gaps. The second is the usual one: one outage does not make a habit."""
    fade = _RHYTHM_MEMORY / (_RHYTHM_MEMORY + gap)
    rhythm.second = max(rhythm.second * fade, min(rhythm.longest * fade, gap))
    rhythm.longest = max(rhythm.longest * fade, gap)
    rhythm.gaps += 1


@kernel(inline=True)
def stale_limit(stream: Any, stale_after: float) -> float:
    """The gap after which an asset is stale. One that said goodbye gets no longer than its last sleep suggests."""
    if stream.gaps < 3 and stream.readings < ESTABLISHED:
        return max(stale_after, DAY)
    if stream.standing and not stream.offline:  # A day, since the announcement of its end can be lost.
        return max(stale_after, DAY, 3 * float(stream.second))
    return max(stale_after, 3 * float(min(stream.second, stream.slept) if stream.offline else stream.second))


@kernel(inline=True)
def _usual_gap(stream: Any, cell: Any) -> float:
    return float(cell.second if cell.gaps >= ESTABLISHED else stream.second)


@kernel()
def hear(stream: Any, own: Array, heard: float, backlog: bool, stale_after: float) -> None:
    gap = heard - stream.heard
    if gap > stale_after / 2:
        for cell in own:
            if gap > 3 * _usual_gap(stream, cell) or gap > stale_limit(stream, stale_after):
                cell.heard += gap  # the asset's silence was not its sensors'
    if gap > 0.5 and (stream.readings or stream.open) and not backlog:
        beat(stream, gap)
    if stream.offline:
        stream.slept = gap
    stream.heard, stream.offline = heard, False


@kernel(inline=True)
def hold(stream: Any, cell: Any) -> float:
    if stream.hold or cell.standing:
        return float(stream.hold or _FOR_GOOD)
    return float(min(max(1.5 * cell.second, JOIN), DAY) if cell.gaps >= ESTABLISHED else DAY)


@kernel(inline=True)
def is_held(stream: Any, cell: Any, time: float) -> bool:
    return not math.isnan(cell.value) and not time - cell.seen > hold(stream, cell)


@kernel()
def count_reading(stream: Any, time: float, flags: int) -> None:
    stream.readings += 1
    stream.usable += not flags & (OFF | BACKLOG)
    if not flags & LATE:
        stream.latest = time
    if not flags & (LATE | OFF) and time > stream.aged_to:
        stream.age += min(time - stream.aged_to, LONGEST_GAP) if stream.aged_to else 0.0
        stream.aged_to = time


@kernel(inline=True)
def never_heard(cell: Any) -> bool:
    """It is known only from a file."""
    return math.isnan(cell.value) and not (cell.gaps or cell.sampled)


@kernel()
def check_staleness(streams: Array, cells: Array, listened: float, stale_after: float) -> tuple[Array, Array]:
    """The slots whose open reading has waited long enough, and those whose state may have changed."""
    due, changed = np.zeros(len(streams), np.bool_), np.zeros(len(streams), np.bool_)
    for slot in range(len(streams)):
        stream = streams[slot]
        gap = listened - stream.heard
        due[slot] = stream.open and gap >= max(_LINGER, stream.interval)
        absent = strange = False
        for column in range(stream.width):
            cell = cells[stream.cells + column]
            quiet = _is_quiet(stream, cell, stream.switched and column == stream.off_cell, stale_after)
            changed[slot] |= quiet != cell.quiet
            cell.quiet = quiet
            absent |= cell.modelled and never_heard(cell)
            strange |= not (cell.modelled or never_heard(cell))
        now = (stream.readings > 0 and gap > stale_limit(stream, stale_after), absent and strange, stream.off)
        changed[slot] |= stream.clock_untold or now != (stream.quiet, stream.unmatched, stream.was_off)
        stream.quiet, stream.unmatched, stream.was_off = now
    return np.flatnonzero(due), np.flatnonzero(changed)


@kernel(inline=True)
def _is_quiet(stream: Any, cell: Any, is_switch: bool, stale_after: float) -> bool:
    if (stream.off and not is_switch) or (cell.standing and is_held(stream, cell, stream.time)):
        cell.heard = stream.heard
        return False
    if not ((cell.modelled or is_switch) and (cell.gaps >= ESTABLISHED or never_heard(cell))):
        return False
    overdue = stream.heard - cell.heard > max(stale_after, 3 * _usual_gap(stream, cell))
    # A sensor that was quiet stays so until it gives a value, even when its asset has been away since.
    return bool(overdue or (cell.quiet and not is_held(stream, cell, stream.time)))


@kernel()
def heartbeat(stream: Any, own: Array, online: bool, listened: float, stale_after: float) -> None:
    """A device says that its held values still stand, or that it has gone and they do not."""
    if online:
        hear(stream, own, listened, False, stale_after)
    stream.offline = not online
    for cell in own:
        if not online:
            cell.seen = -math.inf
        elif is_held(stream, cell, stream.time):
            cell.seen, cell.heard = math.nan, listened


@kernel()
def recount(stream: Any, times: Floats, flags: Array) -> None:
    """Count readings that reached the store by another way than this stream."""
    for row in range(len(times)):
        if not flags[row] & OPEN:
            count_reading(stream, times[row], flags[row])
