"""A simulated chiller, on a rig."""

import math
import random

from rbmwatch.clock import DAY, MINUTE
from tests.harness.daemon import START

STEP = 5 * MINUTE
SMALL = 1.2  # of power: past its threshold, but not by several times


class Chiller:
    """Its load follows the day, its condenser the weather, and its power both."""

    def __init__(self, rig):
        self.rig, self.time, self.noise = rig, START, random.Random(0).gauss

    def readings(self, duration, season=lambda day: 0.0, **offsets):
        """An offset is a number, or a function of the day."""
        result = []
        for _ in range(round(duration / STEP)):
            day, noise = (self.time - START) / DAY, self.noise
            outside = 15 + season(day) + 5 * math.sin(2 * math.pi * day) + noise(0, 0.5)
            load = 50 + 20 * math.sin(2 * math.pi * (day - 0.2)) + noise(0, 4)
            reading = {
                "outside": outside,
                "load": load,
                "condenser": outside + 0.1 * load + noise(0, 0.2),
                "power": 0.4 * load + 0.2 * outside + noise(0, 0.3),
                "flow": 0.1 * load + noise(0, 0.05),
            }
            for name, offset in offsets.items():
                reading[name] += offset(day) if callable(offset) else offset
            result.append({"time": self.time, **reading})
            self.time += STEP
        return result

    def run(self, duration, train=True, **changes):
        self.rig.live(self.readings(duration, **changes), batch=12, train=train)


def closed(rig):
    return [alert for alert in rig.alerts if alert.end is not None]


def standing(rig):
    return [(alert.kind, alert.severity, alert.sensor) for alert in rig.asset().alerts.values()]
