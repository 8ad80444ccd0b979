"""Anomaly detection for sensor streams with Restricted Boltzmann Machines."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rbmwatch import model as model

if TYPE_CHECKING:
    from rbmwatch.detect import Detector
    from rbmwatch.rbm.rbm import RBM

__all__ = ["RBM", "Detector"]
_HOMES = {"RBM": "rbmwatch.rbm.rbm", "Detector": "rbmwatch.detect"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `rbmwatch --help` does not wait for Numba.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'rbmwatch' has no attribute {name!r}")
