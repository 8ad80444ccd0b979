"""A trained Boltzmann machine of any kind, as the detector sees it, and the kernels that infer with it.

With the whitening folded into the weights, every kind has the visible energy z P z / 2 - z (l + U h) over its
visible units z. The kinds differ only in how they infer the first hidden layer h.
"""

from typing import NamedTuple

import numpy as np

from rbmwatch.jit import kernel
from rbmwatch.rbm.units import F32, F64, HALF, ZERO, Ints, activate

KINDS = ("rbm", "dbn", "dbm")
RBM_KIND, DBN_KIND, DBM_KIND = range(3)
MEAN_FIELD_STEPS = 6
FILL_STEPS = 3


class Shape(NamedTuple):
    kind: int
    width: int
    hidden: int
    top: int  # units in the second hidden layer
    examples: int

    def layout(self) -> dict[str, tuple[int, int]]:
        """The matrices of a machine, in the order in which they are stored."""
        belief = self.kind == DBN_KIND
        return {
            "visible": (self.width + 1, self.width + self.hidden),  # [[P, U], [l, hidden bias]]
            "examples": (self.examples, self.width),  # training rows, from which inference and sampling start
            "upper": (self.hidden + 1, self.top),  # weights to the second layer, then its bias
            "recognition": ((self.width + 1) * belief, self.hidden),  # a DBN's upward weights, then their bias
            "overlap": (self.hidden * belief, self.hidden),  # how a DBN's hidden units explain each other away
        }

    def size(self) -> int:
        return sum(rows * columns for rows, columns in self.layout().values())

    def scratch(self) -> int:
        """Floats that `infer` works in."""
        return self.width * (self.width + 1) + 3 * self.hidden + 2 * self.top


class Machine(NamedTuple):
    shape: Shape
    weights: F32

    def parts(self) -> dict[str, F32]:
        """Views of the weights, by the names in `Shape.layout`."""
        parts, start = {}, 0
        for name, (rows, columns) in self.shape.layout().items():
            parts[name] = self.weights[start : start + rows * columns].reshape(rows, columns)
            start += rows * columns
        return parts

    def precisions(self) -> F32:
        """The diagonal of P."""
        return self.weights[:: self.shape.width + self.shape.hidden + 1][: self.shape.width]

    def infer(self, rows: F32 | F64, noise: F32 | None = None) -> "Inference":
        """NaN marks a missing unit. It gets its conditional mean, or with unit `noise` a draw around that."""
        visible = np.array(rows, np.float32, order="C")
        result = Inference(np.empty(len(visible), np.float32), np.empty_like(visible), visible)
        work, absent = np.empty(self.shape.scratch(), np.float32), np.empty(self.shape.width, np.int64)
        _infer_rows(self.shape, self.weights, *result, np.zeros_like(visible) if noise is None else noise, work, absent)
        return result


class Inference(NamedTuple):
    energy: F32
    gradient: F32
    visible: F32


@kernel(fast=True, allocates=False)
def dot(left: F32, right: F32) -> np.float32:
    total = ZERO
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@kernel(inline=True, allocates=False)
def four_rows(matrix: F32, stride: int) -> tuple[F32, F32, F32, F32]:
    return matrix, matrix[stride:], matrix[2 * stride :], matrix[3 * stride :]


