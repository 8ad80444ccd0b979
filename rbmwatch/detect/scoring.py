"""The kernel that takes a batch of readings, of any assets, through to scores and excursions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbmwatch.detect import charts, hysteresis
from rbmwatch.detect.charts import COUNT, CREEP, ENERGY, FROZEN, NOISE, SHIFT
from rbmwatch.detect.hysteresis import FIRING, QUIET
from rbmwatch.detect.inputs import observe, set_clock
from rbmwatch.detect.residuals import EVERY, Network, Workspace, reconstruct
from rbmwatch.detect.tuning import CLEAR, GLITCH, MOST_MASKED
from rbmwatch.jit import kernel
from rbmwatch.rbm.machine import Shape
from rbmwatch.rbm.units import F32, F64, Flags, Ints, Records
from rbmwatch.rows import LATE, OFF, OPEN

_CLEARLY = 0.5  # of free energy

# One asset in a bank. `rows` and `floats` are offsets into its arenas. An empty slot has no sensors.
SLOT = np.dtype(
    [(name, "i8") for name in (*Shape._fields, "clock", "sensors", "rows", "floats", "covariance")]
    + [("usual_energy", "f8"), ("usual_error", "f8")]
)


class SensorRows(NamedTuple):
    """One entry for each sensor, and after an asset's sensors one for its whole reading."""

    profiles: Records
    pasts: Records
    controls: Records
    excursions: Records


class Batch(NamedTuple):
    """Reading n, of asset `slots[n]`, is `values[starts[n]:starts[n + 1]]`."""

    slots: NDArray[np.int32]
    times: F64
    starts: Ints
    values: F64
    flags: NDArray[np.uint16]


class Output(NamedTuple):
    per_reading: F64  # score, free energy and reconstruction error
    firing: Flags
    per_value: F64  # observed, expected and share
    reports: Records  # copies of excursions that have news


@kernel(allocates=False)
def _mask_untrue(rows: SensorRows, cells: Records) -> bool:
    """Mask the sensors under alert, and say whether there are any."""
    masked = 0
    for i in range(len(cells) - 1):
        excursion = rows.excursions[i]
        # A sensor whose timing is at fault still tells the truth, as does one that is calm for now.
        untrue = excursion.phase == FIRING and not NOISE < excursion.chart < FROZEN
        untrue &= excursion.score >= CLEAR or abs(rows.controls[i].earlier[0]) > GLITCH
        cells[i].masked = untrue and masked < MOST_MASKED
        masked += cells[i].masked
    return masked > 0


@kernel(allocates=False)
def _chart(
    time: float, slot: Any, net: Network, work: Workspace, rows: SensorRows, cells: Records
) -> tuple[float, float]:
    """Take observed cells through the machine and into their charts.

    Returns the free energy and the error of the reading as it came. The charts get those without the masked sensors.
    """
    sensors = slot.sensors
    profiles, whole = rows.profiles[:sensors], cells[sensors]
    moved = present = 0
    whole.masked = True
    whole.elapsed, whole.trust = 0.0, 1.0
    for i in range(sensors):
        cell = cells[i]
        cell.masked = False
        moved += cell.moved
        present += cell.z == cell.z
        whole.elapsed = cell.elapsed if cell.z == cell.z else whole.elapsed
        whole.masked &= not (cell.z == cell.z and charts.may_freeze(profiles[i], cell.value))
    set_clock(time, work.visible[net.shape.width - net.clock : net.shape.width])
    energy, error = reconstruct(net, work, profiles, cells, EVERY)
    as_it_came = energy - slot.usual_energy, error / max(present, 1)
    if _mask_untrue(rows, cells):
        energy, error = reconstruct(net, work, profiles, cells, EVERY)
    for i in range(sensors):
        if cells[i].masked and cells[i].z == cells[i].z:
            reconstruct(net, work, profiles, cells, i)
        charts.feed_sensor(time, profiles[i], rows.controls[i], cells[i], moved > 0)
        charts.update(rows.controls[i], cells[i], profiles[i].cycle)
    whole.moved, whole.score = moved > 0, np.nan
    if present:
        charts.feed_whole(time, rows.controls[sensors], whole, energy - slot.usual_energy, error, slot.usual_error)
        if present < sensors:  # free energies of readings with different sensors do not compare
            whole.inputs[ENERGY] = np.nan
        charts.update(rows.controls[sensors], whole, 1.0)
    return as_it_came


