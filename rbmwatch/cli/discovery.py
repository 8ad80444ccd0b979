"""`rbmwatch discover`: the daemon's decoder without its memory."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from typing import Any

from rbmwatch.cli.inventory import Inventory
from rbmwatch.cli.output import progress
from rbmwatch.clock import plausible
from rbmwatch.config.settings import Settings
from rbmwatch.daemon.tally import Tally
from rbmwatch.decode import Decoder
from rbmwatch.events import Decoded, Ignored, Samples
from rbmwatch.mqtt.filters import unshared
from rbmwatch.mqtt.oneoff import visiting
from rbmwatch.text import printable

_REHEARSED = 10_000  # messages
_SHOWN = ("topic", "field", "reason", "detail", "count")  # of what is ignored


def _heard(settings: Settings, duration: float) -> Generator[tuple[str, bytes, float], None, None]:
    # Without `$share`, which would take messages away from the daemons in that group.
    filters = map(unshared, settings.mqtt.filters)
    with visiting(settings.mqtt, filters) as visit, progress("Listening") as advance, suppress(KeyboardInterrupt):
        began = time.monotonic()
        while (done := (time.monotonic() - began) / duration) < 1:
            advance(done)
            for message in visit.turn(0.1):
                yield message.topic, message.payload, time.time()


def _decoded(settings: Settings, messages: Iterator[tuple[str, bytes, float]]) -> Iterator[tuple[str, Decoded, float]]:
    """The first messages are read twice, so that what is shown is how they are read once that has settled."""
    rehearsal, decoder = (Decoder(settings.mqtt.topics, settings.decode, settings.mqtt.prefix) for _ in range(2))
    first = list(islice(messages, _REHEARSED))
    for message in first:
        rehearsal.decode(*message)
    decoder.restore(rehearsal.memory())
    for topic, payload, now in chain(first, messages):
        for event in decoder.decode(topic, payload, now):
            yield topic, event, now


def listen(settings: Settings, duration: float) -> tuple[Inventory, list[dict[str, Any]]]:
    inventory, tally = Inventory(), Tally()
    with closing(_heard(settings, duration)) as messages, suppress(KeyboardInterrupt):
        for topic, event, now in _decoded(settings, messages):
            if isinstance(event, Ignored):
                tally.add(topic, event)
            elif isinstance(event, Samples):
                moment = event.time if event.time and plausible(event.time, now) else now
                own = settings.of(event.asset)
                for tag, value in zip(event.names, map(float, event.values), strict=True):
                    if not own.watched([tag]):
                        tally.add(topic, Ignored("excluded", "the [assets] settings leave it out", tag))
                    elif math.isfinite(value):
                        inventory.add(event.asset, own.renamed(tag), 1, (value, value), (moment, moment))
    entries = sorted(tally.topics.values(), key=lambda entry: entry.topic)
    return inventory, [{key: getattr(entry, key) for key in _SHOWN} for entry in entries]


def starting_config(settings: Settings, inventory: Inventory) -> str:
    import tomlkit

    mqtt = settings.mqtt
    username = mqtt.credentials("mqtt-password")[0]
    connection = tomlkit.table()
    connection.update(broker=mqtt.address + mqtt.url.path, topics=mqtt.topics)
    if username:
        connection["username"] = username
    for key in ("password_file", "ca_file", "cert_file", "key_file"):
        if path := getattr(mqtt, key):
            connection[key] = str(path.absolute())
    if username and not mqtt.password_file:
        connection.add(tomlkit.comment('password_file = "/etc/rbmwatch/mqtt-password"'))
    assets = tomlkit.table(is_super_table=True)
    for name, seen in sorted(inventory.assets.items()):
        sensors = tomlkit.comment(printable(f"sensors: {', '.join(seen.sensors)}"))
        assets[name] = tomlkit.table().add(sensors).add("exclude", tomlkit.array())
    document = tomlkit.document().add("mqtt", connection).add(tomlkit.nl())
    if decode := settings.decode.model_dump(mode="json", exclude_defaults=True):  # the assets' names depend on it
        document.add("decode", decode).add(tomlkit.nl())
    document.add(tomlkit.comment("Every asset is watched unless its section says `ignore = true`."))
    return document.add("assets", assets).as_string()
