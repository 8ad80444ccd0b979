"""Home Assistant's MQTT discovery: each asset is a device with a problem sensor, a state and a score."""

import hashlib
import re
import unicodedata
from typing import get_args

from msgspec import json

from rbmwatch.clock import rfc3339
from rbmwatch.config.settings import Settings
from rbmwatch.events import Alert, Publish, State

BUTTONS = {
    "ack": "Acknowledge",
    "accept": "Accept as normal",
    "confirm": "Confirm as fault",
    "silence": "Silence for a day",
}


def device_id(asset: str, prefix: str) -> str:
    """Discovery allows few characters, so a digest keeps similar names apart. No instance is in it: assets move.

    >>> device_id("hall 2/pump", "rbmwatch")[:-12]
    'rbmwatch_hall_2_pump_'
    """
    digest = hashlib.sha256(json.encode([prefix, asset])).hexdigest()[:12]
    return f"rbmwatch_{re.sub('[^A-Za-z0-9]+', '_', asset)[:40]}_{digest}"


def slug(name: str) -> str:
    """As Home Assistant makes an entity id of a name in Latin letters.

    >>> slug("Halle 2/Kühl-Pumpe (groß)")
    'halle_2_kuhl_pumpe_gross'
    """
    letters = (one for one in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(one))
    return re.sub("[^a-z0-9]+", "_", "".join(letters)).strip("_")


def own_topic(branch: str, asset: str, settings: Settings) -> str:
    return f"{settings.mqtt.prefix}/{branch}/{device_id(asset, settings.mqtt.prefix)}"


def press_topic(settings: Settings) -> str:
    return f"{settings.mqtt.prefix}/press"


def sensors(asset: str, state: str, settings: Settings) -> list[Publish]:
    """`state` is the topic of the asset's state."""
    daemon = {"topic": settings.mqtt.status_topic}
    scored = {"topic": state, "value_template": "{{ 'online' if value in ('normal', 'alerting') else 'offline' }}"}
    problem = {
        "state_topic": state,
        "device_class": "problem",
        # Silence is a problem too: an automation must not sleep through a freezer's dead probe.
        "value_template": "{{ 'ON' if value in ('alerting', 'stale') else 'OFF' }}",
        "json_attributes_topic": own_topic("attributes", asset, settings),
    }
    states = {"state_topic": state, "device_class": "enum", "options": get_args(State)}
    score = {
        "state_topic": own_topic("score", asset, settings),
        "state_class": "measurement",
        "suggested_display_precision": 2,
        "availability": [daemon, scored],
    }
    return [
        _entity(asset, "binary_sensor", "problem", settings, {"name": "Problem", **problem}),
        _entity(asset, "sensor", "state", settings, {"name": "State", **states}),
        _entity(asset, "sensor", "score", settings, {"name": "Score", **score}),
    ]


def buttons(asset: str, alert: Alert | None, settings: Settings) -> list[Publish]:
    """A press names the alert that was shown, so that a late or repeated one cannot act on another."""
    alerting = {
        "topic": own_topic("attributes", asset, settings),
        "value_template": "{{ 'online' if value_json.alert else 'offline' }}",
    }
    shared = {"command_topic": press_topic(settings), "availability": [{"topic": settings.mqtt.status_topic}, alerting]}
    target = alert.id if alert else "none"
    return [
        _entity(asset, "button", key, settings, {"name": name, "payload_press": f"{key} {target}", **shared})
        for key, name in BUTTONS.items()
    ]


def attributes(asset: str, alert: Alert | None, settings: Settings) -> Publish:
    """The keys are there without an alert too, so that a template finds them."""
    values = {
        "summary": alert and alert.present.summary,
        "sensor": alert and next((blame.name for blame in alert.present.sensors), None),
        "severity": alert and alert.severity,
        "kind": alert and alert.kind,
        "since": alert and rfc3339(int(alert.start)),
        "alert": alert and alert.id,
        "acknowledged": bool(alert and alert.acknowledged),
    }
    return Publish(own_topic("attributes", asset, settings), json.encode(values), retain=True)


def _entity(asset: str, platform: str, key: str, settings: Settings, own: dict[str, object]) -> Publish:
    """Retained, so that Home Assistant finds it whenever it starts."""
    device = device_id(asset, settings.mqtt.prefix)
    entity = f"rbmwatch_{slug(asset) or 'asset'}_{key}"  # by which `Echoes` knows it
    shared = {
        "unique_id": f"{device}_{key}",
        "default_entity_id": f"{platform}.{entity}",
        "object_id": entity,  # which older releases read instead
        "device": {"identifiers": [device], "name": asset, "manufacturer": "rbmwatch", "model": "Watched asset"},
        "origin": {"name": "rbmwatch"},
        "availability": [{"topic": settings.mqtt.status_topic}],
        "availability_mode": "all",
    }
    topic = f"{settings.alerts.home_assistant_prefix}/{platform}/{device}_{key}/config"
    return Publish(topic, json.encode(shared | own), retain=True)