@kernel(fast=True, allocates=False)
def _suspect(rows: SensorRows, cells: Records, frozen: bool) -> int:
    """The sensor to name for the whole reading."""
    suspect, worst = 0, -1.0
    for i in range(len(cells) - 1):
        cell, ewma = cells[i], rows.controls[i].ewma
        if cell.z == cell.z and not cell.masked:
            size = charts.may_freeze(rows.profiles[i], cell.value) if frozen else abs(ewma[SHIFT] + ewma[CREEP])
            if size > worst:
                suspect, worst = i, size
    return suspect


@kernel(allocates=False)
def _likeliest(worst: int, net: Network, work: Workspace, rows: SensorRows, cells: Records) -> int:
    """Related sensors go off together. The one without which the reading is clearly likeliest did it."""
    sensors = len(cells) - 1
    best, least, tried, least_score = worst, np.inf, 0, cells[worst].score / 4
    for i in range(sensors):
        cell = cells[i]
        rival = rows.excursions[i].phase != FIRING and cell.chart <= charts.STEP and cell.score > least_score
        if i == worst or (rival and tried < MOST_MASKED):
            tried += 1
            cell.masked = True
            energy = reconstruct(net, work, rows.profiles[:sensors], cells, EVERY)[0] + _CLEARLY * (i != worst)
            cell.masked = False
            if energy < least:
                best, least = i, energy
    reconstruct(net, work, rows.profiles[:sensors], cells, EVERY)
    return best


@kernel(allocates=False)
def _open_worst(time: float, net: Network, work: Workspace, rows: SensorRows, cells: Records) -> None:
    """At most one excursion begins at a reading. The others' residuals may be its doing, and must build anew."""
    sensors, worst = len(cells) - 1, -1
    for i in range(sensors + 1):
        over = rows.excursions[i].phase != FIRING and cells[i].score > 1
        if over and (worst < 0 or (i < sensors and cells[i].score > cells[worst].score)):
            worst = i
    if worst < 0:
        return
    if worst < sensors and cells[worst].chart <= charts.STEP:
        score = cells[worst].score
        worst = _likeliest(worst, net, work, rows, cells)
        cells[worst].score = score
    if worst < sensors and not NOISE < cells[worst].chart < FROZEN:
        cells[worst].masked = True
        reconstruct(net, work, rows.profiles[:sensors], cells, EVERY)
        for i in range(sensors + 1):
            if i != worst and rows.excursions[i].phase != FIRING:
                charts.forget_residuals(rows.controls[i])
    hysteresis.begin(time, rows.excursions[worst], rows.profiles[worst], rows.controls[worst], cells[worst])


@kernel(allocates=False)
def _follow(time: float, i: int, net: Network, work: Workspace, rows: SensorRows, cells: Records) -> bool:
    """Take a reading into the excursion of row `i`. Says whether that has news."""
    excursion, control, cell, sensors = rows.excursions[i], rows.controls[i], cells[i], len(cells) - 1
    if not excursion.failures or (cell.score >= CLEAR and hysteresis.is_telling(control, cell)):
        blamed = i if i < sensors else _suspect(rows, cells, cell.chart > ENERGY)
        if i == sensors and cell.chart <= ENERGY and not (cells[blamed].masked or excursion.failures):
            blamed = _likeliest(blamed, net, work, rows, cells)
        excursion.blamed = blamed
        if i == sensors and not cells[blamed].masked:
            cells[blamed].masked = True
            reconstruct(net, work, rows.profiles[:sensors], cells, EVERY)
        hysteresis.quote(time, excursion, cell.chart, rows.profiles[blamed], control, cells[blamed])
    if i == sensors:
        cell.mean = excursion.state
    return hysteresis.follow(time, excursion, control, cell)


@kernel(allocates=False)
def _report(n: int, i: int, rows: SensorRows, reports: Records, count: int) -> int:
    excursion = rows.excursions[i]
    excursion.row = n
    reports[count] = excursion
    if excursion.phase != FIRING:
        excursion.phase = QUIET
        charts.forget_residuals(rows.controls[i])
    return count + 1


