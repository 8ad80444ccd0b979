"""Control charts: what each reading feeds them, and their EWMAs (Roberts 1959).

Each sensor has a row of charts, and one more row belongs to the whole reading. An input of NaN says nothing.
"""

from typing import Any

import numpy as np

from rbmwatch.clock import DAY, HOUR
from rbmwatch.detect.inputs import SWITCH
from rbmwatch.detect.tuning import BLIND, CHARTS, GLITCH, WANDER
from rbmwatch.jit import kernel
from rbmwatch.rbm.units import ONE, ZERO
from rbmwatch.terms import Chart

SHIFT, CREEP, STEP, ERROR, ENERGY, NOISE, STARTS, RUN, DUTY, FROZEN, CODES = map(int, Chart)
COUNT = len(Chart)
NO_THRESHOLD = 1e9
LEAD = DAY  # after so long, charts that began empty read as if they had always run
RATES = np.array([1 / CHARTS[chart].span for chart in Chart], np.float32)
_FADE = np.float32(1 - 1 / 128)  # what is left of a chart after a reading that says nothing
_LEAST_ERROR = np.float32(0.05)  # added to an error and its usual size, which are zero for a lone sensor
_AGREEMENT = np.float32(1.25)
_EDGE = 0.01
_LARGEST_LONE = 1.5  # of the whole reading's inputs, as GLITCH is of a residual
_CAUGHT_UP = 3  # readings after a step has been borne out
_LARGEST_JITTER = np.float32(4)
_LONGEST_AVERAGE = 12 * HOUR

CONTROL = np.dtype(
    [
        ("started", "f8"),  # when the switch last came on
        ("still_since", "f8"),
        ("ewma", "f4", COUNT),
        ("threshold", "f4", COUNT),
        ("earlier", "f4", 4),  # the last two inputs of each of the two charts that must be borne out
        ("misses", "f4", 4),  # the last few, newest first
        ("step", "f4"),  # the largest that still stands, in usual innovations
        ("jump", "f4"),  # the same in standard deviations
        ("before", "f4"),  # the miss before it
        ("rise", "f4"),  # and how far that has moved since
        ("age", "f4"),  # readings
        ("still", "f4"),  # readings
        ("codes", "f4"),
        ("interval", "f4"),  # the switch's recent seconds from start to start
        ("duty", "f4"),
        ("usual_duty", "f4"),  # of the same hours
        ("on", "?"),
    ],
    align=True,
)


@kernel(inline=True, allocates=False)
def _borne_out(x: np.float32, control: Any, place: int) -> np.float32:
    """As much of `x` as it has in common with the two inputs before it. So a glitch counts for nothing."""
    last, before = control.earlier[place], control.earlier[place + 1]
    control.earlier[place], control.earlier[place + 1] = x, last
    return np.float32(max(min(x, last, before), ZERO) + min(max(x, last, before), ZERO))


@kernel(fast=True, allocates=False)
def _standing_step(step: np.float32, control: Any, cell: Any) -> np.float32:
    """The recent past soon catches up with a step. So a step counts for as long as half of it shows in the residual,
    and less as the sensor might have wandered as far by itself."""
    sign, held = np.sign(control.step), ZERO
    if control.step:
        control.age += 1
        rise = max(sign * cell.miss, sign * control.misses[0], sign * control.misses[1]) - sign * control.before
        if control.age == _CAUGHT_UP:
            control.rise = max(sign * (cell.miss - control.before), abs(control.jump) / 4)
        if control.age >= _CAUGHT_UP and (rise < control.rise / 2 or abs(cell.miss) < abs(control.before) / 2):
            undone = step * sign < 0 and abs(step) < 2 * abs(control.step)
            control.step = 0
            if undone:  # the way back is no new fault
                return ZERO
        held = control.step / np.sqrt(ONE + control.age / np.float32(WANDER))
    returning = step * control.misses[2] < 0 and abs(cell.miss) < abs(control.misses[2])
    if abs(step) > abs(held) and not returning:
        control.step, control.jump, control.before, control.age = step, cell.jump, control.misses[2], 0
        return step
    return np.float32(held)


@kernel(inline=True, allocates=False)
def switch_average(cycle: float) -> float:
    """The seconds over which a switch's starts and duty are averaged."""
    return min(2 * cycle, _LONGEST_AVERAGE)


@kernel(inline=True, allocates=False)
def may_freeze(profile: Any, value: float) -> bool:
    """Near either end of its range a sensor may be saturated, or its machine idle."""
    edge = _EDGE * (profile.high - profile.low)
    return bool(profile.lively and profile.low + edge < value < profile.high - edge and value != profile.rest)


