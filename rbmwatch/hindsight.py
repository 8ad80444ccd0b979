"""Looking back at stored readings: what the model of that time made of them, and why it did or did not alert."""

import math
from itertools import pairwise

import numpy as np

from rbmwatch.clock import MINUTE, WEEK, spoken
from rbmwatch.config.assets import AssetSettings
from rbmwatch.detect import Model, watch
from rbmwatch.events import Alert
from rbmwatch.records import AssetRecord, ModelRecord
from rbmwatch.rows import BACKLOG, LATE, OFF, History
from rbmwatch.store import Store
from rbmwatch.views import Explanation, Finding, SensorReading

_LEAD_IN = 400  # readings on which the model settles
_NEARBY = 15 * MINUTE  # people remember a time no better than this; or three readings, if those take longer


def models_at_work(store: Store, record: AssetRecord) -> list[tuple[float, ModelRecord]]:
    """Each with about when it took over. Where models are no longer kept, the nearest one stands in."""
    kept = [model for model in store.models(record.id) if model.version <= (record.model_version or 0)]
    since = [
        model.last if model.version == before.version + 1 else (before.last + model.last) / 2
        for before, model in pairwise(kept)
    ]
    return list(zip([-math.inf, *since], kept, strict=False))


def explain(store: Store, record: AssetRecord, settings: AssetSettings, at: float) -> Explanation:
    """Its sentences give times only as distances from `at`, so that they hold in any zone."""
    before = store.readings.between(record.id, -math.inf, math.nextafter(at, math.inf), _LEAD_IN)
    before = before.take(slice(-_LEAD_IN, None))
    steps = np.diff(before.times)
    pace = float(np.quantile(steps, 0.9)) if len(steps) else 0.0
    reach = max(_NEARBY, 3 * pace)
    alerts = [alert for alert in store.alerts(record.id, since=at - WEEK) if alert.kind != "notice"]
    then = [alert for alert in alerts if alert.start <= at <= (math.inf if alert.end is None else alert.end)]
    result = Explanation(record.name, at, alerts=then, silenced=_was_silenced(record, at))
    if len(before.times) and at - before.times[-1] <= max(3 * pace, MINUTE):
        result.reading = float(before.times[-1])
        result.score = _number(round(float(before.scores[-1]), 3))
        _judge_sensors(result, store, record, settings, History.join([before], len(record.sensors)))
    result.finding, result.headline = _finding(result, before)
    nearby = store.readings.between(record.id, at - reach, at + reach)
    result.remarks = [*_of_score(result, nearby), *_of_alerts(result, alerts, reach), *_of_excuses(result, record)]
    return result


def _was_silenced(record: AssetRecord, at: float) -> bool:
    lasting = record.maintenance and record.maintenance[-1][0] <= at < record.silenced_until
    return bool(lasting) or any(start <= at <= end for start, end in record.maintenance)


def _judge_sensors(
    result: Explanation, store: Store, record: AssetRecord, settings: AssetSettings, history: History
) -> None:
    """The sensors of the last of these readings, with the largest part in its score first."""
    observed = history.values[-1]
    expected = shares = np.full(len(observed), np.nan)
    rates: tuple[str, ...] = ()
    left_out: dict[str, str] = {}
    models = [model for since, model in models_at_work(store, record) if since < history.times[-1]]
    if result.score is not None and models and (data := store.model(record.id, models[-1].version)):
        model = Model.from_bytes(data)
        scored = history.take(np.isfinite(history.scores))
        judged = watch(model, scored.times, scored.values, record.sensors)
        rates = tuple(model.rates)
        observed = np.where([name in rates for name in record.sensors], judged.observed[-1], observed)
        expected, shares = judged.expected[-1], judged.contributions[-1]
        result.model_version = models[-1].version
        left_out = {
            name: models[-1].left_out.get(name, "the model of that time did not know it")
            for name in record.sensors
            if name not in models[-1].sensors
        }
    for column, name in enumerate(record.sensors):
        unit = settings.units.get(name, "") + " a second" * (name in rates)
        share = _number(round(float(shares[column]), 3))
        values = _number(observed[column]), _number(expected[column])
        result.sensors.append(SensorReading(name, unit.strip(), *values, share, left_out.get(name)))
    result.sensors.sort(key=lambda sensor: 1.0 if sensor.share is None else -sensor.share)


