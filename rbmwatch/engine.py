"""Events and commands go in, and one `Changes` value comes out. Time is always an argument."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rbmwatch import commands, snapshots
from rbmwatch.alerts.book import AlertBook
from rbmwatch.alerts.fixed_limits import FixedLimits
from rbmwatch.alerts.incidents import Incidents
from rbmwatch.alerts.late import LateReadings
from rbmwatch.alerts.silences import Silences
from rbmwatch.alerts.staleness import judge_staleness
from rbmwatch.changes import Changes, Snapshot
from rbmwatch.clock import HOUR
from rbmwatch.config.settings import Settings
from rbmwatch.detect import Bank, Excursion, Model
from rbmwatch.errors import ModelError
from rbmwatch.events import Alert, Liveness
from rbmwatch.learn.imports import Imports
from rbmwatch.learn.jobs import Job, Outcome
from rbmwatch.learn.lifecycle import Lifecycle
from rbmwatch.learn.material import load_model
from rbmwatch.operations import Operations
from rbmwatch.records import AssetRecord
from rbmwatch.rows import BACKLOG, LATE, OPEN, Floats, History, Rows
from rbmwatch.snapshots import Array
from rbmwatch.status import Overview, state_of
from rbmwatch.store import Store, damaged
from rbmwatch.stream.fleet import Asset, Fleet
from rbmwatch.stream.intake import Intake, Readings
from rbmwatch.stream.scores import Scoreboard
from rbmwatch.stream.state import check_staleness, heartbeat, stale_limit
from rbmwatch.terms import SensorKind

log = logging.getLogger(__name__)


class Horizon(NamedTuple):
    """How far an asset's readings can go before anything but scoring is due."""

    latest: float  # the time of its last reading
    gap: float  # after so long without one, it is stale
    time: float  # training is due at this time...
    rows: float  # ...or after so many more readings
    alerting: bool  # an anomaly is open, whose end may ask for a training


