"""Samples to readings: joining, holding, repeats, lateness and the off state. docs/reliability.md has the rules."""

import math
from typing import Any, NamedTuple

import numpy as np

from rbmwatch.jit import kernel
from rbmwatch.rows import BACKLOG, DEVICE_TIME, HEAD, JOIN, LATE, OFF, OPEN, Floats
from rbmwatch.snapshots import Array
from rbmwatch.stream.state import ESTABLISHED, beat, count_reading, hear, hold, is_held
from rbmwatch.stream.timing import BEHIND, ON_TIME, REPEAT, SET_BACK, WRONG, is_past_the_clock, judge_time

# A layout is [slot, mode, count, a column or -1 for each value]. A mode is DEVICE_TIME, LATE and these:
SEED = 256  # a retained message
SPARSE = 512  # NaN means "not reported", not "missing"
STANDING = 1024  # sent only on change
RETIMED = 2048  # its device's time could not be believed


class Arrivals(NamedTuple):
    """A batch of samples, message by message."""

    which: Array  # where its layout starts
    times: Floats
    heard: Floats  # in listening time
    values: Floats  # of all messages, one after another
    now: float  # by the host's clock; NaN for the rows of a file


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
    # The arrival of a backlog says nothing of which interval a sample belongs to.
    averaged = stream.interval > 0 and not mode & BACKLOG
    if stream.open:
        if stream.interval and (mode ^ stream.flags) & BACKLOG:
            over = True
        elif averaged:
            over = moment // stream.interval != stream.began // stream.interval
        else:  # half a cycle finds the pause between two bursts, whichever sensor was heard first
            over = again or abs(moment - stream.began) >= min(max(cycle / 2, 0.002), JOIN)
        if over:
            _emit(stream, slot, own, True, out)
    for k in range(len(columns)):
        if columns[k] >= 0:
            cell = own[columns[k]]
            cell.standing = stream.standing = (mode & STANDING) > 0
            if time != cell.stamp:
                cell.doubts = 0
                if timed:
                    cell.stamp_before, cell.stamp = cell.stamp, time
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
    complete = not averaged and (stream.readings > 0 or len(columns) > 1)
    for cell in own:
        expected = not math.isnan(cell.value) and moment - cell.sampled <= hold(stream, cell)
        complete &= cell.fresh > 0 or not (expected or is_held(stream, cell, moment))
    if complete:
        _emit(stream, slot, own, True, out)


@kernel()
def _set_back(stream: Any, slot: int, own: Array, time: float, out: _Output) -> None:
    """The clock has gone back to this time, and what follows is not late."""
    if stream.open:
        _emit(stream, slot, own, True, out)
    for cell in own:
        cell.stamp = cell.sampled = 0.0
        if cell.seen > time:
            cell.seen = time
    stream.time = time
    stream.flags = 0
    stream.resumed = 0.0


@kernel(inline=True)
def _lay_seed(stream: Any, own: Array, columns: Array, given: Floats, standing: bool) -> None:
    """Values that are no reading, but are held for the next."""
    for k in range(len(columns)):
        if columns[k] >= 0:
            cell = own[columns[k]]
            if not cell.fresh and (standing or not cell.gaps or is_held(stream, cell, stream.time)):
                cell.value, cell.seen = given[k], math.nan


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
        if mode & SEED:
            _lay_seed(stream, own, columns, given, False)
            continue
        time = times[i]
        if is_past_the_clock(stream, now):
            _set_back(stream, slot, own, now, out)
            stream.aged_to = now
        verdict = ON_TIME
        if mode & DEVICE_TIME and not mode & LATE:
            verdict = judge_time(stream, own, columns, given, time, heard[i], time if math.isnan(now) else now)
        if verdict == REPEAT:
            stream.repeats += 1
            if mode & STANDING:  # After a death, a birth may give a resting value with the time that it had.
                _lay_seed(stream, own, columns, given, True)
            continue
        if real:
            hear(stream, own, heard[i], backlog, stale_after)
        if verdict == BEHIND:
            mode |= LATE
        elif verdict == SET_BACK:
            _set_back(stream, slot, own, time, out)
        elif verdict == WRONG:
            mode, time = mode & ~DEVICE_TIME | RETIMED, now
        stream.retimed += (mode & RETIMED) > 0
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
