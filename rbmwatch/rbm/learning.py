"""The steps of contrastive divergence between its matrix products, which go to NumPy's BLAS."""

import functools

import numpy as np

from rbmwatch.jit import kernel
from rbmwatch.rbm.units import F32, HALF, ONE, ZERO, Flags, sigmoid

LEAST_LOG_VARIANCE = np.float32(2 * np.log(0.05))


@functools.lru_cache(maxsize=8)
def _pools(bits: int) -> tuple[F32, F32]:
    rng, size = np.random.default_rng(bits), 2**bits + 2**16
    return rng.random(size, np.float32), rng.standard_normal(size, np.float32)


class Noise:
    """Random numbers read from a pool at a random place, since drawing them would cost more than the step."""

    def __init__(self, rng: np.random.Generator, most: int) -> None:
        self._uniform, self._normal = _pools(most.bit_length())
        self._rng = rng
        self._places: list[int] = []

    def _place(self) -> int:
        if not self._places:
            self._places = self._rng.integers(2**16, size=128).tolist()
        return self._places.pop()

    def uniform(self) -> F32:
        return self._uniform[self._place() :]

    def normal(self) -> F32:
        return self._normal[self._place() :]


class Parameters:
    """Arrays kept in one vector, so that Adam updates them in one call. `parts` and `gradients` are views."""

    def __init__(self, *arrays: F32) -> None:
        self.vector = np.concatenate([array.ravel() for array in arrays], dtype=np.float32)
        self.gradient, self._moments = np.zeros_like(self.vector), np.zeros((2, len(self.vector)), np.float32)
        cuts = np.cumsum([array.size for array in arrays[:-1]])
        self.parts, self.gradients = (
            [view.reshape(array.shape) for view, array in zip(np.split(flat, cuts), arrays, strict=True)]
            for flat in (self.vector, self.gradient)
        )
        self._steps = 0

    def set_gradient(self, *arrays: F32) -> None:
        for view, array in zip(self.gradients, arrays, strict=True):
            view[:] = array

    def climb(self, rate: float) -> None:
        self._steps += 1
        adam(self.vector, self.gradient, self._moments, rate, self._steps)


@kernel(fast=True, allocates=False)
def sample_hidden(inputs: F32, bias: F32, uniform: F32, states: F32) -> None:
    """Turn the inputs of binary units into probabilities, in place, and draw their states."""
    rows, width = inputs.shape
    for n in range(rows):
        chance = uniform[n * width :]
        for j in range(width):
            p = sigmoid(inputs[n, j] + bias[j])
            inputs[n, j] = p
            states[n, j] = ONE if chance[j] < p else ZERO


@kernel(fast=True, allocates=False)
def sample_visible(inputs: F32, bias: F32, deviation: F32, binary: Flags, uniform: F32, normal: F32) -> None:
    """Draw visible units, in place, from the input that the hidden layer gives them."""
    rows, width = inputs.shape
    for n in range(rows):
        chance, noise = uniform[n * width :], normal[n * width :]
        for i in range(width):
            mean = inputs[n, i] + bias[i]
            state = ONE if chance[i] < sigmoid(mean) else ZERO
            real = mean + deviation[i] * noise[i]
            inputs[n, i] = state if binary[i] else real


@kernel(fast=True, allocates=False)
def weigh(visible: F32, data: F32, precision: F32, weighed: F32) -> None:
    """Divide by the variances. An entry that is missing from the data is zero in both phases, so it teaches nothing."""
    for n in range(len(visible)):
        for i in range(visible.shape[1]):
            product = visible[n, i] * precision[i]
            weighed[n, i] = product if data[n, i] == data[n, i] else ZERO


@kernel(fast=True, allocates=False)
def contrast_hidden(hidden: F32, gradient: F32) -> None:
    """Negate the model's half of the rows, so that one product with the visible rows is the weights' gradient."""
    batch = len(hidden) // 2
    gradient.fill(0)
    for n in range(batch):
        data, model = hidden[n], hidden[batch + n]
        for j in range(len(gradient)):
            gradient[j] += data[j] - model[j]
            model[j] = -model[j]


@kernel(fast=True, allocates=False)
def contrast_visible(data: F32, model: F32, bias: F32, precision: F32, d_bias: F32, d_log_variance: F32) -> None:
    """The gradients of the terms of the energy that hold no hidden unit."""
    d_bias.fill(0)
    d_log_variance.fill(0)
    for n in range(len(data)):
        for i in range(len(bias)):
            positive, negative = data[n, i] - bias[i], model[n, i] - bias[i]
            weighed = (positive - negative) * precision[i]
            d_bias[i] += weighed if positive == positive else ZERO
            d_log_variance[i] += HALF * weighed * (positive + negative) if positive == positive else ZERO


@kernel(fast=True, allocates=False)
def contrast_coupling(weights: F32, d_weights: F32, binary: Flags, d_log_variance: F32) -> None:
    """Add what a variance does to the coupling with the hidden units. Binary units have no variance."""
    for i in range(len(weights)):
        total = ZERO
        for j in range(0 if binary[i] else weights.shape[1]):
            total += weights[i, j] * d_weights[i, j]
        d_log_variance[i] = ZERO if binary[i] else d_log_variance[i] - total


@kernel(fast=True, allocates=False)
def adam(parameters: F32, gradient: F32, moments: F32, rate: float, step: int) -> None:
    size = np.float32(rate * np.sqrt(1 - 0.999 ** float(step)) / (1 - 0.9 ** float(step)))
    mean, square = moments[0], moments[1]
    for k in range(len(parameters)):
        # The small terms keep an unused unit's moments from becoming denormal numbers, which are slow.
        mean[k] += np.float32(0.1) * (gradient[k] + np.float32(1e-20) - mean[k])
        square[k] += np.float32(0.001) * (gradient[k] * gradient[k] + np.float32(1e-10) - square[k])
        parameters[k] += size * mean[k] / np.sqrt(square[k])
