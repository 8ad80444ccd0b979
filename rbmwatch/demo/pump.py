"""A simulated centrifugal pump that works at three speeds."""

import random

MODES = (900.0, 1200.0, 1450.0)
_RATED = 1450.0


class Pump:
    """By the affinity laws, flow follows the speed, pressure its square and power its cube."""

    def __init__(self, seed: int = 0, dwell: int = 40) -> None:
        self._random = random.Random(seed)
        self._dwell = dwell
        self._count, self._setpoint = 0, MODES[0]

    def read(self, clogged: bool = False) -> dict[str, float]:
        """One reading. A clog takes some flow away, yet leaves every sensor inside the range that it usually covers."""
        if self._count % self._dwell == 0:
            self._setpoint = MODES[self._count // self._dwell % len(MODES)]
        self._count += 1
        noise = self._random.gauss
        speed = (MODES[1] if clogged else self._setpoint) + noise(0, 8)
        load = speed / _RATED
        return {
            "speed": round(speed, 1),
            "flow": round(38.5 * load * (0.88 if clogged else 1.0) + noise(0, 0.25), 2),
            "pressure": round(4.2 * load**2 + noise(0, 0.03), 3),
            "current": round(2.0 + 9.5 * load**3 + noise(0, 0.08), 2),
            "vibration": round(0.8 + 1.9 * load + noise(0, 0.09), 2),
            "temperature": round(38 + 6 * load + noise(0, 0.4), 1),
        }
