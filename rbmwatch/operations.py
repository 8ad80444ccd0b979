"""Carrying out operators' commands. This is the part of the engine that words the answers."""

import logging
import math

from msgspec.structs import replace

from rbmwatch.alerts.book import AlertBook
from rbmwatch.alerts.incidents import Incidents, open_causes
from rbmwatch.alerts.silences import Silences
from rbmwatch.alerts.staleness import judge_staleness
from rbmwatch.clock import DAY, rfc3339
from rbmwatch.commands import Accept, Ack, Confirm, Mark, Relearn, Rollback, Silence, Undo
from rbmwatch.errors import UserError
from rbmwatch.events import Action, Alert, Deed
from rbmwatch.learn.lifecycle import Lifecycle
from rbmwatch.learn.material import load_model
from rbmwatch.learn.periods import was_learned
from rbmwatch.records import Marked, Reason
from rbmwatch.store import Store
from rbmwatch.stream.fleet import Asset, Fleet
from rbmwatch.views import lesson

log = logging.getLogger(__name__)

_LONGEST_SILENCE = 365 * DAY
_MOST_MARKS = 5000
_MOST_ACTIONS = 100


class Operations:
    """Owns nothing. It reads closed alerts and earlier models from the store, and never writes to it."""

    def __init__(
        self,
        fleet: Fleet,
        book: AlertBook,
        incidents: Incidents,
        silences: Silences,
        lifecycle: Lifecycle,
        store: Store,
    ) -> None:
        self._fleet = fleet
        self._book = book
        self._incidents = incidents
        self._silences = silences
        self._lifecycle = lifecycle
        self._store = store

    def acknowledge(self, command: Ack) -> str:
        asset, alert = self._alert(command.target)
        if alert.end is not None:
            raise UserError(f"alert {alert.id} of {asset.name} has closed already")
        if alert.acknowledged is None:
            self._note(asset, replace(alert, acknowledged=self._book.now), "ack", command.origin)
        return f"{asset.name}: alert {alert.id} is acknowledged; it stays open, without reminders"

    def accept(self, command: Accept) -> str:
        asset, alert = self._alert(command.target, spare_confirmed=True)
        if command.dry_run:
            return f"{asset.name}: alert {alert.id} says: {alert.present.summary}. If you accept it: {lesson(alert)}"
        self._incidents.accept(asset, self._note(asset, alert, "accept", command.origin))
        if alert.kind == "drift":
            self._lifecycle.measure_drift_from(asset, asset.record.model_version)
            return f"{asset.name}: slow change is now measured from today's model"
        if alert.kind != "anomaly":
            return f"{asset.name}: alert {alert.id} is accepted, and stays closed until its cause has cleared"
        self._lifecycle.want(asset, Reason.ACCEPT)
        return f"{asset.name}: alert {alert.id} is accepted as normal. {lesson(alert)} `rbmwatch undo` takes it back"

    def confirm(self, command: Confirm) -> str:
        asset, alert = self._alert(command.target)
        self._incidents.overturn(asset, self._note(asset, alert, "confirm", command.origin), "confirmed")
        if alert.learnable:
            self._lifecycle.want(asset, Reason.CONFIRM if was_learned(alert) else Reason.RETRAIN)
        return f"{asset.name}: alert {alert.id} is confirmed as a fault, and will never be learned"

    def undo(self, command: Undo, listened: float) -> str:
        asset, alert = self._alert(command.target, acted_on=True)
        if not alert.standing:
            raise UserError(f"nothing has been done to alert {alert.id} of {asset.name} that could be undone")
        *earlier, last = alert.standing
        if last == "ack":
            self._note(asset, replace(alert, acknowledged=None), "undo", command.origin)
            return f"{asset.name}: alert {alert.id} is no longer acknowledged"
        before = next((deed for deed in reversed(earlier) if deed != "ack"), None)
        alert = self._note(asset, alert, "undo", command.origin)
        if before == "accept":
            self._incidents.accept(asset, alert)
        else:
            self._incidents.overturn(asset, alert, "confirmed" if before else None)
        if alert.kind == "stale":
            judge_staleness(self._fleet, self._book, asset, listened)
        elif alert.kind == "drift" and last == "accept" and self._store.model(asset.record.id, alert.model_version):
            self._lifecycle.measure_drift_from(asset, alert.model_version)
        elif alert.learnable:
            self._lifecycle.want(asset, Reason.UNDO)
        if last == "accept":
            return f"{asset.name}: alert {alert.id} is no longer accepted; if it goes on, a new alert will say so"
        return f"{asset.name}: alert {alert.id} is no longer confirmed"

    def silence(self, command: Silence) -> str:
        asset = self._fleet.named(command.asset)
        if not 0 <= command.duration <= _LONGEST_SILENCE:
            raise UserError("a silence lasts at most 365d; to stop watching an asset, set `ignore = true` for it")
        for alert in list(asset.alerts.values()):
            self._note(asset, alert, "silence" if command.duration else "unsilence", command.origin)
        until = self._book.now + command.duration
        self._silences.begin(asset, until)
        state = f"silenced until {rfc3339(round(until))}" if command.duration else "no longer silenced"
        log.info("%s is %s, from %s", asset.name, state, command.origin)
        return f"{asset.name} is {state}"

    def retrain(self, name: str) -> str:
        self._lifecycle.want(self._fleet.named(name), Reason.RETRAIN)
        return f"{name} is being retrained"

    def roll_back(self, command: Rollback) -> str:
        asset, version = self._fleet.named(command.asset), command.version
        record = asset.record
        kept = {stored.version: stored for stored in self._store.models(record.id)}
        if version is None:
            version = max((other for other in kept if other < (record.model_version or math.inf)), default=None)
        if version not in kept or not (model := load_model(self._store, record.id, version)):
            raise UserError(f"{asset.name} has no such earlier model; `rbmwatch models` lists those that are kept")
        marks = [mark for mark in record.marks if mark.label != "relearn" or mark.version < version]
        if len(marks) < len(record.marks):  # that model is from before a fresh start, which is taken back
            self._fleet.update(asset, marks=marks)
            self._recount(asset, 0.0)
        self._lifecycle.switch(asset, kept[version], model)
        return f"{asset.name} is back on model {version}, until its next training"

    def mark(self, command: Mark) -> str:
        asset = self._fleet.named(command.asset)
        for period in command.periods:
            if not period.start <= period.end:
                raise UserError(f"{asset.name}: a period ends at {rfc3339(period.end)}, before it starts")
        # The latest word on a period stands, so one that is said again moves to the end.
        marks = [*(mark for mark in asset.record.marks if mark not in command.periods), *command.periods]
        if len(marks) > _MOST_MARKS:
            raise UserError(f"an asset takes {_MOST_MARKS} marked periods, and {asset.name} would have {len(marks)}")
        if marks == asset.record.marks:
            return f"{asset.name} has these periods already; nothing has changed"
        self._fleet.update(asset, marks=marks)
        if asset.record.model_version:
            self._lifecycle.want(asset, Reason.MARK)
        periods = "1 period is" if len(command.periods) == 1 else f"{len(command.periods)} periods are"
        return f"{asset.name}: {periods} marked, and its next model will heed that"

    def relearn(self, command: Relearn) -> str:
        asset, sensor = self._fleet.named(command.asset), command.sensor
        record, latest = asset.record, self._fleet.latest(asset)
        if sensor is not None and sensor not in asset.columns:
            raise UserError(f"{asset.name} has no sensor {sensor!r}; it has {', '.join(record.sensors[:30])}")
        since = math.nextafter(latest, math.inf) if command.since is None else command.since
        if since > max(latest, self._book.now) + 1:
            raise UserError(f"{rfc3339(since)} is yet to come; relearn when the work is done")
        for alert in list(asset.alerts.values()):
            if keys := [cause.key for cause in open_causes(alert) if sensor in (None, cause.sensor)]:
                self._incidents.end_causes(asset, alert, keys, "removed")
            elif alert.kind == "drift" and sensor in (None, alert.sensor):
                self._book.close(asset, alert, latest, "removed")
        fresh_start = Marked(since, max(since, latest), "relearn", sensor, version=record.last_version)
        self._fleet.update(asset, marks=[*record.marks, fresh_start])
        if sensor is None:
            self._recount(asset, since)
            self._lifecycle.retire_model(asset)
        elif model := load_model(self._store, record.id, record.model_version):
            self._lifecycle.load(asset, model)
            self._lifecycle.want(asset, Reason.RELEARN)
        what = asset.name if sensor is None else f"{asset.name}: {sensor}"
        way_back = "; `rbmwatch rollback` takes that back" if record.last_version else ""
        return f"{what} is learned afresh from {rfc3339(int(since))} on{way_back}"

    def _recount(self, asset: Asset, since: float) -> None:
        pages = self._store.readings.pages(asset.record.id)
        self._fleet.count_anew(asset, (page.take(page.times >= since) for page in pages))

    def _note(self, asset: Asset, alert: Alert, deed: Deed, origin: str) -> Alert:
        log.info("%s: %s of alert %s, from %s", asset.name, deed, alert.id, origin)
        if len(alert.actions) >= _MOST_ACTIONS:
            alert = replace(alert, actions=alert.actions[1:])
        return self._book.update(asset, replace(alert, actions=(*alert.actions, Action(self._book.now, deed, origin))))

    def _alert(self, target: str, spare_confirmed: bool = False, acted_on: bool = False) -> tuple[Asset, Alert]:
        """By its id, or an asset's: the newest anomaly that is open, or else any that is, or else the newest."""
        if alert := self._store.alert(target):
            asset = self._fleet.named(alert.asset)
            return asset, asset.alerts.get(alert.id, alert)
        if target not in self._fleet.assets:
            raise UserError(f"there is no alert or asset {target!r}; `rbmwatch alerts` lists them")
        asset = self._fleet.assets[target]
        stored = self._store.alerts(asset.record.id)
        alerts = [asset.alerts.get(alert.id, alert) for alert in stored if alert.kind != "notice"]
        if not alerts:
            raise UserError(f"{target} has had no alert")
        if acted_on and (undoable := [alert for alert in alerts if alert.standing]):
            return asset, max(undoable, key=lambda alert: alert.actions[-1].time)

        def spared(alert: Alert) -> bool:
            return spare_confirmed and alert.verdict == "confirmed"

        if pressing := [alert for alert in asset.alerts.values() if not alert.is_note]:
            alert = max(pressing, key=lambda alert: (not spared(alert), alert.kind == "anomaly", alert.start))
        else:
            alert = max(alerts, key=lambda alert: alert.start)
        if spared(alert):
            raise UserError(f"alert {alert.id} of {target} is a confirmed fault; to overturn that, accept it by its id")
        return asset, alert
