"""Telling what a training has learned or found: lasting changes, drift and habits."""

from msgspec.structs import replace

from rbmwatch.alerts.book import AlertBook, Condition
from rbmwatch.alerts.incidents import Incidents, open_causes, subject
from rbmwatch.alerts.sentences import blame, describe
from rbmwatch.clock import DAY, rfc3339
from rbmwatch.detect import tuning
from rbmwatch.events import Alert, Latest
from rbmwatch.learn.jobs import Drift
from rbmwatch.records import Habit
from rbmwatch.stream.fleet import Asset
from rbmwatch.terms import Chart


def tell_learned(
    book: AlertBook, incidents: Incidents, asset: Asset, alert: Alert, keys: list[str | None], now: float
) -> None:
    """The change goes on as drift, from the model that first noticed it."""
    causes = [cause for cause in open_causes(alert) if cause.key in keys]
    if not causes:
        return
    worst = max(causes, key=lambda cause: (not cause.whole, cause.size))
    if not book.find(asset, Condition("drift", worst.sensor)):
        first = Latest(
            now, round(worst.size, 3), f"{worst.summary}; this has lasted, and is now learned", (worst.blame,)
        )
        book.open(asset, "drift", first, "info", model_version=alert.model_version)
    incidents.end_causes(asset, alert, keys, "learned")


def tell_drift(book: AlertBook, asset: Asset, drift: Drift, now: float) -> None:
    alert, departure = book.find(asset, Condition("drift", drift.sensor)), drift.departure
    own = alert is not None and alert.model_version == drift.reference
    if alert and own and departure.lately < tuning.CLEAR:
        book.close(asset, alert, now, "recovered")
        return
    if departure.score < 1 and not own:
        return
    who, since = subject(asset, drift.sensor), rfc3339(drift.since)[:10]
    residual = departure.chart <= Chart.ENERGY
    summary = f"{drift.sensor} still does not behave as it did up to {since}"
    if residual:
        sentence = describe(who, departure.chart, departure.observed, departure.observed, departure.expected)
        summary = f"{sentence}, going by how it behaved up to {since}"
    latest = Latest(
        now, round(departure.lately, 3), summary, (blame(who, departure.chart, departure.observed, departure.expected),)
    )
    gross = departure.alone and residual and departure.score >= tuning.GROSS and drift.mature
    if alert and gross and alert.severity == "info":
        book.close(asset, alert, now, "superseded")
        book.open(asset, "drift", latest, "warning", model_version=drift.reference, generation=1)
    elif alert and own:
        book.update(asset, replace(alert, latest=latest))
    elif not alert and departure.alone and residual:
        book.open(asset, "drift", latest, "warning" if gross else "info", model_version=drift.reference)


def tell_habit(book: AlertBook, asset: Asset, habit: Habit, alerts: list[Alert], now: float) -> None:
    if not any(alert.verdict for alert in alerts):
        when = "day" if habit.period == DAY else "week"
        summary = (
            f"{alerts[-1].summary}, at about {rfc3339(alerts[-1].start // 60 * 60)[11:16]} UTC each {when}; "
            f"that is now normal at that time only, unless alert {alerts[-1].id} is confirmed as a fault"
        )
        book.notice(asset, Latest(now, None, summary, alerts[-1].sensors))
    for alert in alerts:
        if not alert.verdict:
            book.update(asset, replace(alert, verdict="learned"))
