"""Samples to readings: joining, holding, repeats, lateness and the off state. docs/configuration.md has the rules."""

import math
from typing import Any, NamedTuple

import numpy as np

from rbmwatch.clock import DAY, MINUTE
from rbmwatch.jit import kernel
from rbmwatch.rows import BACKLOG, DEVICE_TIME, HEAD, JOIN, LATE, OFF, OPEN, Floats
from rbmwatch.snapshots import Array
from rbmwatch.stream.state import ESTABLISHED, beat, count_reading, hear, hold, is_held

# A layout is [slot, mode, count, a column or -1 for each value]. A mode is DEVICE_TIME, LATE and these:
SEED = 256  # a retained message
SPARSE = 512  # NaN means "not reported", not "missing"

_SET_BACK = MINUTE  # nothing but late samples for this long means that the device's clock was set back
_RESET = 30 * DAY  # set back further than this, its readings would sort out of every window: use arrival time


class Arrivals(NamedTuple):
    """A batch of samples, message by message."""

    which: Array  # where its layout starts
    times: Floats
    heard: Floats  # in listening time
    values: Floats  # of all messages, one after another
    now: float


class _Output(NamedTuple):
    heads: Array
    slots: Array
    starts: Array
    values: Floats
    used: Array  # its one element counts the rows


@kernel(inline=True)
def _value(cell: Any, value: float) -> float:
    for code in cell.codes:
        if value == code:
            return math.nan
    return value if math.isfinite(value) else math.nan


@kernel()
def _row(stream: Any, slot: int, time: float, flags: int, out: _Output) -> Floats:
    """Add a row of missing values to the output."""
    row = out.used[0]
    out.used[0] += 1
    head = out.heads[row]
    head.time = time
    head.score = np.nan
    head.asset = stream.id
    head.width = stream.width
    head.flags = flags
    out.slots[row] = slot
    out.starts[row + 1] = out.starts[row] + stream.width
    result: Floats = out.values[out.starts[row] : out.starts[row + 1]]
    result[:] = np.nan
    return result


@kernel()
def _emit(stream: Any, slot: int, own: Array, close: bool, out: _Output) -> None:
    row = _row(stream, slot, stream.time, stream.flags | (0 if close else OPEN), out)
    for column in range(len(own)):
        cell = own[column]
        if math.isnan(cell.seen):
            cell.seen = stream.time
        if cell.fresh or is_held(stream, cell, stream.time):
            row[column] = cell.value
        if close:
            cell.fresh = 0
    if not close:
        return
    if stream.switched and not math.isnan(row[stream.off_cell]):
        off = stream.off_low <= row[stream.off_cell] <= stream.off_high
        if stream.off and not off:
            stream.on_since = stream.time
        stream.off = off
    flags = stream.flags | (OFF if stream.off or 0 <= stream.time - stream.on_since < stream.grace else 0)
    out.heads[out.used[0] - 1].flags = flags
    stream.open = False
    count_reading(stream, stream.time, flags)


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
def _pace(stream: Any, cell: Any, moment: float) -> None:
    """Learn a sensor's rhythm. A lone pause of its whole asset, or of the daemon, says nothing about it."""
    pause = cell.gaps >= ESTABLISHED and moment - stream.time > 3 * cell.second
    lone = (pause or cell.sampled < stream.resumed) and not cell.paused
    if pause:
        stream.resumed = moment
    if cell.sampled and not lone:
        beat(cell, max(moment - cell.sampled, 0.0))
    cell.paused = pause or cell.sampled < stream.resumed


