"""The figures of a backtest."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rbmwatch.backtest.run import Backtest
from rbmwatch.clock import WEEK, spoken
from rbmwatch.rows import Floats, spans


@dataclass(frozen=True)
class Summary:
    """Rates cover the time from the first model on. They are None where there is nothing to divide by."""

    readings: int
    watched: float  # seconds
    alerts_per_week: float | None
    time_in_alert: float | None
    faults: int | None = None  # the rest need labels, and count anomaly and limit alerts
    faults_caught: int | None = None
    detection_rate: float | None = None
    false_alarm_rate: float | None = None


def summarise(result: Backtest, label_times: Floats, labels: NDArray[np.bool_] | None) -> Summary:
    last = float(result.times.max())
    start = next((training.time for training in result.trainings if training.version), last)
    watched, alerts = last - start, [alert for alert in result.alerts.values() if not alert.is_note]
    in_alert, reached = 0.0, start
    for alert in sorted(alerts, key=lambda alert: alert.start):
        end = last if alert.end is None else alert.end
        in_alert += max(end - max(alert.start, reached), 0.0)
        reached = max(reached, end)
    per_week = sum(alert.start >= start for alert in alerts) * WEEK / watched if watched else None
    summary = Summary(len(result.times), watched, per_week, in_alert / watched if watched else None)
    if labels is None:
        return summary
    times, truth = label_times[label_times > start], labels[label_times > start]
    firing = np.zeros(len(times), bool)
    for alert in alerts:
        if alert.kind in ("anomaly", "limit"):
            firing[slice(*np.searchsorted(times, [alert.start, np.inf if alert.end is None else alert.end]))] = True
    faults = spans(truth)
    return replace(
        summary,
        faults=len(faults),
        faults_caught=sum(bool(firing[first:end].any()) for first, end in faults),
        detection_rate=float(firing[truth].mean()) if truth.any() else None,
        false_alarm_rate=float(firing[~truth].mean()) if not truth.all() else None,
    )


def sentences(result: Backtest, summary: Summary) -> list[str]:
    models = sum(training.model is not None for training in result.trainings)
    lines = [f"Readings: {summary.readings}. Models: {models}. Alerts: {len(result.alerts)}."]
    if summary.alerts_per_week is not None:
        lines.append(
            f"In the {spoken(summary.watched)} after the first model: {summary.alerts_per_week:.2f} alerts a week, "
            f"{summary.time_in_alert:.1%} of the time in alert."
        )
    if summary.detection_rate is not None:
        lines.append(
            f"Caught {summary.faults_caught} of {summary.faults} faults; detection rate {summary.detection_rate:.1%}."
        )
    if summary.false_alarm_rate is not None:
        lines.append(f"False alarm rate {summary.false_alarm_rate:.1%}.")
    return lines
