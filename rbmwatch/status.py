"""What the engine shows of its assets. It only reads, so that other threads may call it."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rbmwatch.alerts.staleness import mismatch
from rbmwatch.clock import DAY, MINUTE, spoken
from rbmwatch.config.assets import AssetSettings
from rbmwatch.events import Alert, State
from rbmwatch.learn.schedule import Scheduler
from rbmwatch.records import AssetRecord
from rbmwatch.stream.fleet import Asset, Fleet
from rbmwatch.stream.scores import Scoreboard
from rbmwatch.stream.state import COUNTS
from rbmwatch.terms import SensorKind
from rbmwatch.views import AssetStatus, Irregularity

_RECENT = 5 * MINUTE


class Profile(NamedTuple):
    record: AssetRecord
    settings: AssetSettings
    kinds: dict[str, SensorKind]  # of the sensors that its model judges

    @property
    def rates(self) -> tuple[str, ...]:
        return tuple(name for name, kind in self.kinds.items() if kind is SensorKind.TOTAL)


def state_of(fleet: Fleet, asset: Asset) -> State:
    stream = fleet.stream(asset)
    if asset.settings.ignore:
        return "off"
    if stream["quiet"]:
        return "stale"
    alerts = [alert for alert in asset.alerts.values() if not alert.is_note]
    if any(alert.kind != "stale" and not alert.silenced for alert in alerts):
        return "alerting"
    if any(alert.kind == "stale" for alert in alerts):
        return "stale"
    if stream["off"]:
        return "off"
    if asset.record.model_version is None or stream["unmatched"]:
        return "learning"
    return "alerting" if alerts else "normal"


def _irregular(counts: tuple[int, ...]) -> list[Irregularity]:
    return [Irregularity(name, count, COUNTS[name]) for name, count in zip(COUNTS, counts, strict=True) if count]


def _recent(asset: Asset, now: float) -> list[Alert]:
    """What closed during a silence stays unheard, though the silence has ended since."""
    start, end = asset.record.maintenance[-1] if asset.record.maintenance else (0.0, 0.0)
    return [alert for at, alert in asset.recent if 0 <= now - at < _RECENT and not start < (alert.end or 0.0) <= end]


class Overview:
    """Owns nothing, and gives out only values that do not change."""

    def __init__(self, fleet: Fleet, scores: Scoreboard, scheduler: Scheduler) -> None:
        self._fleet = fleet
        self._scores = scores
        self._scheduler = scheduler

    def __len__(self) -> int:
        return len(self._fleet.assets)

    @property
    def ever(self) -> int:
        """How many assets there have been, the forgotten ones included."""
        return self._fleet.last_id

    @property
    def scored(self) -> int:
        return self._scores.scored

    def names(self) -> list[str]:
        return list(self._fleet.assets)

    def states(self) -> dict[str, State]:
        return {name: asset.state for name, asset in self._fleet.assets.items() if asset.state}

    def scores(self) -> dict[str, float]:
        """Of the assets that are being judged."""
        latest = self._scores.latest["score"].tolist()
        judged = (asset for asset in self._fleet.assets.values() if asset.state in ("normal", "alerting"))
        return {asset.name: latest[asset.slot] for asset in judged if math.isfinite(latest[asset.slot])}

    def open_alerts(self) -> Iterator[Alert]:
        for asset in list(self._fleet.assets.values()):
            yield from list(asset.alerts.values())

    def profile(self, name: str) -> Profile | None:
        asset = self._fleet.assets.get(name)
        return Profile(asset.record, asset.settings, asset.kinds) if asset else None

    def sparkline(self, name: str) -> list[float]:
        """The highest score in each of the latest stretches of time, oldest first."""
        asset = self._fleet.assets.get(name)
        return self._scores.sparkline(asset.slot) if asset and asset.state else []

    def status(self, now: float, name: str) -> AssetStatus | None:
        return next(self.statuses(now, [name]), None)

    def statuses(self, now: float, names: Iterable[str] | None = None) -> Iterator[AssetStatus]:
        assets = self._fleet.assets
        wanted = list(assets.values()) if names is None else list(filter(None, map(assets.get, names)))
        wanted = [asset for asset in wanted if asset.state]  # one without is still being made
        streams = self._fleet.streams[["id", "readings", "usable", "age", "latest", "quiet", "off", "unmatched"]]
        counts = self._fleet.streams[list(COUNTS)]
        scores = self._scores.latest[["score", "free_energy", "reconstruction_error"]]
        for asset in wanted:
            record = asset.record
            key, readings, usable, age, latest, quiet, off, unmatched = streams[asset.slot].item()
            if key != record.id or asset.state is None:
                continue
            score, energy, error = scores[asset.slot].item()
            live = record.model_version and not (quiet or off or unmatched or math.isnan(score))
            progress, waiting = self._learning(asset, usable, age, unmatched)
            yield AssetStatus(
                name=record.name,
                state=asset.state,
                sensors=len(record.sensors),
                readings=readings,
                last_reading=latest if readings else None,
                score=score if live else None,
                free_energy=energy if live else None,
                reconstruction_error=error if live else None,
                model_version=record.model_version,
                progress=progress,
                waiting=waiting,
                last_training=record.last_training,
                silenced_until=record.silenced_until if record.silenced_until > now else None,
                alerts=list(asset.alerts.values()),
                recent=_recent(asset, now) if asset.recent else [],
                training_failed=record.failures > 0,
                labels=asset.settings.labels,
                irregular=_irregular(counts[asset.slot].item()),
            )

    def _learning(self, asset: Asset, usable: int, age: float, unmatched: bool) -> tuple[float, str]:
        """How far it has come, from 0 to 1, and what it still needs."""
        record = asset.record
        if record.model_version is None:
            goal = self._scheduler.of(asset).rows
            if record.wanted or usable >= goal:
                return 1.0, "training its first model"
            return usable / goal, f"needs {goal - usable:.0f} more readings for its first model"
        absent, strangers = self._fleet.unmatched(asset) if unmatched else ([], [])
        if absent:
            return 0.0, mismatch(absent[0], strangers, len(absent) - 1)
        if record.covered < DAY:
            waiting = f"has seen {spoken(age)} of a daily cycle; until it has learned a whole one, alerts are info"
            return min(age / DAY, 1.0), waiting
        return 1.0, ""
