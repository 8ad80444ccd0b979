"""The stage that makes one message of alerts that come together."""

from rbmwatch.config.settings import Settings
from rbmwatch.notify.news import Change, News
from rbmwatch.records import Delivery

_MOST_WAITS = 6


class Gatherer:
    """Owns the deliveries that wait for company. They go on when no more come, or when the first has waited enough."""

    def __init__(self) -> None:
        self.waiting: list[Delivery] = []
        self._lull = 0.0  # that the most urgent of them waits for
        self._last = 0.0
        self._deadline = 0.0

    def add(self, delivery: Delivery, news: News, settings: Settings, now: float) -> None:
        lull = _lull(news, settings)
        deadline = now + _MOST_WAITS * settings.alerts.group_wait
        self._lull = min(self._lull, lull) if self.waiting else lull
        self._deadline = min(self._deadline, deadline) if self.waiting else deadline
        self._last = now
        self.waiting.append(delivery)

    def release(self, now: float) -> list[Delivery]:
        if now < min(self._last + self._lull, self._deadline):
            return []
        released, self.waiting = self.waiting, []
        return released


def _lull(news: News, settings: Settings) -> float:
    """Assets that fall silent at once are each found stale at their own turn to send, so those wait longer."""
    if isinstance(news, Change) and news.alert.kind == "stale" and news.alert.asset != settings.daemon_name:
        return max(settings.alerts.group_wait, settings.alerts.stale_after / 5)
    return settings.alerts.group_wait
