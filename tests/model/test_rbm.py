import doctest
import itertools

import numpy as np
import pytest

from rbmwatch import RBM
from rbmwatch.errors import ModelError
from rbmwatch.rbm import learning, rbm
from rbmwatch.rbm.denoising import NOISE, Denoiser
from rbmwatch.rbm.units import activate

MIXED = [True, False, True, False]


def random_machine(binary=MIXED, **options):
    machine, rng = RBM(5, binary=binary, **options).start(4), np.random.default_rng(0)
    machine.parameters[:] = rng.normal(0, 0.5, len(machine.parameters))
    machine.log_variance[machine.is_binary] = 0
    rows = np.where(machine.is_binary, rng.integers(2, size=(16, 4)), rng.normal(size=(16, 4)))
    return machine, rows.astype(np.float32)


def differences(loss, parameters, step=0.01):
    slopes = np.zeros(len(parameters))
    for k, value in enumerate(parameters.copy()):
        for sign in (1, -1):
            parameters[k] = value + sign * step
            slopes[k] += sign * float(loss()) / (2 * step)
        parameters[k] = value
    return slopes


@pytest.mark.parametrize("count", [0, 1, 64, 65, 700])
def test_activation_matches_numpy(count):
    inputs = np.random.default_rng(count).normal(0, 1, count) ** 5
    units = inputs.astype(np.float32)
    assert activate(units) == pytest.approx(np.logaddexp(0, inputs).sum(), rel=1e-5)
    np.testing.assert_allclose(units, 0.5 + 0.5 * np.tanh(inputs / 2), atol=3e-6)


def test_free_energy_is_the_sum_over_hidden_states():
    machine, rows = random_machine()
    hidden, variance = np.array(list(itertools.product([0, 1], repeat=5))), np.exp(machine.log_variance)
    own = np.where(MIXED, -rows * machine.visible_bias, (rows - machine.visible_bias) ** 2 / (2 * variance))
    energy = own.sum(axis=1, keepdims=True) - (rows / variance @ machine.weights + machine.hidden_bias) @ hidden.T
    np.testing.assert_allclose(machine.free_energy(rows), -np.logaddexp.reduce(-energy, axis=1), atol=1e-4)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_contrastive_gradient_matches_finite_differences(missing):
    machine, rows = random_machine(gibbs_steps=2)
    rng = np.random.default_rng(1)
    rows[rng.random(rows.shape) < missing] = np.nan
    chain = rbm.Chain(machine, len(rows), learning.Noise(rng, 1000))
    gradient = chain.contrast(rows)
    dreams = np.where(np.isnan(rows), np.nan, chain.visible)
    slopes = differences(lambda: (machine.free_energy(dreams) - machine.free_energy(rows)).sum(), machine.parameters)
    machine.split(slopes)[3][machine.is_binary] = 0
    np.testing.assert_allclose(gradient, slopes, atol=0.01)


def test_denoising_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    denoiser = Denoiser(*(rng.normal(0, 0.5, shape) for shape in ((3, 3), 3, (3, 4), 4)))
    clean, noise, offsets = rng.standard_normal((3, 8, 3), np.float32)
    transform, bias, weights, hidden_bias = denoiser.parts

    def loss():
        u = (clean + NOISE * noise).astype(float) @ transform
        shifted = u + offsets @ transform
        slope = (u - bias - rbm.logistic(shifted @ weights + hidden_bias) @ weights.T) @ transform.T
        return ((slope - noise / NOISE) ** 2).sum() / 2

    denoiser.differentiate(clean, noise, offsets)
    np.testing.assert_allclose(denoiser.gradient, differences(loss, denoiser.vector), atol=0.02)


def test_adam_matches_its_definition():
    gradients = np.random.default_rng(0).standard_normal((20, 7), np.float32)
    tuned, expected, mean, square = learning.Parameters(np.zeros(7)), 0, 0, 0
    for step, gradient in enumerate(gradients, 1):
        tuned.set_gradient(gradient)
        tuned.climb(0.1)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected += 0.1 * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.999**step))
    np.testing.assert_allclose(tuned.vector, expected, atol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"persistent": True}, {"optimizer": "sgd", "learning_rate": 1.0, "initial_scale": 0}]
)
def test_sparse_ratings_are_learned_and_filled_in(options):
    rng = np.random.default_rng(0)
    truth = (rng.random((4, 40)) < 0.5)[rng.integers(4, size=1000)]
    hidden = rng.random(truth.shape) < 0.5
    rows = np.where(hidden, np.nan, truth)
    machine = RBM(16, binary=True, epochs=60, **options).fit(rows)
    assert (machine.reconstruct(rows).round() == truth)[hidden].mean() > 0.95
    assert len(machine.curve) == 60 and machine.curve[-1] < machine.curve[0] / 3
    assert machine.transform(rows).shape == (1000, 16)


def test_mixed_units_learn_a_switch_and_the_spread_behind_it():
    rng = np.random.default_rng(0)
    on = rng.integers(2, size=2000)
    machine = RBM(8, binary=[True, False], epochs=150).fit(np.c_[on, 2 * on - 1 + rng.normal(0, 0.2, 2000)])
    assert np.exp(machine.log_variance[1] / 2) == pytest.approx(0.2, abs=0.07)
    energies = machine.free_energy([[1, 1], [0, -1], [0, 1], [1, -1]])
    assert energies[:2].max() + 2 < energies[2:].min()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bad_input_is_named():
    with pytest.raises(ModelError, match="at least one row"):
        RBM().fit([1, 2])
    with pytest.raises(ModelError, match="diverged"):
        RBM(optimizer="sgd").fit(np.random.default_rng(0).normal(0, 1e30, (100, 3)))


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(rbm) == (0, 2)
