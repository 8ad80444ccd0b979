"""Devices and tags that share a topic stay apart, and what is stored keeps its name."""

import random

import pytest

from rbmwatch.cli import discovery
from rbmwatch.config.decoding import DecodeSettings
from rbmwatch.config.settings import Settings
from rbmwatch.decode import Decoder, envelopes, turns
from rbmwatch.events import Ignored
from tests.decode.reading import NOW, T, decoder, encoded, rows, settled


def feed(reader, messages, topic="plant/gw"):
    return [reader.decode(topic, encoded(message), NOW) for message in messages]


def assets(decoded):
    return [row[0] for one in decoded for row in rows(one)]


def doubts(decoded):
    return {
        (one.field, one.detail)
        for found in decoded
        for one in found
        if isinstance(one, Ignored) and one.reason == "shared_topic"
    }


def stream(key, names, order, gap=40):
    chance = random.Random(0)
    for at in order:
        label = names[at]
        for level in reversed(key.split(".")):
            label = {level: label}
        yield label | {"temp": 5 + gap * at + chance.random(), "time": T}


ORDERS = {
    "in turn": [0, 1, 2] * 40,
    "in any order each round": [0, *(at for i in range(40) for at in random.Random(i).sample(range(3), 3))],
    "at different rates": [0, 1, 0, 0, 1, 0, 2] * 20,
    "one alone at first": [0] * 500 + [1, 2, 0] * 40,
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("key", "names"),
    [
        ("id", [7, 8, 9]),
        ("slaveId", [7, 8, 9]),
        ("node", [7, 8, 9]),
        ("mac", ["A4C138", "112233", "0000F1"]),
        ("meta.source", ["a", "b", "c"]),
        ("body.head.unitId", [3, 4, 5]),
        ("room", ["a", "b", "c"]),
        ("Anlage", ["Nord", "Süd", "Ost"]),
    ],
)
def test_a_field_whose_values_take_turns_names_devices(key, names, order):
    reader, restarted = decoder(), decoder()
    feed(reader, stream(key, names, ORDERS[order]))
    restarted.restore(reader.memory())
    for one in (reader, restarted):
        decoded = feed(one, stream(key, names, [2, 0, 1] * 30))
        assert assets(decoded) == [f"plant/gw/{names[2]}", "plant/gw", f"plant/gw/{names[1]}"] * 30
        assert {sensor for found in decoded for sensor in rows(found)[0][2]} == {"temp"}


@pytest.mark.parametrize(
    "order", [[0, 1] * 20, [0, 0, 0, 1, 1, 1] * 20, [0, *random.Random(1).choices(range(3), k=99)]], ids=range(3)
)
def test_devices_that_read_alike_are_told_apart_by_a_clear_name(order):
    assert "plant/gw/b" in assets(feed(decoder(), stream("node", "abc", order, gap=0)))


def test_many_devices_and_batches():
    reader = decoder()
    batch = list(stream("sn", range(100, 160), range(60)))
    assert len(set(assets(feed(reader, [batch] * 6)[-1:]))) == 60


@pytest.mark.parametrize(
    ("key", "order"),
    [
        ("mode", [0, 1] * 200),
        ("machineState", [0, 1, 2] * 100),
        ("recipe", ([0] * 12 + [1] * 9) * 30),
        ("source", ([0] * 12 + [1] * 9) * 30),
        ("batch_id", ([0] * 12 + [1] * 9) * 30),
        ("id", range(500)),
    ],
)
def test_a_mode_or_a_counter_is_no_device(key, order, monkeypatch):
    reader = decoder()
    messages = list(stream(key, [f"x{at}" for at in range(500)], order))
    decoded = feed(reader, messages)
    assert set(assets(decoded)) == {"plant/gw"} and not doubts(decoded)
    feed(reader, messages[-1:] * 80)
    monkeypatch.delattr(envelopes, "read")
    assert assets(feed(reader, messages[-1:])) == ["plant/gw"]


@pytest.mark.parametrize("states", [(0, 1), ("OFF", "ON"), ("stopped", "running"), ("idle", "busy"), (21, 22)])
def test_a_pump_that_cycles_quickly_is_one_asset(states):
    order = random.Random(3).choices(range(2), k=2000)
    assert set(assets(feed(decoder(), stream("pump", states, order)))) == {"plant/gw"}


def test_kinds_of_message_from_one_device_stay_one_asset():
    messages = [{"name": "air", "temp": 20.5}, {"name": "power", "watts": 700.5}] * 100
    assert set(assets(feed(decoder(), messages))) == {"plant/gw"}


@pytest.mark.parametrize(("names", "gap"), [([3, 4], 40), (["a", "b"], 0)])
def test_doubt_is_told_with_the_setting_that_settles_it(names, gap):
    messages = list(stream("k", names, [0, 1] * 20, gap))
    decoded = feed(decoder(), messages)
    ((field, advice),) = doubts(decoded)
    assert set(assets(decoded)) == {"plant/gw"} and field == "k" and 'device = "k"' in advice
    settled_by_user = decoder(families=[{"name": "mine", "topics": "plant/gw", "device": "k"}])
    assert set(assets(feed(settled_by_user, messages))) == {f"plant/gw/{name}" for name in names}


