"""What is sent by the clock: reminders of open warnings, and the report."""

from collections.abc import Collection, Iterable, Iterator

from rbmwatch.clock import HOUR
from rbmwatch.config.schedule import Schedule
from rbmwatch.engine import Engine
from rbmwatch.events import Alert
from rbmwatch.notify.dispatcher import Dispatcher
from rbmwatch.notify.news import Audience, Digest, Reminder
from rbmwatch.report import Report
from rbmwatch.store import Store
from rbmwatch.store.commits import Committer

_MOST_REPORTED = 15  # assets in each chapter


class Rounds:
    """Owns the two timers."""

    def __init__(self, engine: Engine, store: Store, committer: Committer, dispatcher: Dispatcher) -> None:
        self._engine = engine
        self._store = store
        self._dispatcher = dispatcher
        self._reminders = _Timer("reminded", store, committer)
        self._reports = _Timer("reported", store, committer)

    def configure(self) -> None:
        settings = self._engine.settings
        self._reminders.follow(Schedule(settings.alerts.reminder_schedule, settings.message_zone))
        self._reports.follow(Schedule(settings.alerts.report_schedule, settings.message_zone))

    def tick(self, troubles: Collection[Alert]) -> None:
        """`troubles` are the daemon's own open alerts."""
        dispatcher, now = self._dispatcher, self._engine.now
        channels = [channel for channel in dispatcher.channels if channel.audience.people]
        if self._reminders.due(now) and channels:
            for reminder in self._unattended(troubles):
                dispatcher.tell(reminder, channels)
        since = self._reports.last or now
        if self._reports.due(now):
            for channel in channels:
                if channel.audience.report:
                    dispatcher.tell(self._report(channel.audience, since, troubles), [channel])

    def _report(self, audience: Audience, since: float, troubles: Iterable[Alert]) -> Digest:
        now = self._engine.now
        statuses = [status for status in self._engine.overview.statuses(now) if audience.covers(status.name)]
        report = Report(self._store, statuses, now, since, [alert.summary for alert in troubles])
        return Digest(report.title, report.text(_MOST_REPORTED))

    def _unattended(self, troubles: Iterable[Alert]) -> Iterator[Reminder]:
        now = self._engine.now
        statuses = self._engine.overview.statuses(now)
        alerts = [alert for status in statuses if not status.silenced_until for alert in status.alerts]
        for alert in sorted([*troubles, *alerts], key=lambda alert: alert.start):
            attended = alert.acknowledged is not None or alert.verdict == "confirmed"
            just_told = now - alert.start < HOUR
            if alert.severity == "warning" and not (attended or just_told):
                yield Reminder(alert)


class _Timer:
    """When it was last due is stored, so that a restart neither repeats nor skips a round."""

    _schedule: Schedule

    def __init__(self, key: str, store: Store, committer: Committer) -> None:
        self._key = key
        self._committer = committer
        self.last: float | None = store.get(key)
        self._next: float | None = None

    def follow(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._next = None

    def due(self, now: float) -> bool:
        """True once for each time in the schedule, or once for all that passed while the daemon was down."""
        if self.last is None or self.last > now + HOUR:  # the first start, or the clock was ahead
            self._mark(now)
        self._next = self._next or self._schedule.after(self.last or now)
        if now < self._next:
            return False
        self._mark(now)
        return True

    def _mark(self, now: float) -> None:
        self.last = now
        self._next = None
        self._committer.put(self._key, now)
