"""What the daemon shows of itself: to the status page, the metrics and `rbmwatch status`."""

from typing import Any

from msgspec import Struct, structs, to_builtins

from rbmwatch.clock import rfc3339
from rbmwatch.events import Alert, State
from rbmwatch.records import ModelRecord

STATES: tuple[State, ...] = ("alerting", "stale", "learning", "normal", "off")  # worst first
_NEAR_THRESHOLD = 0.8


class AssetStatus(Struct, gc=False):
    name: str
    state: State
    sensors: int
    readings: int
    last_reading: float | None
    score: float | None  # None while stale, off or without a model
    free_energy: float | None
    reconstruction_error: float | None
    model_version: int | None
    progress: float  # 0 to 1, towards the first model and then towards a day of history
    waiting: str  # what learning still needs, as a sentence; empty once it is done
    last_training: str
    silenced_until: float | None
    alerts: list[Alert]  # the open ones
    recent: list[Alert]  # those that closed a moment ago, which a scrape might otherwise miss
    training_failed: bool = False


class LinkStatus(Struct):
    address: str
    connected: bool
    problem: str | None  # a word from PROBLEMS
    detail: str


PROBLEMS = ("unreachable", "credentials", "certificate", "subscription", "refused")
TROUBLES = ("outage", "takeover", "dropped")


class IgnoredTopic(Struct):
    topic: str
    field: str | None
    reason: str
    detail: str
    count: int = 0
    last: float | None = None
    sample: str = ""  # a piece of the latest message, which may hold a secret


class DaemonStatus(Struct):
    instance: str | None
    started: float
    healthy: bool  # the loop is turning
    ready: bool
    broker: LinkStatus
    alert_broker: LinkStatus | None
    topics: tuple[str, ...]
    received: int
    scored: int
    rejected: dict[str, int]  # by reason
    trainings: dict[str, int]  # by outcome
    outbox: dict[str, int]  # by route
    undelivered: int  # dropped from a full outbox
    store_problem: str | None
    unstored: int
    reload_problem: str | None
    behind: bool = False  # input arrives faster than it is handled
    broker_dropped: int | None = None  # None if the broker does not say
    troubles: dict[str, str] = {}  # the summary of each open alert about the daemon itself, by a word from TROUBLES


class SensorInfo(Struct):
    name: str
    unit: str
    rate: bool  # a running total, which is judged by how fast it rises
    left_out: str | None  # why the model does not judge it
    kind: str | None = None  # what the model takes it for


class AssetDetail(Struct):
    status: AssetStatus
    sensors: list[SensorInfo]
    alerts: list[Alert]  # open ones, then the newest
    models: list[ModelRecord]
    reference_version: int | None


def worst_first(asset: AssetStatus) -> tuple[int, bool, bool, str]:
    """A sort key. Scores count only coarsely, or a live list would never hold still."""
    warned = any(alert.severity == "warning" and not alert.silenced for alert in asset.alerts)
    near = asset.state == "normal" and (asset.score or 0.0) >= _NEAR_THRESHOLD
    return STATES.index(asset.state), not warned, not near, asset.name


def alert_json(alert: Alert) -> dict[str, Any]:
    return alert.payload() | {"verdict": alert.verdict, "silenced": alert.silenced}


def asset_json(asset: AssetStatus) -> dict[str, Any]:
    entry = _dated(structs.asdict(asset), "last_reading", "silenced_until")
    del entry["recent"]
    return entry | {"alerts": list(map(alert_json, asset.alerts))}


def daemon_json(daemon: DaemonStatus) -> dict[str, Any]:
    return _dated(to_builtins(daemon), "started")


def model_json(model: ModelRecord, active: int | None, reference: int | None) -> dict[str, Any]:
    entry = _dated(to_builtins(model), "created", "first", "last")
    return entry | {"active": model.version == active, "reference": model.version == reference}


def _dated(entry: dict[str, Any], *keys: str) -> dict[str, Any]:
    return entry | {key: rfc3339(int(entry[key])) for key in keys if entry[key] is not None}
