"""A second hidden layer on a trained RBM: the Deep Belief Network and the Deep Boltzmann Machine.

Both work on visible units `u` of unit variance, and end as the parameters of one energy,

    |u - b|^2 / 2 - u W h - c h + h G h / 2 - h V t - k t

where G is zero in a DBM. They are trained with the RBM's own kernels and optimiser.
"""

from typing import NamedTuple

import numpy as np

from rbmwatch.rbm.denoising import BATCH
from rbmwatch.rbm.learning import Noise, Parameters
from rbmwatch.rbm.machine import MEAN_FIELD_STEPS
from rbmwatch.rbm.rbm import RBM, Chain, batches, logistic
from rbmwatch.rbm.units import F32

RATE = 0.003
_NONE = np.zeros((0, 0), np.float32)


class Layers(NamedTuple):
    visible_bias: F32  # b
    weights: F32  # W
    hidden_bias: F32  # c
    upper: F32 = _NONE  # V, with k as its last row
    recognition: F32 = _NONE  # a DBN's upward weights, with their bias as the last row
    overlap: F32 = _NONE  # G


def _drawn(probabilities: F32, rng: np.random.Generator) -> F32:
    return (rng.random(probabilities.shape, np.float32) < probabilities).astype(np.float32)


def _visible(hidden: F32, bias: F32, weights: F32, rng: np.random.Generator) -> F32:
    return bias + hidden @ weights.T + rng.standard_normal((len(hidden), len(bias)), np.float32)


def _stacked(first: Layers, u: F32, rng: np.random.Generator) -> tuple[RBM, F32]:
    """The greedy step: a Bernoulli RBM, half as wide, that learns the first hidden layer. Also that layer."""
    hidden = logistic(u @ first.weights + first.hidden_bias)
    top = RBM((hidden.shape[1] + 1) // 2, binary=True, epochs=3, batch_size=BATCH, seed=int(rng.integers(2**31)))
    return top.fit(_drawn(hidden, rng)), hidden


def belief_network(first: Layers, u: F32, steps: int, rng: np.random.Generator) -> Layers:
    """Stack greedily, then untie the first layer's weights and fine-tune by contrastive wake-sleep."""
    top, _ = _stacked(first, u, rng)
    chain = Chain(top, BATCH, Noise(rng, BATCH * len(top.weights)))
    tuned = Parameters(first.visible_bias, first.weights, first.weights, first.hidden_bias, top.parameters)
    bias, weights, upward, upward_bias, top_parameters = tuned.parts
    for step, awake in zip(range(steps), batches(u, BATCH, rng), strict=False):
        hidden = _drawn(logistic(awake @ upward + upward_bias), rng)
        miss = awake - bias - hidden @ weights.T
        d_top = chain.contrast(hidden)
        negative = _visible(chain.visible, bias, weights, rng)
        misread = chain.visible - logistic(negative @ upward + upward_bias)
        tuned.set_gradient(miss.sum(axis=0), miss.T @ hidden, negative.T @ misread, misread.sum(axis=0), d_top)
        tuned.climb(RATE * (1 - step / steps))
        top.parameters[:] = top_parameters
    return directed(bias, weights, top, np.vstack([upward, upward_bias]))


def directed(bias: F32, weights: F32, top: RBM, recognition: F32) -> Layers:
    """Multiply out |u - b - W h|^2 / 2, the energy of a directed layer under the RBM `top`."""
    gram = weights.T @ weights
    hidden_bias = top.visible_bias - bias @ weights - np.diag(gram) / 2
    upper = np.vstack([top.weights, top.hidden_bias])
    return Layers(bias, weights, hidden_bias, upper, recognition, gram - np.diag(np.diag(gram)))


def deep_machine(first: Layers, u: F32, steps: int, rng: np.random.Generator) -> Layers:
    """Stack greedily, then train all layers at once: mean field for the data, persistent chains for the model."""
    top, hidden = _stacked(first, u, rng)
    # Both RBMs model the middle layer, so the upper one gets half its weight and is centred, to count it once.
    above, half = top.transform(hidden), top.weights / np.float32(2)
    middle_bias, top_bias = first.hidden_bias - half @ above.mean(axis=0), top.hidden_bias + hidden.mean(axis=0) @ half
    tuned = Parameters(first.visible_bias, first.weights, middle_bias, half, top_bias)
    bias, weights, middle_bias, upper, top_bias = tuned.parts
    chains = _drawn(hidden[:BATCH], rng)
    for step, seen in zip(range(steps), batches(u, BATCH, rng), strict=False):
        below = seen @ weights + middle_bias
        hidden = logistic(below)
        for _ in range(MEAN_FIELD_STEPS):
            above = logistic(hidden @ upper + top_bias)
            hidden = logistic(below + above @ upper.T)
        negative, crown = _visible(chains, bias, weights, rng), _drawn(logistic(chains @ upper + top_bias), rng)
        middle = logistic(negative @ weights + middle_bias + crown @ upper.T)
        chains = _drawn(middle, rng)
        tuned.set_gradient(
            (seen - negative).sum(axis=0),
            seen.T @ hidden - negative.T @ middle,
            (hidden - middle).sum(axis=0),
            hidden.T @ above - middle.T @ crown,
            (above - crown).sum(axis=0),
        )
        tuned.climb(RATE * (1 - step / steps))
    return Layers(bias, weights, middle_bias, np.vstack([upper, top_bias]))
