"""Prometheus metrics, built at the time of the scrape. docs/http.md lists them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from operator import attrgetter

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from rbmwatch.events import Alert
from rbmwatch.views import STATES, AssetStatus, DaemonStatus, LinkProblem, LinkStatus, Trouble
from rbmwatch.web.source import DaemonView

MOST_ALERTS = 10  # series for each asset

# A counter that first appears at 1 shows no increase, so those that are known start at 0.
_OUTCOMES = ("accepted", "skipped", "failed")
_REJECTIONS = (
    *("malformed", "not_decoded", "unknown_alias", "implausible_time", "error"),
    *("too_large", "too_deep", "too_many_sensors", "too_many_assets", "name_too_long"),
)

_FIELDS = (
    ("anomaly_score", "score", "Score of the latest reading: 1 is the threshold, and higher is worse."),
    ("free_energy", "free_energy", "Free energy of the latest reading."),
    ("reconstruction_error", "reconstruction_error", "Reconstruction error of the latest reading."),
    ("readings_total", "readings", "Readings taken in."),
    ("model_version", "model_version", "Version of the model at work."),
    ("last_reading_timestamp_seconds", "last_reading", "Time of the newest reading."),
    ("silenced_until_timestamp_seconds", "silenced_until", "When the asset's silence ends."),
)

Series = Iterable[tuple[dict[str, str], float | None]]


def registry(source: DaemonView) -> CollectorRegistry:
    private = CollectorRegistry()
    private.register(_Scrape(source))
    ProcessCollector(registry=private)
    return private


class _Scrape(Collector):
    def __init__(self, source: DaemonView) -> None:
        self._source = source
        self._version = version("rbmwatch")

    def collect(self) -> Iterator[Metric]:
        assets = list(self._source.assets())
        yield self._family("build_info", "The version of rbmwatch.", [({"version": self._version}, 1)])
        for family in (*_of_daemon(self._source.daemon(), assets), *_of_assets(assets)):
            yield self._family(*family)

    def _family(self, name: str, meaning: str, series: Series) -> Metric:
        name = f"rbmwatch_{name}"
        family = Metric(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
        # Samples are made as they are written out, so that the writing, which is the long part, gives way too.
        family.samples = self._samples(name, series)  # type: ignore[assignment]
        return family

    def _samples(self, name: str, series: Series) -> Iterator[Sample]:
        for count, (labels, value) in enumerate(series):
            if not count % 32:
                self._source.give_way()
            if value is not None:
                yield Sample(name, labels, value)


def _of_daemon(daemon: DaemonStatus, assets: list[AssetStatus]) -> Iterator[tuple[str, str, Series]]:
    for name, meaning, value in (
        ("healthy", "Whether the scoring loop is turning.", daemon.healthy),
        ("behind", "Whether input arrives faster than it is handled.", daemon.behind),
        ("messages_received_total", "Messages received from the broker.", daemon.received),
        ("readings_scored_total", "Readings that got a score.", daemon.scored),
        ("readings_unstored_total", "Readings that could not be stored.", daemon.unstored),
        ("store_problem", "Whether the store cannot be written.", bool(daemon.store_problem)),
        ("store_thinned_bytes_total", "History that was thinned to keep within state.max_disk.", daemon.thinned_bytes),
        ("reload_failed", "Whether the last reload of the configuration failed.", bool(daemon.reload_problem)),
        ("outbox_dropped_total", "Alerts dropped from a full outbox.", daemon.undelivered),
        ("broker_dropped_total", "Messages that the broker says it dropped, for any client.", daemon.broker_dropped),
        ("assets_failing_training", "Assets whose last training failed.", sum(a.training_failed for a in assets)),
    ):
        yield name, meaning, [({}, value)]
    yield from _of_link("mqtt", "the broker", daemon.broker)
    if daemon.alert_broker:
        yield from _of_link("alert_broker", "the broker for alerts", daemon.alert_broker)
    troubles = _by("reason", dict.fromkeys(daemon.troubles, 1), Trouble)
    yield "trouble", "Whether an alert about the daemon itself is open.", troubles
    rejected = _by("reason", daemon.rejected, _REJECTIONS)
    yield "messages_rejected_total", "Messages that were malformed or past a limit.", rejected
    yield "trainings_total", "Trainings that have ended.", _by("outcome", daemon.trainings, _OUTCOMES)
    yield "outbox_alerts", "Alerts that wait to be delivered.", _by("route", daemon.outbox)
    yield "assets", "Assets in each state.", _by("state", Counter(a.state for a in assets), STATES)


def _of_link(prefix: str, broker: str, link: LinkStatus) -> Iterator[tuple[str, str, Series]]:
    yield f"{prefix}_connected", f"Whether {broker} is connected.", [({}, link.connected)]
    problem: dict[str, int] = {link.problem: 1} if link.problem else {}
    yield f"{prefix}_problem", f"What is wrong with the connection to {broker}.", _by("reason", problem, LinkProblem)


def _by(label: str, counts: Mapping[str, int], known: Iterable[str] = ()) -> Series:
    return [({label: str(key)}, count) for key, count in {**dict.fromkeys(known, 0), **counts}.items()]


def _of_assets(assets: list[AssetStatus]) -> Iterator[tuple[str, str, Series]]:
    labels = [{"asset": asset.name} for asset in assets]
    for name, field, meaning in _FIELDS:
        yield name, meaning, zip(labels, map(attrgetter(field), assets), strict=True)
    firing = zip(labels, map(attrgetter("needs_attention"), assets), strict=True)
    yield "alert_firing", "Whether the asset has an open alert that is neither silenced nor a note.", firing
    yield "asset_info", "The asset's labels.", ((_labels(a), 1) for a in assets)
    yield "asset_state", "The asset's present state.", (({"asset": a.name, "state": a.state}, 1) for a in assets)
    progress = (({"asset": a.name}, a.progress) for a in assets if a.progress < 1)
    yield "learning_progress_ratio", "Progress towards a first model, then towards a day of history.", progress
    irregular = (({"asset": a.name, "reason": one.reason}, one.count) for a in assets for one in a.irregular)
    yield "readings_irregular_total", "Readings that did not come as they should.", irregular
    failed = (({"asset": a.name}, 1) for a in assets if a.training_failed)
    yield "training_failed", "The asset's last training failed.", failed
    opened = ((own, 1) for a in assets if a.alerts for own in _alert_labels(a, a.audible))
    yield "alert", "An open alert, with the sensor that it blames most.", opened
    closed = (
        (own, 1)
        for a in assets
        if a.recent and not a.silenced_until
        for own in _alert_labels(a, a.recent)
        if own not in _alert_labels(a, a.audible)
    )
    yield "alert_recent", "An alert that closed in the last five minutes, so that no scrape misses a short one.", closed


def _labels(asset: AssetStatus) -> dict[str, str]:
    return asset.labels | {"asset": asset.name}


def _alert_labels(asset: AssetStatus, alerts: list[Alert]) -> list[dict[str, str]]:
    """With the asset's own labels, so that Alertmanager can route by them."""
    keys = dict.fromkeys(
        (alert.kind, alert.severity, alert.sensor or "")
        for alert in sorted(alerts, key=lambda alert: alert.severity != "warning")
        if not alert.silenced and alert.verdict != "accepted"
    )
    return [
        _labels(asset) | {"kind": kind, "severity": severity, "sensor": sensor}
        for kind, severity, sensor in list(keys)[:MOST_ALERTS]
    ]
