"""Trying the ways by which alerts reach people."""

from typing import TYPE_CHECKING

from rbmwatch.cli import options as o
from rbmwatch.cli.options import app
from rbmwatch.errors import UserError

if TYPE_CHECKING:
    from rbmwatch.config.settings import Settings
    from rbmwatch.events import Alert
    from rbmwatch.notify.channels import Channel


@app.command("test-alert")
def test_alert(config: o.Config = None, broker: o.Broker = None) -> None:
    """Send a test alert along every route."""
    import time

    from msgspec.structs import replace

    from rbmwatch.background import in_background
    from rbmwatch.cli.output import say
    from rbmwatch.events import Alert, new_alert_id
    from rbmwatch.notify.channels import open_channels
    from rbmwatch.notify.notifier import failure

    settings = o.settings_from(config, broker=broker)
    channels = open_channels(settings)
    opened = Alert(new_alert_id(), "test", "test", "warning", time.time(), "a test from rbmwatch; nothing is wrong")
    alerts = [opened, replace(opened, end=opened.start, resolution="recovered")]
    attempts = {channel.notifier.name: in_background(_send, channel, alerts) for channel in channels}
    problems = []
    try:
        say(f"mqtt: {_publish(settings, alerts)}")
    except UserError as error:
        problems.append(f"mqtt: {error}")
    for name, attempt in attempts.items():
        if problem := failure(attempt):
            problems.append(f"{name}: {problem}")
        else:
            say(f"{name}: sent")
    if problems:
        raise UserError("\n".join(problems))


def _send(channel: "Channel", alerts: list["Alert"]) -> None:
    """People get one message. A program gets the alert's end too, so that it leaves nothing open."""
    from rbmwatch.notify.news import Change
    from rbmwatch.records import Delivery

    for alert in alerts[:1] if channel.audience.people else alerts:
        channel.notifier.send([Delivery(1, channel.key, alert.asset, channel.payload(Change(alert)))]).result()


def _publish(settings: "Settings", alerts: list["Alert"]) -> str:
    from msgspec import json

    from rbmwatch.events import Publish
    from rbmwatch.mqtt.oneoff import visiting

    target = settings.alerts.mqtt or settings.mqtt
    topic = f"{settings.mqtt.prefix}/alerts/test"
    with visiting(target, credential="alerts-mqtt-password" if settings.alerts.mqtt else "mqtt-password") as visit:
        for alert in alerts:
            visit.publish(Publish(topic, json.encode(alert.payload())))
    return f"sent to {topic} on {target.address}"
