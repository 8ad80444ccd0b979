"""Drives the daemon's own monitor through history, with the readings' times as its clock."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rbmwatch.clock import DAY, HOUR, WEEK
from rbmwatch.config.settings import Settings
from rbmwatch.errors import UserError
from rbmwatch.events import Alert
from rbmwatch.files import Chunk, Table
from rbmwatch.learn.jobs import Status
from rbmwatch.monitor.monitor import Monitor, run_job
from rbmwatch.monitor.upkeep import Upkeep
from rbmwatch.rows import OPEN, Floats
from rbmwatch.store import Store
from rbmwatch.stream.fleet import Asset
from rbmwatch.stream.tracks import patience

_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Training:
    time: float
    reason: str
    status: Status
    detail: str
    version: int | None  # of the model at work afterwards
    model: bytes | None


@dataclass
class Backtest:
    asset: str
    settings: Settings
    sensors: list[str] = field(default_factory=list)
    alerts: dict[str, Alert] = field(default_factory=dict)  # each in its last state, in order of opening
    trainings: list[Training] = field(default_factory=list)
    times: Floats = field(default_factory=lambda: np.empty(0))  # of every reading, with its score or NaN
    scores: Floats = field(default_factory=lambda: np.empty(0))


@contextmanager
def scratch_monitor(settings: Settings, now: float) -> Iterator[Monitor]:
    with tempfile.TemporaryDirectory(prefix="rbmwatch-") as folder, Store(Path(folder), create=True) as store:
        yield Monitor(settings, store, now)


def backtest(
    table: Table, asset: str, settings: Settings, progress: Callable[[float], None] = lambda _: None
) -> Backtest:
    result, heads, done = Backtest(asset, settings), [], 0
    with scratch_monitor(settings, 0.0) as monitor:
        engine, upkeep = monitor.engine, Upkeep(monitor, sweep=WEEK, journal_entries=16)
        monitor.on_alert = lambda alert: result.alerts.update({alert.id: alert})
        previous = None
        for times, values in _steps(table.chunks(), monitor, asset):
            if previous is not None:
                _wait(monitor, asset, previous, times[0])
            engine.set_clocks(times[0], times[0])
            readings = engine.intake.table(asset, table.sensors, times, values, sparse=table.sparse, live=True)
            previous = float(times[-1])
            engine.set_clocks(previous, previous)
            engine.process(readings)
            engine.tick()
            heads += [rows.heads[(rows.heads["flags"] & OPEN) == 0] for rows in engine.rows]
            monitor.commit()
            while job := engine.lifecycle.next_job():
                outcome = run_job(monitor.store, job)
                monitor.finish(job, outcome)
                monitor.commit()
                record = job.record
                result.trainings.append(
                    Training(
                        previous, job.reason, outcome.status, record.last_training, record.model_version, outcome.model
                    )
                )
            while upkeep.step():
                pass
            if monitor.problem:
                raise UserError(
                    f"the backtest's temporary store failed: {monitor.problem}; set TMPDIR to a larger disk"
                )
            done += len(times)
            progress(done / table.rows)
        if asset not in monitor.fleet.assets:
            raise UserError(f"the [assets] settings leave no sensor of {asset}")
        result.alerts |= monitor.fleet.assets[asset].alerts  # open ones have moved on since they were published
        result.sensors = monitor.fleet.assets[asset].record.sensors
    every = np.concatenate(heads)
    result.times, result.scores = every["time"], every["score"].astype(np.float64)
    return result


def _wait(monitor: Monitor, name: str, start: float, end: float) -> None:
    """Let the time between two readings pass, up to the moment at which a silence would be noticed."""
    if asset := monitor.fleet.assets.get(name):
        noticed = start + patience(monitor.fleet.track(asset), monitor.fleet.settings.alerts.stale_after) + 0.25
        if noticed < end:
            monitor.engine.set_clocks(noticed, noticed)
            monitor.engine.tick()


def _steps(chunks: Iterable[Chunk], monitor: Monitor, name: str) -> Iterator[tuple[Floats, Floats]]:
    """Batches that end wherever the daemon would do something other than score."""
    for chunk in chunks:
        start = 0
        while start < len(chunk.times):
            times = chunk.times[start : start + _MOST_ROWS]
            count = _until_next_event(times, monitor, monitor.fleet.assets.get(name))
            missing = np.isnan(chunk.values[max(start - 1, 0) : start + count])
            if (missing != missing[0]).any():  # a sensor's silence is noticed between batches
                count = min(count, int(np.searchsorted(times, times[0] + HOUR)) + 1)
            yield times[:count], chunk.values[start : start + count]
            start += count


def _until_next_event(times: Floats, monitor: Monitor, asset: Asset | None) -> int:
    if asset is None:
        return 1
    track, stale_after = monitor.fleet.track(asset), monitor.fleet.settings.alerts.stale_after
    longest = patience(track, stale_after)
    if times[0] - track["latest"] > longest:
        return 1
    # The end of an anomaly may ask for a training, which must not wait long for the end of its batch.
    span = HOUR / 2 if any(alert.causes for alert in asset.alerts.values()) else DAY / 2
    due = min(track["train_time"], track["latest"] + track["train_age"] - track["age"], times[0] + span)
    count = int(min(np.searchsorted(times, due) + 1, track["train_rows"] - track["usable"], len(times)))
    gaps = np.flatnonzero(np.diff(times[: max(count, 1)]) > longest)
    return max(int(gaps[0]) + 1 if len(gaps) else count, 1)
