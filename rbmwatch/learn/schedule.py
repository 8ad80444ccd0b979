"""When each asset is trained next."""

import math
from typing import NamedTuple

import numpy as np

from rbmwatch.alerts.incidents import open_causes
from rbmwatch.arena import grown
from rbmwatch.clock import DAY, HOUR, MINUTE
from rbmwatch.learn.periods import is_doubtful, patience
from rbmwatch.stream.fleet import Asset, Fleet

_GROWTH = 1.5  # a young asset is retrained each time that its history has grown by this factor
_YOUTH = 4 * DAY
_FIRST_RETRY, _LAST_RETRY = 5.0, HOUR
_PLAN = np.dtype([("rows", "f8"), ("age", "f8"), ("time", "f8"), ("trained_rows", "i8"), ("asked", "?")])


class Due(NamedTuple):
    """Training is due when an asset reaches the first of these."""

    rows: float = math.inf  # usable readings
    age: float = math.inf
    time: float = math.inf  # by the host's clock, provided that something is new or somebody has asked


class Scheduler:
    """Owns the plan of every asset, as one array, so that finding the next job takes no loop."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._plans = np.zeros(0, _PLAN)
        self._planned = -math.inf  # the latest time of the clock by which a plan was made
        self.timetable = fleet.settings.training.timetable()

    def of(self, asset: Asset) -> Due:
        return Due(*self._plans[asset.slot].item()[:3])

    def plan(self, asset: Asset, now: float) -> None:
        record = asset.record
        self._planned = max(self._planned, now)
        if record.wanted:
            wait = min(_FIRST_RETRY * 2 ** min(record.failures - 1, 20), _LAST_RETRY) if record.failures else 0.0
            plan = Due(time=min(record.attempted, now) + wait)
        elif record.model_version is None:
            least = self._fleet.settings.training.min_readings
            plan = Due(rows=max(least, math.ceil(_GROWTH * record.trained_rows)))
        else:
            # Never later than the schedule says from here: the clock or the schedule may have changed.
            due = min(record.due or math.inf, self.timetable.after(now, asset.name))
            self._fleet.update(asset, due=due)
            rows = _GROWTH * record.trained_rows if record.covered < _YOUTH else math.inf
            plan = Due(rows, self._next_age(asset), due)
        self._plans = grown(self._plans, asset.slot + 1)
        self._plans[asset.slot] = (*plan, record.trained_rows, bool(record.wanted))

    def replan(self, now: float) -> None:
        self._planned = now
        self.timetable = self._fleet.settings.training.timetable()
        for asset in self._fleet.assets.values():
            self.plan(asset, now)

    def most_urgent(self, now: float) -> Asset | None:
        """What was asked for, then first models, then the asset with the most that is not learned."""
        if now < self._planned - MINUTE:  # The clock has been set back.
            self.replan(now)
        count = len(self._fleet.slots)
        plans, streams = self._plans[:count], self._fleet.streams[:count]
        timely = (plans["time"] <= now) & (plans["asked"] | (streams["usable"] > plans["trained_rows"]))
        grown_enough = (streams["usable"] >= plans["rows"]) | (streams["age"] >= plans["age"])
        slots = np.flatnonzero((timely | grown_enough) & (streams["id"] > 0))
        if not len(slots):
            return None
        learned = plans["trained_rows"][slots] / np.maximum(streams["usable"][slots], 1)
        return self._fleet.at(slots[np.lexsort((learned, ~plans["asked"][slots]))[0]])

    def _next_age(self, asset: Asset) -> float:
        record, stream = asset.record, self._fleet.stream(asset)
        offset = float(stream["age"] - stream["latest"])  # from a time to an age
        ages = [DAY]
        for alert in filter(open_causes, asset.alerts.values()):
            # Whether it is a small lasting change is settled as soon as it has lasted, not up to a day later.
            ages.append(offset + alert.start + 1.001 * patience(alert, record.covered))
        for _, alert in asset.recent:
            # What a doubtful one has taught, or an idle machine's first run, should count before it can come back.
            first_run = any(cause.sensor in asset.constant for cause in alert.causes)
            if first_run or (alert.causes and is_doubtful(alert) and not alert.causes[0].early):
                ages.append(offset + (alert.end or 0.0) - 1)
        return min((age for age in ages if age > record.trained_age), default=math.inf)
