"""Model files of format 1, converted on load. Their machine has the sensors' levels as its only visible units."""

from typing import Any

import numpy as np

from rbmwatch.detect.charts import COUNT, NO_THRESHOLD
from rbmwatch.detect.inputs import PROFILE
from rbmwatch.detect.residuals import measure
from rbmwatch.rbm.machine import Machine, Shape
from rbmwatch.rbm.units import F32, Records
from rbmwatch.terms import Chart, SensorKind

_KEPT = ("centre", "scale", "low", "high", "gap")
_PROFILE = np.dtype(
    [(name, "<f8") for name in _KEPT]
    + [(name, "<f4") for name in ("is_counter", "inertia", "usual_residual", "usual_swing", "usual_step", "large_step")]
)


def layout(shape: Shape) -> list[tuple[Any, tuple[int, ...]]]:
    """Profiles; the offsets, limits and rates of five channels for each sensor and two more; weights."""
    return [(_PROFILE, (shape.width,)), ("<f4", (3, 5 * shape.width + 2)), ("<f4", (shape.size(),))]


def converted(old: Records, channels: F32, machine: Machine) -> tuple[Records, F32, float]:
    """Profiles, thresholds and the usual reconstruction error."""
    if not (np.isfinite(channels).all() and (old["scale"] > 0).all() and (old["usual_step"] > 0).all()):
        raise ValueError("a number is out of range")
    profiles = np.zeros(len(old), PROFILE)
    for name in _KEPT:
        profiles[name] = old[name]
    profiles["kind"] = np.where(old["is_counter"], SensorKind.TOTAL, SensorKind.LEVEL)
    profiles["change_scale"] = old["scale"] * old["usual_step"]
    profiles["rest"], profiles["cycle"] = old["low"], 1
    _, usual_error = measure(machine, 0, profiles, np.array(machine.parts()["examples"]))
    profiles["usual_residual"], profiles["usual_innovation"] = old["usual_residual"], 1

    bounds = (channels[0] + channels[1]).astype(np.float64).clip(1e-3, NO_THRESHOLD)
    shift, drift, _, noise, frozen = bounds[:-2].reshape(5, -1)
    thresholds = np.full((len(old) + 1, COUNT), NO_THRESHOLD)
    thresholds[:-1, Chart.SHIFT] = _unclipped(shift)
    thresholds[:-1, Chart.CREEP] = _unclipped(drift)
    thresholds[:-1, Chart.NOISE] = np.sqrt(noise * old["usual_step"])
    thresholds[:-1, Chart.FROZEN] = frozen
    thresholds[-1, Chart.ENERGY] = bounds[-2]
    profiles["lively"] = frozen < NO_THRESHOLD
    return profiles, thresholds.clip(max=NO_THRESHOLD).astype(np.float32), usual_error


def _unclipped(limit: Any) -> Any:
    """The residual x for which the soft clip of format 1, x / (1 + x² / 9) ** 0.25, gives this limit."""
    half = limit**4 / 18
    return np.sqrt(half + np.sqrt(half**2 + limit**4))
