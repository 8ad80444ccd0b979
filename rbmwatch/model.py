"""The public name of the error that `Detector` and `RBM` raise."""

from rbmwatch.errors import ModelError

__all__ = ["ModelError"]
