"""From excursions to anomaly alerts: one for each incident, with the sensors that it has disturbed as its causes."""

from collections.abc import Collection
from itertools import islice
from typing import Literal

from msgspec.structs import replace

from rbmwatch.alerts.book import AlertBook
from rbmwatch.alerts.excuses import is_excused
from rbmwatch.alerts.sentences import Subject, blame, describe
from rbmwatch.clock import DAY
from rbmwatch.detect import Bank, Excursion, tuning
from rbmwatch.events import Alert, Cause, Latest, Resolution
from rbmwatch.records import Excuse
from rbmwatch.stream.fleet import Asset, Fleet
from rbmwatch.terms import Chart

_MOST_GENERATIONS = 2
_MOST_NAMED = 5
_MOST_REFRESHED = 50  # assets at one tick
EXCUSED_FOR = 2 * tuning.PATIENCE  # by then a training has seen a whole day of what was accepted


class Incidents:
    """Owns the causes of open anomalies, and keeps the bank firing for just those."""

    def __init__(self, fleet: Fleet, book: AlertBook, bank: Bank) -> None:
        self._fleet, self._book, self._bank = fleet, book, bank
        self._alerting: dict[Asset, float] = {}  # with the time of the reading that their alerts tell of

    def take(self, asset: Asset, excursion: Excursion) -> bool:
        """Says whether an alert opened or closed."""
        cause = self._cause(asset, excursion)
        for alert in asset.alerts.values():
            for known in open_causes(alert):
                if known.key == cause.key:
                    return self._follow(asset, alert, known, cause, excursion)
        if excursion.ending or excursion.score < 1 or is_excused(asset.record, cause, excursion.time):
            return False
        self._alerting[asset] = excursion.time
        for alert in asset.alerts.values():
            named = any(known.sensor == cause.sensor or known.key == cause.key for known in alert.causes)
            if alert.causes and (named or _began_with(alert, excursion)):
                causes = (*alert.causes, cause)
                self._book.update(asset, replace(alert, causes=causes, latest=_latest(causes, excursion.time)))
                return False
        self._book.open(asset, "anomaly", _latest((cause,), excursion.time), causes=(cause,))
        return True

    def refresh(self) -> None:
        """Bring open anomalies up to their newest reading, taking the assets in turn."""
        for asset in list(islice(self._alerting, _MOST_REFRESHED)):
            told = self._alerting.pop(asset)
            if self._fleet.holds(asset) and any(alert.causes for alert in asset.alerts.values()):
                if told != self._fleet.latest(asset):
                    self._catch_up(asset)
                self._alerting[asset] = self._fleet.latest(asset)

    def resume(self, asset: Asset) -> None:
        """After a model has been loaded. A sensor that it reads another way, or not at all, is no cause any more."""
        charts: dict[int, Chart] = {}
        for alert in list(asset.alerts.values()):
            gone = [
                cause.key
                for cause in open_causes(alert)
                if cause.sensor not in asset.kinds or asset.kinds[cause.sensor].quantity is not cause.kind.quantity
            ]
            charts |= {
                -1 if cause.whole else asset.modelled.index(cause.sensor): cause.chart
                for cause in open_causes(alert)
                if cause.key not in gone
            }
            if gone:
                self.end_causes(asset, alert, gone, "removed")
        self._bank.set_firing(asset.slot, charts, self._fleet.latest(asset))
        if charts:
            self._alerting[asset] = self._fleet.latest(asset)

    def end_causes(
        self,
        asset: Asset,
        alert: Alert,
        keys: Collection[str | None],
        resolution: Resolution,
        time: float | None = None,
    ) -> None:
        """The alert closes with its last cause."""
        time = self._fleet.latest(asset) if time is None else time
        alert = with_causes_ended(alert, keys, time, learned=resolution == "learned")
        causes = alert.causes
        if open_causes(alert):
            self._book.update(asset, replace(alert, latest=_latest(causes, time)))
        else:
            self._book.close(asset, alert, time, "learned" if any(cause.learned for cause in causes) else resolution)

    def accept(self, asset: Asset, alert: Alert) -> None:
        """An open alert closes, and what it told of raises no other while it is learned, or until it clears."""
        if alert.id in asset.alerts:
            self._catch_up(asset)
        alert = self._book.update(asset, replace(asset.alerts.get(alert.id, alert), verdict="accepted"))
        if alert.id not in asset.alerts:
            return
        latest = self._fleet.latest(asset)
        excuses = [excuse for excuse in asset.record.excuses if excuse.until is None or excuse.until > latest]
        excuses += [Excuse("anomaly", cause.key, cause.miss, latest + EXCUSED_FOR) for cause in open_causes(alert)]
        if alert.kind in ("limit", "stale"):
            excuses.append(Excuse(alert.kind, alert.sensor))
        self._fleet.update(asset, excuses=excuses)
        self._book.close(asset, alert, latest, "accepted")

    def overturn(self, asset: Asset, alert: Alert, verdict: Literal["confirmed"] | None) -> None:
        """It is confirmed, or its verdict is taken back. Either way, what it told of is no longer excused."""
        self._book.update(asset, replace(alert, verdict=verdict, judged=self._fleet.latest(asset)))
        conditions = {("anomaly", cause.key) for cause in alert.causes} | {(alert.kind, alert.sensor)}
        self._fleet.update(asset, excuses=[e for e in asset.record.excuses if (e.kind, e.sensor) not in conditions])

    def _catch_up(self, asset: Asset) -> None:
        for excursion in self._bank.excursions(asset.slot):
            self.take(asset, excursion)

    def _follow(self, asset: Asset, alert: Alert, known: Cause, now: Cause, excursion: Excursion) -> bool:
        higher = now.peak > known.peak
        now = replace(
            now,
            chart=now.chart if higher else known.chart,
            miss=now.miss if higher else known.miss,
            peak=max(now.peak, known.peak),
            first_miss=known.first_miss if now.chart <= Chart.ENERGY else 0.0,
            onset=known.onset,
            early=known.early,
        )
        causes = tuple(now if cause is known else cause for cause in alert.causes)
        alert = replace(alert, causes=causes, latest=_latest(causes, excursion.time))
        if excursion.ending:
            self.end_causes(asset, alert, [now.key], excursion.ending, excursion.time)
            return alert.id not in asset.alerts
        miss = excursion.figure - excursion.usual
        worse = not now.whole and now.score >= tuning.GROSS and 0 < tuning.WORSE * abs(now.first_miss) <= abs(miss)
        if not (worse and now.sensor not in asset.constant and alert.generation < _MOST_GENERATIONS):
            self._book.update(asset, alert)
            return False
        self._book.close(asset, alert, excursion.time, "superseded")
        causes = (replace(now, first_miss=miss), *(cause for cause in open_causes(alert) if cause is not now))
        graver = self._book.open(
            asset,
            "anomaly",
            _latest(causes, excursion.time),
            model_version=alert.model_version,
            causes=causes,
            generation=alert.generation + 1,
        )
        self._book.update(asset, replace(graver, verdict=alert.verdict))
        return True

    def _cause(self, asset: Asset, excursion: Excursion) -> Cause:
        name, chart = asset.modelled[excursion.sensor], excursion.chart
        miss = excursion.figure - excursion.usual
        return Cause(
            sensor=name,
            whole=excursion.whole,
            chart=chart,
            kind=asset.kinds[name],
            onset=excursion.onset,
            first_miss=miss if chart <= Chart.ENERGY else 0.0,
            miss=excursion.miss,
            peak=excursion.peak,
            size=excursion.size,
            trust=excursion.trust,
            score=excursion.score,
            summary=describe(subject(asset, name), chart, excursion.observed, excursion.figure, excursion.usual),
            blame=blame(subject(asset, name), chart, excursion.observed, excursion.expected),
            early=asset.record.covered < tuning.FIRST_WEEK or name in asset.constant,
        )