class Engine:
    """Owns no state but what waits to be collected by `changes`. It reads the store, and never writes to it."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._store = store
        self._fleet = fleet = Fleet(settings)
        self._book = book = AlertBook(fleet)
        self._bank = Bank()
        self._scores = Scoreboard()
        self._intake = Intake(fleet, self._create)
        self._incidents = Incidents(fleet, book, self._bank)
        self._limits = FixedLimits(fleet, book)
        self._late = LateReadings(fleet, store, self._model_of)
        self._silences = Silences(fleet, book)
        self._lifecycle = Lifecycle(fleet, book, self._incidents, self._bank)
        self._imports = Imports(fleet, book, self._lifecycle, store)
        self._operations = Operations(fleet, book, self._incidents, self._silences, self._lifecycle, store)
        self._rows: list[Rows] = []
        self._forgotten: list[AssetRecord] = []
        self.listened = 0.0
        self.overview = Overview(fleet, self._scores, self._lifecycle.scheduler)
        self.add = self._intake.add  # gathers one message's samples until `flush`

    @property
    def settings(self) -> Settings:
        return self._fleet.settings

    @property
    def now(self) -> float:
        return self._book.now

    @property
    def trainings(self) -> dict[str, int]:
        """By outcome."""
        return dict(self._lifecycle.outcomes)

    def restore(self, now: float) -> None:
        """Go on from where the store left off."""
        store, fleet = self._store, self._fleet
        self.set_clocks(now, store.get("listened", 0.0))
        fleet.last_id = store.get("last_asset", 0)
        alerts: dict[str, dict[str, Alert]] = {}
        for alert in store.open_alerts():
            alerts.setdefault(alert.asset, {})[alert.id] = alert
        for snapshot, missed in store.snapshots():
            self._resume(snapshot, missed, alerts.get(snapshot.record.name, {}))
        self._book.collect_touched()

    def set_clocks(self, now: float, listened: float) -> None:
        self._book.now = now
        self.listened = listened

    def flush(self, backlog: bool = False) -> None:
        self._process(self._intake.flush(self.now, self.listened, backlog), backlog)

    def add_table(
        self, asset: str, names: tuple[str, ...], times: Floats, values: Floats, sparse: bool = False
    ) -> None:
        """Rows of a file, each arriving at its own time. The clocks follow them."""
        self.set_clocks(float(times[0]), float(times[0]))
        readings = self._intake.table(asset, names, times, values, sparse=sparse, live=True)
        self.set_clocks(float(times[-1]), float(times[-1]))
        self._process(readings)

    def liveness(self, event: Liveness, backlog: bool = False) -> None:
        if asset := self._fleet.assets.get(event.asset):
            self.flush(backlog)  # what came before it, first
            stream, cells = self._fleet.stream(asset), self._fleet.cells_of(asset)
            heartbeat(stream, cells, event.online, self.listened, self.settings.alerts.stale_after)

    def tick(self) -> None:
        """What the passing of time alone brings about."""
        fleet = self._fleet
        due, changed = check_staleness(fleet.streams, fleet.cells.data, self.listened, self.settings.alerts.stale_after)
        if len(due):
            self._process(self._intake.flush(self.now, self.listened, due=due))
        for asset in map(fleet.at, changed):
            self._book.touch(asset)
            judge_staleness(fleet, self._book, asset, self.listened)
        self._incidents.refresh()
        self._late.tick(self.listened)
        self._silences.tick()

    def next_job(self) -> Job | None:
        asset = self._lifecycle.scheduler.most_urgent(self.now)
        return self._lifecycle.job(asset) if asset else None

    def job(self, name: str) -> Job:
        return self._lifecycle.job(self._fleet.named(name))

    def finish(self, job: Job, outcome: Outcome) -> None:
        self._lifecycle.finish(job, outcome)

    def execute(self, command: commands.Order) -> str:
        """Returns a sentence for the operator. Raises UserError or ModelError."""
        operations = self._operations
        match command:
            case commands.Ack():
                return operations.acknowledge(command)
            case commands.Accept():
                return operations.accept(command)
            case commands.Confirm():
                return operations.confirm(command)
            case commands.Undo():
                return operations.undo(command, self.listened)
            case commands.Silence():
                return operations.silence(command)
            case commands.Retrain():
                return operations.retrain(command.asset)
            case commands.Rollback():
                return operations.roll_back(command)
            case commands.Mark():
                return operations.mark(command)
            case commands.Relearn():
                return operations.relearn(command)
            case commands.Forget():
                self._forget(self._fleet.named(command.asset))
                return f"{command.asset} is forgotten, with its history, models and alerts"
            case commands.Parcel():
                name = command.record.name
                return self._imports.adopt(self._fleet.assets.get(name) or self._create(name), command)

    def reconfigure(self, settings: Settings) -> None:
        """Also closes the alerts that these settings leave with no way to end."""
        before, fleet = self.settings, self._fleet
        if settings is not before:
            self._late.end_all()
            fleet.reconfigure(settings)
            self._intake.reset()
        for asset in fleet.assets.values():
            self._book.settle(asset)
            if settings is not before:
                self._book.touch(asset)
                if before.of(asset.name) != asset.settings or before.model.sensitivity != settings.model.sensitivity:
                    self._load(asset)
        self._lifecycle.scheduler.replan(self.now)

    def retire(self, names: Iterable[str]) -> None:
        """Forget those that have long been silent. When there is no room for more, those without a model go first."""
        fleet, state = self._fleet, self.settings.state
        for asset in filter(None, map(fleet.assets.get, names)):
            gap = self.listened - fleet.stream(asset)["heard"]
            in_the_way = len(fleet.assets) >= state.max_assets and not asset.modelled and gap > HOUR
            if in_the_way or gap > state.forget_after:
                log.info("%s: forgotten after a long silence", asset.name)
                self._forget(asset)

    def changes(self, checkpoint: bool = False) -> Changes:
        """With `checkpoint`, it has a snapshot of every asset, and not only of those whose record or alerts changed."""
        fleet = self._fleet
        changes = Changes(self.now, self.listened, fleet.last_id, self._rows, forgotten=self._forgotten)
        self._rows, self._forgotten = [], []
        changes.histories = self._imports.collect()
        changes.models = self._lifecycle.collect()
        if checkpoint:
            self._late.end_all()
        changes.alerts = self._book.collect() + self._late.collect()
        touched = self._book.collect_touched()
        for asset in touched:
            if asset.state is None:
                changes.created.append(asset.name)
            if (state := state_of(fleet, asset)) != asset.state:
                asset.state = changes.states[asset.name] = state
        # An asset is saved with its alerts, or after a crash its old charts would open them again.
        changed = fleet.collect_changed() | touched
        changes.snapshots = list(map(self._snapshot, fleet.assets.values() if checkpoint else changed))
        return changes

    def ids(self) -> dict[int, str]:
        return {asset.record.id: name for name, asset in self._fleet.assets.items()}

    def snapshot(self, name: str) -> Snapshot | None:
        asset = self._fleet.assets.get(name)
        return self._snapshot(asset) if asset else None

    def horizon(self, name: str) -> Horizon | None:
        if (asset := self._fleet.assets.get(name)) is None:
            return None
        stream, plan = self._fleet.stream(asset), self._lifecycle.scheduler.of(asset)
        return Horizon(
            latest=stream["latest"],
            gap=stale_limit(stream, self.settings.alerts.stale_after),
            time=min(plan.time, stream["latest"] + plan.age - stream["age"]),
            rows=plan.rows - stream["usable"],
            alerting=any(alert.causes for alert in asset.alerts.values()),
        )

    def _process(self, readings: Readings, backlog: bool = False) -> None:
        """Score a batch and act on it."""
        heads, slots, starts, values = readings
        if not len(heads):
            return
        inputs = self._without_rates(readings) if backlog else values
        flags = self._without_unaveraged(readings) if backlog else heads["flags"]
        scores = self._bank.score(slots, heads["time"].copy(), starts, inputs, flags)
        self._scores.record(
            self._fleet.streams, heads, slots, scores.score, scores.free_energy, scores.reconstruction_error
        )
        self._rows.append(Rows(heads, values))
        for excursion in map(Excursion.of, scores.reports):
            asset = self._fleet.at(slots[excursion.row])
            if self._incidents.take(asset, excursion):
                self._lifecycle.plan(asset)
        self._limits.check(readings)
        self._scores.scored += self._late.take(readings, self.now, self.listened)

    def _without_unaveraged(self, readings: Readings) -> Array:
        """Flags that keep a backlog's single samples from a model of averages, which would take them for noise."""
        streams, slots, flags = self._fleet.streams, readings.slots, readings.heads["flags"].copy()
        single = ((flags & (BACKLOG | OPEN)) == BACKLOG) & (streams["interval"][slots] > streams["second"][slots])
        np.add.at(streams["unscored"], slots[single], 1)
        flags[single] |= LATE
        return flags

    def _without_rates(self, readings: Readings) -> Floats:
        """A backlog's spacing is false, and so would be the rate of any counter in it."""
        values = readings.values.copy()
        for row in np.flatnonzero(readings.heads["flags"] & BACKLOG):
            asset = self._fleet.at(readings.slots[row])
            for sensor, kind in asset.kinds.items():
                if kind is SensorKind.TOTAL:
                    values[readings.starts[row] + asset.columns[sensor]] = np.nan
        return values

    def _create(self, name: str) -> Asset:
        asset = self._fleet.create(name, self.listened)
        self._scores.start(asset.slot)
        self._lifecycle.plan(asset)
        self._book.touch(asset)
        return asset

    def _snapshot(self, asset: Asset) -> Snapshot:
        stream = snapshots.encode(**self._fleet.arrays(asset), scores=self._scores.of(asset.slot))
        return Snapshot(asset.record, stream, self._bank.state(asset.slot))

    def _resume(self, snapshot: Snapshot, missed: History | None, alerts: dict[str, Alert]) -> None:
        saved = snapshots.decode(snapshot.stream)
        asset = self._fleet.restore(snapshot.record, saved)
        asset.alerts = alerts
        snapshots.assign(self._scores.start(asset.slot), saved["scores"])
        if missed:
            self._fleet.catch_up(asset, missed, self.listened)
        self._load(asset, snapshot.scoring)
        self._lifecycle.plan(asset)
        self._silences.resume(asset)
        asset.state = state_of(self._fleet, asset)

    def _model_of(self, asset: Asset) -> Model | None:
        try:
            return load_model(self._store, asset.record.id, asset.record.model_version)
        except ModelError as error:
            raise damaged(self._store.folder, f"the model of {asset.name}: {error}") from None

    def _load(self, asset: Asset, state: bytes | None = None) -> None:
        if model := self._model_of(asset):
            self._lifecycle.load(asset, model, state)

    def _forget(self, asset: Asset) -> None:
        self._late.end(asset)
        self._book.forget(asset)
        self._silences.forget(asset)
        self._bank.unload(asset.slot)
        self._intake.drop(asset)
        self._fleet.remove(asset)
        self._forgotten.append(asset.record)
