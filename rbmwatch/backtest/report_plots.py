"""The numbers behind a report's charts: one more pass over the table, into a bounded number of points."""

from typing import Any

import numpy as np

from rbmwatch.backtest.readings import assembled
from rbmwatch.backtest.run import Backtest
from rbmwatch.clock import DAY
from rbmwatch.detect import Model
from rbmwatch.detect.expectations import expectations
from rbmwatch.events import Alert
from rbmwatch.files import Table
from rbmwatch.rows import Floats, History, spans
from rbmwatch.web.plots import Plot

MOST_INCIDENTS = 40
_MOST_SENSORS = 3
_LEAST_SHARE = 0.1  # below it, a sensor's expected value has mostly been pulled away by the one at fault
_POINTS, _INCIDENT_POINTS = 1000, 200
_MARGIN_ROWS = 60  # on either side of an alert, to show what was usual
_DRIFT_SPAN = 30 * DAY
_PIECE = 100_000


def charted(alert: Alert) -> bool:
    return bool(alert.sensors) and alert.kind != "notice"


def plots(result: Backtest, table: Table, model: Model | None) -> dict[str, Any]:
    order = np.argsort(result.times, kind="stable")
    times, scores = result.times[order], result.scores[order].astype(np.float32)
    overview = Plot(times[0], max(times[-1], times[0] + 1), [], _POINTS)
    for row in range(0, len(times), _PIECE):
        own = times[row : row + _PIECE]
        nothing = np.empty((len(own), 0))
        overview.add(History.plain(own, nothing)._replace(scores=scores[row : row + _PIECE]), nothing)

    sensors, pages = assembled(table, result.asset, result.settings)
    rates, units = model.rates if model else (), result.settings.of(result.asset).units
    models = [(training.time, training.model) for training in result.trainings if training.model]
    alerts = list(result.alerts.values())
    ends = {alert.id: overview.end if alert.end is None else alert.end for alert in alerts}
    gravest = sorted(filter(charted, alerts), key=lambda a: (a.severity != "warning", a.start - ends[a.id]))
    incidents = {alert.id: _incident(alert, ends[alert.id], times, sensors) for alert in gravest[:MOST_INCIDENTS]}
    for page, expected in expectations(pages if incidents else (), sensors, models, rates):
        page = page._replace(scores=scores[np.searchsorted(times, page.times).clip(max=len(times) - 1)])
        for plot in incidents.values():
            plot.add(page, expected)

    firing = [alert for alert in alerts if alert.kind != "stale" and not alert.is_note]
    shaded = [
        {"start": start, "end": end, "severity": severity}
        for severity in ("info", "warning")
        for start, end in _merged([(a.start, ends[a.id]) for a in firing if a.severity == severity], overview)
    ]
    return {
        "overview": overview.json(),
        "incidents": {key: plot.json() for key, plot in incidents.items()},
        "sensors": [{"name": name, "unit": units.get(name, ""), "rate": name in rates} for name in sensors],
        "alerts": shaded,
        "labelled": [{"start": start, "end": end} for start, end in _merged(_labelled(table), overview)],
        "trained": [time for time, _ in models[:: len(models) // _POINTS + 1]],
        "curve": [float(f"{error:.5g}") for error in model.curve] if model else [],
    }


def _incident(alert: Alert, end: float, times: Floats, sensors: list[str]) -> Plot:
    first, last = np.clip(
        np.searchsorted(times, [alert.start, end]) + np.array([-1, 1]) * _MARGIN_ROWS, 0, len(times) - 1
    )
    margin = _DRIFT_SPAN if alert.kind == "drift" else (end - alert.start) / 2
    start = max(min(times[first], alert.start - margin), times[0])
    stop = max(min(max(times[last], end + margin), times[-1]), start + 1)
    named = alert.present.sensors if alert.end is None else alert.sensors
    blamed = [*named[:1], *(other for other in named[1:] if other.share >= _LEAST_SHARE)]
    columns = [sensors.index(sensor.name) for sensor in blamed if sensor.name in sensors]
    return Plot(start, stop, columns[:_MOST_SENSORS], _INCIDENT_POINTS)


def _labelled(table: Table) -> list[tuple[float, float]]:
    found: list[tuple[float, float]] = []
    open_before = False
    for chunk in table.chunks() if table.label else ():
        assert chunk.labels is not None
        for first, end in spans(chunk.labels):
            start = found.pop()[0] if open_before and not first else float(chunk.times[first])
            found.append((start, float(chunk.times[end - 1])))
        open_before = bool(chunk.labels[-1])
    return found


def _merged(periods: list[tuple[float, float]], overview: Plot) -> list[tuple[float, float]]:
    """Spans as they are, unless there are more than a chart has points: then those that would touch are joined."""
    near = (overview.end - overview.start) / _POINTS if len(periods) > _POINTS else 0.0
    merged: list[tuple[float, float]] = []
    for start, end in sorted(periods):
        if merged and start - merged[-1][1] <= near:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
