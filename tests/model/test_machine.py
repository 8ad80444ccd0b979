"""The kernels of all three kinds against sums over every state of tiny machines."""

import itertools

import numpy as np
import pytest

from rbmwatch import RBM
from rbmwatch.rbm.deep import Layers, directed
from rbmwatch.rbm.fitting import Recipe, _resumed, assemble, fit
from rbmwatch.rbm.machine import KINDS
from rbmwatch.rbm.rbm import logistic
from rbmwatch.rbm.sampling import gibbs

WIDTH, HIDDEN, TOP = 5, 4, 2
H, T = (np.array(list(itertools.product([0.0, 1.0], repeat=n))) for n in (HIDDEN, TOP))


class Tiny:
    """A machine, and the energy of its definition for each of the states in H, with the top layer summed out."""

    def __init__(self, kind, strength=0.6):
        rng = np.random.default_rng(0)
        self.kind, self.mean = kind, rng.normal(size=WIDTH)
        self.transform = np.eye(WIDTH) + rng.normal(0, 0.2, (WIDTH, WIDTH))
        self.b, self.w = rng.normal(size=WIDTH), rng.normal(0, strength, (WIDTH, HIDDEN))
        self.top = top = RBM(TOP, binary=True).start(HIDDEN)
        top.parameters[:] = rng.normal(0, strength, len(top.parameters))
        self.upward = np.vstack([self.w, top.visible_bias - self.b @ self.w])
        if kind == "dbn":
            layers = directed(self.b, self.w, top, self.upward)
        else:
            layers = Layers(self.b, self.w, top.visible_bias)
            layers = layers._replace(upper=np.vstack([top.weights, top.hidden_bias])) if kind == "dbm" else layers
        self.machine = assemble(kind, self.mean, self.transform, layers, self.mean + rng.normal(size=(4, WIDTH)))

    def lower(self, z):
        u = (z - self.mean) @ self.transform
        if self.kind == "dbn":
            return ((u[:, None] - self.b - H @ self.w.T) ** 2).sum(axis=2) / 2 - H @ self.top.visible_bias
        return ((u - self.b) ** 2).sum(axis=1, keepdims=True) / 2 - (u @ self.w + self.top.visible_bias) @ H.T

    def exact(self, z):
        above = np.logaddexp.reduce((H @ self.top.weights + self.top.hidden_bias) @ T.T, axis=1) * (self.kind != "rbm")
        return -np.logaddexp.reduce(above - self.lower(z), axis=1)

    def scored(self, z):
        """The kernel's free energy, with the constant that it leaves out."""
        return self.machine.infer(z).energy + ((self.mean @ self.transform + self.b) ** 2).sum() / 2


def rows(count=50):
    return np.random.default_rng(1).normal(size=(count, WIDTH))


def test_rbm_free_energy_and_gradient_are_exact():
    tiny, z = Tiny("rbm"), rows()
    np.testing.assert_allclose(tiny.scored(z), tiny.exact(z), atol=1e-4)
    slopes = [(tiny.exact(z + step) - tiny.exact(z - step)) / 2e-4 for step in 1e-4 * np.eye(WIDTH)]
    np.testing.assert_allclose(tiny.machine.infer(z).gradient, np.transpose(slopes), atol=1e-3)


@pytest.mark.parametrize(("kind", "strength", "slack"), [("dbm", 0.6, 0.2), ("dbn", 0.2, 0.2)])
def test_variational_free_energy_is_a_close_upper_bound(kind, strength, slack):
    tiny, z = Tiny(kind, strength), rows()
    gap = tiny.scored(z) - tiny.exact(z)
    assert gap.min() > -1e-4 and gap.max() < slack


def test_dbn_bound_is_the_expectation_under_its_recognition_weights():
    tiny, z = Tiny("dbn"), rows()
    q = logistic((z - tiny.mean) @ tiny.transform @ tiny.upward[:-1] + tiny.upward[-1]).astype(float)
    chances = np.where(H, q[:, None], 1 - q[:, None]).prod(axis=2)
    above = np.logaddexp(0, q @ tiny.top.weights + tiny.top.hidden_bias).sum(axis=1)
    expected = (chances * (tiny.lower(z) + np.log(chances))).sum(axis=1) - above
    np.testing.assert_allclose(tiny.scored(z), expected, atol=1e-3)


def test_missing_sensors_of_a_gaussian_machine_get_their_conditional_means():
    tiny, z = Tiny("rbm", strength=0), rows()
    covariance = np.linalg.inv(tiny.transform @ tiny.transform.T)
    mean = tiny.mean + tiny.b @ np.linalg.inv(tiny.transform)
    z[np.random.default_rng(2).random(z.shape) < 0.4] = np.nan
    for row, filled in zip(z, tiny.machine.infer(z).visible, strict=True):
        known = np.isfinite(row)
        weights = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])
        np.testing.assert_allclose(filled, mean + (row - mean)[known] @ weights, atol=1e-3)


def test_missing_units_are_drawn_with_their_conditional_covariance():
    tiny, z = Tiny("rbm", strength=0), np.tile([np.nan, 0.5, np.nan, -1.0, 0.0], (20_000, 1))
    drawn = tiny.machine.infer(z, np.random.default_rng(0).standard_normal(z.shape, np.float32)).visible[:, [0, 2]]
    precision = (tiny.transform @ tiny.transform.T)[np.ix_([0, 2], [0, 2])]
    np.testing.assert_allclose(np.cov(drawn.T), np.linalg.inv(precision), atol=0.04)


def test_resuming_from_a_machine_starts_at_that_machine():
    data = np.repeat(rows(4), 128, axis=0).astype(np.float32) + rows(512).astype(np.float32) / 4
    first = fit(data, Recipe("rbm", 8, 40, 512), np.random.default_rng(0))
    transform, *layers = _resumed(first).parts
    inverse, mean = first.unwhitening[:-1], first.unwhitening[-1]
    again = assemble("rbm", mean, np.linalg.inv(inverse) @ transform, Layers(*layers), data[:16])
    np.testing.assert_allclose(again.weights, first.machine.weights, atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_clamped_gibbs_sampling_draws_from_the_exact_distribution(kind):
    tiny, axis = Tiny(kind), np.linspace(-12, 12, 161)
    clamps = np.array([np.nan, 0.5, np.nan, -1.0, 0.0])
    grid = np.tile(clamps, (len(axis) ** 2, 1))
    grid[:, [0, 2]] = list(itertools.product(axis, axis))
    chances = np.exp(-tiny.exact(grid))
    drawn = gibbs(tiny.machine, 20_000, clamps, np.random.default_rng(0))
    np.testing.assert_allclose(drawn.mean(axis=0), np.average(grid, axis=0, weights=chances), atol=0.04)
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(grid.T, aweights=chances), atol=0.06)
