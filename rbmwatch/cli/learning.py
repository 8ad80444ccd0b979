"""Training on a file and scoring one, through the daemon's own assembly and kernels."""

import re
import sys
import time
from collections.abc import Sequence

import numpy as np

from rbmwatch.backtest.readings import assembled
from rbmwatch.cli.output import progress, remark, say
from rbmwatch.cli.tables import labels_of
from rbmwatch.clock import spoken
from rbmwatch.commands import Parcel
from rbmwatch.config.settings import Settings
from rbmwatch.detect import Bank, Model, train
from rbmwatch.detect.sensors import survey
from rbmwatch.errors import UserError
from rbmwatch.events import Alert, new_alert_id
from rbmwatch.files import Table, write_csv
from rbmwatch.learn.lifecycle import model_record
from rbmwatch.records import AssetRecord
from rbmwatch.rows import DEVICE_TIME, OFF, History, ages, spans
from rbmwatch.store.readings import pack
from rbmwatch.terms import SensorKind

_SURVEYED_VALUES = 1_000_000


def learn(table: Table, name: str, settings: Settings, keep_history: bool, known: Sequence[str] = ()) -> Parcel:
    """Train on all of a table but its labelled faults, and say what was used."""
    sensors, pages = assembled(table, name, settings)
    sensors = _respelled(sensors, known)
    history = History.join(list(pages), len(sensors))
    running = (history.flags & OFF) == 0
    usable = running.copy()
    faults = _faults(table, name)
    for fault in faults:
        usable &= (history.times < fault.start) | (history.times > (fault.end or fault.start))
    with progress("Training") as advance:
        model = train(
            history.times[usable],
            history.values if usable.all() else history.values[usable],
            sensors,
            kind=settings.model.kind,
            hidden_units=settings.model.hidden_units,
            seed=settings.model.seed,
            kinds=settings.of(name).given_kinds(sensors),
            progress=advance,
        )
    covered = float(ages(history.times[running])[0])
    say(
        f"Trained on {model.rows} readings of {len(model.sensors)} sensors"
        + (f", spanning {spoken(covered)}." if table.timed else ".")
    )
    if not usable.all():
        say(f"Left out {np.count_nonzero(~usable)} readings: labelled as faults, or the machine was off.")
    for note in model.notes:
        say(note)
    for column, reason in [*table.ignored, *model.left_out.items()]:
        say(f"Left out {column}: {reason}")
    history = history._replace(flags=history.flags | DEVICE_TIME)
    return Parcel(
        record=AssetRecord(
            0,
            name,
            sensors,
            model_version=1,
            covered=covered,
            last_training=f"trained on {model.rows} readings of a file",
        ),
        history=[pack(history)] if keep_history else [],
        models=[(model_record(model, 1, time.time(), "file", covered), model.to_bytes())],
        alerts=faults,
    )


def sensor_kinds(table: Table, name: str, settings: Settings) -> dict[str, str]:
    """What training would take each sensor for, going by the first readings."""
    own = settings.of(name)
    if own.ignore or not any(map(own.takes, table.sensors)):
        return {}
    sensors, pages = assembled(table, name, settings)
    first, room = [], _SURVEYED_VALUES // len(sensors)
    for page in pages:
        first.append(page.take(slice(room)))
        if (room := room - len(page.times)) <= 0:
            break
    history = History.join(first, len(sensors))
    history = history.take((history.flags & OFF) == 0)
    found = survey(history.times, history.values, sensors, [], own.given_kinds(sensors), None)
    return {sensor: SensorKind(kind).word for sensor, kind in zip(found.sensors, found.profiles["kind"], strict=True)}


def _faults(table: Table, name: str) -> list[Alert]:
    """Labelled spans, as confirmed alerts, which keeps them out of later trainings too."""
    times, labels = labels_of(table)
    if labels is None:
        return []
    summary = f"labelled as a fault in the column {table.label}"
    return [
        Alert(
            new_alert_id(),
            name,
            "anomaly",
            "warning",
            float(times[first]),
            summary,
            float(times[end - 1]),
            verdict="confirmed",
            resolution="recovered",
        )
        for first, end in spans(labels)
    ]


def score(table: Table, name: str, model: Model, settings: Settings, allow_missing: bool) -> None:
    sensors, pages = assembled(table, name, settings)
    spelled = {sensor: column for column, sensor in enumerate(_respelled(sensors, model.sensors))}
    columns = [spelled.get(sensor, -1) for sensor in model.sensors]
    missing = ", ".join(sensor for sensor, column in zip(model.sensors, columns, strict=True) if column < 0)
    if max(columns) < 0:
        raise UserError(f"the file has none of the model's sensors: {missing}")
    if missing and not allow_missing:
        raise UserError(f"the file lacks {missing}, which the model has; --allow-missing scores on the other sensors")
    if missing:
        remark(f"note: the file lacks {missing}; readings are scored on the other sensors")
    bank, width, done = Bank(), len(sensors), 0
    bank.load(0, model, columns, sensitivity=settings.sensitivity(name))
    blamed = np.array([*sensors, None], object)
    with progress("Scoring") as advance:
        for times, values, flags, _ in pages:
            scores = bank.score_table(times, values, flags)
            worst, odd = np.full(len(times), width), np.flatnonzero(scores.score >= np.where(scores.firing, 0, 1))
            worst[odd] = np.nan_to_num(scores.share[odd]).argmax(axis=1)
            write_csv(
                sys.stdout.buffer,
                ["score", "alert", "free_energy", "reconstruction_error", "sensor"],
                times if table.timed else None,
                [scores.score, scores.firing, scores.free_energy, scores.reconstruction_error, blamed[worst]],
                header=not done,
            )
            done += len(times)
            advance(done / table.rows)


def _respelled(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Each name as it is known already, where only letter case and separators differ."""
    free = {_spelling(name): name for name in known if name not in names}
    return [name if name in known else free.pop(_spelling(name), name) for name in names]


def _spelling(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())
