"""What there is to tell, and the stage that decides who is told."""

from typing import NamedTuple

from msgspec import Struct

from rbmwatch.config.assets import matches
from rbmwatch.events import Alert, Severity


class Change(Struct, frozen=True, tag=True):
    """An alert has opened or closed."""

    alert: Alert


class Reminder(Struct, frozen=True, tag=True):
    alert: Alert


class Digest(Struct, frozen=True, tag=True):
    """The report, as it was when it fell due."""

    title: str
    text: str


News = Change | Reminder | Digest


class Audience(NamedTuple):
    assets: tuple[str, ...] = ("*",)
    min_severity: Severity = "info"
    alerts: bool = True
    reminders: bool = False
    report: bool = False
    people: bool = False  # who get one message for many alerts; a program gets each one's JSON

    def covers(self, asset: str) -> bool:
        return matches(asset, self.assets)

    def mutes(self, news: News, daemon_name: str) -> bool:
        if isinstance(news, Digest):
            return not self.report
        alert = news.alert
        if not self.alerts or (isinstance(news, Reminder) and not self.reminders):
            return True
        if alert.severity == "info" and self.min_severity == "warning":
            return True
        if self.people and (alert.kind, alert.resolution) == ("notice", "learned"):
            return True  # it closes as it opens
        # While rbmwatch cannot hear, nobody's assets are watched.
        return alert.asset != daemon_name and not self.covers(alert.asset)
