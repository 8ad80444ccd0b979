"""The destinations of alerts that the settings ask for."""

from pathlib import Path
from typing import NamedTuple

from msgspec import json

from rbmwatch.config.settings import Settings
from rbmwatch.notify.news import Audience, Change, News
from rbmwatch.notify.notifier import Notifier
from rbmwatch.notify.webhook import Webhook
from rbmwatch.records import Delivery

WEBHOOK = "webhook"


class Channel(NamedTuple):
    key: str  # of its deliveries in the store
    notifier: Notifier[Delivery]
    audience: Audience

    def payload(self, news: News) -> bytes:
        return json.encode(news.alert.payload() if isinstance(news, Change) and not self.audience.people else news)


def open_channels(settings: Settings, folder: Path | None = None) -> list[Channel]:
    """All but MQTT. Raises ConfigError. Without the state folder, a message's link gives no right to act."""
    channels = []
    if webhook := settings.alerts.webhook:
        channels.append(Channel(WEBHOOK, Webhook(webhook), Audience(min_severity=webhook.min_severity)))
    if settings.alerts.routes:
        from rbmwatch.notify.routes import open_routes  # Apprise takes time and memory

        channels += [Channel(route.key, route, route.audience) for route in open_routes(settings, folder)]
    return channels
