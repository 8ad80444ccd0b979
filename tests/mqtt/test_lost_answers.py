"""Mosquitto drops packets for a client that has too many waiting, and an answer may be among them."""

import pytest
from paho.mqtt.packettypes import PacketTypes

from tests.harness.daemon import Daemon
from tests.harness.mqtt import Mosquitto, Probe
from tests.harness.processes import until
from tests.harness.proxy import Proxy


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_subscription_and_an_alert_that_get_no_answer_are_tried_again(tmp_path, protocol):
    config = f'[mqtt]\nprotocol = "{protocol}"\nkeepalive = "2s"\n[assets."*".limits]\nx = {{ max = 5 }}'
    with (
        Mosquitto(tmp_path) as broker,
        Proxy(broker.port, lost=[PacketTypes.SUBACK]) as proxy,
        Daemon(tmp_path / "daemon", proxy.url, config) as daemon,  # which waits until it is ready
        Probe(broker.port) as probe,
    ):
        assert not proxy.lost
        proxy.lost.append(PacketTypes.PUBACK)
        probe.publish("plant/a", {"x": 9, "y": 1})
        until(lambda: len(probe.alerts(kind="limit")) == 2 and daemon.metric("outbox_alerts") == 0)
        assert len({alert["id"] for alert in probe.alerts(kind="limit")}) == 1
