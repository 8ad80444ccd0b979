"""A backtest's alerts against what is known to have happened."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbmwatch.backtest.run import Backtest
from rbmwatch.clock import rfc3339
from rbmwatch.events import Alert
from rbmwatch.records import Marked
from rbmwatch.rows import Floats


class EventOutcome(StrEnum):
    CAUGHT = "caught"
    MISSED = "missed"
    BEFORE_MODEL = "before the first model"
    NO_READINGS = "no readings"


class Judged(NamedTuple):
    event: Marked
    finding: EventOutcome
    alert: Alert | None  # the warning that caught it, or else any alert that was open meanwhile

    def json(self, asset: str) -> dict[str, Any]:
        catcher = self.alert if self.finding is EventOutcome.CAUGHT else None
        return {
            "asset": asset,
            "start": rfc3339(self.event.start),
            "end": rfc3339(self.event.end),
            "caught": catcher is not None,
            "delay": catcher.start - self.event.start if catcher else None,
            "alert": catcher.id if catcher else None,
            "outcome": self.finding,
            "description": self.event.description,
        }


def is_gap(alert: Alert) -> bool:
    """The whole asset sent nothing. That says how good the file is, and not how good the model."""
    return alert.kind == "stale" and not alert.sensors


class Judge:
    """Owns one asset's alerts but for its gaps, by time of opening."""

    def __init__(self, result: Backtest, lead: float) -> None:
        self._result, self._lead = result, lead
        self.alerts = sorted((a for a in result.alerts.values() if not is_gap(a)), key=lambda alert: alert.start)
        self._starts = np.array([alert.start for alert in self.alerts])
        self._ends = np.array([math.inf if alert.end is None else alert.end for alert in self.alerts])
        self._warnings = np.array([alert.severity == "warning" for alert in self.alerts], bool)
        self._notes = np.array([alert.is_note for alert in self.alerts], bool)

    def judge(self, event: Marked) -> Judged:
        if (catchers := self._warnings & self._timely(event)).any():
            return Judged(event, EventOutcome.CAUGHT, self.alerts[catchers.argmax()])
        times = self._result.times
        if times.searchsorted(event.start - self._lead) == times.searchsorted(event.end, "right"):
            return Judged(event, EventOutcome.NO_READINGS, None)
        if event.end <= self._result.first_model:
            return Judged(event, EventOutcome.BEFORE_MODEL, None)
        others = self._about(event)
        return Judged(event, EventOutcome.MISSED, self.alerts[others.argmax()] if others.any() else None)

    def needless(self, events: Sequence[Marked]) -> set[str]:
        """The ids of the alerts that belong to no event."""
        true = np.zeros(len(self.alerts), bool)
        for event in events:
            true |= self._about(event)
        return {alert.id for alert, is_true in zip(self.alerts, true, strict=True) if not is_true}

    def early(self, events: Sequence[Marked], times: Floats) -> NDArray[np.bool_]:
        """Which of these times lie before an event, in a warning that catches it."""
        ahead = np.zeros(len(times), bool)
        for event in events:
            for i in np.flatnonzero(self._warnings & self._timely(event)):
                ahead[slice(*times.searchsorted([self._starts[i], min(self._ends[i], event.start)]))] = True
        return ahead

    def _timely(self, event: Marked) -> NDArray[np.bool_]:
        return (self._starts >= event.start - self._lead) & (self._starts <= event.end)

    def _about(self, event: Marked) -> NDArray[np.bool_]:
        """A warning that came earlier than the lead, and lasted, was right all the same. A note may last for ever."""
        lasted = (self._starts <= event.end) & (self._ends >= event.start) & ~self._notes
        return np.asarray(self._timely(event) | lasted)
