"""Every constant that shapes detection and learning. docs/benchmarks.md says what each mechanism is worth."""

from typing import NamedTuple

from rbmwatch.clock import DAY, HOUR, WEEK
from rbmwatch.terms import Chart


class Design(NamedTuple):
    span: int  # readings in its EWMA
    margin: float  # its threshold is this many times the sum of its usual daily peak and...
    floor: float  # ...this, in the chart's own unit, for a sensor that has so far been very quiet


CHARTS = {
    # Of one sensor. The first three are in units of their usual size.
    Chart.SHIFT: Design(4, 2.7, 0.2),  # its residual: an offset, a broken relation
    Chart.CREEP: Design(24, 1.45, 0.55),  # the same, slowly: an offset within the noise
    Chart.STEP: Design(1, 2.5, 0.8),  # its innovation: a jump that the others did not share
    Chart.NOISE: Design(24, 1.4, 0.05),  # the root of its reversals, in standard deviations: a loose wire
    Chart.FROZEN: Design(1, 3.2, 5.0),  # readings for which it has stood still
    Chart.CODES: Design(1, 2.7, 5.0),  # readings for which it has sent an error code
    # Of a switch. Starts and duty are averaged over two of its cycles.
    Chart.STARTS: Design(1, 2.0, 0.2),  # its rate of starts, as a multiple of the usual
    Chart.RUN: Design(1, 2.5, 0.2),  # how long it has been on, in usual cycles
    Chart.DUTY: Design(1, 2.0, 0.1),  # its time on, against that hour's, in standard deviations
    # Of the whole reading, for a cause that disturbs many sensors.
    Chart.ERROR: Design(8, 1.2, 0.25),  # the logarithm of the reconstruction error over its usual size
    Chart.ENERGY: Design(8, 1.8, 0.4),  # likewise, of the free energy, whose level in each mode varies between models
}

# Thresholds
PEAK_DAYS = 90  # of out-of-sample peaks: a season
PEAK_QUANTILE = 0.97  # of daily peaks: one odd day a month is not the usual peak
YOUTH = 2.0  # days; thresholds are times 1 + YOUTH / days, since few days have shown few of the odd ones
WANDERING_YOUTH = 12.0  # days squared; so much more for a residual that wanders, and may go on doing so
CROWD = 0.12  # thresholds grow with this power of the number of sensors, which share one rate of needless warnings

# Residuals
OPTIMISM = 2.0  # times visible units over rows: how much worse unseen rows fit than learned ones (Akaike 1969)
GLITCH = 3.0  # usual residuals; a larger one counts only as far as the two before it bear it out
BLIND = 2.0  # conditional standard deviations: the usual residual of a sensor that has lost all its informants
MOST_MASKED = 8  # sensors under alert that are left out when the others are judged; each costs one more inference

# Hysteresis
CLEAR = 0.7  # of the threshold; below it a reading is calm
CALM = 8  # calm readings that end an excursion; more after a long one, and three times as many after a relapse
RELAPSE = DAY  # back within this, a fault may show in one state only, so calm in other states no longer counts
WANDER = 64.0  # readings; by then a step counts 1/√2 as much, as a random walk would have it
GROSS = 3.0  # times the threshold; such a fault is never learned
MARGINAL = 2.0  # times the threshold; what stays below it and ends by itself is learned
FAMILIAR = 0.65  # of trust; below it the other sensors were unusual too, and an excursion is likelier a new mode
SAME_CAUSE = 12  # readings; excursions that began so close together are one incident
WORSE = 4.0  # times the miss that an alert told of; it is then superseded

# Learning
MEMORY = 28 * DAY  # a reading's weight falls by e in this time...
OLD_WEIGHT = 0.05  # ...down to this, so that a season is new only once
TRUSTED_SHARE = 0.2  # of the training rows come from periods that are known to be normal, however rare
PATIENCE = 20 * HOUR  # a small change that has lasted this long is learned, and goes on as drift
DRIFT_SPAN = 3 * DAY  # a sensor must be off from an earlier model on each day of this, so that a rare mode is no drift
FIRST_WEEK = WEEK  # what comes and goes before each day of the week has been seen is taken as normal
HABIT_COUNT = 3  # alerts at the same time of day or week...
HABIT_SIZE = 1.25  # ...whose sizes lie within this factor are a habit
CLOCK_SLACK = 1.25 * HOUR  # times of day this close are the same, so that a clock change is no news
WILD = 20.0  # times a sensor's usual extent; a handful of values so far out are not measurements
