"""The arithmetic of single units, in float32 and in a form that the compiler can vectorise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbmwatch.jit import kernel

F32 = NDArray[np.float32]
F64 = NDArray[np.float64]
Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Records = NDArray[Any]

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
_TAYLOR = tuple(np.float32(1 / n) for n in (2, 6, 24, 120))


@kernel(fast=True, allocates=False)
def decay(a: np.float32) -> np.float32:
    """exp(-|a|) to within 3e-6. The C library's exp is a call, which keeps a loop from being vectorised."""
    x = min(abs(a), np.float32(20)) * np.float32(-1 / 32)
    e = ONE + x * (ONE + x * (_TAYLOR[0] + x * (_TAYLOR[1] + x * (_TAYLOR[2] + x * _TAYLOR[3]))))
    e *= e
    e *= e
    e *= e
    e *= e
    return np.float32(e * e)


@kernel(fast=True, allocates=False)
def sigmoid(a: np.float32) -> np.float32:
    e = decay(a)
    return np.float32((ONE if a > 0 else e) / (ONE + e))


@kernel(fast=True, allocates=False)
def activate(inputs: F32) -> np.float32:
    """Replace each input by its sigmoid, and return the sum of their softplus."""
    total = ZERO
    # One logarithm serves a product of 64 factors, each at most 2, which float32 can hold.
    for start in range(0, len(inputs), 64):
        part = inputs[start : start + 64]
        product = ONE
        for j in range(len(part)):
            a = part[j]
            e = decay(a)
            total += HALF * (a + abs(a))  # max(a, 0); a sum with a condition in it is not vectorised
            product *= ONE + e
            part[j] = (ONE if a > 0 else e) / (ONE + e)
        total += np.log(product)
    return total
