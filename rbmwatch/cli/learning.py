"""Training on a file and scoring one, through the daemon's own assembly and kernels."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rbmwatch.backtest.readings import assembled, labelled_faults
from rbmwatch.cli.client import ask, opened
from rbmwatch.cli.cores import on_all_cores
from rbmwatch.cli.naming import spelling
from rbmwatch.cli.options import retention_warning, write_whole
from rbmwatch.cli.output import progress, remark, say
from rbmwatch.clock import spoken
from rbmwatch.commands import Parcel
from rbmwatch.config.settings import Settings
from rbmwatch.detect import Bank, Model, train
from rbmwatch.detect.sensors import survey
from rbmwatch.errors import ModelError, UserError
from rbmwatch.files import Table, write_csv
from rbmwatch.learn.lifecycle import model_record
from rbmwatch.records import AssetRecord, Marked
from rbmwatch.rows import DEVICE_TIME, OFF, Floats, History, ages
from rbmwatch.store.readings import pack
from rbmwatch.terms import SensorKind

_SURVEYED_VALUES = 1_000_000
_FULL = 0.8  # of state.max_disk, from where the store thins out its history


class Learned(NamedTuple):
    parcel: Parcel | None
    lines: list[str]  # what was used, or else why nothing could be learned


def learn(
    table: Table,
    record: AssetRecord,
    events: Sequence[Marked],
    settings: Settings,
    keep_history: bool,
    advance: Callable[[float], None],
) -> Learned:
    """Train on all of a table but its faults. `record` is what the store knows of the asset."""
    name = record.name
    sensors, pages = assembled(table, name, settings)
    sensors = _respelled(sensors, record.sensors)
    history = History.join(list(pages), len(sensors))
    marks = [mark for mark in (*labelled_faults(table), *events) if mark not in record.marks]
    running = (history.flags & OFF) == 0
    values = _heeding(history, sensors, [*record.marks, *marks])
    usable = running & np.isfinite(values).any(axis=1)
    try:
        model = train(
            history.times[usable],
            values if usable.all() else values[usable],
            sensors,
            kind=settings.model.kind,
            hidden_units=settings.model.hidden_units,
            seed=settings.model.seed,
            kinds=settings.of(name).given_kinds(sensors),
            progress=advance,
        )
    except ModelError as error:
        return Learned(None, [str(error)])
    covered = float(ages(history.times[running])[0])
    spanning = f", spanning {spoken(covered)}" if table.timed else ""
    lines = [f"Trained on a history of {len(history.times)} readings{spanning}."]
    if not usable.all():
        lines.append(f"Left out {np.count_nonzero(~usable)} readings: known faults, or the machine was off.")
    lines += [*model.notes, *(f"Left out {sensor}: {reason}" for sensor, reason in model.left_out.items())]
    trained = f"trained on {model.rows} readings of a file"
    given = AssetRecord(0, name, sensors, model_version=1, covered=covered, last_training=trained, marks=marks)
    models = [(model_record(model, 1, time.time(), "file", covered), model.to_bytes())]
    pages_kept = [pack(history._replace(flags=history.flags | DEVICE_TIME))] if keep_history else []
    return Learned(Parcel(given, pages_kept, models), lines)


def _heeding(history: History, sensors: list[str], marks: Sequence[Marked]) -> Floats:
    """The values, with those missing that must not be learned. Of two words on a period, the later stands."""
    values = history.values.copy() if marks else history.values
    for mark in marks:
        first, end = history.times.searchsorted(mark.start), history.times.searchsorted(mark.end, "right")
        rows = slice(first) if mark.label == "relearn" else slice(first, end)
        columns = [mark.sensor in (None, sensor) for sensor in sensors]
        values[rows, columns] = history.values[rows, columns] if mark.label == "normal" else np.nan
    return values


def train_all(
    tables: Mapping[str, Table], events: Mapping[str, Sequence[Marked]], settings: Settings, out: Path | None
) -> None:
    """Into the store, or else to `out`. An asset that cannot be learned does not keep the others out."""
    records = {} if out else _stored(settings)
    jobs = {
        name: partial(learn, table, records.get(name, AssetRecord(0, name)), events.get(name, ()), settings, not out)
        for name, table in tables.items()
    }
    failures, longest, size = [], 0.0, 0
    for name, (parcel, lines) in on_all_cores("Training", jobs):
        if parcel is None:
            failures.append(f"{name}: {lines[0]}")
            continue
        if out:
            write_whole(out, parcel.models[0][1])
        else:
            longest, size = max(longest, parcel.record.covered), size + len(parcel.history[0])
        say(f"Wrote {out}" if out else ask(settings, parcel, create=True).message)
        for line in lines:
            say(f"  {line}")
    if warning := retention_warning(settings, longest):
        remark(f"note: {warning}")
    if size > _FULL * settings.state.max_disk:
        remark(f"note: this history takes {size / 1e6:.0f} MB, so it will be thinned out; raise state.max_disk")
    if failures:
        raise UserError("\n".join(failures))


def _stored(settings: Settings) -> dict[str, AssetRecord]:
    try:
        with opened(settings) as store:
            return {record.name: record for record in store.assets()}
    except UserError:  # no store yet; `ask` reports anything worse
        return {}


def sensor_kinds(table: Table, name: str, settings: Settings) -> dict[str, str]:
    """What training would take each sensor for, going by the first readings."""
    own = settings.of(name)
    if not own.watched(table.sensors):
        return {}
    sensors, pages = assembled(table, name, settings)
    first = []
    room = _SURVEYED_VALUES // len(sensors)
    for page in pages:
        first.append(page.take(slice(room)))
        if (room := room - len(page.times)) <= 0:
            break
    history = History.join(first, len(sensors))
    history = history.take((history.flags & OFF) == 0)
    found = survey(history.times, history.values, sensors, [], own.given_kinds(sensors), None)
    return {sensor: SensorKind(kind).word for sensor, kind in zip(found.sensors, found.profiles["kind"], strict=True)}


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
    bank = Bank()
    width = len(sensors)
    done = 0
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
    free = {spelling(name): name for name in known if name not in names}
    return [name if name in known else free.pop(spelling(name), name) for name in names]