@kernel(fast=True, allocates=False)
def feed_sensor(time: float, profile: Any, control: Any, cell: Any, others_moved: bool) -> None:
    inputs = cell.inputs
    for chart in range(COUNT):
        inputs[chart] = np.nan
    if cell.moved or (cell.is_code and not control.codes):
        control.still, control.still_since = 0, time
    if cell.is_code:
        inputs[CODES] = control.codes = control.codes + 1
    if cell.z != cell.z:
        return
    inputs[CODES] = control.codes = 0
    if not cell.moved and others_moved and may_freeze(profile, cell.value):
        control.still += 1
    inputs[FROZEN] = control.still if profile.lively else np.nan
    # The conditional of a Student-t: where the other sensors are unusual too, the machine is on strange ground.
    trust = np.sqrt(np.float32(2) / (ONE + (cell.others + _LEAST_ERROR) / (profile.usual_others + _LEAST_ERROR)))
    cell.trust = trust
    blind = np.float32(BLIND) * cell.lost * cell.lost
    residual = trust * cell.residual / np.sqrt(profile.usual_residual**2 + blind * blind)
    own = cell.change * profile.change_scale / profile.scale
    switched = profile.kind >= SWITCH and abs(own) * profile.scale > 0.3 * (profile.high - profile.low)
    lasting = _borne_out(residual, control, 0)
    clipped = min(max(residual, np.float32(-GLITCH)), np.float32(GLITCH))
    inputs[SHIFT] = inputs[CREEP] = lasting if abs(lasting) > GLITCH else clipped
    if cell.change == cell.change:
        innovation = trust * cell.innovation / np.sqrt(profile.usual_innovation**2 + blind * blind)
        if switched or own * np.sign(cell.jump) < abs(cell.jump) / 2:  # or else it is the others that have jumped
            innovation = ZERO
        inputs[STEP] = _standing_step(_borne_out(innovation, control, 2), control, cell)
        inputs[NOISE] = np.sqrt(min(cell.jitter, _LARGEST_JITTER) * min(trust, ONE))
    else:
        control.step = 0
    for back in range(3, 0, -1):
        control.misses[back] = control.misses[back - 1]
    control.misses[0] = cell.miss
    if profile.kind == SWITCH:
        _feed_switch(time, profile, control, cell)


@kernel(allocates=False)
def _feed_switch(time: float, profile: Any, control: Any, cell: Any) -> None:
    on, hour = cell.value > profile.on_above, int(time / HOUR % 24) % 24
    usual = profile.duty[hour]
    if not (cell.elapsed and control.interval):
        control.started, control.interval = time, profile.cycle
        control.duty = control.usual_duty = usual
    elif on and not control.on:
        control.interval += (time - control.started - control.interval) / 2
        control.started = time
    control.on = on
    if not on and usual < profile.run / profile.cycle / 4:  # its usual hours of rest say nothing of its timing
        control.started += cell.elapsed
        cell.inputs[DUTY], cell.inputs[STARTS], cell.inputs[RUN] = control.ewma[DUTY], control.ewma[STARTS], 0.0
        return
    rate = min(cell.elapsed / switch_average(profile.cycle), 1.0)
    control.duty += rate * (on - control.duty)
    control.usual_duty += rate * (usual - control.usual_duty)
    # The neighbouring hours lend their spread, so that a clock change is no surprise.
    nearby = (profile.duty[(hour + 23) % 24] + usual + profile.duty[(hour + 1) % 24]) / 3
    cell.inputs[DUTY] = (on - usual) / np.sqrt(nearby * (1 - nearby) + 0.02)
    cell.inputs[STARTS] = profile.cycle / max(control.interval, time - control.started, 1e-3)
    cell.inputs[RUN] = min(time - control.started, LEAD) / profile.cycle if on else 0.0


@kernel(fast=True, allocates=False)
def feed_whole(time: float, control: Any, cell: Any, energy: float, error: float, usual_error: float) -> None:
    """`cell.moved` says whether any sensor did, and `cell.masked` that all stand where they may."""
    for chart in range(COUNT):
        cell.inputs[chart] = np.nan
    excess = np.log((error + _LEAST_ERROR) / (usual_error + _LEAST_ERROR))
    cell.inputs[ERROR] = max(_borne_out(np.float32(excess), control, 0), min(max(excess, 0.0), _LARGEST_LONE))
    excess = np.log1p(max(energy, 0.0) / (usual_error + 1))
    cell.inputs[ENERGY] = max(_borne_out(np.float32(excess), control, 2), min(excess, _LARGEST_LONE))
    if cell.moved or cell.masked:
        control.still, control.still_since = 0, time
    else:
        control.still += 1
    cell.inputs[FROZEN] = control.still


@kernel(fast=True, allocates=False)
def update(control: Any, cell: Any, cycle: float) -> None:
    """Take a cell's inputs into its charts, and give it the score of the highest."""
    cell.score, cell.chart = np.nan, SHIFT
    for chart in range(COUNT):
        x, threshold = cell.inputs[chart], control.threshold[chart]
        if x != x:
            control.ewma[chart] = control.ewma[chart] * _FADE if abs(control.ewma[chart]) > 1e-9 else ZERO
            continue
        rate, kept = RATES[chart], control.ewma[chart]
        if chart in (STARTS, DUTY):
            rate = np.float32(min(cell.elapsed / switch_average(cycle), 1.0))
        if chart == NOISE:  # whose inputs, like those of a duty, come and go even while the fault lasts
            kept = min(kept, max(x, np.float32(1.5) * threshold))
        elif chart != DUTY:
            # What lies beyond the threshold is kept only while readings bear it out, so it drains with its cause.
            kept = min(max(kept, min(x, -threshold)), max(x, threshold))
        kept += rate * (x - kept)
        control.ewma[chart] = kept if abs(kept) > 1e-9 else ZERO  # denormal numbers are slow
        score = abs(kept) / threshold
        if chart == CREEP:  # it counts only while the quick chart agrees, so that it ends soon after its cause
            score = min(score, max(_AGREEMENT * control.ewma[SHIFT] * np.sign(kept), ZERO) / threshold)
        elif chart == NOISE:
            score *= score
        # A dead sensor is called that, whatever else follows from it.
        if not score <= cell.score or (chart >= FROZEN and score > 1):
            cell.chart = chart
        cell.score = cell.score if cell.score > score else score


@kernel(allocates=False)
def forget_residuals(control: Any) -> None:
    for chart in range(ENERGY + 1):
        control.ewma[chart] = 0
    control.step = 0
    for place in range(4):
        control.earlier[place] = 0
