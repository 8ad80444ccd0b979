"""The figures of a backtest, for one asset or summed over a site."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np

from rbmwatch.backtest.judging import EventOutcome, Judge, Judged, is_gap
from rbmwatch.backtest.run import Backtest
from rbmwatch.clock import DAY, WEEK, spoken
from rbmwatch.events import Alert
from rbmwatch.files import Table
from rbmwatch.rows import Floats, spans


@dataclass
class Summary:
    """Counts and seconds, which can be added up. Rates cover the time from the first model on, less its gaps."""

    readings: int = 0
    models: int = 0
    watched: float = 0.0
    in_alert: float = 0.0
    gaps: int = 0
    gap_time: float = 0.0
    alerts: int = 0
    rated: int = 0  # the alerts that count for a rate: no notes, and none from before the first model
    warnings: int = 0
    needless: int = 0  # of the warnings
    caught: int = 0
    missed: int = 0
    unjudged: int = 0  # events before the first model, or without readings
    faults: int = 0  # the rest are of a column of labels, and count anomaly and limit alerts of any severity
    faults_caught: int = 0
    faulty: int = 0
    faulty_in_alert: int = 0
    normal: int = 0
    normal_in_alert: int = 0

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    def json(self, judged: bool) -> dict[str, Any]:
        """A rate is None where there is nothing to divide by. `judged` says whether any events are known."""
        labelled = self.faulty + self.normal > 0
        return {
            "readings": self.readings,
            "watched": self.watched,
            "alerts": self.alerts,
            "warnings": self.warnings,
            "needless_warnings": self.needless if judged else None,
            "alerts_per_week": _ratio(self.rated * WEEK, self.watched),
            "time_in_alert": _ratio(self.in_alert, self.watched),
            "gaps": self.gaps,
            "gap_time": self.gap_time,
            "events_caught": self.caught if judged else None,
            "events_missed": self.missed if judged else None,
            "faults": self.faults if labelled else None,
            "faults_caught": self.faults_caught if labelled else None,
            "detection_rate": _ratio(self.faulty_in_alert, self.faulty),
            "false_alarm_rate": _ratio(self.normal_in_alert, self.normal),
        }

    def sentences(self, judged: bool, assets: int) -> list[str]:
        lines = [f"Readings: {self.readings}. Models: {self.models}. Alerts: {self.alerts}."]
        if self.watched:
            lines.append(
                f"In the {spoken(self.watched / assets)} after the first model: "
                f"{self.rated * WEEK / self.watched:.2f} alerts a week{' for each asset' * (assets > 1)}, "
                f"{self.in_alert / self.watched:.1%} of the time in alert."
            )
        else:
            lines.append("Nothing was scored, so this is no all-clear.")
        if self.gaps:
            lines.append(f"Gaps in the readings, counted apart: {self.gaps}, of {spoken(self.gap_time)} in all.")
        if judged:
            lines.append(
                f"Known events: {self.caught} caught by a warning, {self.missed} missed"
                + f", {self.unjudged} before the first model or without readings" * bool(self.unjudged)
                + f". Needless warnings: {self.needless} of {self.warnings}."
            )
        if self.faulty:
            lines.append(f"Of labelled readings: detection rate {self.faulty_in_alert / self.faulty:.1%}.")
        if self.normal:
            lines.append(f"False alarm rate {self.normal_in_alert / self.normal:.1%}.")
        return lines


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def gaps_of(result: Backtest) -> Floats:
    """Each from the last reading before the asset went stale, to the next."""
    after = np.unique(result.times.searchsorted([a.start for a in result.alerts.values() if is_gap(a)]))
    after = after[(after > 0) & (after < len(result.times))]
    return np.column_stack([result.times[after - 1], result.times[after]])


def summarise(result: Backtest, judge: Judge, events: Sequence[Judged], table: Table | None = None) -> Summary:
    """With `table`, also against its column of labels."""
    start, gaps = result.first_model, gaps_of(result)
    alerts = [alert for alert in judge.alerts if not alert.is_note]
    steps = np.diff(result.times)
    steps[result.times.searchsorted(gaps[:, 1]) - 1] = 0
    steps[result.times[:-1] < start] = 0
    warnings = {alert.id for alert in alerts if alert.severity == "warning"}
    findings = [event.finding for event in events]
    caught, missed = findings.count(EventOutcome.CAUGHT), findings.count(EventOutcome.MISSED)
    summary = Summary(
        readings=len(result.times),
        models=sum(training.model is not None for training in result.trainings),
        watched=float(steps.sum()),
        in_alert=float(steps[_firing(alerts, result.times[:-1])].sum()),
        gaps=len(gaps),
        gap_time=float(np.diff(gaps).sum()),
        alerts=len(judge.alerts),
        rated=sum(alert.start >= start for alert in alerts),
        warnings=len(warnings),
        needless=len(warnings & judge.needless([event.event for event in events])),
        caught=caught,
        missed=missed,
        unjudged=len(events) - caught - missed,
    )
    if table and table.label:
        times, truth = map(np.concatenate, zip(*((chunk.times, chunk.labels) for chunk in table.chunks()), strict=True))
        times, truth = times[times > start], truth[times > start]
        firing = _firing([alert for alert in alerts if alert.kind in ("anomaly", "limit")], times)
        normal = ~truth & ~judge.early([event.event for event in events], times)
        summary.faults = len(faults := spans(truth))
        summary.faults_caught = sum(bool(firing[first:end].any()) for first, end in faults)
        summary.faulty, summary.faulty_in_alert = int(truth.sum()), int(firing[truth].sum())
        summary.normal, summary.normal_in_alert = int(normal.sum()), int(firing[normal].sum())
    return summary


def _firing(alerts: Iterable[Alert], times: Floats) -> np.ndarray:
    firing = np.zeros(len(times), bool)
    for alert in alerts:
        firing[slice(*times.searchsorted([alert.start, np.inf if alert.end is None else alert.end]))] = True
    return firing


def shortfall(result: Backtest) -> str | None:
    """Why the backtest says little or nothing, and how much more history would mend that."""
    times, least = result.times, result.settings.training.min_readings
    if result.first_model < times[-1]:
        if (missing := times[0] + DAY - times[-1]) > 0:
            return f"Alerts are only info until a day has been learned; warnings need {spoken(missing)} more history."
        return None
    if result.trainings and not result.trainings[-1].version:
        return f"Nothing was scored, since no model could be trained: {result.trainings[-1].detail}."
    more = max(least - len(times), 0) + 1
    pace = f", about {spoken(more * float(np.median(np.diff(times))))} at this pace" if len(times) > 1 else ""
    return f"Nothing was scored: the first model needs {least} readings. Export at least {more} more{pace}."
