"""Publishing tables as their machines would have."""

import heapq
import re
import time
from collections.abc import Iterator, Mapping

from msgspec import json

from rbmwatch.cli.output import progress, remark
from rbmwatch.clock import rfc3339
from rbmwatch.config.settings import Settings
from rbmwatch.events import Publish
from rbmwatch.files import Table
from rbmwatch.mqtt.oneoff import visiting


def publish(tables: Mapping[str, Table], topic: str, speed: float, settings: Settings) -> None:
    if len(tables) > 1 and "{asset}" not in topic:
        topic = topic.removesuffix("/") + "/{asset}"
    streams = (_messages(table, topic.replace("{asset}", re.sub("[+#]", "_", name))) for name, table in tables.items())
    first = None
    sent = 0
    total = sum(table.rows for table in tables.values())
    with visiting(settings.mqtt) as visit, progress("Replaying") as advance:
        began = time.monotonic()
        for moment, message in heapq.merge(*streams, key=lambda entry: entry[0]):
            first = moment if first is None else first
            while speed and (early := began + (moment - first) / speed - time.monotonic()) > 0:
                visit.turn(min(early, 1.0))
            visit.publish(message)
            sent += 1
            advance(sent / total)
    remark(f"Published {sent} readings to {topic}")


def _messages(table: Table, topic: str) -> Iterator[tuple[float, Publish]]:
    for chunk in table.chunks():
        for moment, row in zip(chunk.times.tolist(), chunk.values, strict=True):
            values = {n: v for n, v in zip(table.sensors, row.tolist(), strict=True) if v == v or not table.sparse}
            yield moment, Publish(topic, json.encode({"time": rfc3339(moment)} | values if table.timed else values))
