"""Which model is at work for each asset: trainings are handed out, and their results put to work."""

import logging
from collections import Counter
from itertools import compress

from msgspec.structs import replace

from rbmwatch.alerts.book import AlertBook
from rbmwatch.alerts.incidents import Incidents
from rbmwatch.changes import NewModel
from rbmwatch.clock import DAY, HOUR
from rbmwatch.detect import Bank, Model
from rbmwatch.learn.findings import tell_drift, tell_habit, tell_learned
from rbmwatch.learn.jobs import Job, Outcome
from rbmwatch.learn.periods import replaced_sensors
from rbmwatch.learn.schedule import Scheduler
from rbmwatch.records import ModelRecord, Reason
from rbmwatch.stream.fleet import Asset, Fleet

log = logging.getLogger(__name__)


class Lifecycle:
    """Owns the part of each asset's record that tells of its models and trainings, and new models until collected."""

    def __init__(self, fleet: Fleet, book: AlertBook, incidents: Incidents, bank: Bank) -> None:
        self._fleet = fleet
        self._book = book
        self._incidents = incidents
        self._bank = bank
        self._new: list[NewModel] = []
        self.scheduler = Scheduler(fleet)
        self.outcomes: Counter[str] = Counter()

    def collect(self) -> list[NewModel]:
        new, self._new = self._new, []
        return new

    def plan(self, asset: Asset) -> None:
        self.scheduler.plan(asset, self._book.now)

    def want(self, asset: Asset, reason: Reason) -> None:
        """Train as soon as may be."""
        before = asset.record.wanted
        self._overrule(asset, wanted=before if before and before.afresh else reason, failures=0)

    def measure_drift_from(self, asset: Asset, version: int | None) -> None:
        self._overrule(asset, reference_version=version)

    def switch(self, asset: Asset, stored: ModelRecord, model: Model) -> None:
        """Put a stored model to work, with all that belonged to it, as if freshly trained."""
        record, stream = asset.record, self._fleet.stream(asset)
        self._overrule(
            asset,
            model_version=stored.version,
            reference_version=stored.reference_version or record.reference_version or stored.version,
            covered=stored.covered,
            habits=stored.habits,
            excuses=[excuse for excuse in record.excuses if excuse.kind != "anomaly"],
            trained_rows=int(stream["usable"]),
            trained_age=float(stream["age"]),
            due=None,
            wanted=None,
        )
        self.load(asset, model)

    def add(self, asset: Asset, stored: ModelRecord, data: bytes) -> None:
        """Keep a model under a version that the asset has not used."""
        self._fleet.update(asset, last_version=max(asset.record.last_version, stored.version))
        self._new.append(NewModel(asset.record, stored, data))

    def retire_model(self, asset: Asset) -> None:
        """The asset is learning again, as a new one would be."""
        self._bank.unload(asset.slot)
        self._fleet.cells_of(asset)["modelled"] = False
        asset.modelled, asset.kinds, asset.states, asset.constant = (), {}, {}, ()
        self._overrule(
            asset,
            model_version=None,
            reference_version=None,
            covered=0.0,
            habits=(),
            trained_rows=0,
            trained_age=0.0,
            wanted=None,
            last_training="",
        )
        self._book.touch(asset)

    def job(self, asset: Asset) -> Job:
        record, stream, settings = asset.record, self._fleet.stream(asset), self._fleet.settings
        timely = self.scheduler.of(asset).time <= self._book.now
        routine = Reason.FIRST if not record.model_version else Reason.SCHEDULE if timely else Reason.GROWTH
        return Job(
            record=record,
            reason=record.wanted or routine,
            rows=int(stream["usable"]),
            age=float(stream["age"]),
            kinds=asset.settings.given_kinds(record.sensors),
            excluded=tuple(name for name in record.sensors if not asset.settings.takes(name)),
            sensitivity=settings.sensitivity(asset.name),
            model=settings.model,
            training=settings.training,
            revision=asset.revision,
            until=max(self._book.now, self._fleet.latest(asset)) + HOUR,
        )

    def finish(self, job: Job, outcome: Outcome) -> None:
        """Put a new model to work, if the training gave one."""
        asset, now = self._fleet.assets.get(job.record.name), self._book.now
        if asset is None or (asset.record.id, asset.revision) != (job.record.id, job.revision):
            return  # an operator has spoken since the job began
        self._fleet.update(asset, attempted=now, last_training=outcome.detail)
        if outcome.status == "failed":
            self._fleet.update(asset, failures=asset.record.failures + 1, wanted=asset.record.wanted or Reason.RETRY)
        else:
            due = self.scheduler.timetable.after(now, asset.name)
            self._fleet.update(asset, failures=0, wanted=None, trained_rows=job.rows, trained_age=job.age, due=due)
        self.outcomes[outcome.status] += 1
        if outcome.model:
            self._install(asset, job, outcome, outcome.model)
        self.plan(asset)
        version = f"model {asset.record.model_version} " if outcome.model else ""
        level = logging.WARNING if outcome.status == "failed" else logging.INFO
        log.log(level, "%s: %s%s", asset.name, version, outcome.detail)

    def load(self, asset: Asset, model: Model, state: bytes | None = None) -> None:
        """Score with this model from the next reading on. Its charts go on from `state`, or else as they stand."""
        replaced = replaced_sensors(asset.record)
        columns = [-1 if name in replaced else asset.columns[name] for name in model.sensors]
        sensitivity = self._fleet.settings.sensitivity(asset.name)
        state = state or self._bank.state(asset.slot)
        self._bank.load(asset.slot, model, columns, sensitivity=sensitivity, state=state)
        cells = self._fleet.cells_of(asset)
        cells["modelled"] = [name in model.sensors and asset.settings.takes(name) for name in asset.columns]
        asset.modelled = model.sensors
        asset.states = model.states
        asset.kinds = model.kinds
        asset.constant = tuple(compress(model.sensors, model.profiles["low"] == model.profiles["high"]))
        self._incidents.resume(asset)
        self._book.touch(asset)

    def _overrule(self, asset: Asset, **fields: object) -> None:
        """A change that outdates any training under way."""
        asset.revision += 1
        self._fleet.update(asset, **fields)
        self.plan(asset)

    def _install(self, asset: Asset, job: Job, outcome: Outcome, data: bytes) -> None:
        model, latest = Model.from_bytes(data), self._fleet.latest(asset)
        version, reference = asset.record.last_version + 1, asset.record.reference_version
        accepting = any(latest - DAY <= (excuse.until or 0.0) for excuse in asset.record.excuses)
        if outcome.new_reference or accepting or job.reason is Reason.ACCEPT or job.reason.afresh:
            reference = version
        habits = tuple(habit for habit, _ in outcome.habits)
        self._fleet.update(
            asset, model_version=version, reference_version=reference, covered=outcome.covered, habits=habits
        )
        for key, causes in outcome.learned.items():
            if key in asset.alerts:
                tell_learned(self._book, self._incidents, asset, asset.alerts[key], causes, latest)
        self.load(asset, model)
        for drift in outcome.drifts:
            tell_drift(self._book, asset, drift, latest)
        for habit, alerts in outcome.habits:
            tell_habit(self._book, asset, habit, alerts, latest)
        stored = model_record(model, version, self._book.now, job.reason, outcome.covered)
        self.add(asset, replace(stored, habits=habits, reference_version=reference), data)


def model_record(model: Model, version: int, now: float, reason: str, covered: float) -> ModelRecord:
    return ModelRecord(
        version, now, reason, model.kind, model.rows, model.first, model.last, covered, model.sensors, model.left_out
    )
