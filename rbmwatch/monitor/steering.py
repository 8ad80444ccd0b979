"""Carrying out operators' commands, in the daemon or, when none runs, in the command line."""

from collections.abc import Callable
from functools import partial

from msgspec import msgpack

from rbmwatch.clock import DAY, rfc3339
from rbmwatch.commands import Accept, Answer, Command, Confirm, Forget, Parcel, Retrain, Rollback, Silence, Status
from rbmwatch.errors import ModelError, UserError
from rbmwatch.events import Alert
from rbmwatch.learn.periods import was_learned
from rbmwatch.monitor.monitor import Monitor
from rbmwatch.monitor.parcels import adopt
from rbmwatch.monitor.status import statuses
from rbmwatch.store import unknown_asset
from rbmwatch.stream.fleet import Asset

_LONGEST_SILENCE = 365 * DAY
_MOST_MAINTENANCE = 200


class Steering:
    def __init__(self, monitor: Monitor, about: Callable[[], object] = lambda: None) -> None:
        self._monitor, self._fleet, self._engine = monitor, monitor.fleet, monitor.engine
        self._about = about
        self._answered = 0
        self._silenced = {asset for asset in self._fleet.assets.values() if asset.record.silenced_until}

    def tick(self) -> None:
        """Answer what waits in the store, and follow maintenance to its end."""
        store = self._monitor.store
        for key, request in store.requests():
            if key > self._answered:  # on a full disk the answer may not have been stored yet
                self._answered = key
                try:
                    answer = self.execute(msgpack.decode(request, type=Command))
                except Exception as error:  # or it would be met again after every restart
                    answer = Answer(f"the daemon could not carry this out: {error!r}", failed=True)
                self._monitor.later(partial(store.save_answer, key, msgpack.encode(answer)))
                self._monitor.commit()
        for asset in list(self._silenced):
            self._follow(asset)

    def execute(self, command: Command) -> Answer:
        try:
            match command:
                case Status():
                    return Answer(
                        data={"daemon": self._about(), "assets": statuses(self._fleet, self._engine.book.now)}
                    )
                case Accept():
                    return self._accept(*self._alert(command.target, spare_confirmed=True))
                case Confirm():
                    return self._confirm(*self._alert(command.target))
                case Silence():
                    return self._silence(self._asset(command.asset), command.duration)
                case Retrain():
                    return self._retrain(self._asset(command.asset))
                case Rollback():
                    return self._rollback(self._asset(command.asset), command.version)
                case Forget():
                    self._monitor.forget(self._asset(command.asset))
                    return Answer(f"{command.asset} is forgotten, with its history, models and alerts")
                case Parcel():
                    return Answer(adopt(self._monitor, command))
        except (UserError, ModelError) as error:
            return Answer(str(error), failed=True)

    def _accept(self, asset: Asset, alert: Alert) -> Answer:
        self._engine.incidents.accept(asset, alert)
        if alert.kind == "drift":
            self._engine.lifecycle.accept_drift(asset)
            return Answer(f"{asset.name}: slow change is now measured from today's model")
        if alert.kind != "anomaly":
            return Answer(f"{asset.name}: alert {alert.id} is accepted, and stays closed until its cause has cleared")
        self._engine.lifecycle.want(asset, "accept")
        return Answer(f"{asset.name}: alert {alert.id} is accepted as normal, and will be learned")

    def _confirm(self, asset: Asset, alert: Alert) -> Answer:
        self._engine.incidents.confirm(asset, alert)
        if alert.kind in ("anomaly", "drift"):
            self._engine.lifecycle.want(asset, "confirm" if was_learned(alert) else "retrain")
        return Answer(f"{asset.name}: alert {alert.id} is confirmed as a fault, and will never be learned")

    def _silence(self, asset: Asset, duration: float) -> Answer:
        if duration > _LONGEST_SILENCE:
            raise UserError("a silence lasts at most 365d; to stop watching an asset, set `ignore = true` for it")
        record, latest = asset.record, self._fleet.latest(asset)
        if not record.silenced_until:
            record.maintenance = [*record.maintenance[-_MOST_MAINTENANCE:], (latest, latest)]
        record.silenced_until = self._engine.book.now + duration
        self._silenced.add(asset)
        self._fleet.changed.add(asset)
        self._follow(asset)
        return Answer(
            f"{asset.name} is "
            + (f"silenced until {rfc3339(round(record.silenced_until))}" if duration else "no longer silenced")
        )

    def _follow(self, asset: Asset) -> None:
        record = asset.record
        if not self._fleet.holds(asset):
            self._silenced.discard(asset)
            return
        record.maintenance[-1] = (record.maintenance[-1][0], self._fleet.latest(asset))
        if self._engine.book.now >= record.silenced_until:
            record.silenced_until = 0.0
            self._silenced.discard(asset)
            self._fleet.changed.add(asset)
            self._engine.book.unsilence(asset)

    def _retrain(self, asset: Asset) -> Answer:
        self._engine.lifecycle.want(asset, "retrain")
        return Answer(f"{asset.name} is being retrained")

    def _rollback(self, asset: Asset, version: int | None) -> Answer:
        record = asset.record
        models = {model.version: model for model in self._monitor.store.models(record.id)}
        if version is None:
            version = max((other for other in models if other < (record.model_version or 0)), default=None)
        if version not in models:
            raise UserError(f"{asset.name} has no such earlier model; `rbmwatch models` lists those that are kept")
        self._monitor.switch(asset, models[version])
        self._engine.lifecycle.rest(asset)
        return Answer(f"{asset.name} is back on model {version}, until its next training")

    def _asset(self, name: str) -> Asset:
        if name not in self._fleet.assets:
            raise unknown_asset(name)
        return self._fleet.assets[name]

    def _alert(self, target: str, spare_confirmed: bool = False) -> tuple[Asset, Alert]:
        """By its id, or an asset's: the newest anomaly that is open, or else any that is, or else the newest."""
        if alert := self._monitor.store.alert(target):
            asset = self._asset(alert.asset)
            return asset, asset.alerts.get(alert.id, alert)
        if target not in self._fleet.assets:
            raise UserError(f"there is no alert or asset {target!r}; `rbmwatch alerts` lists them")
        asset = self._fleet.assets[target]
        alerts = [alert for alert in self._monitor.store.alerts(asset.record.id) if alert.kind != "notice"]
        if not alerts:
            raise UserError(f"{target} has had no alert")

        def spared(alert: Alert) -> bool:
            return spare_confirmed and alert.verdict == "confirmed"

        pressing = [alert for alert in asset.alerts.values() if not alert.is_note]
        if pressing:
            alert = max(pressing, key=lambda alert: (not spared(alert), alert.kind == "anomaly", alert.start))
        else:
            newest = max(alerts, key=lambda alert: alert.start)
            alert = asset.alerts.get(newest.id, newest)
        if spared(alert):
            raise UserError(f"alert {alert.id} of {target} is a confirmed fault; to overturn that, accept it by its id")
        return asset, alert
