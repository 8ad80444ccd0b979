"""Brokers that allow less than Mosquitto does by default."""

import logging
import time
from functools import partial
from types import SimpleNamespace

import pytest
from paho.mqtt.packettypes import PacketTypes

from rbmwatch.config.connections import BrokerSettings
from rbmwatch.errors import UserError
from rbmwatch.events import Publish
from rbmwatch.mqtt import dialler, ledger, presence, refusals, subscriptions
from rbmwatch.mqtt.names import asset_topic
from rbmwatch.mqtt.oneoff import visiting
from tests.harness.mqtt import Driver, Mosquitto, Probe
from tests.harness.processes import until
from tests.harness.proxy import Proxy

both_protocols = pytest.mark.parametrize("protocol", ["auto", "3.1.1"])
READINGS = [b"%d" % n for n in range(30)]


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch, caplog):
    monkeypatch.setattr(dialler, "_FIRST_WAIT", 0.01)
    monkeypatch.setattr(ledger, "_GRACE", 0.3)
    caplog.set_level(logging.INFO, "rbmwatch")


@pytest.fixture
def skip_time(monkeypatch):
    """Moves the clock by which refused things are tried again."""
    skipped = []
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(skipped))
    for module in (presence, refusals, subscriptions):
        monkeypatch.setattr(module, "time", clock)
    return skipped.append


def state(link, asset):
    return Publish(asset_topic("rbmwatch/state", asset, link.refusals.avoided), b"normal", retain=True)


def hears(driver, probe):
    probe.publish("plant/a", *READINGS)
    driver.until(lambda: set(driver.heard) >= set(READINGS))
    return True


def test_receive_maximum_and_packet_size_are_kept_to_and_a_shorter_session_is_logged(mosquitto, caplog):
    connack = {"ReceiveMaximum": 10, "MaximumPacketSize": 200, "SessionExpiryInterval": 600}
    with Proxy(mosquitto.port, connack=connack) as proxy, Driver(proxy.url) as driver:
        small = [Publish(f"out/{n}", b"x") for n in range(300)]
        assert driver.deliver(Publish("out", b"x" * 200), *small) == [False] + [True] * 300
    assert len(proxy.relays) == 1
    assert "keeps a session for 10m, not the 60m of mqtt.session_expiry" in caplog.text
    assert "takes only 200 bytes" in caplog.text


@both_protocols
@pytest.mark.parametrize("limits", ["retain_available false", "max_qos 0", "retain_available false\nmax_qos 0"])
def test_a_broker_without_retain_or_qos_1_is_heard_and_told_and_keeps_a_will(tmp_path, limits, protocol):
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\n{limits}") as broker,
        Probe(broker.port) as probe,
        Proxy(broker.port) as proxy,
        Driver(proxy.url, protocol=protocol) as driver,
    ):
        assert driver.deliver(state(driver.link, "a")) == [True]
        probe.client.publish("plant/a", b"1", 0)
        driver.until(lambda: driver.heard)
        assert (driver.link.connections, driver.link.retains) == (1, "retain" not in limits)
        until(lambda: (probe.last("rbmwatch/status"), probe.last("rbmwatch/state/a")) == ("online", "normal"))
        proxy.disconnect()
        until(lambda: probe.last("rbmwatch/status") == "offline", "the will")


def test_a_broker_that_was_only_starting_does_not_cost_the_will_its_place(mosquitto):
    with Proxy(mosquitto.port, lost=[PacketTypes.CONNACK] * 2) as proxy:
        driver = Driver(proxy.url, protocol="3.1.1")
        for left in (1, 0):
            driver.until(lambda left=left: len(proxy.lost) == left)
            proxy.disconnect()
        with driver:
            assert (driver.link.retains, driver.link.terms.qos) == (True, 1)


