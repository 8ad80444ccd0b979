"""Gibbs sampling from a machine, with chosen visible units clamped."""

import numpy as np

from rbmwatch.rbm.denoising import NOISE
from rbmwatch.rbm.fitting import LEAST_VARIANCE
from rbmwatch.rbm.machine import Machine
from rbmwatch.rbm.rbm import logistic
from rbmwatch.rbm.units import F64

SWEEPS = 30
CHAINS = 4096
TOLERANCE = 0.1  # in standard deviations of a clamped unit


def draw(machine: Machine, n: int, clamps: F64, rng: np.random.Generator) -> F64:
    """`n` rows like those that the machine learned. Units whose clamp is NaN are free."""
    free = np.isnan(clamps)
    # The machine learned rows blurred by noise. Half a denoising step takes the added spread out again.
    blurred = np.atleast_2d(np.cov(gibbs(machine, CHAINS, np.full_like(clamps, np.nan), rng), rowvar=False))
    noise = NOISE**2 / (1 + NOISE**2) * (blurred + LEAST_VARIANCE * np.eye(len(clamps)))
    sharpen = np.linalg.inv(np.linalg.inv(noise)[np.ix_(free, free)]) / 2
    rows = np.empty((n, len(clamps)))
    for start in range(0, n, CHAINS):
        count = min(CHAINS, n - start)
        z = gibbs(machine, count if free.all() else 2 * count + 64, clamps, rng)
        gradient = machine.infer(z).gradient
        # The blur also lets other modes pass for the clamped one. Denoising would move their clamps, so they go.
        strain = (((gradient @ noise)[:, ~free] / TOLERANCE) ** 2).sum(axis=1) / 2
        z[:, free] -= gradient[:, free] @ sharpen
        rows[start : start + CHAINS] = z[np.sort(np.argsort(strain - rng.gumbel(size=len(z)))[:count])]
    return rows


def gibbs(machine: Machine, n: int, clamps: F64, rng: np.random.Generator, sweeps: int = SWEEPS) -> F64:
    """The ends of `n` independent chains, as visible units. Those whose clamp is NaN are free."""
    parts, width, free = machine.parts(), machine.shape.width, np.isnan(clamps)
    visible, upper, overlap = parts["visible"].astype(np.float64), parts["upper"], parts["overlap"]
    precision, linear, coupling = visible[:-1, :width], visible[-1, :width], visible[:-1, width:]
    covariance = np.linalg.inv(precision[np.ix_(free, free)])
    root = np.linalg.cholesky(covariance).T
    pull = linear[free] - clamps[~free] @ precision[np.ix_(~free, free)]

    # Chains cross between operating modes slowly, so they start from stored examples that are near the clamps.
    examples = parts["examples"]
    distances = ((examples - clamps)[:, ~free] ** 2).sum(axis=1) / (2 * NOISE**2)
    chances = np.exp(distances.min() - distances)
    z = np.where(free, rng.choice(examples, n, p=chances / chances.sum()), clamps)
    upward = parts["recognition"] if len(overlap) else visible[:, width:]
    hidden = (rng.random((n, machine.shape.hidden)) < logistic(z @ upward[:-1] + upward[-1])).astype(np.float64)
    for _ in range(sweeps):
        top = rng.random((n, machine.shape.top)) < logistic(hidden @ upper[:-1] + upper[-1])
        inputs, luck = z @ coupling + visible[-1, width:] + top @ upper[:-1].T, rng.random(hidden.shape)
        for j, rivals in enumerate(overlap):  # a DBN's hidden units depend on each other, so they go one by one
            hidden[:, j] = luck[:, j] < logistic(inputs[:, j] - hidden @ rivals)
        if not len(overlap):
            hidden[:] = luck < logistic(inputs)
        z[:, free] = (pull + hidden @ coupling[free].T) @ covariance + rng.standard_normal((n, len(root))) @ root
    return z
