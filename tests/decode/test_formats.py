"""JSON in its many shapes, bare values, SenML and line protocol."""

import pytest

from rbmwatch.events import Ignored
from tests.decode.reading import NOW, T, decoder, encoded, reasons, refusals, rows, settled

ISO, LATER = "2026-03-10T08:15:00Z", "2026-03-10T08:15:01Z"


def read(payload, topic="plant/p"):
    return rows(settled(decoder(), topic, payload))


def test_a_plants_columns_are_all_kept():
    names = "Voltage Version Id_fan Humid grid Ts dT t value quality status battery uptime signal channel type heap"
    names = [*names.split(), "Volume Flow RateRMS", "Temperatur Sensor 1 [ °C]", "Time", "Run.Time", "ID Fan", 'a"b']
    sensors = {name: at + 0.5 for at, name in enumerate(names)}
    assert read({"time": ISO, **sensors}) == [("plant/p", T, sensors)]


@pytest.mark.parametrize(
    ("time", "wanted"),
    [
        *((T * scale, T) for scale in (1, 1000, 10**6, 10**9)),
        (str(T * 1000), T),
        ("2026-03-10 09:15:00+0100", T),
        ("20260310T081500Z", T),
        *(
            (time, None)
            for time in ("2026-03-10T08:15:00", "2026-03-10", "2026-13-10T08:15:00Z", 0, 86400, None, 1e300)
        ),
    ],
)
@pytest.mark.parametrize("key", ["time", "Timestamp", "ts"])
def test_times(key, time, wanted):
    assert read({key: time, "a": 1}) == [("plant/p", wanted, {"a": 1})]


@pytest.mark.parametrize(
    ("payload", "wanted"),
    [
        *((word, 1) for word in ("ON", "true", "True", '"on"', "1", "+1", " 1.0\r\n", "1\0", "1e0", "1 °C", "1%")),
        *((word, None) for word in ("unavailable", "null", "NaN", "-inf", "1e999", "9" * 400, "")),
        ({"value": "1", "unit": "bar", "comment": "fine"}, 1),
        ({"value": 1, "state": "running", "room": "2L"}, 1),
        ({"value": 1, "quality": 192, "name": "P"}, 1),
        *(({"value": 1, "quality": quality}, None) for quality in ("BAD", "Uncertain", 0, 24, False)),
        ({"Value": 1, "StatusCode": 0x80000000}, None),
        ({"StatusCode": 0x80000000}, None),
    ],
)
def test_one_value_is_a_sensor_of_the_parent_topic(payload, wanted):
    assert read(payload) == [("plant", None, {"p": wanted})]


@pytest.mark.parametrize(
    "payload", ["1_000", "000004417702", "0x1F", "1.2.3", "2 errors", "[W] hot", ISO, b"\xff\xd8\xff"]
)
def test_text_is_no_number(payload):
    assert reasons(settled(decoder(), "plant/p", payload)) == ["text"]


