"""Home Assistant's MQTT discovery: each asset is a device with a problem sensor, a state and a score."""

import hashlib
import re
import unicodedata
from typing import get_args

from msgspec import json

from rbmwatch.config.settings import Settings
from rbmwatch.engine import Engine
from rbmwatch.events import Publish, State

# Where Home Assistant's statestream repeats an entity. A number is added to an entity id that is taken.
_ECHO = re.compile(r"(?:^|/)(?:binary_sensor/(\w+)_problem|sensor/(\w+)_(?:state|score))(?:_\d+)?/[^/]+$")


def device_id(asset: str, prefix: str) -> str:
    """Discovery allows few characters, so a digest keeps similar names apart. No instance is in it: assets move.

    >>> device_id("hall 2/pump", "rbmwatch")[:-12]
    'rbmwatch_hall_2_pump_'
    """
    digest = hashlib.sha256(json.encode([prefix, asset])).hexdigest()[:12]
    return f"rbmwatch_{re.sub('[^A-Za-z0-9]+', '_', asset)[:40]}_{digest}"


def birth_topic(settings: Settings) -> str:
    return f"{settings.alerts.home_assistant_prefix}/status"


def discovery(asset: str, state: str, settings: Settings, *, remove: bool) -> list[Publish]:
    """Retained, so that Home Assistant finds them whenever it starts. `state` is the topic of the asset's state."""
    prefix = settings.mqtt.prefix
    device, daemon = device_id(asset, prefix), {"topic": settings.mqtt.status_topic}
    scored = {"topic": state, "value_template": "{{ 'online' if value in ('normal', 'alerting') else 'offline' }}"}
    entities: dict[tuple[str, str], dict[str, object]] = {
        ("binary_sensor", "problem"): {
            "device_class": "problem",
            # Silence is a problem too: an automation must not sleep through a freezer's dead probe.
            "value_template": "{{ 'ON' if value in ('alerting', 'stale') else 'OFF' }}",
        },
        ("sensor", "state"): {"device_class": "enum", "options": get_args(State)},
        ("sensor", "score"): {
            "state_topic": _score_topic(asset, prefix),
            "state_class": "measurement",
            "suggested_display_precision": 2,
            "availability": [daemon, scored],
            "availability_mode": "all",
        },
    }
    shared = {
        "device": {"identifiers": [device], "name": asset, "manufacturer": "rbmwatch", "model": "Watched asset"},
        "origin": {"name": "rbmwatch"},
        "state_topic": state,
        "availability": [daemon],
    }
    messages = []
    for (platform, key), own in entities.items():
        entity = f"rbmwatch_{_slug(asset) or 'asset'}_{key}"  # by which `Echoes` knows it
        names = {"name": key.title(), "unique_id": f"{device}_{key}"}
        names |= {"default_entity_id": f"{platform}.{entity}", "object_id": entity}  # older releases read the second
        topic = f"{settings.alerts.home_assistant_prefix}/{platform}/{device}_{key}/config"
        messages.append(Publish(topic, b"" if remove else json.encode({**names, **shared, **own}), retain=True))
    return messages


def scores(latest: dict[str, float], prefix: str) -> list[Publish]:
    """Not retained: an old score would pass for a fresh one."""
    return [Publish(_score_topic(name, prefix), b"%.3f" % score) for name, score in latest.items()]


class Echoes:
    """Knows rbmwatch's own entities when statestream publishes them. Each would become an asset, with three more."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._slugs: dict[str, str] = {}  # of assets' names
        self._known: set[str] = set()
        self._last_id = -1

    def match(self, topic: str) -> bool:
        if not (found := _ECHO.search(topic)):
            return False
        name = found[1] or found[2]
        # An entity keeps the id that it first got, and those announced by version 0.1.0 are named after the asset.
        return name.startswith("rbmwatch_") or (self._engine.settings.alerts.home_assistant and name in self._assets())

    def _assets(self) -> set[str]:
        if self._last_id != self._engine.overview.ever:
            self._last_id = self._engine.overview.ever
            self._slugs = {name: self._slugs.get(name) or _slug(name) for name in self._engine.overview.names()}
            self._known = set(self._slugs.values())
        return self._known


def _slug(name: str) -> str:
    """As Home Assistant makes an entity id of a name in Latin letters.

    >>> _slug("Halle 2/Kühl-Pumpe (groß)")
    'halle_2_kuhl_pumpe_gross'
    """
    letters = (one for one in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(one))
    return re.sub("[^a-z0-9]+", "_", "".join(letters)).strip("_")


def _score_topic(asset: str, prefix: str) -> str:
    return f"{prefix}/score/{device_id(asset, prefix)}"