@both_protocols
def test_a_user_that_may_only_read_hears_on_and_publishes_once_it_may(mosquitto, probe, protocol, skip_time, caplog):
    with (
        Proxy(mosquitto.port, refuses=lambda _, packet: packet.type == PacketTypes.PUBLISH) as proxy,
        Driver(proxy.url, protocol=protocol) as driver,
    ):
        states = [partial(state, driver.link, f"hall 1/{n}") for n in range(50)]
        assert not any(driver.deliver(*states, kind="states"))
        assert driver.deliver(Publish("rbmwatch/alerts/a", b"!"), kind="alerts") == [False]
        assert driver.deliver(Publish("spBv1.0/g/NCMD/n", b""), qos=0, kind="commands") == [False]
        connections = len(proxy.relays)
        assert not any(driver.deliver(*states, kind="states"))
        assert hears(driver, probe)
        assert len(proxy.relays) == connections < 9
        assert "let this user publish" in caplog.text
        assert not driver.link.takeovers.unreported

        proxy.refuses = lambda *_: False
        skip_time(3600)
        assert all(driver.deliver(*states, kind="states"))
        assert (driver.link.retains, driver.link.refusals.avoided) == (True, set())


@both_protocols
@pytest.mark.parametrize(
    ("refuses", "asset", "topic"),
    [
        (lambda topic, _: topic.count("/") > 7, "a/b/c/d/e/f/g", "a%2Fb%2Fc%2Fd%2Fe%2Ff%2Fg"),
        (lambda topic, _: len(topic.encode()) > 256, "ü" * 200, "ü" * 114 + "~"),
        (lambda topic, _: "." in topic, "hall 2.1", "hall%202%2E1"),
        (lambda _, packet: packet.retain, "a", "a"),
    ],
    ids=["depth", "length", "dot", "retain"],
)
def test_what_the_broker_hangs_up_on_is_said_another_way(mosquitto, probe, protocol, refuses, asset, topic):
    with Proxy(mosquitto.port, refuses) as proxy, Driver(proxy.url, protocol=protocol) as driver:
        assert all(driver.deliver(*(partial(state, driver.link, name) for name in ("x/1", asset, "x/2"))))
        assert hears(driver, probe)
    assert len(proxy.relays) < 6
    wanted = [f"rbmwatch/state/{name}" for name in ("x/1", topic, "x/2")]
    until(lambda: all(any(said.startswith(one) for said, _ in list(probe.messages)) for one in wanted))


def test_a_status_that_was_refused_is_said_again_after_a_rest(mosquitto, probe, skip_time):
    with Proxy(mosquitto.port, lambda topic, _: topic == "rbmwatch/status") as proxy, Driver(proxy.url) as driver:
        link = driver.link
        driver.until(lambda: link.refusals.wary and link.subscribed and link.idle)
        assert probe.last("rbmwatch/status") != "online"
        proxy.refuses = lambda *_: False
        skip_time(3600)
        driver.until(lambda: probe.last("rbmwatch/status") == "online")


def test_forbidden_topics_do_not_silence_the_others_however_often_they_are_tried(mosquitto, skip_time):
    with Proxy(mosquitto.port, lambda topic, _: "secret" in topic) as proxy, Driver(proxy.url) as driver:
        driver.until(lambda: driver.link.idle)
        for names in (["secret1", "a", "secret2", "b"], ["secret1", "secret2", "a"], ["secret2", "secret1", "b"]):
            answers = driver.deliver(*(state(driver.link, name) for name in names))
            assert answers == ["secret" not in name for name in names]
            skip_time(3600)


@both_protocols
def test_messages_whose_acknowledgements_were_lost_are_heard_once(mosquitto, probe, protocol):
    with Proxy(mosquitto.port) as proxy, Driver(proxy.url, protocol=protocol) as driver:
        probe.publish("plant/a", *[b"ON"] * 10)
        until(lambda: driver.heard.extend(one.payload for one in driver.link.receive()) or driver.heard)
        proxy.disconnect()
        probe.publish("plant/a", b"ON", b"end")
        driver.until(lambda: b"end" in driver.heard)
    assert driver.heard == [b"ON"] * 11 + [b"end"]


@both_protocols
def test_only_the_denied_filter_is_asked_for_again_and_what_it_overlaps_is_heard(mosquitto, probe, protocol, skip_time):
    probe.publish("plant/old", b"retained", retain=True)
    with (
        Proxy(mosquitto.port, denies=lambda wanted: wanted == "#") as proxy,
        Driver(proxy.url, ["#", "plant/#"], protocol=protocol) as driver,
    ):
        assert (driver.link.problem, driver.link.hearing) == ("subscription", True)
        assert hears(driver, probe)
        skip_time(6)
        driver.until(lambda: len(proxy.subscriptions) == 3)
        assert (proxy.subscriptions[2], driver.heard.count(b"retained")) == ("#", 1)
        proxy.denies = lambda _: False
        driver.until(lambda: skip_time(1) or not driver.link.problem)