@kernel(fast=True, allocates=False)
def affine(vector: F32, matrix: F32, stride: int, out: F32) -> None:
    """out = vector @ matrix[:-1] + matrix[-1], for a flat matrix whose rows start `stride` apart."""
    bias = matrix[len(vector) * stride :]
    for j in range(len(out)):
        out[j] = bias[j]
    # Four rows a pass, because loading and storing `out` is most of the cost.
    whole = len(vector) // 4 * 4
    for i in range(0, whole, 4):
        a, b, c, d = four_rows(matrix[i * stride :], stride)
        p, q, r, s = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        for j in range(len(out)):
            out[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for i in range(whole, len(vector)):
        a, p = matrix[i * stride :], vector[i]
        for j in range(len(out)):
            out[j] += p * a[j]


@kernel(fast=True, allocates=False)
def entropy(inputs: F32, probabilities: F32) -> np.float32:
    """Set the probabilities of binary units from their inputs, and return their entropy."""
    for j in range(len(inputs)):
        probabilities[j] = inputs[j]
    return np.float32(activate(probabilities) - dot(inputs, probabilities))


@kernel(fast=True, allocates=False)
def infer_deep(shape: Shape, weights: F32, z: F32, h: F32, work: F32) -> np.float32:
    """Replace the hidden inputs `h` by probabilities, and return the hidden part of the variational free energy."""
    width, hidden, top = shape.width, shape.hidden, shape.top
    upper = weights[(width + 1) * (width + hidden) + shape.examples * width :]
    below, inputs = work[:hidden], work[hidden : 2 * hidden]
    top_inputs, top_units = work[2 * hidden : 2 * hidden + top], work[2 * hidden + top : 2 * (hidden + top)]
    for j in range(hidden):
        below[j] = inputs[j] = h[j]
    energy = ZERO
    if shape.kind == DBN_KIND:
        recognition = upper[(hidden + 1) * top :]
        overlap = recognition[(width + 1) * hidden :]
        affine(z, recognition, hidden, inputs)
        energy -= entropy(inputs, h)
        for j in range(hidden):
            energy += HALF * h[j] * dot(h, overlap[j * hidden :])
    else:
        for _ in range(MEAN_FIELD_STEPS):
            entropy(inputs, h)
            affine(h, upper, top, top_inputs)
            entropy(top_inputs, top_units)
            for j in range(hidden):
                inputs[j] = below[j] + dot(top_units, upper[j * top :])
        energy -= entropy(inputs, h)
    affine(h, upper, top, top_units)
    return np.float32(energy - dot(below, h) - activate(top_units))


@kernel(fast=True, allocates=False)
def free_energy(shape: Shape, weights: F32, z: F32, gradient: F32, work: F32) -> np.float32:
    """The free energy of `z`. `gradient` gets P z - l - U h: for an RBM, the free energy's gradient."""
    width, stride = shape.width, shape.width + shape.hidden
    h, linear = work[width:stride], weights[width * stride :]
    affine(z, weights, stride, work[:stride])  # P z + l, then the hidden units' inputs
    energy = -activate(h) if shape.kind == RBM_KIND else infer_deep(shape, weights, z, h, work[stride:])
    for i in range(width):
        energy += z[i] * HALF * (work[i] - np.float32(3) * linear[i])
        gradient[i] = work[i] - np.float32(2) * linear[i]
    whole, coupling = width // 4 * 4, weights[width:]
    for i in range(0, whole, 4):
        a, b, c, d = four_rows(coupling[i * stride :], stride)
        p = q = r = s = ZERO
        for j in range(len(h)):
            p, q, r, s = p + a[j] * h[j], q + b[j] * h[j], r + c[j] * h[j], s + d[j] * h[j]
        gradient[i], gradient[i + 1], gradient[i + 2], gradient[i + 3] = (
            gradient[i] - p,
            gradient[i + 1] - q,
            gradient[i + 2] - r,
            gradient[i + 3] - s,
        )
    for i in range(whole, width):
        gradient[i] -= dot(h, coupling[i * stride :])
    return np.float32(energy)


@kernel(fast=True, allocates=False)
def _nearest_example(shape: Shape, weights: F32, z: F32) -> int:
    """Where in the weights the example starts that is nearest to the units that are present."""
    width = shape.width
    first = (width + 1) * (width + shape.hidden)
    nearest, least = first, np.float32(np.inf)
    for start in range(first, first + shape.examples * width, width):
        example, distance = weights[start:], ZERO
        for i in range(width):
            distance += (z[i] - example[i]) * (z[i] - example[i]) if z[i] == z[i] else ZERO
        if distance < least:
            nearest, least = start, distance
    return nearest


@kernel(fast=True, allocates=False)
def _eliminate(shape: Shape, weights: F32, absent: Ints, factor: F32) -> None:
    """Give `factor` one row of a Cholesky factor of P for each absent unit."""
    width, stride = shape.width, shape.width + shape.hidden
    for k in range(len(absent)):
        unit, row = absent[k], factor[k * width : (k + 1) * width]
        source = weights[unit * stride :]
        for i in range(width):
            row[i] = source[i]
        for earlier in range(k):
            other = factor[earlier * width :]
            times = other[unit]
            for i in range(width):
                row[i] -= times * other[i]
        row[unit] = max(row[unit], np.float32(1e-5) * source[unit])
        shrink = np.float32(1) / np.sqrt(row[unit])
        for i in range(width):
            row[i] *= shrink


@kernel(fast=True, allocates=False)
def _solve_lower(vector: F32, absent: Ints, factor: F32) -> None:
    width = len(vector)
    for k in range(len(absent)):
        for earlier in range(k):
            vector[absent[k]] -= factor[earlier * width + absent[k]] * vector[absent[earlier]]
        vector[absent[k]] /= factor[k * width + absent[k]]


@kernel(fast=True, allocates=False)
def _descend(z: F32, vector: F32, absent: Ints, factor: F32) -> None:
    """Solve with the upper factor, and take the result off the absent units."""
    width = len(z)
    for k in range(len(absent) - 1, -1, -1):
        for later in range(k + 1, len(absent)):
            vector[absent[k]] -= factor[k * width + absent[later]] * vector[absent[later]]
        vector[absent[k]] /= factor[k * width + absent[k]]
        z[absent[k]] -= vector[absent[k]]


@kernel(fast=True, allocates=False)
def infer(shape: Shape, weights: F32, z: F32, gradient: F32, work: F32, absent: Ints) -> tuple[np.float32, int]:
    """The free energy of `z`, and how many of its units are missing.

    z: visible units. Those that are NaN are moved to their mean given the others and the hidden units.
    gradient: gets the free energy's gradient.
    work: `Shape.scratch` floats. Afterwards `marginal_precision` reads them.
    absent: gets the places of the missing units.
    """
    missing, rest = 0, work[shape.width * shape.width :]
    for i in range(shape.width):
        if z[i] != z[i]:
            absent[missing] = i
            missing += 1
    if missing:
        example = _nearest_example(shape, weights, z)
        for unit in absent[:missing]:
            z[unit] = weights[example + unit]
        _eliminate(shape, weights, absent[:missing], work)
        for _ in range(FILL_STEPS):
            free_energy(shape, weights, z, gradient, rest)
            _solve_lower(gradient, absent[:missing], work)
            _descend(z, gradient, absent[:missing], work)
    energy = free_energy(shape, weights, z, gradient, rest)
    # What the missing units still have to go is taken out of the others' gradient, where it would look like a fault.
    for k in range(missing):
        row = work[k * shape.width :]
        left = gradient[absent[k]] / row[absent[k]]
        for i in range(shape.width):
            gradient[i] -= left * row[i]
    return energy, missing


@kernel(fast=True, inline=True, allocates=False)
def marginal_precision(shape: Shape, weights: F32, work: F32, missing: int, i: int, j: int) -> np.float32:
    """P[i, j] among the units that were present at the last `infer`."""
    entry = weights[i * (shape.width + shape.hidden) + j]
    for k in range(missing):
        entry -= work[k * shape.width + i] * work[k * shape.width + j]
    return np.float32(entry)


@kernel(allocates=False)
def _infer_rows(
    shape: Shape, weights: F32, energies: F32, gradients: F32, rows: F32, noise: F32, work: F32, absent: Ints
) -> None:
    for n in range(len(rows)):
        energies[n], missing = infer(shape, weights, rows[n], gradients[n], work, absent)
        _descend(rows[n], noise[n], absent[:missing], work)