def test_a_users_family_is_never_split():
    reader = decoder(families=[{"name": "mine", "topics": "plant/gw"}])
    assert set(assets(feed(reader, stream("node", "ab", [0, 1] * 50)))) == {"plant/gw"}


def test_single_values_that_take_turns_are_sensors_of_one_asset():
    decoded = feed(decoder(), [{"type": "temp", "value": 20.5}, {"type": "hum", "value": 60.5}] * 20)
    assert [rows(one) for one in decoded[-2:]] == [[("plant", None, {"gw": 20.5})], [("plant", None, {"gw/hum": 60.5})]]


def test_registers_that_take_turns_are_sensors_of_one_asset():
    decoded = feed(decoder(), [{"register": 1, "raw": 20}, {"register": 2, "raw": 60}] * 20)
    assert [rows(one)[0] for one in decoded[-2:]] == [
        ("plant/gw", None, {"raw": 20}),
        ("plant/gw", None, {"2.raw": 60}),
    ]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda name, value: {"propertyAlias": name, "points": [{"value": {"real": value}, "timestamp": {"s": 1}}]},
        lambda name, value: {"node": name, "samples": [{"time": T, "temp": value}]},
        lambda name, value: {"modbus": [{"server_name": name, "name": "volts", "data": f"[{value}]"}]},
    ],
)
def test_turns_are_seen_around_and_inside_a_list(wrap):
    decoded = feed(decoder(), [wrap("a", 1.5), wrap("b", 70.5)] * 20)
    one, other = ((asset, *values) for found in decoded[-2:] for asset, _, values in rows(found))
    assert one != other


def test_discover_shows_devices_apart_from_their_first_message(monkeypatch):
    messages = [("gw", encoded(message), NOW) for message in stream("node", "ab", [0, 1] * 5)]
    monkeypatch.setattr(discovery, "_heard", lambda *_: (message for message in messages))
    inventory, _ = discovery.listen(Settings(), 1)
    assert {name: seen.sensors["temp"]["count"] for name, seen in inventory.assets.items()} == {"gw": 5, "gw/b": 5}


def test_topics_wait_their_turn_when_many_are_shared(monkeypatch):
    monkeypatch.setattr(turns, "_MOST_WATCHES", 2)
    reader, topics = decoder(), [f"gw{at}" for at in range(12)]
    for message in stream("node", "ab", [0, 1] * 60):
        last = [feed(reader, [message], topic)[0] for topic in topics]
    assert assets(last) == [f"{topic}/b" for topic in topics]


def test_two_publishers_with_one_writer_id():
    def message(publisher, writer):
        return {
            "MessageId": "1",
            "PublisherId": publisher,
            "Messages": [{"DataSetWriterId": writer, "Payload": {"a": 1}}],
        }

    reader = decoder()
    reader.restore({"owner/plant/gw": b"1"})
    decoded = feed(reader, [message("x", 2), message("x", 1), message("y", 1), message("x", 1), message("y", 3)])
    assert assets(decoded) == ["plant/gw/2", "plant/gw", "plant/gw/y", "plant/gw", "plant/gw/3"]


def test_senml_units_in_separate_messages():
    decoded = feed(decoder(), [[{"bn": "box", "bu": unit, "v": 1}] for unit in ("Cel", "%RH", "Cel")])
    assert [list(rows(one)[0][2]) for one in decoded] == [["box"], ["box.%RH"], ["box"]]


@pytest.mark.parametrize(
    ("topic", "payload", "fresh", "stored"),
    [
        ("inv/volts/value", "1", ("inv", "volts"), ("inv/volts", "value")),
        ("inv/volts/Value", {"value": 1, "unit": "V"}, ("inv", "volts"), ("inv/volts", "Value")),
        ("inv/volts", {"volts": 1}, ("inv", "volts"), ("inv/volts", "volts")),
        ("inv/volts", {"volts": [{"value": 1, "unit": "V"}]}, ("inv", "volts"), ("inv/volts", "volts.0.value")),
        ("inv/volts", {"val": 1, "lc": "never"}, ("inv", "volts"), ("inv/volts", "val")),
        ("domoticz/out", {"idx": 4, "nvalue": 1}, ("domoticz/out/4", "nvalue"), ("domoticz/out", "nvalue")),
    ],
)
def test_a_stored_asset_keeps_its_name(topic, payload, fresh, stored):
    upgraded = Decoder(["#"], DecodeSettings(), sensors_of=lambda asset: stored[1:] if asset == stored[0] else ())
    for reader, (asset, sensor) in ((decoder(), fresh), (upgraded, stored)):
        assert rows(settled(reader, topic, payload)) == [(asset, None, {sensor: 1})]