@pytest.mark.parametrize(
    ("payload", "wanted"),
    [
        (b'\xef\xbb\xbf{"a":1,"unit":"\xb0C"}\0', [(None, {"a": 1})]),
        ('{"a":nan,"b":-Infinity,"c":1e999,"d":2,"e":"x nan"}', [(None, {"a": None, "b": None, "c": None, "d": 2})]),
        ({"data": {"ts": T, "a": 1}}, [(T, {"data.a": 1})]),
        ({"cycle": {"time": 12}}, [(None, {"cycle.time": 12})]),
        (
            {"a": {"value": 1, "quality": "bad"}, "b": {"value": 2, "unit": "V"}},
            [(None, {"a.value": None, "b.value": 2})],
        ),
        ({"a": 1, "b": 2, "quality": "BAD"}, [(None, {"a": None, "b": None})]),
        ({"a": 0, "b": 0, "QualityCode": "BAD"}, [(None, {"a": None, "b": None})]),
        *(
            ({"tags": [{"name": "a", "value": 0, **verdict}]}, [(None, {"a": None})])
            for verdict in ({"isValid": False}, {"error": "timeout"}, {"TagQuality": "BAD"}, {"q": {"name": "Bad"}})
        ),
        ({"a": 0, "valid": False}, [(None, {"a": None})]),
        ({"a": 0, "StatusCode": 0x80000000}, [(None, {"a": None})]),
        ({"a": 0, "a_quality": "Bad", "b": 2, "air_quality": "bad"}, [(None, {"a": None, "b": 2})]),
        ({"x": {"code": 503, "data": 0}, "y": {"code": 200, "data": 2}}, [(None, {"x": None, "y": 2})]),
        ({"tags": [{"value": 1, "Label": "x"}, {"value": 2, "Label": "y"}]}, [(None, {"x": 1, "y": 2})]),
        ({"tags": [{"Messstelle": "x", "value": 1}]}, [(None, {"x": 1})]),
        ({"data": [{"value": 1, "type": "temp"}, {"value": 2, "type": "hum"}]}, [(None, {"temp": 1, "hum": 2})]),
        ([{"ts": T, "register": 7, "val": 1}, {"ts": T, "register": 9, "val": 2}], [(T, {"7": 1, "9": 2})]),
        ({"io": [{"port": 3, "amps": 1}, {"port": 1, "amps": 2}]}, [(None, {"io.3.amps": 1, "io.1.amps": 2})]),
        ({"io": [{"state": "ok", "c": 1}, {"state": "hot", "c": 2}]}, [(None, {"io.0.c": 1, "io.1.c": 2})]),
        ({"name": "x", "addr": 101, "data": "[4]"}, [(None, {"x": 4})]),
        ({"NodeId": "i=4", "DisplayName": None, "Value": {"Value": 1}}, [(None, {"i=4": 1})]),
        ({"NodeId": "i=4", "Status": "BadTimeout", "Value": {"Value": 0}}, [(None, {"i=4": None})]),
        ({"tag": "temp", "value": 3, "ts": T}, [(T, {"temp": 3})]),
        ([{"time": LATER, "a": 2}, {"time": ISO, "a": 1}], [(T, {"a": 1}), (T + 1, {"a": 2})]),
        ([{"time": ISO, "a": 2}, {"time": ISO, "a": 1}], [(T, {"a": 2}), (T, {"a": 1})]),
        ([{"a": 1}, {"a": 2}], [(None, {"a": 1}), (None, {"a": 2})]),
        ({"readings": [{"ts": T, "a": 1}, {"ts": T + 1, "a": 2}]}, [(T, {"a": 1}), (T + 1, {"a": 2})]),
        ({"x": [{"ts": T, "value": 1}], "y": [{"ts": T, "value": 2}]}, [(T, {"x": 1, "y": 2})]),
        ({"phases": [{"amps": 1}, {"amps": 2}]}, [(None, {"phases.0.amps": 1, "phases.1.amps": 2})]),
        ({"probes": [{"id": "x", "c": 1}, {"id": "y", "c": 2}]}, [(None, {"probes.x.c": 1, "probes.y.c": 2})]),
        (
            [{"id": "x", "v": "1", "q": True, "t": T * 1000}, {"id": "y", "v": [2, 3], "t": T * 1000}],
            [(T, {"x": 1, "y.0": 2, "y.1": 3})],
        ),
        ([{"NodeId": "ns=2;i=4", "DisplayName": "x", "Value": {"Value": 1, "SourceTimestamp": ISO}}], [(T, {"x": 1})]),
        (
            {
                "DataSetWriterId": 1,
                "Timestamp": ISO,
                "Payload": {
                    "a": 1,
                    "b": {"Type": 11, "Body": 2},
                    "c": {"Value": {"Type": 6, "Body": 3}},
                    "d": {"Value": 4, "Status": 0x40000000},
                },
            },
            [(T, {"a": 1, "b": 2, "c": 3, "d": None})],
        ),
        ({"MessageType": "ua-keyframe", "Status": 0x80000000, "Payload": {"a": 1}}, [(None, {"a": None})]),
        (
            {
                "a": {"Value": 1, "SourceTimestamp": ISO},
                "b": {"StatusCode": {"Code": 0x80310000}, "SourceTimestamp": ISO},
            },
            [(T, {"a": 1, "b": None})],
        ),
        ([{"sensor_id": "x", "value": 1}, {"sensor_id": "y", "value": 2}], [(None, {"x": 1, "y": 2})]),
        (
            [{"bt": T, "bv": 10, "n": "a", "v": 1}, {"n": "a", "t": 1, "v": 2, "s": 5}],
            [(T, {"a": 11}), (T + 1, {"a": 12, "a.sum": 5})],
        ),
        ([{"n": "a", "v": 1, "extension": 4}, {"n": "b", "vb": True}], [(None, {"a": 1, "b": 1})]),
        ([{"bn": "a", "t": -10, "v": 1}, {"v": 2}], [(NOW - 10, {"a": 1}), (NOW, {"a": 2})]),
        (f'p a\\ b=1,c=-2i,d=F,e="4" {T}', [(T, {"a b": 1, "c": -2, "d": 0})]),
        ("# comment\r\nflow value=1\r\nhead value=2\r\n", [(None, {"flow": 1, "head": 2})]),
    ],
)
def test_shapes(payload, wanted):
    assert read(payload) == [("plant/p", time, sensors) for time, sensors in wanted]


