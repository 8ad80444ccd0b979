"""Drives the daemon's own engine through history, with the readings' times as its clock."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rbmwatch.changes import Changes
from rbmwatch.clock import DAY, HOUR, WEEK
from rbmwatch.commands import Parcel
from rbmwatch.config.settings import Settings
from rbmwatch.engine import Engine, Horizon
from rbmwatch.errors import UserError
from rbmwatch.events import Alert
from rbmwatch.files import Chunk, Table
from rbmwatch.learn.jobs import Job, Outcome, Status
from rbmwatch.records import AssetRecord, Habit, Marked
from rbmwatch.rows import OPEN, Floats
from rbmwatch.runtime import Runtime
from rbmwatch.store import Store
from rbmwatch.store.retention import Retention

_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Training:
    time: float
    reason: str
    status: Status
    detail: str
    version: int | None  # of the model at work afterwards
    model: bytes | None
    covered: float = 0.0
    habits: list[tuple[Habit, list[Alert]]] = field(default_factory=list)


@dataclass
class Backtest:
    asset: str
    settings: Settings
    sensors: list[str] = field(default_factory=list)
    alerts: dict[str, Alert] = field(default_factory=dict)  # each in its last state, in order of opening
    trainings: list[Training] = field(default_factory=list)
    times: Floats = field(default_factory=lambda: np.empty(0))  # of every reading, with its score or NaN
    scores: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def first_model(self) -> float:
        """The time from which readings are scored. Without a model, no reading is as late."""
        return next((training.time for training in self.trainings if training.version), math.inf)


def backtest(
    table: Table,
    asset: str,
    settings: Settings,
    progress: Callable[[float], None] = lambda _: None,
    marks: Sequence[Marked] = (),
) -> Backtest:
    result = Backtest(asset, settings)
    heads: list[np.ndarray] = []
    done = 0

    def keep(changes: Changes) -> None:
        heads.extend(rows.heads[(rows.heads["flags"] & OPEN) == 0] for rows in changes.rows)
        result.alerts.update({alert.id: alert for alert in changes.published})

    with tempfile.TemporaryDirectory(prefix="rbmwatch-") as folder, Store(Path(folder), create=True) as store:
        runtime = Runtime(settings, store, 0.0)
        runtime.watchers.append(keep)
        engine = runtime.engine
        retention = Retention(store, runtime.committer, engine, sweep=WEEK, entries=16)
        for times, values in _steps(table.chunks(), engine, asset):
            _wait(engine, asset, times[0])
            engine.add_table(asset, table.sensors, times, values, table.sparse)
            if not (profile := engine.overview.profile(asset)):
                raise UserError(f"the [assets] settings leave no sensor of {asset}")
            if marks and not done:
                engine.execute(Parcel(AssetRecord(0, asset, marks=list(marks)), [], []))
            engine.tick()
            runtime.commit()
            while job := engine.next_job():
                result.trainings.append(_training(job, runtime.train(job), engine.now))
            while retention.step():
                pass
            if problem := runtime.committer.problem:
                raise UserError(f"the backtest's temporary store failed: {problem}; set TMPDIR to a larger disk")
            result.sensors = profile.record.sensors
            done += len(times)
            progress(done / table.rows)
        # Open ones have moved on since they were published.
        result.alerts |= {alert.id: alert for alert in engine.overview.open_alerts()}
    every = np.concatenate(heads)
    every = every[np.argsort(every["time"], kind="stable")]
    result.times, result.scores = every["time"], every["score"].astype(np.float64)
    return result


def _training(job: Job, outcome: Outcome, time: float) -> Training:
    version = job.record.last_version + 1 if outcome.model else job.record.model_version
    return Training(
        time, job.reason, outcome.status, outcome.detail, version, outcome.model, outcome.covered, outcome.habits
    )


def _wait(engine: Engine, name: str, until: float) -> None:
    """Let the time between two readings pass, up to the moment at which the asset would be found stale."""
    if (horizon := engine.horizon(name)) and (noticed := engine.now + horizon.gap + 0.25) < until:
        engine.set_clocks(noticed, noticed)
        engine.tick()


def _steps(chunks: Iterable[Chunk], engine: Engine, name: str) -> Iterator[tuple[Floats, Floats]]:
    """Batches that end wherever the daemon would do something other than score."""
    for chunk in chunks:
        start = 0
        while start < len(chunk.times):
            times = chunk.times[start : start + _MOST_ROWS]
            count = _until_next_event(times, engine.horizon(name))
            missing = np.isnan(chunk.values[max(start - 1, 0) : start + count])
            if (missing != missing[0]).any():  # a stale sensor is noticed between batches
                count = min(count, int(np.searchsorted(times, times[0] + HOUR)) + 1)
            yield times[:count], chunk.values[start : start + count]
            start += count


def _until_next_event(times: Floats, horizon: Horizon | None) -> int:
    if horizon is None or times[0] - horizon.latest > horizon.gap:
        return 1
    # The end of an anomaly may ask for a training, which must not wait long for the end of its batch.
    due = min(horizon.time, times[0] + (HOUR / 2 if horizon.alerting else DAY / 2))
    count = int(min(np.searchsorted(times, due) + 1, horizon.rows, len(times)))
    gaps = np.flatnonzero(np.diff(times[: max(count, 1)]) > horizon.gap)
    return max(int(gaps[0]) + 1 if len(gaps) else count, 1)
