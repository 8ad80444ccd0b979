"""What normal looks like: readings drawn from a model, with chosen sensors held."""

from collections.abc import Mapping

import numpy as np

from rbmwatch.detect.model import Model
from rbmwatch.errors import ModelError
from rbmwatch.rbm.sampling import draw
from rbmwatch.rbm.units import F64
from rbmwatch.terms import SensorKind

MOST_SAMPLES = 1_000_000


def sample(model: Model, n: int, given: Mapping[str, float], seed: int = 0) -> F64:
    """`n` rows by `model.sensors`, in real units (a rate, for a running total), with the `given` sensors held."""
    if not 0 < n <= MOST_SAMPLES:
        raise ModelError(f"the number of samples must be from 1 to {MOST_SAMPLES:,}, not {n}")
    profiles, count = model.profiles, len(model.sensors)
    values, turns = np.full(count, np.nan), profiles["kind"] == SensorKind.DIRECTION
    for name, value in given.items():
        if name not in model.sensors:
            raise ModelError(f"the model has no sensor {name!r}: it has {', '.join(model.sensors)}")
        i = model.sensors.index(name)
        centre, low, high = profiles[["centre", "low", "high"]][i].item()
        values[i] = centre + (value - centre + 180) % 360 - 180 if turns[i] else value
        if not low - (high - low) / 4 <= values[i] <= high + (high - low) / 4:
            raise ModelError(f"the model has seen {name} only from {low:g} to {high:g}: give a value near that range")
    clamps = np.full(model.machine.shape.width, np.nan)
    clamps[:count] = (values - profiles["centre"]) / profiles["scale"]
    z = draw(model.machine, n, clamps, np.random.default_rng(seed))[:, :count]
    drawn = (profiles["centre"] + profiles["scale"] * z).clip(profiles["low"], profiles["high"])
    rows = np.where(np.isnan(values), drawn, values)
    rows[:, turns] %= 360
    return rows
