"""Samples to readings: joining, holding, repeats, lateness and the off state. docs/configuration.md has the rules."""

import math
from typing import Any

import numpy as np

from rbmwatch.clock import DAY, MINUTE
from rbmwatch.jit import kernel
from rbmwatch.rows import BACKLOG, DEVICE_TIME, HEAD, JOIN, LATE, OFF, OPEN, Floats
from rbmwatch.stream.tracks import ESTABLISHED, Array, beat, count_reading, hear, hold, is_held

# A layout is [slot, mode, count, a column or -1 for each value]. A mode is DEVICE_TIME, LATE and these:
SEED = 256  # a retained message
SPARSE = 512  # NaN means "not reported", not "missing"

_SET_BACK = MINUTE  # nothing but late samples for this long means that the device's clock was set back
_RESET = 30 * DAY  # set back further than this, its readings would sort out of every window: use arrival time


@kernel(inline=True)
def _value(cell: Any, value: float) -> float:
    for code in cell.codes:
        if value == code:
            return math.nan
    return value if math.isfinite(value) else math.nan


@kernel()
def _row(track: Any, slot: int, time: float, flags: int, out: Any) -> Floats:
    """Add a row of missing values to the output."""
    heads, slots, starts, values, count = out
    row = count[0]
    count[0] += 1
    head = heads[row]
    head.time, head.score, head.asset, head.width, head.flags = time, np.nan, track.id, track.width, flags
    slots[row] = slot
    starts[row + 1] = starts[row] + track.width
    result: Floats = values[starts[row] : starts[row + 1]]
    result[:] = np.nan
    return result


@kernel()
def _emit(track: Any, slot: int, own: Array, close: bool, out: Any) -> None:
    row = _row(track, slot, track.time, track.flags | (0 if close else OPEN), out)
    for column in range(len(own)):
        cell = own[column]
        if math.isnan(cell.seen):
            cell.seen = track.time
        if cell.fresh or is_held(track, cell, track.time):
            row[column] = cell.value
        if close:
            cell.fresh = 0
    if not close:
        return
    if track.off_cell >= 0 and not math.isnan(row[track.off_cell]):
        off = track.off_low <= row[track.off_cell] <= track.off_high
        if track.off and not off:
            track.on_since = track.time
        track.off = off
    flags = track.flags | (OFF if track.off or 0 <= track.time - track.on_since < track.grace else 0)
    out[0][out[4][0] - 1].flags = flags
    track.open = False
    count_reading(track, track.time, flags)


@kernel(inline=True)
def _compare(own: Array, columns: Array, given: Floats, time: float) -> tuple[float, bool]:
    """How far a device time lies behind its sensors' newest, and whether the samples only repeat their last."""
    behind, repeat = 0.0, True
    for k in range(len(columns)):
        if columns[k] >= 0:
            cell = own[columns[k]]
            behind = max(behind, cell.stamp - time)
            same = given[k] == cell.value or (math.isnan(given[k]) and math.isnan(cell.value))
            repeat &= time == cell.stamp and same
    return behind, repeat


@kernel(inline=True)
def _pace(track: Any, cell: Any, moment: float) -> None:
    """Learn a sensor's rhythm. A lone pause of its whole asset, or of the daemon, says nothing about it."""
    pause = cell.gaps >= ESTABLISHED and moment - track.time > 3 * cell.second
    lone = (pause or cell.sampled < track.resumed) and not cell.paused
    if pause:
        track.resumed = moment
    if cell.sampled and not lone:
        beat(cell, max(moment - cell.sampled, 0.0))
    cell.paused = pause or cell.sampled < track.resumed


