"""Samples in; readings, scores and alerts out. Time is always an argument."""

import numpy as np

from rbmwatch.alerts.book import AlertBook, Condition
from rbmwatch.alerts.fixed_limits import FixedLimits
from rbmwatch.alerts.incidents import Incidents
from rbmwatch.clock import spoken
from rbmwatch.config.settings import Settings
from rbmwatch.detect import Bank, Excursion
from rbmwatch.events import Blame, Latest, Liveness, Resolution, State
from rbmwatch.learn.lifecycle import Lifecycle
from rbmwatch.rows import BACKLOG, Floats, Rows
from rbmwatch.stream.fleet import Asset, Fleet
from rbmwatch.stream.intake import Intake, Readings
from rbmwatch.stream.tracks import note, survey, vouch


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.fleet = Fleet(settings)
        self.book = AlertBook(self.fleet)
        self.bank = Bank()
        self.intake = Intake(self.fleet, self.create)
        self.incidents = Incidents(self.fleet, self.book, self.bank)
        self.lifecycle = Lifecycle(self.fleet, self.book, self.incidents, self.bank)
        self.limits = FixedLimits(self.fleet, self.book)
        self.listened = 0.0
        self.scored = 0
        self.rows: list[Rows] = []  # waiting to be stored
        self._off = np.zeros(0, bool)

    def create(self, name: str) -> Asset:
        asset = self.fleet.create(name, self.listened)
        self.lifecycle.plan(asset)
        self.book.touched.add(asset)
        return asset

    def set_clocks(self, now: float, listened: float) -> None:
        self.book.now, self.listened = now, listened

    def liveness(self, event: Liveness, backlog: bool = False) -> None:
        if asset := self.fleet.assets.get(event.asset):
            self.flush(backlog)  # what came before it, first
            stale_after = self.fleet.settings.alerts.stale_after
            vouch(self.fleet.track(asset), self.fleet.cells_of(asset), event.online, self.listened, stale_after)

    def flush(self, backlog: bool = False) -> None:
        self.process(self.intake.flush(self.book.now, self.listened, backlog), backlog)

    def process(self, readings: Readings, backlog: bool = False) -> None:
        """Score a batch and act on it."""
        heads, slots, starts, values = readings
        if not len(heads):
            return
        inputs = self._without_rates(readings) if backlog else values
        scores = self.bank.score(slots, heads["time"].copy(), starts, inputs, heads["flags"])
        scored, limited = note(
            self.fleet.tracks, heads, slots, scores.score, scores.free_energy, scores.reconstruction_error
        )
        self.scored += scored
        self.rows.append(Rows(heads, values))
        for excursion in map(Excursion.of, scores.reports):
            asset = self.fleet.at(slots[excursion.row])
            if self.incidents.take(asset, excursion):
                self.lifecycle.plan(asset)
        if limited:
            self.limits.check(readings)

    def tick(self) -> None:
        """What the passing of time alone brings about."""
        fleet = self.fleet
        due, changed = survey(fleet.tracks, fleet.cells.data, self.listened, fleet.settings.alerts.stale_after)
        if len(due):
            self.process(self.intake.flush(self.book.now, self.listened, due=due))
        for slot in changed:
            self.judge_silence(fleet.at(slot))
        self.incidents.refresh()
        off, before = fleet.tracks["off"].copy(), self._off
        moved = np.flatnonzero(off != np.pad(before, (0, len(off) - len(before))))
        self.book.touched.update(asset for slot in moved if (asset := fleet.slots[slot]))
        self._off = off

    def state(self, asset: Asset) -> State:
        track = self.fleet.track(asset)
        if asset.settings.ignore:
            return "off"
        if track["quiet"]:
            return "stale"
        alerts = [alert for alert in asset.alerts.values() if not alert.is_note]
        if any(alert.kind != "stale" and not alert.silenced for alert in alerts):
            return "alerting"
        if any(alert.kind == "stale" for alert in alerts):
            return "stale"
        if track["off"]:
            return "off"
        if asset.record.model_version is None:
            return "learning"
        return "alerting" if alerts else "normal"

    def reconfigure(self, settings: Settings) -> None:
        self.fleet.settings = settings
        self.intake.reset()
        for asset in self.fleet.assets.values():
            self.fleet.configure(asset)
        self.settle()
        self.book.touched.update(self.fleet.assets.values())

    def settle(self) -> None:
        """Close the alerts that the settings have left with no way to end."""
        for asset in self.fleet.assets.values():
            own = asset.settings
            for alert in list(asset.alerts.values()):
                named = [cause.sensor for cause in alert.causes] or [blame.name for blame in alert.sensors]
                excluded = bool(named) and not any(map(own.takes, named))
                if own.ignore or excluded or (alert.kind == "limit" and alert.sensor not in own.limits):
                    self.book.close(asset, alert, self.fleet.latest(asset), "removed")
        self.lifecycle.replan()

    def forget(self, asset: Asset) -> None:
        for alert in list(asset.alerts.values()):
            self.book.close(asset, alert, self.fleet.latest(asset), "removed")
        self.book.touched.discard(asset)
        self.bank.unload(asset.slot)
        self.intake.drop(asset)
        self.fleet.remove(asset)

    def judge_silence(self, asset: Asset) -> None:
        track, cells = self.fleet.track(asset), self.fleet.cells_of(asset)
        latest, silence = float(track["latest"]), float(self.listened - track["heard"])
        self.book.touched.add(asset)
        if asset.settings.ignore:
            return
        if track["quiet"]:
            self.book.hold(
                asset, Condition("stale"), Latest(latest + silence, None, f"no readings for {spoken(silence)}", ())
            )
        else:
            self.book.clear(asset, Condition("stale"), latest, "recovered")
        for sensor, cell in zip(asset.columns, cells, strict=True):
            condition = Condition("stale", sensor)
            if cell["quiet"]:
                summary = f"{sensor} has given no value for {spoken(track['heard'] - cell['heard'])}"
                self.book.hold(asset, condition, Latest(latest, None, summary, (Blame(sensor, None, None, 1.0),)))
            elif asset.alerts or asset.record.excuses:
                ending: Resolution = (
                    "removed" if not asset.settings.takes(sensor) else "stopped" if track["off"] else "recovered"
                )
                self.book.clear(asset, condition, latest, ending)

    def _without_rates(self, readings: Readings) -> Floats:
        """A backlog's spacing is false, and so would be the rate of any counter in it."""
        values = readings.values.copy()
        for row in np.flatnonzero(readings.heads["flags"] & BACKLOG):
            asset = self.fleet.at(readings.slots[row])
            for sensor in asset.rates:
                values[readings.starts[row] + asset.columns[sensor]] = np.nan
        return values