def subject(asset: Asset, name: str) -> Subject:
    return Subject(name, asset.settings.units.get(name, ""), asset.kinds[name], asset.states.get(name, ()))


def open_causes(alert: Alert) -> list[Cause]:
    return [cause for cause in alert.causes if cause.end is None]


def with_causes_ended(alert: Alert, keys: Collection[str | None], time: float, *, learned: bool) -> Alert:
    causes = (
        replace(cause, end=time, learned=learned) if cause.end is None and cause.key in keys else cause
        for cause in alert.causes
    )
    return replace(alert, causes=tuple(causes))


def _began_with(alert: Alert, excursion: Excursion) -> bool:
    """Whether the excursion had its onset before the alert opened, or within a few readings of that."""
    soon = excursion.onset <= alert.start + tuning.SAME_CAUSE * excursion.pace
    return soon and excursion.time - alert.start < DAY / 2


def _latest(causes: tuple[Cause, ...], time: float) -> Latest:
    """Of the causes that still fire. A sensor's own excursion says more than that of the whole reading."""
    firing = sorted((cause for cause in causes if cause.end is None), key=lambda c: (c.whole, -c.score))
    named = [cause for n, cause in enumerate(firing) if not (n and cause.whole)][:_MOST_NAMED]
    total = sum(cause.score + 1e-9 for cause in named)
    sensors = tuple(replace(cause.blame, share=round((cause.score + 1e-9) / total, 3)) for cause in named)
    return Latest(time, round(max(cause.score for cause in firing), 3), named[0].summary, sensors)
