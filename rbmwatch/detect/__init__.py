"""What turns a Boltzmann machine into a detector. No I/O, no clock and no global state."""

from rbmwatch.detect.bank import Bank, Excursion, Scores
from rbmwatch.detect.detector import Detector, Result, watch
from rbmwatch.detect.history import Label, Period
from rbmwatch.detect.model import Model
from rbmwatch.detect.sampling import sample
from rbmwatch.detect.training import train

__all__ = [
    "Bank",
    "Detector",
    "Excursion",
    "Label",
    "Model",
    "Period",
    "Result",
    "Scores",
    "sample",
    "train",
    "watch",
]
