"""The one place where alerts open, change and close."""

from typing import NamedTuple

from msgspec.structs import replace

from rbmwatch.changes import AlertChange
from rbmwatch.clock import DAY
from rbmwatch.events import Alert, Cause, Kind, Latest, Resolution, Severity, new_alert_id
from rbmwatch.stream.fleet import Asset, Fleet

_EVERY: tuple[Resolution, ...] = ("recovered", "accepted", "removed")
# An alert opens once and closes once. These are the ways in which each kind can close.
ENDINGS: dict[Kind, tuple[Resolution, ...]] = {
    "anomaly": (*_EVERY, "stopped", "superseded", "learned"),
    "drift": (*_EVERY, "superseded"),
    "limit": (*_EVERY, "stopped"),
    "stale": (*_EVERY, "stopped"),
    "notice": ("learned",),
}


class Condition(NamedTuple):
    """What has at most one open alert: an asset's or a sensor's staleness, a sensor's limit, or its drift."""

    kind: Kind
    sensor: str | None = None


class AlertBook:
    """Owns every asset's open alerts, and their changes until those are collected."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._changes: list[AlertChange] = []
        self._touched: set[Asset] = set()
        self.now = 0.0

    def touch(self, asset: Asset) -> None:
        """Its state may have changed."""
        self._touched.add(asset)

    def collect(self) -> list[AlertChange]:
        changes, self._changes = self._changes, []
        return changes

    def collect_touched(self) -> set[Asset]:
        touched, self._touched = self._touched, set()
        return touched

    def open(
        self,
        asset: Asset,
        kind: Kind,
        first: Latest,
        severity: Severity | None = None,
        *,
        model_version: int | None = None,
        causes: tuple[Cause, ...] = (),
        generation: int = 0,
    ) -> Alert:
        record = asset.record
        alert = Alert(
            id=new_alert_id(),
            asset=asset.name,
            kind=kind,
            severity=severity or ("warning" if record.covered >= DAY else "info"),
            start=float(first.time),
            summary=first.summary,
            score=first.score,
            model_version=model_version or record.model_version,
            sensors=first.sensors,
            silenced=self.now < record.silenced_until and kind not in ("drift", "notice"),
            causes=causes,
            generation=generation,
            labels=asset.settings.labels,
        )
        asset.alerts[alert.id] = alert
        self._announce(asset, alert)
        return alert

    def update(self, asset: Asset, alert: Alert) -> Alert:
        """Record what is now known of an alert, open or closed, without publishing it again."""
        alert = alert.followed()
        if alert.id in asset.alerts:
            asset.alerts[alert.id] = alert
        self._changes.append(AlertChange(asset.record.id, alert, False))
        return alert

    def close(self, asset: Asset, alert: Alert, time: float, resolution: Resolution) -> None:
        assert resolution in ENDINGS[alert.kind], (alert.kind, resolution)
        del asset.alerts[alert.id]
        end = max(float(time), alert.start)
        causes = tuple(replace(cause, end=end) if cause.end is None else cause for cause in alert.causes)
        peak = round(max(cause.peak for cause in causes), 3) if causes else alert.score
        alert = replace(alert, end=end, score=peak, resolution=resolution, causes=causes)
        asset.recent = (*asset.recent[-2:], (self.now, alert))
        self._announce(asset, alert)

    def find(self, asset: Asset, condition: Condition) -> Alert | None:
        return next((alert for alert in asset.alerts.values() if (alert.kind, alert.sensor) == condition), None)

    def stands(self, asset: Asset, condition: Condition) -> bool:
        """Whether it has an open alert, or was accepted and has not cleared."""
        return bool(self.find(asset, condition)) or any((e.kind, e.sensor) == condition for e in asset.record.excuses)

    def hold(self, asset: Asset, condition: Condition, latest: Latest, severity: Severity | None = None) -> None:
        """The condition holds at this reading."""
        if alert := self.find(asset, condition):
            self.update(asset, replace(alert, latest=latest))
        elif not self.stands(asset, condition):
            self.open(asset, condition.kind, latest, severity)

    def clear(self, asset: Asset, condition: Condition, time: float, resolution: Resolution) -> None:
        excuses = [excuse for excuse in asset.record.excuses if (excuse.kind, excuse.sensor) != condition]
        if len(excuses) < len(asset.record.excuses):
            self._fleet.update(asset, excuses=excuses)
        if alert := self.find(asset, condition):
            self.close(asset, alert, time, resolution)

    def notice(self, asset: Asset, news: Latest) -> None:
        """Something that has been learned, told once: it opens and closes at the same moment."""
        self.close(asset, self.open(asset, "notice", news, "info"), news.time, "learned")

    def adopt(self, asset: Asset, alert: Alert) -> None:
        """Take over another instance's alert. One that is open here already goes on, in its place."""
        if alert.end is None and alert.id not in asset.alerts:
            if self.find(asset, Condition(alert.kind, alert.sensor)):
                alert = replace(alert, end=max(self._fleet.latest(asset), alert.start), resolution="superseded")
            else:
                asset.alerts[alert.id] = alert
        self.update(asset, asset.alerts.get(alert.id, alert))

    def settle(self, asset: Asset) -> None:
        """Close the alerts that its settings have left with no way to end."""
        own = asset.settings
        for alert in list(asset.alerts.values()):
            named = [cause.sensor for cause in alert.causes] or [blame.name for blame in alert.sensors]
            excluded = bool(named) and not any(map(own.takes, named))
            if own.ignore or excluded or (alert.kind == "limit" and alert.sensor not in own.limits):
                self.close(asset, alert, self._fleet.latest(asset), "removed")

    def forget(self, asset: Asset) -> None:
        for alert in list(asset.alerts.values()):
            self.close(asset, alert, self._fleet.latest(asset), "removed")
        self._touched.discard(asset)

    def unsilence(self, asset: Asset) -> None:
        """Publish what began during maintenance and has outlasted it."""
        for alert in list(asset.alerts.values()):
            if alert.silenced:
                asset.alerts[alert.id] = replace(alert, silenced=False)
                self._announce(asset, asset.alerts[alert.id])

    def _announce(self, asset: Asset, alert: Alert) -> None:
        self._changes.append(AlertChange(asset.record.id, alert, not alert.silenced))
        self.touch(asset)