def _finding(result: Explanation, before: History) -> tuple[Finding, str]:
    if pressing := [alert for alert in result.alerts if not alert.is_note and alert.kind != "stale"]:
        if result.silenced:
            return "silenced", "An alert was open, but the asset was silenced."
        return "alert", "An alert was open." if len(pressing) == 1 else f"{len(pressing)} alerts were open."
    if result.reading is None:
        if not len(before.times):
            return "no_reading", "Nothing is stored from that time or before it."
        gap = spoken(result.at - before.times[-1])
        return "no_reading", f"No reading is stored for that time; the last one is from {gap} earlier."
    if before.flags[-1] & OFF:
        return "off", "The machine counted as off or starting, by its off_when setting, so it was not judged."
    if result.score is None and before.flags[-1] & LATE:
        return "late", "That reading came from a file, or too late to be judged, so it has no score."
    if result.score is None:
        return "learning", "The asset was still learning, so no model judged that reading."
    if result.score > 1:
        return "excused", "The score was past the threshold, yet no alert was open."
    return "normal", "The score was under the threshold, so there was no anomaly to alert on."


def _of_score(result: Explanation, nearby: History) -> list[str]:
    remarks = []
    if result.score is not None and result.reading is not None:
        when = f" at the reading {_distance(result.reading, result.at)}" * (result.at - result.reading >= MINUTE)
        remarks.append(f"The score was {result.score:.2f}{when}; the threshold is 1.")
    if np.isfinite(nearby.scores).any():
        row = int(np.nanargmax(nearby.scores))
        if nearby.scores[row] > max(1.25 * (result.score or 0.0), 0.8):
            remarks.append(f"It reached {nearby.scores[row]:.2f} {_distance(nearby.times[row], result.at)}.")
    flags = nearby.flags[nearby.times == result.reading]
    if (flags & LATE).any() and result.finding != "late":
        remarks.append("The reading came late, or from a file, so no alert could be sent until it arrived.")
    if (flags & BACKLOG).any():
        remarks.append("The reading had waited at the broker and had no time of its own, so it was taken earlier.")
    return remarks


def _of_alerts(result: Explanation, alerts: list[Alert], reach: float) -> list[str]:
    remarks = []
    for alert in result.alerts:
        what = "A note for review" if alert.is_note else f"Alert {alert.id} ({alert.kind}, {alert.severity})"
        remarks.append(f"{what} had opened {_distance(alert.start, result.at)}: {alert.summary}.")
        if alert.silenced:
            remarks.append("It began during a silence, and was not sent.")
        elif alert.severity == "info" and not alert.is_note:
            remarks.append("It was only info, since the asset had not learned a whole day, and info pages nobody.")
    if later := [alert for alert in alerts if 0 < alert.start - result.at <= 4 * reach]:
        first = min(later, key=lambda alert: alert.start)
        remarks.append(f"An alert opened {_distance(first.start, result.at)}: {first.summary}.")
    if ends := [(alert.end, alert) for alert in alerts if alert.end is not None and alert.end < result.at]:
        end, last = max(ends, key=lambda pair: pair[0])
        taught = last.ending in ("accepted", "learned")
        if taught or result.at - end <= reach:
            how = f"as {last.ending}" if last.ending == last.resolution else f"with its {last.ending}"
            remarks.append(f"An alert had closed {_distance(end, result.at)}, {how}: {last.summary}.")
    return remarks


def _of_excuses(result: Explanation, record: AssetRecord) -> list[str]:
    remarks = []
    if result.silenced and result.finding != "silenced":
        remarks.append("The asset was silenced then.")
    if result.finding == "no_reading" and not any(alert.kind == "stale" for alert in result.alerts):
        remarks.append("Old readings are thinned and deleted to save disk, so one may have been judged all the same.")
    habitual = any((result.at - habit.phase) % habit.period <= habit.length for habit in record.habits)
    if result.finding == "excused" and habitual:
        remarks.append("At this time of the day or week the asset has a habit, which counts as normal.")
    if unjudged := [sensor.name for sensor in result.sensors if sensor.left_out]:
        remarks.append(f"The model did not judge {', '.join(unjudged[:10])}{' and others' * (len(unjudged) > 10)}.")
    return remarks


def _distance(time: float, at: float) -> str:
    return (
        "at that moment" if abs(time - at) < 0.5 else f"{spoken(abs(time - at))} {'later' if time > at else 'earlier'}"
    )


def _number(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None
