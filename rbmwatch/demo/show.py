"""The demo's story: the pump is learned, clogs, is caught, and is cleared."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import json, msgpack

from rbmwatch.background import in_background
from rbmwatch.commands import Confirm
from rbmwatch.config.load import validated
from rbmwatch.config.settings import Settings
from rbmwatch.credentials import Credentials
from rbmwatch.daemon.daemon import Daemon
from rbmwatch.daemon.service import started
from rbmwatch.demo.pump import Pump
from rbmwatch.errors import UserError
from rbmwatch.events import Publish
from rbmwatch.mqtt.oneoff import Visit, visiting
from rbmwatch.store import Store

_ASSETS = ("plant/pump1", "plant/pump2", "plant/pump3")
_PERIOD = 0.1
_HISTORY = 1200  # readings that are sent at once, dated in the past, so that nobody waits for them
_UNITS = {"speed": "rpm", "flow": "m³/h", "pressure": "bar", "current": "A", "vibration": "mm/s", "temperature": "°C"}

say = partial(print, flush=True)


def show(listen: str | None, duration: float | None) -> None:
    deadline = time.monotonic() + (duration or float("inf"))
    say(
        "Starting a broker, three simulated pumps and the daemon. A first start also compiles, for about half a minute."
    )
    command = [sys.executable, "-W", "ignore", "-m", "rbmwatch.demo.broker"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as broker,
        tempfile.TemporaryDirectory(prefix="rbmwatch-demo-") as folder,
    ):
        assert broker.stdout is not None
        if not (port := broker.stdout.readline().decode().strip()):
            raise UserError("the embedded broker did not start")
        settings = validated(
            {
                "mqtt": {"broker": f"mqtt://127.0.0.1:{port}", "topics": ["plant/#"], "protocol": "3.1.1"},
                "http": {"listen": listen} if listen else {},
                "state": {"dir": folder},
                "training": {"min_readings": _HISTORY},
                "log": {"level": "warning"},
                "assets": {"plant/*": {"units": _UNITS}},
            }
        )
        with started(lambda: settings) as (daemon, url):
            say(f"Status page: {url}   Broker: {settings.mqtt.address}   Ctrl-C stops.")
            say(f"The same with the operator's buttons: {Credentials(daemon.runtime.store.folder).operator_link(url)}")
            story = in_background(_tell, daemon, settings, deadline)
            story.add_done_callback(lambda _: setattr(daemon, "stopping", True))
            daemon.run()
            story.result(10)


class _Over(Exception):
    pass


class _Plant:
    def __init__(self, visit: Visit, is_over: Callable[[], bool]) -> None:
        self._visit, self._is_over = visit, is_over
        self._pumps = {name: Pump(seed, 40 + 7 * seed) for seed, name in enumerate(_ASSETS)}
        self._time = time.time() - _HISTORY * _PERIOD
        self.clogged = self.firing = False

    def run(self, until: Callable[[], bool] = lambda: True, seconds: float = 0.0) -> None:
        """For at least this long, and until the condition holds."""
        end = time.time() + seconds
        while self._time < end or not until():
            if self._is_over():
                raise _Over
            while self._time <= time.time():
                for name, pump in self._pumps.items():
                    reading = {"time": round(self._time, 3), **pump.read(self.clogged and name == _ASSETS[0])}
                    self._visit.publish(Publish(name, json.encode(reading)))
                self._time += _PERIOD
            for message in self._visit.turn(_PERIOD / 4):
                self._print(json.decode(message.payload))

    def _print(self, alert: dict[str, Any]) -> None:
        firing = alert["status"] == "firing"
        if alert["asset"] == _ASSETS[0]:
            self.firing = firing
        if firing:
            say(f"ALERT {alert['asset']}: {alert['summary']} (score {alert['score']:.1f}; the threshold is 1)")
        else:
            say(f"RESOLVED {alert['asset']}")


def _tell(daemon: Daemon, settings: Settings, deadline: float) -> None:
    def is_over() -> bool:
        return daemon.stopping or time.monotonic() > deadline

    def learned() -> bool:
        asset = daemon.runtime.engine.overview.profile(_ASSETS[0])
        return bool(asset and asset.kinds)

    def answered() -> bool:
        """Whether a visitor's button keeps the clog from alerting."""
        with Store(daemon.runtime.store.folder) as store:
            record = store.asset(_ASSETS[0])
            return bool(record.silenced_until) or any(alert.verdict == "accepted" for alert in store.alerts(record.id))

    while not (daemon.brokers.source.subscribed or is_over()):
        time.sleep(0.05)
    with visiting(settings.mqtt, ["rbmwatch/alerts/#"]) as visit, suppress(_Over):
        plant = _Plant(visit, is_over)
        say("Learning what is normal at three speeds...")
        plant.run(until=learned)
        say("Learned. Watching...")
        plant.run(seconds=3)
        while True:
            say(f"A filter of {_ASSETS[0]} clogs. Every sensor stays in its usual range: no fixed limit would trip.")
            plant.clogged = True
            plant.run(until=lambda: plant.firing or answered(), seconds=12)
            if plant.firing:
                # As an operator would, or the young asset would learn that clogs are normal.
                with Store(daemon.runtime.store.folder) as store:
                    store.submit(msgpack.encode(Confirm(_ASSETS[0], "the demo")))
            else:
                say("No alert is sent, since you have accepted a clog or silenced the pump. The page can undo both.")
            say("The filter is cleaned.")
            plant.clogged = False
            plant.run(until=lambda: not plant.firing, seconds=90)
