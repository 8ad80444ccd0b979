"""What to make of a device's time: a live sample, a repeat, a late one, or the work of a clock that is wrong."""

import math
from typing import Any

from rbmwatch.clock import AHEAD, DAY, HOUR, MINUTE
from rbmwatch.jit import kernel
from rbmwatch.rows import Floats
from rbmwatch.snapshots import Array

ON_TIME, REPEAT, BEHIND, SET_BACK, WRONG = range(5)

FAR_BEHIND = 30 * DAY  # such a time is no longer the present, whatever the device believes
_PATIENCE = MINUTE + 5  # a clock that tells only minutes is not stuck
_LEAST_DOUBTS = 3
_JITTER = 5.0


@kernel(inline=True)
def _compare(own: Array, columns: Array, given: Floats, time: float) -> tuple[int, float, bool]:
    """The column whose newest time is furthest past this one, by how much, and whether the samples are a repeat."""
    furthest, most, repeat = -1, -math.inf, True
    for k in range(len(columns)):
        if columns[k] >= 0:
            cell = own[columns[k]]
            # A sensor that has only had arrival times may well have a clock that is a little slow.
            behind = (cell.stamp or cell.sampled - HOUR) - time
            if behind > most:
                furthest, most = columns[k], behind
            same = given[k] == cell.value or (math.isnan(given[k]) and math.isnan(cell.value))
            repeat &= time == cell.stamp and same
    return furthest, most, repeat


@kernel(inline=True)
def _doubt(stream: Any, cell: Any, behind: float, time: float, heard: float, now: float) -> int:
    """A sensor has given nothing new for a while. The pace of its times tells a wrong clock from an upload."""
    if not cell.doubts:
        cell.doubted_at, cell.doubted_time = heard, time
    cell.doubts += 1
    elapsed, advanced = heard - cell.doubted_at, time - cell.doubted_time
    if cell.doubts >= _LEAST_DOUBTS and elapsed >= min(max(_PATIENCE, 2 * stream.second), HOUR):
        cell.doubts = 0
        keeps_pace = abs(advanced - elapsed) < elapsed / 4
        if keeps_pace and behind < FAR_BEHIND:
            return SET_BACK
        if keeps_pace or not advanced:
            stream.clock_untold |= not (stream.stuck_at or stream.lag)
            if keeps_pace:
                stream.lag = now - time
            else:
                stream.stuck_at = time
            return WRONG
    return BEHIND if behind > 0 else ON_TIME


@kernel()
def judge_time(stream: Any, own: Array, columns: Array, given: Floats, time: float, heard: float, now: float) -> int:
    """`heard` is the message's listening time, and `now` the host's clock."""
    if time == stream.stuck_at:
        return WRONG
    column, behind, repeat = _compare(own, columns, given, time)
    if repeat:
        return REPEAT
    if behind < 0:
        return ON_TIME
    if behind > DAY and stream.lag and abs(now - time - stream.lag) < DAY:
        stream.lag = now - time
        return WRONG
    cell = own[column]
    ahead = cell.stamp - now
    if behind and time > cell.stamp_before and ahead > max(abs(time - now), _JITTER):
        return SET_BACK  # Only the newest time disagrees, and it lies in the future.
    return _doubt(stream, cell, behind, time, heard, now)


@kernel(inline=True)
def is_past_the_clock(stream: Any, now: float) -> bool:
    """The host's clock has come back from the future."""
    return bool(max(stream.time, stream.aged_to) > now + 2 * AHEAD)
