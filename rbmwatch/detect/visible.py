"""Training rows as visible units, with what is missing or masked filled in."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rbmwatch.clock import DAY, WEEK
from rbmwatch.detect import tuning
from rbmwatch.detect.inputs import set_clocks
from rbmwatch.detect.model import Model
from rbmwatch.rbm.units import F32, F64, Flags, Records

_MOST_WITH_CHANGES = 256  # sensors; the machine's size grows with the square of its visible units
_LARGEST_CHANGE = 30.0


class Units(NamedTuple):
    changes: bool
    clock: int

    @classmethod
    def chosen(cls, sensors: int, span: float) -> "Units":
        """The time of day or of week says nothing until it has come round a few times."""
        return cls(sensors <= _MOST_WITH_CHANGES, 4 * (span >= 3 * DAY) + 4 * (span >= 3 * WEEK))


class StandIn(NamedTuple):
    """An earlier model, and the sensors whose missing values it fills in."""

    model: Model
    sensors: Collection[str]


def visible(times: F64, values: F64, changes: F64, profiles: Records, units: Units) -> F32:
    """From observed values and changes. A sensor without a recent past is taken to be steady."""
    count = len(profiles)
    rows = np.empty((len(times), count * (1 + units.changes) + units.clock), np.float32)
    rows[:, :count] = (values - profiles["centre"]) / profiles["scale"]
    if units.changes:
        scaled = (changes / profiles["change_scale"]).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        rows[:, count : 2 * count] = np.where(np.isnan(changes), 0 * values, scaled + 0 * values)
    clock = np.empty((len(times), units.clock), np.float32)
    set_clocks(times, clock)
    rows[:, rows.shape[1] - units.clock :] = clock
    return rows


def blurred(times: F64, timeless: Flags, rng: np.random.Generator) -> F64:
    """Times for the clock's units. What is known to be normal is so at any hour."""
    return times + np.where(timeless, WEEK / 2, tuning.CLOCK_SLACK) * rng.uniform(-1, 1, len(times))


def impute(
    times: F64,
    values: F64,
    changes: F64,
    names: Sequence[str],
    profiles: Records,
    stand_in: StandIn,
    rng: np.random.Generator,
) -> None:
    """Draw missing values from an earlier model, which so hands on what it knew of a sensor that is left out."""
    model = stand_in.model
    places = {name: i for i, name in enumerate(names)}
    pairs = [(places[name], i) for i, name in enumerate(model.sensors) if name in places]
    ours, theirs = np.array(pairs, np.int64).reshape(-1, 2).T
    alike = model.profiles["kind"][theirs] == profiles["kind"][ours]
    ours, theirs = ours[alike], theirs[alike]
    wanted = np.isnan(values[:, ours]) & np.array([names[i] in stand_in.sensors for i in ours], bool)
    gappy = np.flatnonzero(wanted.any(axis=1))
    if not len(gappy):
        return
    count, known = len(model.sensors), model.profiles
    given = np.full((2, len(gappy), count), np.nan)
    given[0][:, theirs], given[1][:, theirs] = values[gappy][:, ours], changes[gappy][:, ours]
    units = Units(model.machine.shape.width - model.clock > count, model.clock)
    rows = visible(times[gappy], given[0], given[1], known, units).clip(-100, 100)
    spread = np.zeros(rows.shape[1], np.float32)
    spread[:count] = known["usual_residual"]
    spread[count : count * (1 + units.changes)] = known["usual_innovation"][: count * units.changes]
    drawn = model.machine.infer(rows, spread * rng.standard_normal(rows.shape, np.float32)).visible
    cells, missing = np.ix_(gappy, ours), wanted[gappy]
    levels = (known["centre"] + known["scale"] * drawn[:, :count]).clip(known["low"], known["high"])
    # The earlier model may have known a wider range, and a sensor that is now constant has next to no scale.
    levels = levels[:, theirs].clip(profiles["low"][ours], profiles["high"][ours])
    values[cells] = np.where(missing, levels, values[cells])
    if units.changes:
        changes[cells] = np.where(
            missing, (known["change_scale"] * drawn[:, count : 2 * count])[:, theirs], changes[cells]
        )
