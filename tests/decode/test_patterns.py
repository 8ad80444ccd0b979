"""Topic patterns and groups."""

import tomllib
from pathlib import Path

import pytest
from paho.mqtt.client import topic_matches_sub

from rbmwatch.config.decoding import subscription
from rbmwatch.config.settings import Settings
from rbmwatch.decode import Decoder
from tests.decode.reading import CASES, NOW, decoder, lives, payload_of, rows, settled


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("#", "#"),
        ("/a/{asset}/+/{sensor}", "/a/+/+/+"),
        ("a/{asset...}", "a/#"),
        ("$share/g/a/{asset}/{sensor...}", "$share/g/a/+/#"),
    ],
)
def test_subscription(pattern, wanted):
    assert subscription(pattern) == wanted


@pytest.mark.parametrize(
    "pattern",
    ["", "a/#/b", "a+", "a/{device}", "pump-{asset}", "{asset...}/b", "{asset:a}", "$share/g", "$share/+/a", "a\0"],
)
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match=r"write|must|does not allow"):
        subscription(pattern)


@pytest.mark.parametrize(
    ("pattern", "topic", "payload", "asset", "sensor"),
    [
        ("shard/+/{asset}/data", "shard/1/p1/data", {"a": 1}, "p1", "a"),
        ("$share/g/{asset}/x/{asset}", "hall/x/p1", {"a": 1}, "hall/p1", "a"),
        ("plant/{asset}/{sensor}", "plant/p1/flow", "1", "p1", "flow"),
        ("plant/{asset}/{sensor}", "plant/p1/flow", {"value": 1}, "p1", "flow"),
        ("plant/{asset}/{sensor}", "plant/p1/motor", {"a": 1}, "p1", "motor.a"),
        ("plant/{sensor}/{asset}", "plant/flow/p1", "1", "p1", "flow"),
        ("plant/{asset}/{sensor...}", "plant/p1/motor/amps", "1", "p1", "motor/amps"),
        ("plant/{asset}/#", "plant/p1/motor/amps", "1", "p1", "motor/amps"),
        ("plant/{asset}/#", "plant/p1/telemetry", {"a": 1}, "p1", "a"),
        ("plant/{asset}/#", "plant/p1", {"a": 1}, "p1", "a"),
        ("plant/{asset}/+", "plant/p1/motor", {"a": 1}, "p1", "motor.a"),
        ("plant/{asset}", "plant/p1", "1", "p1", "value"),
        ("plant/+/{sensor...}", "plant/p1/a/b", "1", "plant/p1", "a/b"),
        ("a.b/{asset}", "aXb/p1", {"a": 1}, "aXb/p1", "a"),
        ("tele/{asset}/+", "tele/p1/SENSOR", {"a": 1}, "p1", "a"),
        ("#", "flow", "1", "flow", "value"),
        ("#", "a/flow/", "1", "a", "flow"),
    ],
)
def test_names(pattern, topic, payload, asset, sensor):
    assert rows(settled(decoder(pattern), topic, payload)) == [(asset, None, {sensor: 1})]


def test_liveness_follows_the_pattern():
    assert lives(settled(decoder("tele/{asset}/+"), "tele/p1/LWT", "Offline")) == [("p1", False)]


def test_a_pattern_wins_over_the_name_in_a_payload():
    case = CASES["ttn-uplink"]
    assert rows(settled(decoder("v3/+/devices/{asset}/up"), case["topic"], case["payload"]))[0][0] == "milk-tank-1"


def test_a_group_is_one_asset_with_distinct_sensors():
    reader = decoder(groups={"cold room": ["zigbee2mqtt/a/#", "zigbee2mqtt/b", "door/open"]})
    got = [
        rows(settled(reader, *message))[0]
        for message in [("zigbee2mqtt/a", {"c": 1}), ("zigbee2mqtt/b", {"c": 2}), ("door/open", "3")]
    ]
    assert got == [
        ("cold room", None, sensors) for sensors in ({"zigbee2mqtt/a/c": 1}, {"zigbee2mqtt/b/c": 2}, {"door/open": 3})
    ]
    assert not lives(settled(reader, "zigbee2mqtt/a/availability", "offline"))


@pytest.mark.parametrize(
    ("config", "case", "asset"),
    [
        ("sparkplug", "spb-dbirth", "mill/edge7/chiller"),
        ("home", "tasmota-energy", "tasmota/sump_pump"),
        ("home", "z2m-plug-last-seen", "freezer"),
        ("lorawan", "ttn-uplink", "ttn/dairy-cold/milk-tank-1"),
        ("lorawan", "chirpstack4-up", "chirpstack/wells/well-12"),
    ],
)
def test_the_example_configurations(config, case, asset):
    settings = Settings(**tomllib.loads((Path(__file__).parents[2] / "configs" / f"{config}.toml").read_text()))
    topic = CASES[case]["topic"]
    assert any(topic_matches_sub(subscription(pattern), topic) for pattern in settings.mqtt.topics)
    assert (
        rows(Decoder(settings.mqtt.topics, settings.decode).decode(topic, payload_of(CASES[case]), NOW))[0][0] == asset
    )
