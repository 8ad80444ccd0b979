"""Excursions: when a row of charts goes over a threshold, what it shows meanwhile, and when that is over."""

from typing import Any

import numpy as np

from rbmwatch.clock import HOUR
from rbmwatch.detect.charts import CODES, DUTY, ENERGY, FROZEN, NOISE, RATES, RUN, SHIFT, STARTS, STEP, switch_average
from rbmwatch.detect.tuning import CALM, CLEAR, GLITCH, RELAPSE
from rbmwatch.jit import kernel

QUIET, FIRING, RECOVERED, STOPPED = range(4)
_SETTLED = 6 * HOUR  # of calm ends an excursion however slow the readings; its size is an average over as long
_GROWTH = 1.25

EXCURSION = np.dtype(
    [
        *[(name, "f8") for name in ("time", "onset", "pace", "failed", "reported", "ended")],
        *[(name, "f8") for name in ("observed", "expected", "figure", "usual")],  # at its latest telling reading
        *[(name, "f4") for name in ("score", "peak", "reported_peak", "size", "trust", "failures", "calm")],
        ("miss", "f8"),  # the figure less the usual one, at its peak
        ("state", "f4"),  # the conditional mean at which it last failed
        *[(name, "i4") for name in ("phase", "chart", "row", "blamed", "column")],
        ("relapsed", "?"),
    ],
    align=True,
)


@kernel(allocates=False)
def _onset(time: float, profile: Any, control: Any, cell: Any) -> float:
    """When its input must have risen, for the chart to cross its threshold now."""
    if cell.chart >= FROZEN:
        return float(control.still_since)
    if cell.chart == RUN:
        return float(control.started)
    if cell.chart in (STARTS, DUTY):
        return time - switch_average(profile.cycle)
    spans = 2.0
    if cell.chart != NOISE and abs(cell.inputs[cell.chart]) > 1.16 * control.threshold[cell.chart]:
        spans = -np.log(1 - control.threshold[cell.chart] / abs(cell.inputs[cell.chart]))
    return float(time - (spans / RATES[cell.chart] + 3) * cell.elapsed)


@kernel(allocates=False)
def begin(time: float, excursion: Any, profile: Any, control: Any, cell: Any) -> None:
    excursion.phase, excursion.chart = FIRING, cell.chart
    excursion.onset, excursion.pace = _onset(time, profile, control, cell), cell.elapsed
    excursion.relapsed = excursion.ended > 0 and 0 <= time - excursion.ended < RELAPSE
    excursion.failures = excursion.peak = excursion.reported_peak = 0


@kernel(allocates=False)
def quote(time: float, excursion: Any, chart: int, profile: Any, control: Any, cell: Any) -> None:
    """Note what the sensor shows, for the alert's sentence."""
    mean = cell.z - control.jump if chart == STEP else cell.mean
    excursion.chart, excursion.state = chart, cell.mean
    excursion.observed = cell.raw if chart == CODES else cell.value
    excursion.expected = min(max(profile.centre + profile.scale * mean, profile.low), profile.high)
    if chart <= ENERGY:
        excursion.figure, excursion.usual = excursion.observed, excursion.expected
    elif chart == NOISE:
        excursion.figure = profile.scale * control.ewma[NOISE] ** 2
        excursion.usual = profile.scale * profile.usual_jitter**2
    elif chart == STARTS:
        excursion.figure, excursion.usual = 1 / max(control.interval, 1e-3), 1 / profile.cycle
    elif chart == RUN:
        excursion.figure, excursion.usual = time - control.started, profile.run
    elif chart == DUTY:
        excursion.figure, excursion.usual = control.duty, control.usual_duty
    else:
        excursion.figure, excursion.usual = time - control.still_since, 0.0


@kernel(allocates=False)
def is_telling(control: Any, cell: Any) -> bool:
    """Whether this reading itself shows what the chart holds. A glitch does not, nor does the reading after a spike."""
    if cell.chart > STEP:
        return bool(cell.chart > ENERGY or cell.inputs[cell.chart] > control.ewma[cell.chart] / 2)
    if abs(control.earlier[0]) > 2 * abs(control.earlier[1]) + GLITCH:
        return False
    if cell.chart == STEP:
        return bool((cell.miss - control.before) / control.jump > 0.25 or not control.age)
    ewma = control.ewma[cell.chart]
    least = min(control.earlier[0] * np.sign(ewma), control.earlier[1] * np.sign(ewma))
    return bool(least > max(abs(ewma) / 2, CLEAR * control.threshold[cell.chart]))


@kernel(allocates=False)
def follow(time: float, excursion: Any, control: Any, cell: Any) -> bool:
    """Take one reading into an excursion that is firing. Says whether it has news to report."""
    if cell.score != cell.score:
        return False
    elapsed, excursion.time, excursion.score = time - excursion.time, time, cell.score
    if cell.score >= CLEAR:
        excursion.failures += 1
        excursion.failed, excursion.calm = time, 0
        rate = min(max(1 / excursion.failures, elapsed / _SETTLED), 1.0)
        # It rises faster than it falls, since a fault that comes with each cycle is small for part of it.
        excursion.size += min(rate * (4 if cell.score > excursion.size else 1), 1.0) * (cell.score - excursion.size)
        excursion.trust += rate * (cell.trust - excursion.trust)
        if cell.score > excursion.peak:
            excursion.peak, excursion.miss = cell.score, excursion.figure - excursion.usual
    else:
        # Until it has been calm where it failed, calm in another state proves nothing.
        elsewhere = excursion.relapsed and excursion.calm < CALM and abs(cell.mean - excursion.state) > 1
        least = min(abs(control.earlier[0]), abs(control.earlier[1]))
        erratic = excursion.column >= 0 and least > max(GLITCH, CLEAR * control.threshold[SHIFT])
        excursion.calm = 0 if erratic else excursion.calm + (not elsewhere)
        since = abs(time - excursion.failed)
        # The longer it has lasted, and the nearer its threshold, the longer a lull must be to count as its end.
        lull = excursion.failures * min(0.03 + abs(excursion.failed - excursion.onset) / RELAPSE, 0.25)
        enough = CALM * (3 if excursion.relapsed else 1) + lull / max(excursion.size / 2, 1.0) ** 2
        if excursion.calm >= enough or (excursion.calm >= 3 and since >= _SETTLED) or since >= RELAPSE:
            excursion.phase, excursion.ended = RECOVERED, time
            return True
    if excursion.peak <= _GROWTH * excursion.reported_peak and 0 <= time - excursion.reported < HOUR:
        return False
    excursion.reported, excursion.reported_peak = time, excursion.peak
    return True


@kernel(allocates=False)
def stop(time: float, excursion: Any) -> bool:
    """The machine is off. That ends an excursion, unless it has come back before: then it waits for the next run."""
    if excursion.phase != FIRING or (excursion.relapsed and abs(time - excursion.failed) < RELAPSE):
        return False
    excursion.phase, excursion.time, excursion.ended = STOPPED, time, time
    return True
