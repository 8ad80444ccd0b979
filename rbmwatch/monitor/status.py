"""A picture of every asset, safe to take from another thread."""

import math
from collections.abc import Iterator

from rbmwatch.clock import DAY, MINUTE, spoken
from rbmwatch.stream.fleet import Asset, Fleet
from rbmwatch.stream.tracks import SPARK
from rbmwatch.views import AssetStatus

_RECENT = 5 * MINUTE
_FIELDS = [
    "id",
    "readings",
    "usable",
    "age",
    "latest",
    "score",
    "free_energy",
    "reconstruction_error",
    "quiet",
    "off",
    "train_rows",
]


def statuses(fleet: Fleet, now: float) -> list[AssetStatus]:
    return list(each_status(fleet, list(fleet.assets.values()), now))


def each_status(fleet: Fleet, assets: list[Asset], now: float) -> Iterator[AssetStatus]:
    tracks = fleet.tracks[_FIELDS]
    for asset in assets:
        record = asset.record
        key, readings, usable, age, latest, score, energy, error, quiet, off, goal = tracks[asset.slot].item()
        if key != record.id or asset.state is None:
            continue
        if record.model_version is None:
            progress = 1.0 if record.wanted else min(usable / max(goal, 1), 1.0)
            waiting = (
                f"needs {goal - usable:.0f} more readings for its first model"
                if progress < 1
                else "training its first model"
            )
        elif record.covered < DAY:
            progress = min(age / DAY, 1.0)
            waiting = f"has seen {spoken(age)} of a daily cycle; until it has learned a whole one, alerts are info"
        else:
            progress, waiting = 1.0, ""
        live = not (quiet or off or math.isnan(score))
        yield (
            AssetStatus(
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
                recent=[alert for closed, alert in asset.recent if 0 <= now - closed < _RECENT],
                training_failed=asset.failures > 0,
            )
        )


def sparkline(fleet: Fleet, name: str) -> list[float]:
    """The highest score in each of the latest stretches of time, oldest first."""
    asset = fleet.assets.get(name)
    if asset is None:
        return []
    track = fleet.track(asset)
    at, ring = int(track["spark_at"]), track["spark"].tolist()
    return [round(ring[i % SPARK], 2) for i in range(max(at - SPARK + 1, 1), at + 1)]
