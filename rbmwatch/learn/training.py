"""One training, from an asset's history and alerts to a model and what it found. It runs in the worker."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rbmwatch.alerts.incidents import open_causes, with_causes_ended
from rbmwatch.clock import DAY
from rbmwatch.detect import Label, Model, Period, train, tuning
from rbmwatch.detect.history import masked
from rbmwatch.detect.visible import StandIn
from rbmwatch.errors import ModelError
from rbmwatch.events import Alert
from rbmwatch.learn import drift
from rbmwatch.learn.habits import habits
from rbmwatch.learn.jobs import Drift, Job, Outcome
from rbmwatch.learn.periods import fresh_starts, is_void, of_habits, outlasting, periods, with_marks
from rbmwatch.rows import BACKLOG, OFF, Floats, History, ages


class Material(NamedTuple):
    history: History
    alerts: list[Alert]
    current: Model | None
    stored_model: Callable[[int | None], Model | None]


def retrain(job: Job, material: Material) -> Outcome:
    names = [name for name in job.record.sensors if name not in job.excluded]
    times, values, covered = _window(job, material.history, names)
    if not len(times):
        since = " since its fresh start" if None in fresh_starts(job.record.marks) else ""
        return Outcome("skipped", f"no readings of the running machine are stored{since}")
    now = float(times[-1])
    # Drift that somebody has confirmed as a fault is not learned a second time.
    faulty = {a.sensor for a in material.alerts if a.kind == "drift" and a.verdict == "confirmed" and a.end is None}
    learned = {
        alert.id: keys
        for alert in material.alerts
        if (keys := [c.key for c in outlasting(alert, times, job.record.covered) if c.sensor not in faulty])
    }
    alerts = [
        with_causes_ended(alert, learned[alert.id], now, learned=True) if alert.id in learned else alert
        for alert in material.alerts
        if not is_void(alert, job.record.marks)
    ]
    found = habits(alerts)
    habitual = of_habits([habit for habit, _ in found], float(times[0]), now)
    labels = with_marks([*periods(alerts, now), *habitual], job.record)
    # A model that has learned what it now must not can neither be updated nor stand in for a masked sensor.
    afresh = job.reason.afresh
    try:
        model = train(
            times,
            values,
            names,
            kind=job.model.kind,
            hidden_units=job.model.hidden_units,
            seed=job.model.seed,
            kinds=job.kinds,
            periods=[_whole(period) for period in labels] if afresh else labels,
            previous=None if afresh else material.current,
            stand_ins=list(_stand_ins(job, material, alerts)),
        )
    except ModelError as error:
        return Outcome("skipped", str(error))
    drifts: list[Drift] = []
    familiar = True
    # Looking for drift costs half as much as the training, so each of its spans is looked at once.
    if not job.record.reference_version or job.age // tuning.DRIFT_SPAN != job.record.trained_age // tuning.DRIFT_SPAN:
        days = drift.last_days(times)
        recent = masked(times[days], values[days], names, labels)
        drifts, familiar = _drifts(job, material, model, times[days], recent, names)
    return Outcome(
        "accepted",
        f"trained on {model.rows} readings",
        model=model.to_bytes(),
        covered=covered,
        learned=learned,
        habits=found,
        drifts=drifts,
        new_reference=not familiar or job.record.covered < min(tuning.FIRST_WEEK, job.training.window / 2),
    )


def _window(job: Job, history: History, names: list[str]) -> tuple[Floats, Floats, float]:
    """The readings to learn from, and the time that the asset's history covers."""
    if len(history.times) and (history.values.shape[1] < len(job.record.sensors)):
        history = History.join([history], len(job.record.sensors))
    starts = fresh_starts(job.record.marks)
    usable = ((history.flags & (OFF | BACKLOG)) == 0) & (history.times >= starts.get(None, -np.inf))
    if not usable.all():
        history = history.take(usable)
    for sensor, start in starts.items():
        if sensor is not None:
            history.values[history.times < start, job.record.sensors.index(sensor)] = np.nan
    if not len(history.times):
        return history.times, history.values, 0.0
    age, window = ages(history.times), job.training.window
    # The window is a time, but never so short as to starve a slow asset.
    first = min(np.count_nonzero(age > window), max(len(age) - 4 * job.training.min_readings, 0))
    columns = [job.record.sensors.index(name) for name in names] if job.excluded else slice(len(names))
    return history.times[first:], history.values[first:, columns], max(float(age[0]), min(job.age, window + DAY))


def _stand_ins(job: Job, material: Material, alerts: Sequence[Alert]) -> Iterator[StandIn]:
    """A sensor under alert is filled in by the model that raised the alert. Copies of copies would blur it."""
    for alert in alerts:
        masking = alert.end is None and alert.kind in ("anomaly", "limit")
        earlier = alert.model_version != job.record.model_version
        if masking and earlier and (model := material.stored_model(alert.model_version)):
            yield StandIn(model, [cause.sensor for cause in open_causes(alert)] or [alert.sensor or ""])


def _whole(period: Period) -> Period:
    return period._replace(sensor=None) if period.label is Label.FAULT else period


def _drifts(
    job: Job, material: Material, model: Model, times: Floats, values: Floats, names: Sequence[str]
) -> tuple[list[Drift], bool]:
    """Each sensor against the asset's reference, and against that of its own drift alert.

    Also says whether the asset's reference still knows the conditions.
    """
    default = job.record.reference_version
    own = {a.sensor or "": a.model_version or 0 for a in material.alerts if a.kind == "drift" and a.end is None}
    drifts, familiar = [], False
    for version in sorted({*own.values(), default or 0}):
        if reference := material.stored_model(version):
            # A reference from before another sensor's drift would find that one off.
            later = {sensor for sensor, since in own.items() if since > version}
            comparison = drift.compare(
                reference,
                model,
                job.sensitivity,
                times,
                values,
                names,
                later,
                [sensor for sensor, since in own.items() if since == version],
            )
            mature = reference.last - reference.first >= min(tuning.FIRST_WEEK, job.training.window / 2)
            drifts += [
                Drift(sensor, version, reference.last, mature, departure)
                for sensor, departure in comparison.departures.items()
                if version in (default, own.get(sensor))
            ]
            familiar |= version == default and comparison.familiar
    return drifts, familiar