@kernel()
def _take(
    track: Any, slot: int, own: Array, columns: Array, given: Floats, mode: int, time: float, heard: float, out: Any
) -> None:
    """Lay one message's samples over the asset's held values."""
    timed = mode & DEVICE_TIME
    again, cycle = False, math.inf
    for column in columns:
        if column >= 0:
            again |= own[column].fresh > 0
            cycle = min(cycle, time - own[column].sampled)
    if mode & LATE:
        row = _row(track, slot, time, timed | LATE, out)
        for k in range(len(columns)):
            if columns[k] >= 0:
                row[columns[k]] = given[k]
        count_reading(track, time, LATE)
        return
    moment = max(time, track.time) if timed and track.flags & DEVICE_TIME else time
    if track.open:
        if track.interval:
            over = moment // track.interval != track.began // track.interval
        else:  # half a cycle finds the pause between two bursts, whichever sensor was heard first
            over = again or abs(moment - track.began) >= min(max(cycle / 2, 0.002), JOIN)
        if over:
            _emit(track, slot, own, True, out)
    for k in range(len(columns)):
        if columns[k] >= 0:
            cell = own[columns[k]]
            if timed:
                cell.stamp = time
            if math.isnan(given[k]):
                if not cell.fresh:
                    cell.value = math.nan
                continue
            if not mode & BACKLOG:
                _pace(track, cell, moment)
            cell.fresh += 1
            cell.value = given[k] if cell.fresh == 1 else cell.value + (given[k] - cell.value) / cell.fresh
            cell.seen, cell.sampled, cell.heard = moment, moment, heard
            if not track.open:
                track.open, track.began = True, moment
    if not track.open:
        return
    track.time, track.flags = moment, mode & (DEVICE_TIME | BACKLOG)
    # An asset's very first lone sample waits, since its siblings are not known yet.
    complete = not track.interval and (track.readings > 0 or len(columns) > 1)
    for cell in own:
        expected = not math.isnan(cell.value) and moment - cell.sampled <= hold(track, cell)
        complete &= cell.fresh > 0 or not (expected or is_held(track, cell, moment))
    if complete:
        _emit(track, slot, own, True, out)


@kernel()
def _set_back(track: Any, slot: int, own: Array, out: Any) -> None:
    for cell in own:
        cell.stamp = 0.0
    if track.open:
        _emit(track, slot, own, True, out)
    track.flags, track.late_since, track.resumed = 0, math.inf, 0.0


@kernel()
def assemble(
    tracks: Array, cells: Array, layouts: Array, samples: Any, due: Array, backlog: bool, stale_after: float
) -> tuple[Array, Array, Array, Floats]:
    """Turn a batch of samples into readings, after closing the open readings of the slots that are `due`.

    Returns each reading's head, its asset's slot, where its values start, and the values. A reading that is still
    open at the end is given too, flagged, so that every sample is stored before its message is acknowledged.
    """
    which, times, heard, values, now = samples
    most = 2 * len(which) + len(due)
    room = 0
    for layout in which:
        room += 2 * tracks[layouts[layout]].width
    for slot in due:
        room += tracks[slot].width
    out = (
        np.empty(most, HEAD),
        np.empty(most, np.int32),
        np.zeros(most + 1, np.int64),
        np.empty(room),
        np.zeros(1, np.int64),
    )
    for slot in due:
        track = tracks[slot]
        _emit(track, slot, cells[track.cells : track.cells + track.width], True, out)
    at = 0
    for i in range(len(which)):
        slot, mode, count = layouts[which[i]], layouts[which[i] + 1], layouts[which[i] + 2]
        columns, given = layouts[which[i] + 3 : which[i] + 3 + count], values[at : at + count]
        at += count
        track = tracks[slot]
        own = cells[track.cells : track.cells + track.width]
        if mode & SPARSE:
            reported = np.flatnonzero(~np.isnan(given))
            columns, given = columns[reported], given[reported]
        real = False
        for k in range(len(columns)):
            if columns[k] >= 0:
                cell = own[columns[k]]
                given[k] = _value(cell, given[k])
                real |= not math.isnan(given[k])
                if mode & SEED and not cell.fresh and (not cell.gaps or is_held(track, cell, track.time)):
                    cell.value, cell.seen = given[k], math.nan
        if mode & SEED:
            continue
        time = times[i]
        behind, repeat = _compare(own, columns, given, time) if mode & DEVICE_TIME else (0.0, False)
        if repeat:
            continue
        if real:
            hear(track, own, heard[i], backlog, stale_after)
        if mode & DEVICE_TIME and not mode & LATE:
            track.late_since = min(track.late_since, heard[i]) if behind else math.inf
            if heard[i] - track.late_since < _SET_BACK:
                mode |= LATE if behind else 0
            elif behind > _RESET:
                mode, time = mode & ~DEVICE_TIME, now
            else:
                _set_back(track, slot, own, out)
        if backlog and not mode & DEVICE_TIME:
            mode |= BACKLOG
        _take(track, slot, own, columns, given, mode, time, heard[i], out)
        track.touched = True
    for layout in which:
        track = tracks[layouts[layout]]
        if track.touched and track.open:
            _emit(track, layouts[layout], cells[track.cells : track.cells + track.width], False, out)
        track.touched = False
    rows = out[4][0]
    return out[0][:rows], out[1][:rows], out[2][: rows + 1], out[3][: out[2][rows]]
