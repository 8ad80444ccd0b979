"""What the machine makes of one reading: each sensor's residual and innovation, and the reading's own error.

The visible units are the sensors' levels, then their changes (in all but very wide models), then the clock's. The
changes and the clock only condition the levels, as in a conditional RBM (Taylor, Hinton and Roweis 2007). A sensor's
residual is given the other sensors alone, and its innovation given its own recent past too.
"""

from typing import Any, NamedTuple

import numpy as np

from rbmwatch.detect.inputs import CELL
from rbmwatch.jit import kernel
from rbmwatch.rbm.machine import Machine, Shape, dot, infer, marginal_precision
from rbmwatch.rbm.units import F32, F64, ONE, ZERO, Ints, Records

EVERY = -1
_LEAST_LEFT = np.float32(1e-5)  # of a precision, when missing units have been taken out of it


class Network(NamedTuple):
    shape: Shape
    clock: int  # the last so many visible units
    weights: F32
    covariance: F32  # of the other visible units, given the hidden ones and the clock


class Workspace(NamedTuple):
    visible: F32
    gradient: F32
    floats: F32
    absent: Ints

    @classmethod
    def of(cls, width: int, floats: int) -> "Workspace":
        visible, gradient = np.zeros((2, width), np.float32)
        return cls(visible, gradient, np.zeros(floats, np.float32), np.zeros(width, np.int64))


def network(machine: Machine, clock: int) -> Network:
    units = machine.shape.width - clock
    precision = machine.parts()["visible"][:units, :units].astype(np.float64)
    covariance = np.linalg.inv(precision).astype(np.float32).ravel()
    return Network(machine.shape, clock, np.array(machine.weights), covariance)


@kernel(fast=True, allocates=False)
def _judge(net: Network, work: Workspace, missing: int, i: int, sensors: int, profile: Any, cell: Any) -> np.float32:
    """Fill in the cell of sensor `i` from the gradient. Returns its own part of the reconstruction error."""
    shape, gradient = net.shape, work.gradient
    whole = net.weights[i * (shape.width + shape.hidden + 1)]
    level = max(marginal_precision(shape, net.weights, work.floats, missing, i, i), _LEAST_LEFT * whole)
    ratio = np.float32(profile.scale / profile.change_scale)
    cell.lost = ONE - level / whole
    pull, precision, own_error = gradient[i], level, ZERO
    cell.innovation, cell.jump = cell.change, cell.change / ratio
    if shape.width - net.clock > sensors and cell.change == cell.change:
        j = sensors + i
        least = _LEAST_LEFT * net.weights[j * (shape.width + shape.hidden + 1)]
        cross = marginal_precision(shape, net.weights, work.floats, missing, i, j)
        change = max(marginal_precision(shape, net.weights, work.floats, missing, j, j), least)
        # With its past held, a move of the sensor moves its level and its change together.
        along = max(level + ratio * (cross + cross + ratio * change), _LEAST_LEFT * whole)
        cell.jump = (gradient[i] + ratio * gradient[j]) / along
        cell.innovation = cell.jump * np.sqrt(along)
        # Its own change is integrated out of its residual, which would otherwise echo each jump.
        pull -= cross / change * gradient[j]
        precision = max(level - cross * cross / change, _LEAST_LEFT * whole)
        own_error = gradient[j] * gradient[j] / change
    cell.miss, cell.residual = pull / precision, pull / np.sqrt(precision)
    return np.float32(own_error + cell.residual * cell.residual)


@kernel(fast=True, allocates=False)
def reconstruct(net: Network, work: Workspace, profiles: Records, cells: Records, only: int) -> tuple[float, float]:
    """The free energy and the reconstruction error of a reading, without its masked sensors.

    work: `visible` already ends in the clock's units.
    only: a masked sensor to reveal, whose residuals alone are then filled in; or EVERY.
    """
    sensors, units = len(profiles), net.shape.width - net.clock
    visible, gradient = work.visible[: net.shape.width], work.gradient[: net.shape.width]
    for i in range(sensors):
        cell = cells[i]
        hidden = cell.z != cell.z or (cell.masked and i != only)
        visible[i] = np.nan if hidden else cell.z
        if units > sensors:
            visible[sensors + i] = np.nan if hidden else cell.change
    energy, missing = infer(net.shape, net.weights, visible, gradient, work.floats, work.absent)
    if only != EVERY:
        _judge(net, work, missing, only, sensors, profiles[only], cells[only])
        return float(energy), 0.0
    error = ZERO
    for i in range(units):
        error += gradient[i] * dot(gradient[:units], net.covariance[i * units :])
    error = max(error, ZERO)
    for i in range(sensors):
        cell = cells[i]
        if cell.z != cell.z or cell.masked:
            cell.mean, cell.others = visible[i], error
        else:
            cell.others = max(error - _judge(net, work, missing, i, sensors, profiles[i], cell), ZERO)
            cell.mean = cell.z - cell.miss
    return float(energy), float(error)


@kernel(allocates=False)
def _measure(
    net: Network, work: Workspace, profiles: Records, rows: F32, cells: Records, sizes: F64, whole: F64
) -> None:
    sensors, units = len(profiles), net.shape.width - net.clock
    for n in range(len(rows)):
        for i in range(sensors):
            cells[i].z = rows[n, i]
            cells[i].change = rows[n, sensors + i] if units > sensors else ONE
        for i in range(units, net.shape.width):
            work.visible[i] = rows[n, i]
        whole[0, n], whole[1, n] = reconstruct(net, work, profiles, cells, EVERY)
        for i in range(sensors):
            sizes[0, i, n], sizes[1, i, n], sizes[2, i, n] = cells[i].residual, cells[i].innovation, cells[i].others


def measure(machine: Machine, clock: int, profiles: Records, rows: F32) -> tuple[float, float]:
    """Note in the profiles what is usual in these complete rows. Returns their usual free energy and error."""
    sizes, whole = np.empty((3, len(profiles), len(rows))), np.empty((2, len(rows)))
    work = Workspace.of(machine.shape.width, machine.shape.scratch())
    _measure(network(machine, clock), work, profiles, rows, np.zeros(len(profiles), CELL), sizes, whole)
    # A sensor that has never been off its conditional mean would otherwise have no scale.
    profiles["usual_residual"], profiles["usual_innovation"] = np.sqrt((sizes[:2] ** 2).mean(axis=2) + 0.2**2)
    rounding = profiles["resolution"] / np.sqrt(12) * np.sqrt(machine.precisions()[: len(profiles)])
    for name in ("usual_residual", "usual_innovation"):
        profiles[name] = np.maximum(profiles[name], rounding)
    middle = len(rows) // 2
    profiles["usual_others"] = np.partition(sizes[2], middle)[:, middle]
    energy, error = np.partition(whole, middle)[:, middle]
    return float(energy), float(error)