def test_one_broken_line_does_not_cost_the_others():
    decoded = settled(decoder(), "plant/p", "p a=1\np a=")
    assert rows(decoded) == [("plant/p", None, {"a": 1})] and refusals(decoded) == ["malformed"]


@pytest.mark.parametrize("text", ["Err", "E-17 open circuit", "E001", "12 errors"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda raw: raw,
        lambda raw: {"p": raw, "other": 1},
        lambda raw: {"value": raw, "unit": "bar"},
        lambda raw: {"tags": [{"name": "p", "value": raw}, {"name": "other", "value": 1}]},
    ],
)
def test_text_in_place_of_a_number_is_missing_and_listed_each_time(wrap, text):
    reader = decoder()
    settled(reader, "plant/p", wrap(4))
    decoded = settled(reader, "plant/p", wrap(text)), reader.decode("plant/p", encoded(wrap(text)), NOW)
    for one in decoded:
        assert rows(one)[0][2]["p"] is None
        assert [(said.reason, said.field) for said in one if isinstance(said, Ignored)] == [("text", "p")]


def test_ignored_fields_are_reported_once_for_each_layout():
    reader = decoder()

    def ignored(message):
        decoded = reader.decode("plant/p", encoded(message), NOW)
        return {one.field: one.reason for one in decoded if isinstance(one, Ignored)}

    first, second = {"a": 1, "rssi": -4, "mode": "auto"}, {"a": 1, "messageId": 7}
    assert ignored(first) == {"rssi": "diagnostic", "mode": "text"}
    assert ignored(second) == {"messageId": "identifier"}
    assert not any(ignored(message) for message in [first, second] * 20)


@pytest.mark.parametrize(
    "wrap",
    [lambda device: {"device_id": device, "a": 1}, lambda device: {"DataSetWriterId": device, "Payload": {"a": 1}}],
)
def test_devices_that_share_a_topic_stay_apart_across_a_restart(wrap):
    reader, restarted = decoder(), decoder()
    assert [rows(settled(reader, "plant", wrap(name)))[0][0] for name in "xyx"] == ["plant", "plant/y", "plant"]
    restarted.restore(reader.memory())
    assert [rows(settled(restarted, "plant", wrap(name)))[0][0] for name in "yx"] == ["plant/y", "plant"]
    assert not reader.memory() and not restarted.memory()


@pytest.mark.parametrize(
    ("key", "good", "bad"), [("success", True, False), ("err", "0", "1"), ("errorCode", 0, -3), ("valid", 1, 0)]
)
@pytest.mark.parametrize("wrap", [lambda entry: entry, lambda entry: {"data": [entry | {"name": "p"}]}])
def test_a_failed_read_is_missing_and_not_zero(wrap, key, good, bad):
    reader = decoder()
    for said, wanted in ((good, 0), (bad, None)):
        ((_, _, values),) = rows(settled(reader, "plant/p", wrap({"value": 0, key: said})))
        assert next(iter(values.values())) == wanted


def test_the_outcome_of_a_job_is_no_quality_of_its_measurements():
    ((_, _, values),) = rows(settled(decoder(), "line", {"success": False, "good": 0, "err": 2, "torque": 5}))
    assert values == {"success": 0, "good": 0, "err": 2, "torque": 5}


@pytest.mark.parametrize("key", ["_ts", "_timestamp"])
def test_a_time_after_an_underscore(key):
    assert rows(settled(decoder(), "oven", {"heat": 1, key: T})) == [("oven", T, {"heat": 1})]