@kernel()
def _take(
    stream: Any,
    slot: int,
    own: Array,
    columns: Array,
    given: Floats,
    mode: int,
    time: float,
    heard: float,
    out: _Output,
) -> None:
    """Lay one message's samples over the asset's held values."""
    timed = mode & DEVICE_TIME
    again, cycle = False, math.inf
    for column in columns:
        if column >= 0:
            again |= own[column].fresh > 0
            cycle = min(cycle, time - own[column].sampled)
    if mode & LATE:
        row = _row(stream, slot, time, timed | LATE, out)
        for k in range(len(columns)):
            if columns[k] >= 0:
                row[columns[k]] = given[k]
        count_reading(stream, time, LATE)
        return
    moment = max(time, stream.time) if timed and stream.flags & DEVICE_TIME else time
    if stream.open:
        if stream.interval:
            over = moment // stream.interval != stream.began // stream.interval
        else:  # half a cycle finds the pause between two bursts, whichever sensor was heard first
            over = again or abs(moment - stream.began) >= min(max(cycle / 2, 0.002), JOIN)
        if over:
            _emit(stream, slot, own, True, out)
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
                _pace(stream, cell, moment)
            cell.fresh += 1
            cell.value = given[k] if cell.fresh == 1 else cell.value + (given[k] - cell.value) / cell.fresh
            cell.seen, cell.sampled, cell.heard = moment, moment, heard
            if not stream.open:
                stream.open, stream.began = True, moment
    if not stream.open:
        return
    stream.time, stream.flags = moment, mode & (DEVICE_TIME | BACKLOG)
    # An asset's very first lone sample waits, since its siblings are not known yet.
    complete = not stream.interval and (stream.readings > 0 or len(columns) > 1)
    for cell in own:
        expected = not math.isnan(cell.value) and moment - cell.sampled <= hold(stream, cell)
        complete &= cell.fresh > 0 or not (expected or is_held(stream, cell, moment))
    if complete:
        _emit(stream, slot, own, True, out)


@kernel()
def _set_back(stream: Any, slot: int, own: Array, out: _Output) -> None:
    for cell in own:
        cell.stamp = 0.0
    if stream.open:
        _emit(stream, slot, own, True, out)
    stream.flags = 0
    stream.late = False
    stream.resumed = 0.0


@kernel()
def assemble(
    streams: Array, cells: Array, layouts: Array, samples: Arrivals, due: Array, backlog: bool, stale_after: float
) -> tuple[Array, Array, Array, Floats]:
    """Turn a batch of samples into readings, after closing the open readings of the slots that are `due`.

    Returns each reading's head, its asset's slot, where its values start, and the values. A reading that is still
    open at the end is given too, flagged, so that every sample is stored before its message is acknowledged.
    """
    which, times, heard, values, now = samples
    most = 2 * len(which) + len(due)
    room = 0
    for layout in which:
        room += 2 * streams[layouts[layout]].width
    for slot in due:
        room += streams[slot].width
    out = _Output(
        np.empty(most, HEAD),
        np.empty(most, np.int32),
        np.zeros(most + 1, np.int64),
        np.empty(room),
        np.zeros(1, np.int64),
    )
    for slot in due:
        stream = streams[slot]
        _emit(stream, slot, cells[stream.cells : stream.cells + stream.width], True, out)
    at = 0
    for i in range(len(which)):
        slot, mode, count = layouts[which[i]], layouts[which[i] + 1], layouts[which[i] + 2]
        columns, given = layouts[which[i] + 3 : which[i] + 3 + count], values[at : at + count]
        at += count
        stream = streams[slot]
        own = cells[stream.cells : stream.cells + stream.width]
        if mode & SPARSE:
            reported = np.flatnonzero(~np.isnan(given))
            columns, given = columns[reported], given[reported]
        real = False
        for k in range(len(columns)):
            if columns[k] >= 0:
                cell = own[columns[k]]
                given[k] = _value(cell, given[k])
                real |= not math.isnan(given[k])
                if mode & SEED and not cell.fresh and (not cell.gaps or is_held(stream, cell, stream.time)):
                    cell.value, cell.seen = given[k], math.nan
        if mode & SEED:
            continue
        time = times[i]
        behind, repeat = _compare(own, columns, given, time) if mode & DEVICE_TIME else (0.0, False)
        if repeat:
            continue
        if real:
            hear(stream, own, heard[i], backlog, stale_after)
        if mode & DEVICE_TIME and not mode & LATE:
            if not (behind and stream.late):
                stream.late_since = heard[i]
            stream.late = behind > 0
            if heard[i] - stream.late_since < _SET_BACK:
                mode |= LATE if behind else 0
            elif behind > _RESET:
                mode, time = mode & ~DEVICE_TIME, now
            else:
                _set_back(stream, slot, own, out)
        if backlog and not mode & DEVICE_TIME:
            mode |= BACKLOG
        _take(stream, slot, own, columns, given, mode, time, heard[i], out)
        stream.touched = True
    for layout in which:
        stream = streams[layouts[layout]]
        if stream.touched and stream.open:
            _emit(stream, layouts[layout], cells[stream.cells : stream.cells + stream.width], False, out)
        stream.touched = False
    rows = out.used[0]
    return out.heads[:rows], out.slots[:rows], out.starts[: rows + 1], out.values[: out.starts[rows]]