@kernel(fast=True, allocates=False)
def _explain(rows: SensorRows, cells: Records, first: int, width: int, per_value: F64) -> None:
    """Write out each sensor's value, conditional mean and share. A high score drowns those that are merely usual."""
    sensors, total = len(cells) - 1, 0.0
    for i in range(sensors):
        cell = cells[i]
        cell.others = min(max(cell.score, 1e-3), 1e5) ** 4 if cell.score == cell.score else 0.0
        total += cell.others
    for i in range(sensors):
        cell, profile, column = cells[i], rows.profiles[i], rows.excursions[i].column
        if 0 <= column < width:
            stepped = cell.chart == charts.STEP and cell.score > 1
            mean = profile.centre + profile.scale * (cell.z - rows.controls[i].jump if stepped else cell.mean)
            per_value[0, first + column] = cell.value
            per_value[1, first + column] = min(max(mean, profile.low), profile.high)
            per_value[2, first + column] = cell.others / max(total, 1e-30)


@kernel(allocates=False)
def score_batch(
    table: Records,
    floats: F32,
    every: SensorRows,
    work: Workspace,
    scratch: Records,
    batch: Batch,
    out: Output,
    peaks: F32,
    start: int,
) -> tuple[int, int]:
    """Score a batch from reading `start` on, while there is room for reports. Returns where it got, and their count.

    table, floats, every: the bank's slots, their weights, and their rows.
    scratch: cells for the widest asset.
    peaks: empty, or one table of charts for each value of the batch's flags. Then the flags only say in which table
        a reading's peaks are noted, and nothing fires.
    """
    reported = 0
    for n in range(start, len(batch.slots)):
        if reported + len(scratch) > len(out.reports):
            return n, reported
        first, end, time = batch.starts[n], batch.starts[n + 1], batch.times[n]
        if not (0 <= batch.slots[n] < len(table) and 0 <= first <= end <= len(batch.values)):
            continue
        slot, flags = table[batch.slots[n]], 0 if len(peaks) else batch.flags[n]
        if not slot.sensors or flags & (LATE | OPEN):
            continue
        own, cells = slice(slot.rows, slot.rows + slot.sensors + 1), scratch[: slot.sensors + 1]
        rows = SensorRows(every.profiles[own], every.pasts[own], every.controls[own], every.excursions[own])
        if flags & OFF:
            for i in range(len(cells)):
                if hysteresis.stop(time, rows.excursions[i]):
                    reported = _report(n, i, rows, out.reports, reported)
                out.firing[n] |= rows.excursions[i].phase == FIRING
            continue

        shape = Shape(slot.kind, slot.width, slot.hidden, slot.top, slot.examples)
        net = Network(shape, slot.clock, floats[slot.floats :], floats[slot.covariance :])
        for i in range(slot.sensors):
            column = rows.excursions[i].column
            raw = batch.values[first + column] if 0 <= column < end - first else np.nan
            observe(time, raw, rows.profiles[i], rows.pasts[i], cells[i])
        out.per_reading[1, n], out.per_reading[2, n] = _chart(time, slot, net, work, rows, cells)
        if len(peaks):
            for i in range(len(cells)):
                for chart in range(COUNT if cells[i].score == cells[i].score else 0):
                    size = abs(rows.controls[i].ewma[chart])
                    if cells[i].inputs[chart] == cells[i].inputs[chart] and not size <= peaks[batch.flags[n], i, chart]:
                        peaks[batch.flags[n], i, chart] = size
        else:
            _open_worst(time, net, work, rows, cells)
        score = np.nan  # a reading with none of the model's sensors has none
        for i in range(len(cells)):
            if rows.excursions[i].phase == FIRING and _follow(time, i, net, work, rows, cells):
                reported = _report(n, i, rows, out.reports, reported)
            out.firing[n] |= rows.excursions[i].phase == FIRING
            score = np.fmax(score, cells[i].score)
        out.per_reading[0, n] = score
        _explain(rows, cells, first, end - first, out.per_value)
    return len(batch.slots), reported
