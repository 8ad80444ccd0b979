"""Bad input, the limits, and the agreement of the fast way with the general one."""

import gc
import json
import random
import sys

import pytest

from rbmwatch import limits
from rbmwatch.decode import decoder as decoder_module
from rbmwatch.decode import envelopes
from rbmwatch.decode.caches import Cache
from tests.decode.reading import (
    CASES,
    NOW,
    T,
    check_promises,
    decoder,
    encoded,
    payload_of,
    present,
    refusals,
    rows,
    settled,
)

LONG = "x" * (limits.NAME_LENGTH + 1)
ODD = [
    None,
    True,
    0,
    -127,
    327.67,
    2975,
    T,
    10**30,
    10**400,
    "",
    "ON",
    "bad",
    "offline",
    "4",
    "\ud800\0",
    LONG,
    [],
    [1],
    {},
    {"value": 1},
]


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


REFUSED = {
    "too_large": [("a/b", b"1" * (limits.PAYLOAD_BYTES + 1))],
    "too_deep": [("a/b", nested(limits.NESTING + 2)), ("a/b", nested(100_000)), ("a/b", "[" * 100_000)],
    "too_many_sensors": [("a/b", {f"s{at}": 1 for at in range(limits.SENSORS_PER_ASSET + 1)}), ("a/b", [0] * 300_000)],
    "name_too_long": [
        (LONG, {"a": 1}),
        ("a/" * 30_000, "1"),
        ("a/" + LONG, "1"),
        ("a/b", {LONG: {"a": 1}}),
        ("a/b", {"\n" * 200: 1}),
        ("v1/gateway/telemetry", {LONG: [{"a": 1}]}),
    ],
    "malformed": [("a/b", '{"a":1,'), ("a/b", '[{"a":1}'), ("spBv1.0/g/DDATA/n/d", b"\x12\x7f"), ("", "1")],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_past_a_limit_is_refused(reason):
    for topic, payload in REFUSED[reason]:
        decoded = settled(decoder(), topic, payload)
        assert refusals(decoded) == [reason] and not rows(decoded)


@pytest.mark.parametrize(
    "payload", [nested(limits.NESTING), {f"s{at}": 1 for at in range(limits.SENSORS_PER_ASSET)}, {LONG[1:]: 1}]
)
def test_up_to_a_limit_is_read(payload):
    decoded = settled(decoder(), "a/b", payload)
    assert rows(decoded) and not refusals(decoded)


def test_spaces_and_joiners_in_names_stay():
    assert rows(settled(decoder(), "a\u00a0b", {"x\u200dy": 1})) == [("a\u00a0b", None, {"x\u200dy": 1})]


def test_unprintable_names_are_escaped():
    assert rows(settled(decoder(), "a\x1b/b", {"x\0\ud800\n": 1})) == [("a\\x1b/b", None, {"x\\x00\\ud800\\n": 1})]


@pytest.mark.parametrize(
    "name", ["z2m-plug-last-seen", "tasmota-energy", "ttn-uplink", "victron-value", "tb-ts-values", "telegraf-json"]
)
def test_a_repeated_layout_skips_the_general_reader(name, monkeypatch):
    reader, case = decoder(), CASES[name]
    first = settled(reader, case["topic"], case["payload"])
    monkeypatch.delattr(envelopes, "read")
    (samples,) = reader.decode(case["topic"], payload_of(case), NOW)
    assert rows([samples]) == rows(first)


def changed(body, chance):
    """With one value, somewhere inside, replaced or removed."""
    if not isinstance(body, dict | list) or not body or chance.random() < 0.15:
        return chance.choice(ODD)
    body = body.copy()
    key = chance.choice(list(body) if isinstance(body, dict) else range(len(body)))
    if chance.random() < 0.1:
        del body[key]
    else:
        body[key] = changed(body[key], chance)
    return body


def test_a_plan_never_changes_what_a_message_means():
    chance, planned, general = random.Random(1), decoder(), decoder()
    general._planner.plan = lambda *_: None
    for case in CASES.values():
        if not case["payload"].startswith(("{", "[")) or case["id"] == "json-truncated":
            continue
        for _ in range(15):
            body = json.loads(case["payload"])
            body = changed(body, chance) if chance.random() < 0.5 else body
            for message in [body] * 17 + [changed(body, chance) for _ in range(10)]:
                decoded = planned.decode(case["topic"], encoded(message), NOW)
                check_promises(decoded)
                assert present(decoded) == present(general.decode(case["topic"], encoded(message), NOW)), message


def test_a_plan_notices_an_object_in_place_of_a_null():
    reader = decoder(families=[{"name": "mine", "device": "head.unit", "envelope": "body"}])
    settled(reader, "gw", {"head": None, "body": {"a": 1}})
    assert rows(settled(reader, "gw", {"head": {"unit": "u1"}, "body": {"a": 1}}))[0][0] == "gw/u1"


def test_damaged_bytes_never_raise():
    chance, reader, cases = random.Random(2), decoder(rebirth=True), list(CASES.values())
    for case in cases * 60:
        payload = bytearray(payload_of(case))
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(payload) + 1)
            payload[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        check_promises(reader.decode(chance.choice([case, case, chance.choice(cases)])["topic"], bytes(payload), NOW))


def test_a_cache_keeps_live_keys_while_others_come_and_go():
    cache, misses = Cache(110), 0
    for turn in range(100):
        for key in [*map(str, range(100)), *(f"{turn}/{at}" for at in range(5))]:
            if cache.get(key) is None:
                misses += cache.put(key, 1)
    assert misses == 100 + 100 * 5


def test_memory_levels_off_as_topics_come_and_go(monkeypatch):
    monkeypatch.setattr(decoder_module, "_TOPICS", 100)
    reader, blocks = decoder(), []
    for turn in range(3):
        for at in range(turn * 1000, turn * 1000 + 1000):
            for _ in range(2):
                reader.decode(f"plant/{at}", encoded({"device_id": "x", f"s{at % 500}": 1}), NOW)
        reader.memory()
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert blocks[2] - blocks[1] < 500


def test_devices_that_share_a_topic_share_its_plan(monkeypatch):
    reader, messages = decoder(), [encoded({"device_id": name, "a": 1}) for name in "wxyz"]
    for message in messages * 100:
        reader.decode("plant", message, NOW)
    monkeypatch.delattr(envelopes, "read")
    assets = [reader.decode("plant", message, NOW)[0].asset for message in messages]
    assert assets == ["plant", "plant/x", "plant/y", "plant/z"]


@pytest.mark.parametrize("level", ["a-_-_", "esp", "zigbee2mqtt", "tele", "rtl_433", "devices", "status", ""])
def test_no_run_of_levels_makes_a_family_backtrack_for_ever(level):
    check_promises(decoder().decode("/".join([level] * 60), b"1", NOW))
