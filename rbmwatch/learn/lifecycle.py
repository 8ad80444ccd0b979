"""When each asset is trained, and what becomes of the result."""

import math
from collections import Counter
from itertools import compress

import numpy as np
from msgspec.structs import replace

from rbmwatch.alerts.book import AlertBook
from rbmwatch.alerts.incidents import Incidents, open_causes
from rbmwatch.clock import DAY, HOUR
from rbmwatch.detect import Bank, Model
from rbmwatch.learn.findings import tell_drift, tell_habit, tell_learned
from rbmwatch.learn.jobs import Job, Outcome
from rbmwatch.learn.periods import is_doubtful, patience
from rbmwatch.records import ModelRecord
from rbmwatch.stream.fleet import Asset, Fleet

_GROWTH = 1.5  # a young asset is retrained each time that its history has grown by this factor
_YOUTH = 4 * DAY
_FIRST_RETRY, _LAST_RETRY = 5.0, HOUR


class Lifecycle:
    """Owns each asset's schedule, and which model is at work."""

    def __init__(self, fleet: Fleet, book: AlertBook, incidents: Incidents, bank: Bank) -> None:
        self._fleet, self._book, self._incidents, self._bank = fleet, book, incidents, bank
        self._schedule = fleet.settings.training.timetable()
        self.outcomes: Counter[str] = Counter()

    def plan(self, asset: Asset) -> None:
        """Note in the asset's track the count of readings, the age and the time at which it next wants training."""
        record, track = asset.record, self._fleet.track(asset)
        rows, age, time = math.inf, math.inf, math.inf
        if record.model_version is None:
            rows = max(self._fleet.settings.training.min_readings, math.ceil(_GROWTH * record.trained_rows))
        else:
            # Never later than the schedule says from here: the clock or the schedule may have changed.
            time = record.due = min(record.due or math.inf, self._schedule.after(self._book.now, asset.name))
            if record.covered < _YOUTH:
                rows = _GROWTH * record.trained_rows
            if record.trained_age < DAY:
                age = DAY
        for alert in filter(open_causes, asset.alerts.values()):
            # Whether it is a small lasting change is settled as soon as it has lasted, not up to a day later.
            lasted = track["age"] + alert.start + 1.001 * patience(alert, record.covered) - track["latest"]
            age = min(age, lasted) if lasted > record.trained_age else age
        for _, alert in asset.recent:
            # What a doubtful one has taught, or an idle machine's first run, should count before it can come back.
            ended = track["age"] + (alert.end or 0.0) - track["latest"]
            first_run = any(cause.sensor in asset.constant for cause in alert.causes)
            teaches = first_run or (alert.causes and is_doubtful(alert) and not alert.causes[0].early)
            age = min(age, ended) if teaches and ended > record.trained_age + 1 else age
        track["train_rows"], track["train_age"], track["train_time"] = rows, age, time
        track["trained_rows"] = record.trained_rows
        if record.wanted:
            track["train_rows"] = track["train_age"] = math.inf
            track["train_time"], track["trained_rows"] = min(asset.retry, self._book.now + _LAST_RETRY), -1

    def replan(self) -> None:
        self._schedule = self._fleet.settings.training.timetable()
        for asset in self._fleet.assets.values():
            self.plan(asset)

    def want(self, asset: Asset, reason: str) -> None:
        record = asset.record
        record.wanted = (
            "confirm" if record.wanted == "confirm" else reason
        )  # that one starts afresh, so covers the rest
        record.last_training, asset.retry = "", 0.0
        asset.revision += 1
        self._fleet.changed.add(asset)
        self.plan(asset)

    def accept_drift(self, asset: Asset) -> None:
        """Slow change is measured from the model at work."""
        asset.record.reference_version = asset.record.model_version
        asset.revision += 1
        self._fleet.changed.add(asset)

    def rest(self, asset: Asset) -> None:
        """Treat the model at work as freshly trained."""
        record, track = asset.record, self._fleet.track(asset)
        record.trained_rows, record.trained_age = int(track["usable"]), float(track["age"])
        record.due = record.wanted = None
        asset.revision += 1
        self._fleet.changed.add(asset)
        self.plan(asset)

    def next_job(self) -> Job | None:
        """The most urgent training: what was asked for, then first models, then the one with the most unlearned."""
        tracks = self._fleet.tracks
        timely = (tracks["train_time"] <= self._book.now) & (tracks["usable"] > tracks["trained_rows"])
        grown = (tracks["usable"] >= tracks["train_rows"]) | (tracks["age"] >= tracks["train_age"])
        slots = np.flatnonzero((timely | grown) & (tracks["id"] > 0))
        if not len(slots):
            return None
        learned = tracks["trained_rows"][slots] / np.maximum(tracks["usable"][slots], 1)
        return self.job(self._fleet.at(slots[learned.argmin()]))

    def job(self, asset: Asset) -> Job:
        record, track = asset.record, self._fleet.track(asset)
        timely = track["train_time"] <= self._book.now
        return Job(
            record=record,
            reason=record.wanted or ("first" if not record.model_version else "schedule" if timely else "growth"),
            rows=int(track["usable"]),
            age=float(track["age"]),
            kinds=asset.settings.given_kinds(record.sensors),
            excluded=tuple(name for name in record.sensors if not asset.settings.takes(name)),
            sensitivity=self._fleet.settings.sensitivity(asset.name),
            model=self._fleet.settings.model,
            training=self._fleet.settings.training,
            revision=asset.revision,
        )

    def finish(self, asset: Asset, job: Job, outcome: Outcome) -> ModelRecord | None:
        """Put a new model to work, if the training gave one."""
        record, now = asset.record, self._book.now
        if outcome.status == "failed":
            asset.failures += 1
            asset.retry = now + min(_FIRST_RETRY * 2 ** min(asset.failures - 1, 20), _LAST_RETRY)
            record.wanted = record.wanted or "retry"
        else:
            asset.failures, record.trained_rows, record.trained_age = 0, job.rows, job.age
            record.due = self._schedule.after(now, asset.name)
            record.wanted = None
        self.outcomes[outcome.status] += 1
        record.last_training = outcome.detail
        installed = self._install(asset, job, outcome, Model.from_bytes(outcome.model)) if outcome.model else None
        self._fleet.changed.add(asset)
        self.plan(asset)
        return installed

    def load(self, asset: Asset, model: Model, state: bytes | None) -> None:
        """Score with this model from the next reading on."""
        columns = [asset.columns[name] for name in model.sensors]
        sensitivity = self._fleet.settings.sensitivity(asset.name)
        self._bank.load(asset.slot, model, columns, sensitivity=sensitivity, state=state)
        cells = self._fleet.cells_of(asset)
        cells["modelled"] = [name in model.sensors and asset.settings.takes(name) for name in asset.columns]
        asset.modelled, asset.states = model.sensors, model.states
        asset.kinds = dict(zip(model.sensors, model.kinds, strict=True))
        asset.constant = tuple(compress(model.sensors, model.profiles["low"] == model.profiles["high"]))
        self._incidents.resume(asset)
        self._book.touched.add(asset)

    def _install(self, asset: Asset, job: Job, outcome: Outcome, model: Model) -> ModelRecord:
        record, latest = asset.record, self._fleet.latest(asset)
        record.model_version = record.last_version = record.last_version + 1
        record.covered, record.habits = outcome.covered, tuple(habit for habit, _ in outcome.habits)
        accepting = any(latest - DAY <= (excuse.until or 0.0) for excuse in record.excuses)
        if outcome.new_reference or accepting or job.reason in ("accept", "confirm"):
            record.reference_version = record.model_version
        for key, causes in outcome.learned.items():
            if key in asset.alerts:
                tell_learned(self._book, self._incidents, asset, asset.alerts[key], causes, latest)
        self.load(asset, model, self._bank.state(asset.slot))
        for drift in outcome.drifts:
            tell_drift(self._book, asset, drift, latest)
        for habit, alerts in outcome.habits:
            tell_habit(self._book, asset, habit, alerts, latest)
        stored = model_record(model, record.model_version, self._book.now, job.reason, outcome.covered)
        return replace(stored, habits=record.habits, reference_version=record.reference_version)


def model_record(model: Model, version: int, now: float, reason: str, covered: float) -> ModelRecord:
    return ModelRecord(
        version, now, reason, model.kind, model.rows, model.first, model.last, covered, model.sensors, model.left_out
    )