@pytest.mark.parametrize("manner", ["answers first", "only hangs up"])
@pytest.mark.parametrize(("filters", "extras"), [(["$no", "plant/#"], []), (["plant/#"], ["$no"])])
def test_a_filter_that_the_broker_hangs_up_on_is_left_out(mosquitto, probe, manner, filters, extras):
    def forbidden(topic, *_):
        return topic == "$no"

    rules = {"refuses": forbidden} if manner == "only hangs up" else {"denies": forbidden, "strict": True}
    with Proxy(mosquitto.port, **rules) as proxy, Driver(proxy.url, filters, extras) as driver:
        assert driver.deliver(state(driver.link, "a")) == [True]
        assert hears(driver, probe)
        assert driver.link.problem == (None if extras else "subscription")
    assert len(proxy.relays) < 5


def test_a_filter_that_was_left_out_is_asked_for_again_after_a_rest(mosquitto, skip_time):
    with Proxy(mosquitto.port, refuses=lambda topic, *_: topic == "a") as proxy, Driver(proxy.url, ["a"]) as driver:
        assert driver.link.problem == "subscription"
        proxy.refuses = lambda *_: False
        skip_time(31)
        driver.until(lambda: driver.link.hearing)


def test_a_kind_of_filter_that_the_broker_lacks_is_not_asked_for(mosquitto):
    connack = {"WildcardSubscriptionAvailable": 0, "SharedSubscriptionAvailable": 0}
    with Proxy(mosquitto.port, connack=connack) as proxy, Driver(proxy.url, ["a/+", "$share/g/b", "c"]) as driver:
        assert "no wildcard subscriptions, such as a/+" in driver.link.detail
    assert proxy.subscriptions == ["c"]


@pytest.mark.parametrize(("words", "said"), [("", "(Quota exceeded)"), ("pay up", "(Quota exceeded: pay up)")])
def test_the_reason_of_a_disconnect_is_logged(mosquitto, caplog, words, said):
    with Proxy(mosquitto.port) as proxy, Driver(proxy.url) as driver:
        proxy.disconnect(0x97, words)
        driver.until(lambda: driver.link.connections == 2)
    assert f"it ended the connection {said}" in caplog.text


def test_a_command_uses_an_id_that_begins_with_the_configured_one_and_leaves_its_session(tmp_path):
    with (
        Mosquitto(tmp_path, "allow_anonymous true\nclientid_prefixes plant-") as broker,
        Driver(broker.url, client_id="plant-watch") as driver,
    ):
        with pytest.raises(UserError, match="set client_id"), visiting(BrokerSettings(broker=broker.url)):
            pass
        with visiting(BrokerSettings(broker=broker.url, client_id="plant-watch")) as visit:
            visit.publish(Publish("plant/a", b"1"))
        driver.until(lambda: driver.heard)
        assert driver.link.connections == 1


@both_protocols
def test_two_clients_with_one_id_both_name_it(mosquitto, protocol):
    with Driver(mosquitto.url, protocol=protocol) as one, Driver(mosquitto.url, protocol=protocol) as other:
        one.until(lambda: other.turn() or (one.link.takeovers.unreported and other.link.takeovers.unreported))
        assert "another client with the client id watch" in one.link.takeovers.describe("watch")


@both_protocols
@pytest.mark.parametrize("payload", [lambda n: b"%d" % n, lambda _: b"ON"], ids=["changing", "constant"])
def test_swapping_overlapping_filters_loses_and_repeats_nothing(mosquitto, probe, protocol, payload):
    sent = []
    with Driver(mosquitto.url, ["plant/#"], protocol=protocol) as driver:
        held = driver.link.subscriptions
        for filters in (["plant/+"], ["+/a", "plant/a"], ["plant/a", "plant/#"], ["plant/#"]) * 3:
            driver.link.resubscribe(filters, 1)
            while not (driver.link.subscribed and not held.unwanted):
                sent.append(payload(len(sent)))
                probe.publish("plant/a", sent[-1])
                driver.turn()
        probe.publish("other/a", b"unwanted")
        probe.publish("plant/a", b"end")
        driver.until(lambda: b"end" in driver.heard)
    assert driver.heard == [*sent, b"end"]
