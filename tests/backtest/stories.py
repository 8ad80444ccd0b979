"""Small simulated histories, each with its right outcome. Model-written, with invented values."""

from typing import NamedTuple

import numpy as np
import pandas as pd

START = pd.Timestamp("2025-10-06", tz="UTC")  # a Monday
STORIES = {}


class Story(NamedTuple):
    tell: object
    minutes: int  # between readings
    days: int
    faults: tuple  # (day, hours, sensors): a warning whose first sensor is one of these must open in that span
    lasting: str  # sensors whose fault goes on; any other's warning must close within a day of its span
    spare: int  # other warnings that are forgiven
    spare_days: float  # and how long they may be open in all
    still_open: tuple  # (sensor, severities): an alert on it must be open at the end


def story(*faults, minutes=5, days=28, lasting="", spare=1, spare_days=1.0, still_open=()):
    def add(tell):
        STORIES[tell.__name__] = Story(
            tell, minutes, days, faults, " ".join([lasting, *still_open[:1]]), spare, spare_days, still_open
        )
        return tell

    return add


class World:
    def __init__(self, minutes, days, seed):
        self.minutes, self.random = minutes, np.random.default_rng(seed)
        self.day = np.arange(days * 1440 // minutes) * minutes / 1440
        self.hour = self.day % 1 * 24

    def noise(self, sd):
        return self.random.normal(0, sd, len(self.day))

    def lag(self, values, minutes):
        return (
            pd.Series(values, dtype=float)
            .ewm(alpha=min(self.minutes / minutes, 1), adjust=False)
            .mean()
            .to_numpy()
            .copy()
        )

    def wander(self, minutes):
        kicks = self.noise(np.sqrt(2 * minutes / self.minutes - 1))
        return self.lag(np.r_[0, kicks[1:]], minutes)

    def during(self, day, hours=1e6):
        return (self.day >= day) & (self.day < day + hours / 24)

    def total(self, watts):
        return np.cumsum(watts) * self.minutes / 60_000

    def cycling(self, minutes, duty):
        phase = np.cumsum(self.minutes / minutes * (1 + 0.1 * self.wander(120)))
        return phase % 1 < duty

    def pump(self):
        load = 1 + 0.2 * np.sin(2 * np.pi * self.day) + 0.05 * self.wander(50)
        return {
            "flow": 40 * load + self.noise(0.4),
            "power": 900 * load + self.noise(9),
            "temp": 30 + 15 * load + self.noise(0.2),
        }

    def inverter(self):
        power = 800 * np.sin(np.pi * (self.hour - 6) / 12).clip(0) * (0.7 + 0.2 * self.wander(50)).clip(0.1, 1)
        return {
            "ac_power": power * (1 + self.noise(0.005)),
            "dc_current": power / 30 * (1 + self.noise(0.005)),
            "dc_voltage": 31 - power / 800 + self.noise(0.1),
        }

    def heat_pump(self, minutes=70, at_night=False, colder=0):
        outside = 5 + 3 * np.sin(2 * np.pi * (self.hour - 9) / 24) + 2 * self.wander(3000) - colder
        on = self.cycling(minutes, (0.7 - 0.03 * outside).clip(0.25, 0.92)) & (
            (self.hour >= 6) & (self.hour < 22) | at_night
        )
        return {
            "power": (15 + on * (1350 - 25 * outside + self.noise(20))).round(),
            "compressor": on * 1.0,
            "supply": self.lag(26 + on * (16 - outside / 2), 5).round(1),
            "outside": outside.round(1),
        }


def moved(columns, name, where, add=0.0, times=1.0):
    return columns | {name: np.where(where, columns[name] * times + add, columns[name])}


# Controls


@story()
def healthy(w):
    return w.pump()


@story((20.4, 4, "temp"))
def plain_fault(w):
    return moved(w.pump(), "temp", w.during(20.4, 4), add=5)


# Faults that must not be hidden, learned away, or called resolved


@story((20.4, 6, "flow power temp"), spare=0)
def blockage(w):
    """One cause moves every sensor, and is one warning."""
    now = w.during(20.4, 6)
    return moved(moved(moved(w.pump(), "flow", now, times=0.75), "power", now, times=1.1), "temp", now, add=4)


@story((20.3, 12, "temp"), (20.43, 9, "flow"))
def two_faults_in_one_morning(w):
    return moved(moved(w.pump(), "temp", w.during(20.3, 12), add=8), "flow", w.during(20.43, 9), times=0.6)


@story((12, 4, "temp"), (20.4, 4, "flow"), lasting="temp")
def second_fault(w):
    """Nobody has dealt with the first."""
    return moved(moved(w.pump(), "temp", w.during(12), add=8), "flow", w.during(20.4, 4), times=0.7)


@story((20.4, 4, "temp"), spare=2, spare_days=16)
def fault_after_unit_change(w):
    """A firmware update multiplies a total by ten. One warning for that is fair."""
    c = w.pump()
    return moved(
        moved(c | {"energy": 64 + w.total(c["power"])}, "energy", w.during(12.5), times=10),
        "temp",
        w.during(20.4, 4),
        add=5,
    )


@story((20.4, 12, "flow"), spare=3)
def fault_after_error_codes(w):
    """A register reads 65535 for three readings on three days."""
    c = moved(w.pump(), "flow", w.during(20.4, 12), times=0.7)
    return moved(c, "flow", w.during(2.2, 0.25) | w.during(4.6, 0.25) | w.during(9.3, 0.25), times=0, add=65535)


@story((20.4, 4, "temp"))
def fault_among_spikes(w):
    return moved(
        moved(w.pump(), "temp", w.during(20.4, 4), add=5),
        "temp",
        w.random.random(len(w.day)) < 0.02,
        times=0,
        add=2073.6,
    )


@story((20.4, 4, "ac_power"), spare=2)
def fault_with_codes_at_night(w):
    """A sleeping inverter's registers hold the smallest 32-bit integer."""
    c = moved(w.inverter(), "ac_power", w.during(20.4, 4), times=0.6)
    return {name: np.where((w.hour > 6) & (w.hour < 18), values, -(2**31)) for name, values in c.items()}


@story(spare=2, spare_days=28, still_open=("flow", "info warning"))
def fault_from_the_first_day(w):
    return moved(w.pump(), "flow", w.during(0.98), times=0.5)


@story((12.1, 1, "flow"), (13.1, 1, "flow"), (14.1, 1, "flow"), (17, 4, "flow"), still_open=("flow", "warning"))
def three_nights_then_for_good(w):
    return moved(w.pump(), "flow", w.during(12.1, 1) | w.during(13.1, 1) | w.during(14.1, 1) | w.during(17), times=0)


@story(*((day, 4, "temperature") for day in (10.8, 13.4, 17.55, 21.95, 26.7)))
def freezer_door_five_times(w):
    ajar = sum(w.during(day, 4) for day in (10.8, 13.4, 17.55, 21.95, 26.7))
    return {
        "temperature": (w.lag(np.where(w.cycling(60, 0.4), -23, -16), 30) + w.lag(13 * ajar, 55) + w.noise(0.1)).round(
            1
        )
    }


@story((10, 24 * 12, "temp"), (26.4, 2, "temp"), lasting="temp", spare=17, spare_days=18)
def worse_each_day(w):
    """A daily overheating grows by a fifth each day. Late on it must still be in a warning, new or old."""
    return moved(w.pump(), "temp", w.during(10) & (w.hour >= 9.6) & (w.hour < 11.6), add=1.5 * 1.2 ** (w.day // 1 - 10))


@story((14, 4, "flow"), days=56, still_open=("flow", "warning"))
def gross_fault_for_good(w):
    return moved(w.pump(), "flow", w.during(14), times=0.5)


@story((14, 24, "temp"), days=56, still_open=("temp", "info warning"))
def small_fault_for_good(w):
    return moved(w.pump(), "temp", w.during(14), add=1.5)


@story((14, 24 * 70, "flow"), minutes=15, days=112, spare=3, spare_days=98, still_open=("flow", "warning"))
def slow_wear(w):
    """The flow loses 15% over fourteen weeks."""
    return moved(w.pump(), "flow", w.during(14), times=1 - 0.15 * (w.day - 14) / 98)


@story(minutes=15, days=56, still_open=("flow", "warning"))
def sensor_dies(w):
    return moved(w.pump(), "flow", w.during(10), add=np.nan)


# Faults of timing: every single reading looks normal


@story((18.4, 12, "power compressor supply"), minutes=2, days=21, lasting="power compressor supply")
def short_cycling(w):
    return w.heat_pump(minutes=np.where(w.during(18.4), 12, 70))


@story((18, 5, "power compressor supply"), minutes=2, days=21)
def heating_at_night(w):
    return w.heat_pump(at_night=w.during(18, 5))


@story((17.2, 12, "power"), minutes=1, days=21, lasting="power")
def sump_pump_runs_often(w):
    """Two minutes in every four hours, and then in every twenty minutes."""
    minutes = np.where(w.during(17.2), 20, 240)
    return {
        "power": (w.cycling(minutes, 2 / minutes) * (430 + w.noise(8))).round(),
        "voltage": (231 + w.wander(30)).round(),
    }


@story((20, 24, "power"), minutes=2, days=24, lasting="power")
def fridge_runs_longer(w):
    """It is losing refrigerant: the same power and temperature, for 85% of the time and not 35%."""
    on = w.cycling(50, np.where(w.during(20), 0.85, 0.35))
    return {"power": (1 + on * (78 + w.noise(2))).round(), "voltage": (231 + w.wander(30)).round()}


# Healthy machines


@story()
def lone_glitches(w):
    """A probe reads its power-on value about once a day."""
    return moved(w.pump(), "temp", w.random.random(len(w.day)) < 1 / 288, times=0, add=85)


@story()
def wind_crosses_north(w):
    return w.pump() | {"wind_dir": (315 + 20 * w.wander(250) + w.noise(4)) % 360}


@story(spare=2)
def rain_total(w):
    rain = sum(
        w.during(day, 5) * w.random.poisson(w.random.uniform(0.5, 3), len(w.day))
        for day in (1.3, 5.6, 9.2, 15.8, 19.1, 24.5)
    )
    warmth = np.sin(2 * np.pi * (w.hour - 9) / 24) + 0.3 * w.wander(160)
    return {
        "temperature": 10 + 4 * warmth + w.noise(0.1),
        "humidity": 70 - 12 * warmth + w.noise(1),
        "rain_mm": 94 + 0.4 * np.cumsum(rain),
    }


@story()
def total_dips_at_dusk(w):
    """A sum over three inverters lacks one of them for a quarter of an hour."""
    c = w.inverter()
    return moved(
        c | {"yield_total": 900 + w.total(c["ac_power"])}, "yield_total", (w.hour >= 18) & (w.hour < 18.25), times=2 / 3
    )


@story()
def counter_wraps(w):
    c = w.pump()
    return c | {"pulses": np.cumsum(c["flow"] * 2) // 1 % 65536}


@story(spare_days=2.2)
def idle_at_weekends(w):
    c, works = w.pump(), w.day % 7 < 5
    return {
        "flow": c["flow"] * works,
        "power": np.where(works, c["power"], 12 + w.noise(1)),
        "temp": np.where(works, c["temp"], 18 + w.noise(0.2)),
    }


@story(minutes=10, days=49, spare=3)
def weekly_hot_run(w):
    """Each Sunday night the water is heated to kill germs."""
    hot = (w.day % 7 >= 6.1) & (w.day % 7 < 6.18)
    return moved(moved(w.pump(), "temp", hot, add=15), "power", hot, add=3000)


@story(minutes=2, spare=2)
def washing_machine(w):
    power = np.zeros(len(w.day))
    for day in (2, 5, 6, 9, 12, 13, 17, 19, 20, 23, 26):
        start = day + w.random.uniform(9, 19) / 24
        power += w.during(start, w.random.uniform(0.8, 1.8)) * w.random.uniform(40, 220, len(power))
        power += w.during(start + 0.004, w.random.uniform(0.15, 0.4)) * 1950
    voltage = (231 + w.wander(30)).round()
    return {
        "power": power.round(),
        "current": (power / voltage).round(2),
        "voltage": voltage,
        "energy": (40 + w.total(power)).round(2),
    }


@story(minutes=2, days=21)
def cold_spell(w):
    """It gets nine degrees colder than ever before, and the heat pump works harder, as it should."""
    return w.heat_pump(colder=9 * (w.day - 14).clip(0, 1))


@story()
def clock_is_set_weekly(w):
    """It gains a minute a day."""
    c = w.pump()
    return c | {"energy": w.total(c["power"]), "time": w.day + w.day % 7 / 1440}


@story((16.3, 14, "running"), minutes=3, days=19, lasting="running")
def relay_sticks_on(w):
    return {"running": 1.0 * (w.cycling(45, 0.3) | w.during(16.3)), "voltage": (231 + w.wander(30)).round()}


@story(minutes=2, days=21)
def clocks_go_back(w):
    """The heating's timer follows them, so all of its day comes an hour later."""
    w.hour = (w.hour - w.during(16)) % 24
    return w.heat_pump()


@story((15.4, 6, "power"), days=20, spare=2)
def fault_with_scaled_codes_at_night(w):
    c = moved(w.pump(), "power", w.during(15.4, 6), times=0.7)
    return c | {"power": np.where((w.hour > 5) & (w.hour < 21), c["power"], 6553.5)}


@story(minutes=1, days=16)
def short_runs_are_now_and_then_longer(w):
    longer = sum(w.during(day, 3 / 60) for day in (9.1, 11.3, 13.7))
    return {
        "power": ((w.cycling(240, 2 / 240) | (longer > 0)) * (430 + w.noise(8))).round(),
        "voltage": 231 + w.wander(30),
    }
