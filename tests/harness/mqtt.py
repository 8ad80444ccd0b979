"""Mosquitto, and a plain client to publish and listen with."""

import getpass
import json
import threading
import time
from functools import partial

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from rbmwatch.config.connections import BrokerSettings
from rbmwatch.mqtt import Link, Session
from tests.harness.processes import Server, free_port, program, until


class Mosquitto(Server):
    """`settings` are further lines of its configuration."""

    def __init__(self, folder, settings="allow_anonymous true"):
        port = free_port()
        config = folder / f"mosquitto-{port}.conf"
        config.write_text(f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\n{settings}\n")
        super().__init__([program("mosquitto"), "-c", config], port, folder / f"mosquitto-{port}.log")
        self.url = f"mqtt://127.0.0.1:{port}"


class Probe:
    """Publishes at QoS 1, and keeps all that the daemon says."""

    def __init__(self, port, topic="rbmwatch/#", login=None):
        self.messages, self._subscribed = [], threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2)
        if login:
            self.client.username_pw_set(*login)
        self.client.reconnect_delay_set(1, 1)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, 1)
        self.client.on_subscribe = partial(self._on_subscribe, topic)
        self.client.on_message = lambda _client, _data, message: self.messages.append((message.topic, message.payload))
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        until(self._subscribed.is_set, "the probe's subscription")

    def _on_subscribe(self, topic, client, _data, _key, reasons, _properties):
        if reasons[0].is_failure:  # as by a cluster that is electing a leader
            time.sleep(0.2)
            client.subscribe(topic, 1)
        else:
            self._subscribed.set()

    def publish(self, topic, *payloads, retain=False):
        """Returns once the broker has accepted them all. A dict is sent as JSON."""
        sent = [
            self.client.publish(topic, json.dumps(one) if isinstance(one, dict) else one, 1, retain) for one in payloads
        ]
        for message in sent:
            message.wait_for_publish(30)

    def alerts(self, **wanted):
        found = [json.loads(payload) for topic, payload in list(self.messages) if "/alerts/" in topic]
        return [alert for alert in found if wanted.items() <= alert.items()]

    def last(self, topic):
        return next((payload.decode() for other, payload in reversed(self.messages) if other == topic), None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


class Driver:
    """Turns one of rbmwatch's links as the daemon does, and keeps what it hears."""

    def __init__(self, url, filters=("plant/#",), extras=(), client_id="watch", **settings):
        session = Session(client_id, 3600, "rbmwatch/status")
        self.link = Link(BrokerSettings(broker=url, **settings), session, filters, extras=extras)
        self.heard = []

    def turn(self):
        Link.wait([self.link], 0.005)
        messages = self.link.receive()
        self.link.acknowledge(messages)
        self.link.flush()
        self.heard += [message.payload for message in messages if message.topic]

    def until(self, condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline, f"timed out: {self.link.detail}"
            self.turn()

    def deliver(self, *messages, **options):
        """Whether the broker took each. As the daemon does, it says the rest again on each new connection."""
        answers, link = {}, self.link
        while len(answers) < len(messages):
            self.until(lambda: link.connected)
            for at, message in enumerate(messages):
                if at not in answers:
                    link.publish(
                        message() if callable(message) else message, partial(answers.__setitem__, at), **options
                    )
            self.until(lambda: link.idle)
        return [answers[at] for at in range(len(messages))]

    def __enter__(self):
        self.until(lambda: self.link.subscribed)
        return self

    def __exit__(self, *_):
        self.link.close(0)
