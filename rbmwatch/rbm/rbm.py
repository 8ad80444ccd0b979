"""A Restricted Boltzmann Machine with Gaussian or Bernoulli visible units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from rbmwatch.errors import ModelError
from rbmwatch.rbm import learning
from rbmwatch.rbm.learning import Noise
from rbmwatch.rbm.units import F32, F64


def logistic(inputs: F32 | F64) -> F32:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * inputs), np.float32)


def batches(data: F32, size: int, rng: np.random.Generator) -> Iterator[F32]:
    """Shuffled batches without end. Each pass leaves out a different remainder."""
    while True:
        order = rng.permutation(len(data))
        for start in range(0, len(data) - size + 1, size):
            yield data.take(order[start : start + size], axis=0)


@dataclass(eq=False)
class RBM:
    """E(v, h) = sum (v - b)^2 / 2s^2 - (v / s^2) W h - c h, where a Bernoulli unit has -b v and s = 1 instead.

    Gaussian units expect inputs of about unit variance. NaN marks a missing entry.

    >>> rows = np.repeat([[1, 1, 0, 0], [0, 0, 1, 1]], 100, axis=0)
    >>> RBM(8, binary=True, epochs=300).fit(rows).reconstruct([[1, np.nan, 0, 0]]).round()
    array([[1., 1., 0., 0.]], dtype=float32)
    """

    hidden_units: int = 64
    binary: ArrayLike = False  # Bernoulli visible units: all, none, or one flag for each column
    epochs: int = 50
    batch_size: int = 64
    learning_rate: float = 0.01
    optimizer: Literal["adam", "sgd"] = "adam"  # Adam's rate falls to zero by the last epoch; SGD's is constant
    gibbs_steps: int = 1
    persistent: bool = False
    initial_scale: float = 0.01
    seed: int = 0

    def start(self, width: int) -> Self:
        """Set the parameters to where training begins."""
        self._rng = np.random.default_rng(self.seed)
        self.is_binary = np.broadcast_to(np.asarray(self.binary, bool), width).copy()
        self.parameters = np.zeros((width + 1) * self.hidden_units + 2 * width, np.float32)
        self.weights, self.visible_bias, self.hidden_bias, self.log_variance = self.split(self.parameters)
        self.weights[:] = self.initial_scale * self._rng.standard_normal(self.weights.shape)
        self.curve: list[float] = []
        return self

    def split(self, flat: F32) -> tuple[F32, F32, F32, F32]:
        """Views of a vector laid out like `parameters`: weights, visible bias, hidden bias, log variance."""
        width, hidden = len(self.is_binary), self.hidden_units
        weights, visible_bias, hidden_bias, log_variance = np.split(flat, np.cumsum([width * hidden, width, hidden]))
        return weights.reshape(width, hidden), visible_bias, hidden_bias, log_variance

    def fit(self, rows: ArrayLike) -> Self:
        data = _table(rows)
        self.start(data.shape[1])
        size = min(self.batch_size, len(data))
        per_epoch = len(data) // size
        steps = self.epochs * per_epoch
        chain = Chain(self, size, Noise(self._rng, size * max(self.weights.shape)))
        moments = np.zeros((2, len(self.parameters)), np.float32)
        probe = data[:: len(data) // 256 + 1]
        for step, batch in zip(range(1, steps + 1), batches(data, size, self._rng), strict=False):
            gradient = chain.contrast(batch)
            if self.optimizer == "adam":
                learning.adam(self.parameters, gradient, moments, self.learning_rate * (1 - (step - 1) / steps), step)
            else:
                gradient *= self.learning_rate / size
                self.parameters += gradient
            np.maximum(self.log_variance, learning.LEAST_LOG_VARIANCE, out=self.log_variance)
            if step % per_epoch == 0:
                self.curve.append(float(np.nanmean((probe - self.reconstruct(probe)) ** 2)))
        if not np.isfinite(self.parameters).all():
            raise ModelError("training diverged: scale the columns to unit variance, or lower learning_rate")
        return self

    def transform(self, rows: ArrayLike) -> F32:
        """The probability that each hidden unit is on."""
        return logistic(self._hidden_input(_table(rows)))

    def reconstruct(self, rows: ArrayLike) -> F32:
        """The mean of the visible units, missing ones included, given the hidden probabilities."""
        mean = self.transform(rows) @ self.weights.T + self.visible_bias
        return np.where(self.is_binary, logistic(mean), mean)

    def free_energy(self, rows: ArrayLike) -> F32:
        """Minus the log probability of each row, up to a constant."""
        data = _table(rows)
        hidden = np.logaddexp(0, self._hidden_input(data)).sum(axis=1)
        gaussian = 0.5 * (data - self.visible_bias) ** 2 * np.exp(-self.log_variance)
        visible = np.nansum(np.where(self.is_binary, -data * self.visible_bias, gaussian), axis=1)
        return np.asarray(visible - hidden, np.float32)

    def _hidden_input(self, data: F32) -> F32:
        if not hasattr(self, "weights"):
            raise ModelError("this RBM has no weights yet: call fit first")
        if data.shape[1] != len(self.weights):
            raise ModelError(f"the machine has {len(self.weights)} visible units but the rows have {data.shape[1]}")
        weighed = np.where(np.isnan(data), 0, data) * np.exp(-self.log_variance)
        return np.asarray(weighed @ self.weights + self.hidden_bias, np.float32)


class Chain:
    """The Gibbs chains of one batch, and the buffers in which they are contrasted with the data."""

    def __init__(self, machine: RBM, size: int, noise: Noise) -> None:
        width, hidden = machine.weights.shape
        self.machine, self.noise, self.size = machine, noise, size
        self.visible = np.zeros((size, width), np.float32)
        self.states = np.zeros((size, hidden), np.float32)
        # The data's rows, then the model's.
        self.weighed = np.zeros((2 * size, width), np.float32)
        self.hidden = np.zeros((2 * size, hidden), np.float32)
        self.gradient = np.zeros_like(machine.parameters)
        self._parts = machine.split(self.gradient)
        self._first_states = self.states

    def contrast(self, data: F32) -> F32:
        """The CD estimate of the log likelihood's gradient, summed over the batch."""
        machine, size, noise = self.machine, self.size, self.noise
        precision = np.exp(-machine.log_variance)
        deviation = np.exp(machine.log_variance / np.float32(2))
        self._up(data, data, precision, slice(size), self._first_states)
        if not machine.initial_scale:
            # Hidden units that start alike have equal probabilities for ever. Only their drawn states tell them apart.
            self.hidden[:size] = self._first_states
        if machine.persistent and self._first_states is self.states:
            self._first_states = self.states.copy()  # from now on the data no longer restarts the chains
        for _ in range(machine.gibbs_steps):
            np.dot(self.states, machine.weights.T, out=self.visible)
            learning.sample_visible(
                self.visible, machine.visible_bias, deviation, machine.is_binary, noise.uniform(), noise.normal()
            )
            self._up(self.visible, data, precision, slice(size, None), self.states)
        d_weights, d_visible_bias, d_hidden_bias, d_log_variance = self._parts
        learning.contrast_hidden(self.hidden, d_hidden_bias)
        np.dot(self.weighed.T, self.hidden, out=d_weights)
        learning.contrast_visible(data, self.visible, machine.visible_bias, precision, d_visible_bias, d_log_variance)
        learning.contrast_coupling(machine.weights, d_weights, machine.is_binary, d_log_variance)
        return self.gradient

    def _up(self, visible: F32, data: F32, precision: F32, half: slice, states: F32) -> None:
        weighed, hidden = self.weighed[half], self.hidden[half]
        learning.weigh(visible, data, precision, weighed)
        np.dot(weighed, self.machine.weights, out=hidden)
        learning.sample_hidden(hidden, self.machine.hidden_bias, self.noise.uniform(), states)


def _table(rows: ArrayLike) -> F32:
    data = np.ascontiguousarray(rows, np.float32)
    if data.ndim != 2 or not data.size:
        raise ModelError(f"expected a table with at least one row and one column, got shape {data.shape}")
    return data
