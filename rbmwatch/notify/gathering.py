"""The stage that makes one message of alerts that come together."""

import math

from rbmwatch.config.settings import Settings
from rbmwatch.notify.news import Change, News
from rbmwatch.records import Delivery

_MOST_WAITS = 6


class Gatherer:
    """Owns the deliveries that wait for company. They go on when no more come, or when the first has waited enough."""

    def __init__(self) -> None:
        self.waiting: list[Delivery] = []
        self._lull = math.inf  # that the most urgent of them waits for
        self._last = 0.0
        self._deadline = math.inf

    def add(self, delivery: Delivery, news: News, settings: Settings, now: float) -> None:
        self.waiting.append(delivery)
        self._lull = min(self._lull, _lull(news, settings))
        self._last = now
        self._deadline = min(self._deadline, now + _MOST_WAITS * settings.alerts.group_wait)

    def release(self, now: float) -> list[Delivery]:
        if now < min(self._last + self._lull, self._deadline):
            return []
        released, self.waiting = self.waiting, []
        self._lull = self._deadline = math.inf
        return released


def _lull(news: News, settings: Settings) -> float:
    """Assets that fall silent at once are each found stale at their own turn to send, so those wait longer."""
    if isinstance(news, Change) and news.alert.kind == "stale" and news.alert.asset != settings.daemon_name:
        return max(settings.alerts.group_wait, settings.alerts.stale_after / 5)
    return settings.alerts.group_wait
