"""From rows of about unit variance to a machine, from nothing or from an earlier machine."""

from typing import NamedTuple

import numpy as np

from rbmwatch.rbm.deep import Layers, belief_network, deep_machine
from rbmwatch.rbm.denoising import NOISE, Denoiser
from rbmwatch.rbm.machine import KINDS, Machine, Shape
from rbmwatch.rbm.units import F32, F64

EXAMPLES = 16
LEAST_VARIANCE = 0.003  # added to the diagonal before whitening, so that duplicates and constants do no harm
COLD_RATE, WARM_RATE = 0.05, 0.02
FIRST_WEIGHTS = 0.3  # their standard deviation


class Recipe(NamedTuple):
    kind: str
    hidden: int
    steps: int
    distinct: int  # rows that the sample was drawn from
    offsets: bool = False  # whether the hidden units learn to disregard a lone unit that is far off


class Fit(NamedTuple):
    machine: Machine
    unwhitening: F32  # whitened rows times all but its last row, plus that row, are visible units; may be empty
    curve: tuple[float, ...]


class Whitening:
    """ZCA: the rotation-free map to uncorrelated columns of unit variance."""

    def __init__(self, rows: F32, distinct: int) -> None:
        self.mean = np.ones(len(rows)) @ rows / len(rows)
        self.centred = rows - self.mean
        spread, self._axes = np.linalg.eigh(self.centred.T @ self.centred / len(rows))
        self._spread = spread.clip(0)
        # With few rows for the number of columns, the smallest variances are accidents.
        self._floored = self._spread + LEAST_VARIANCE + (rows.shape[1] / distinct) ** 2
        self.matrix = self._scaling(self._floored**-0.5)
        self.inverse = self._scaling(self._floored**0.5)

    def gaussian(self) -> F64:
        """The best transform for a machine without hidden units."""
        return self._scaling((self._spread / self._floored + NOISE**2) ** -0.5)

    def _scaling(self, factors: F64) -> F64:
        return np.asarray(self._axes * factors @ self._axes.T)


def can_resume(previous: Fit, kind: str, width: int, hidden: int) -> bool:
    """A deep kind tunes its first layer to its second, so it always starts afresh."""
    return kind == "rbm" and bool(previous.unwhitening.size) and previous.machine.shape[:3] == (0, width, hidden)


def fit(rows: F32, recipe: Recipe, rng: np.random.Generator, previous: Fit | None = None) -> Fit:
    """Train on complete, shuffled rows: at least one batch of them."""
    whitening, width = Whitening(rows, recipe.distinct), rows.shape[1]
    if recipe.hidden:
        data = (whitening.centred @ whitening.matrix).astype(np.float32)
        denoiser = _resumed(previous) if previous else _fresh(width, recipe.hidden, rng)
        directions = whitening.matrix[: width if recipe.offsets else 0].astype(np.float32)
        curve = denoiser.fit(data, directions, recipe.steps, WARM_RATE if previous else COLD_RATE, rng)
        transform, layers = denoiser.parts[0], Layers(*denoiser.parts[1:])
        if recipe.kind != "rbm":
            deepen = belief_network if recipe.kind == "dbn" else deep_machine
            blurred = data + NOISE * rng.standard_normal(data.shape, np.float32)
            layers = deepen(layers, blurred @ transform, recipe.steps // 3, rng)
    else:
        weights = np.zeros((width, 0), np.float32)
        transform, layers = whitening.gaussian().astype(np.float32), Layers(weights.sum(axis=1), weights, weights[0])
        curve = [NOISE**2 / (1 + NOISE**2)]
    machine = assemble(recipe.kind, whitening.mean, whitening.matrix @ transform, layers, rows[:EXAMPLES])
    return Fit(machine, np.vstack([whitening.inverse, whitening.mean]).astype(np.float32), tuple(curve))


def _fresh(width: int, hidden: int, rng: np.random.Generator) -> Denoiser:
    weights = FIRST_WEIGHTS * rng.standard_normal((width, hidden), np.float32)
    return Denoiser(np.eye(width, dtype=np.float32), weights.sum(axis=1) / -2, weights, np.zeros(hidden, np.float32))


def _resumed(previous: Fit) -> Denoiser:
    """Undo `assemble`. The parameters carry over in whitened units, and so follow a change of mean or spread."""
    width = previous.machine.shape.width
    visible = previous.machine.parts()["visible"].astype(np.float64)
    precision, coupling = visible[:-1, :width], visible[:-1, width:]
    inverse, mean = previous.unwhitening[:-1], previous.unwhitening[-1]
    spread, axes = np.linalg.eigh(inverse @ precision @ inverse)
    roots = np.sqrt(spread.clip(1e-4))
    back = axes / roots @ axes.T @ inverse
    visible_bias = back @ (visible[-1, :width] - precision @ mean)
    return Denoiser(axes * roots @ axes.T, visible_bias, back @ coupling, visible[-1, width:] + mean @ coupling)


def assemble(kind: str, mean: F64, transform: F64, layers: Layers, examples: F32) -> Machine:
    """Fold u = (z - mean) @ transform into the layers' weights."""

    def from_visible(weights: F32, bias: F32) -> F64:
        return np.vstack([transform @ weights, bias - mean @ transform @ weights])

    precision = transform @ transform.T
    quadratic = np.vstack([precision, transform @ layers.visible_bias + precision @ mean])
    upward = layers.recognition
    parts: dict[str, F32 | F64] = {
        "visible": np.hstack([quadratic, from_visible(layers.weights, layers.hidden_bias)]),
        "examples": examples,
        "upper": layers.upper,
        "recognition": from_visible(upward[:-1], upward[-1]) if upward.size else upward,
        "overlap": layers.overlap,
    }
    shape = Shape(KINDS.index(kind), len(mean), len(layers.hidden_bias), layers.upper.shape[1], len(examples))
    return Machine(shape, np.concatenate([parts[name].ravel() for name in shape.layout()], dtype=np.float32))


def completed(rows: F32, distinct: int, rng: np.random.Generator) -> F32:
    """The rows with their missing values drawn from a Gaussian model that is fitted in turn to the result."""
    missing = np.isnan(rows)
    if not missing.any():
        return rows
    result, gappy = np.where(missing, 0, rows), missing.any(axis=1)
    for _ in range(6 if missing.mean() > 1e-2 else 1):
        machine = fit(result, Recipe("rbm", 0, 0, distinct), rng).machine
        noise = rng.standard_normal(rows[gappy].shape, np.float32) / np.float32(np.hypot(1, NOISE))
        result[gappy] = machine.infer(rows[gappy], noise).visible
    return result
