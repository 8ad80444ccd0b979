"""Training of a Gaussian RBM by denoising score matching (Vincent 2011).

The detector reads the gradient of the free energy. This trains that gradient directly, to point from a disturbed row
back to the real one, and it learns a full covariance for the visible units.

In some rows the hidden units also see one visible unit far off, which the visible part does not. They so learn to go
by the other units, and do not explain a faulty sensor away as another mode.
"""

import numpy as np

from rbmwatch.jit import kernel
from rbmwatch.rbm.learning import Noise, Parameters
from rbmwatch.rbm.units import F32, ONE, sigmoid

NOISE = 0.5  # in whitened units
BATCH = 128
OFFSET_ROWS = 32  # of each batch
OFFSET = 1.5  # in standard deviations of the one unit
EPOCHS = 8


@kernel(fast=True, allocates=False)
def _excite(inputs: F32, bias: F32) -> None:
    for n in range(len(inputs)):
        for j in range(len(bias)):
            inputs[n, j] = sigmoid(inputs[n, j] + bias[j])


@kernel(fast=True, allocates=False)
def _through_sigmoid(back: F32, hidden: F32, d_bias: F32) -> None:
    d_bias.fill(0)
    for n in range(len(back)):
        for j in range(len(d_bias)):
            back[n, j] *= hidden[n, j] * (hidden[n, j] - ONE)
            d_bias[j] += back[n, j]


class Denoiser(Parameters):
    """F(v) = |u|^2 / 2 - u b - sum softplus(u W + c), with u = v T for a whitened reading v. Made from T, b, W, c."""

    def differentiate(self, clean: F32, noise: F32, offsets: F32) -> F32:
        """Set `gradient` to that of half the summed squares of the gradient's misses, and return those misses.

        offsets: what the hidden units alone see added to the first so many rows.
        """
        transform, visible_bias, weights, hidden_bias = self.parts
        d_transform, d_visible_bias, d_weights, d_hidden_bias = self.gradients
        noisy = clean + NOISE * noise
        u = noisy.dot(transform)
        u_shifted = u.copy()
        u_shifted[: len(offsets)] += offsets.dot(transform)
        hidden = u_shifted.dot(weights)
        _excite(hidden, hidden_bias)
        inner = u - visible_bias - hidden.dot(weights.T)
        miss: F32 = inner.dot(transform.T) - noise / NOISE
        d_inner = miss.dot(transform)
        d_input = d_inner.dot(weights)
        _through_sigmoid(d_input, hidden, d_hidden_bias)
        np.subtract(u_shifted.T.dot(d_input), d_inner.T.dot(hidden), out=d_weights)
        d_shifted = d_input.dot(weights.T)
        np.add(miss.T.dot(inner), noisy.T.dot(d_inner + d_shifted), out=d_transform)
        if len(offsets):
            d_transform += offsets.T.dot(d_shifted[: len(offsets)])
        np.negative(d_inner.sum(axis=0), out=d_visible_bias)
        return miss

    def fit(self, data: F32, directions: F32, steps: int, rate: float, rng: np.random.Generator) -> list[float]:
        """Train on shuffled rows, at a rate that falls to zero. Returns the denoised rows' error, stage by stage.

        directions: for each visible unit, how a whitened row moves with it; or none, for no offsets.
        """
        pool = Noise(rng, BATCH * data.shape[1])
        batches = data[: len(data) // BATCH * BATCH].reshape(-1, BATCH, data.shape[1])
        shape = (steps, OFFSET_ROWS if len(directions) else 0)
        units = rng.integers(data.shape[1], size=shape)
        sizes = OFFSET * rng.standard_normal((*shape, 1), np.float32)
        errors = np.empty(steps)
        for step in range(steps):
            clean = batches[step % len(batches)]
            noise = pool.normal()[: clean.size].reshape(clean.shape)
            miss = self.differentiate(clean, noise, sizes[step] * directions[units[step]])
            errors[step] = np.vdot(miss, miss)
            self.climb(-rate * (1 - step / steps))
        stages = errors[steps % EPOCHS :].reshape(EPOCHS, -1).mean(axis=1)
        return list(map(float, NOISE**4 * stages / batches[0].size))
