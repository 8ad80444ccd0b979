"""The kinds of sensor and of control chart. Models and alerts store their numbers, so those are fixed."""

from enum import IntEnum


class SensorKind(IntEnum):
    LEVEL = 0  # an ordinary measurement
    TOTAL = 1  # judged by how fast it rises
    DIRECTION = 2  # in degrees; 359 is next to 0
    SWITCH = 3  # goes on and off, whether it says 1 or 1,350 W; its timing is judged too
    STATE = 4  # takes a few fixed values

    @property
    def word(self) -> str:
        return self.name.lower()

    @property
    def quantity(self) -> "SensorKind":
        """What is judged of the value. Switches and states are read as levels are."""
        return self if self in (SensorKind.TOTAL, SensorKind.DIRECTION) else SensorKind.LEVEL


class Chart(IntEnum):
    """detect/tuning.py says what each watches. They come in groups, which the code tells apart by their order."""

    # Of residuals
    SHIFT = 0
    CREEP = 1
    STEP = 2
    ERROR = 3
    ENERGY = 4
    # Of jitter
    NOISE = 5
    # Of timing
    STARTS = 6
    RUN = 7
    DUTY = 8
    # Of a dead sensor
    FROZEN = 9
    CODES = 10
