"""What the daemon shows of itself: to the status page, the metrics and `rbmwatch status`."""

import time
from enum import StrEnum
from typing import Any, Literal, Self

from msgspec import Struct, structs, to_builtins

from rbmwatch.clock import WEEK, rfc3339, spoken
from rbmwatch.config.assets import AssetSettings
from rbmwatch.events import Alert, State
from rbmwatch.records import ModelRecord
from rbmwatch.terms import SensorKind

STATES: tuple[State, ...] = ("alerting", "stale", "learning", "normal", "off")  # worst first
Finding = Literal["alert", "normal", "excused", "silenced", "learning", "off", "late", "no_reading"]


class Irregularity(Struct, gc=False):
    """Readings of one kind that did not come as they should."""

    reason: str
    count: int
    meaning: str  # goes on from the count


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
    labels: dict[str, str] = {}
    irregular: list[Irregularity] = []

    @property
    def audible(self) -> list[Alert]:
        """Its open alerts and notes. A silence covers them all, also those that were open before it."""
        return [] if self.silenced_until else [alert for alert in self.alerts if not alert.silenced]

    @property
    def needs_attention(self) -> bool:
        return bool(self.alerts) and not all(alert.is_note for alert in self.audible)


class LinkProblem(StrEnum):
    UNREACHABLE = "unreachable"
    CREDENTIALS = "credentials"
    CERTIFICATE = "certificate"
    SUBSCRIPTION = "subscription"
    REFUSED = "refused"


class LinkStatus(Struct):
    address: str
    connected: bool
    problem: LinkProblem | None
    detail: str


class Trouble(StrEnum):
    OUTAGE = "outage"
    TAKEOVER = "takeover"
    DROPPED = "dropped"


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
    received: int = 0
    scored: int = 0
    rejected: dict[str, int] = {}  # by reason
    trainings: dict[str, int] = {}  # by outcome
    outbox: dict[str, int] = {}  # by route
    undelivered: int = 0  # dropped from a full outbox
    store_problem: str | None = None
    unstored: int = 0
    reload_problem: str | None = None
    behind: bool = False  # input arrives faster than it is handled
    broker_dropped: int | None = None  # None if the broker does not say
    troubles: dict[Trouble, str] = {}  # the summary of each open alert about the daemon itself
    thinned_at: float | None = None  # when history was last thinned to keep within state.max_disk
    thinned_bytes: int = 0

    def thinning(self, now: float) -> str | None:
        """A sentence, while that is news."""
        if self.thinned_at is None or now - self.thinned_at > WEEK:
            return None
        return (
            f"The store is near state.max_disk, so older readings were thinned ({self.thinned_bytes / 1e6:,.1f} MB "
            "so far). Raise it, or shorten state.retention."
        )


class SiteStatus(Struct):
    daemon: DaemonStatus | None  # if one is running
    assets: list[AssetStatus]


class SensorInfo(Struct):
    name: str
    unit: str
    rate: bool  # a running total, which is judged by how fast it rises
    left_out: str | None  # why the model does not judge it
    kind: str | None = None  # what the model takes it for
    limits: tuple[float | None, float | None] = (None, None)  # its fixed minimum and maximum

    @classmethod
    def of(cls, name: str, settings: AssetSettings, kind: SensorKind | None, left_out: str | None) -> Self:
        limit = settings.limits.get(name)
        word = None if kind is None else kind.word
        limits = (limit.min, limit.max) if limit else (None, None)
        return cls(name, settings.units.get(name, ""), kind is SensorKind.TOTAL, left_out, word, limits)


class AssetDetail(Struct):
    status: AssetStatus
    sensors: list[SensorInfo]
    alerts: list[Alert]  # open ones, then the newest
    models: list[ModelRecord]
    reference_version: int | None


class SensorReading(Struct):
    name: str
    unit: str
    observed: float | None
    expected: float | None
    share: float | None  # its part in the score
    left_out: str | None


class Explanation(Struct):
    """Why there was, or was not, an alert at one time."""

    asset: str
    at: float
    finding: Finding = "no_reading"
    headline: str = ""
    remarks: list[str] = []
    reading: float | None = None  # the time of the reading that stood then
    score: float | None = None
    threshold: float = 1.0
    model_version: int | None = None
    silenced: bool = False
    sensors: list[SensorReading] = []
    alerts: list[Alert] = []  # those that were open


def lesson(alert: Alert) -> str:
    """What accepting the alert would teach."""
    named = [*(blame.name for blame in alert.present.sensors), *(cause.sensor for cause in alert.causes)]
    sensors = _listed(list(dict.fromkeys(named)))
    if alert.kind == "drift":
        return f"The present behaviour of {sensors} becomes the reference; slow change is then measured from there."
    if alert.kind != "anomaly":
        return "The alert closes, and no other opens until its cause has cleared. Limits stay as they are."
    if alert.end is None:
        period = "The alert closes. What it has seen, and more of the same in the next day or two,"
    else:
        period = f"The {spoken(alert.end - alert.start)} that this alert lasted"
    return f"{period} will be learned as normal for {sensors}. Such readings will then no longer alert."


def _listed(sensors: list[str]) -> str:
    *others, last = [*sensors[:5], "others"] if len(sensors) > 5 else sensors or ["the asset"]
    return f"{', '.join(others)} and {last}" if others else last


def alert_json(alert: Alert) -> dict[str, Any]:
    actions = [_dated(structs.asdict(action), "time") for action in alert.actions]
    own = {"verdict": alert.verdict, "silenced": alert.silenced, "trend": alert.trend, "actions": actions}
    return alert.payload() | own


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    entry = _dated(structs.asdict(explanation), "at", "reading")
    return entry | {"alerts": list(map(alert_json, explanation.alerts))}


def asset_json(asset: AssetStatus) -> dict[str, Any]:
    entry = _dated(structs.asdict(asset), "last_reading", "silenced_until")
    del entry["recent"]
    return entry | {"alerts": list(map(alert_json, asset.alerts))}


def daemon_json(daemon: DaemonStatus) -> dict[str, Any]:
    return _dated(to_builtins(daemon), "started", "thinned_at") | {"thinning": daemon.thinning(time.time())}


def model_json(model: ModelRecord, active: int | None, reference: int | None) -> dict[str, Any]:
    entry = _dated(to_builtins(model), "created", "first", "last")
    return entry | {"active": model.version == active, "reference": model.version == reference}


def _dated(entry: dict[str, Any], *keys: str) -> dict[str, Any]:
    return entry | {key: rfc3339(int(entry[key])) for key in keys if entry[key] is not None}
