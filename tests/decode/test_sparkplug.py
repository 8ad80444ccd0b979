"""Sparkplug B. The stored cases check the field numbers against bytes made elsewhere; these check the behaviour."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbmwatch.decode import births
from rbmwatch.decode.sparkplug import Sparkplug
from rbmwatch.decode.sparkplug_wire import Payload
from rbmwatch.events import Publish
from tests.decode.reading import NOW, T, decoder, lives, refusals, rows, settled

DATA, ASSET = "spBv1.0/g/DDATA/n/d", "g/n/d"
DECLARED = [
    {"name": b"flow", "alias": 0, "datatype": 9, "float_value": 1},
    {"name": b"trim", "alias": 1, "datatype": 2, "int_value": 1},
    {"name": b"run", "alias": 2, "datatype": 11, "boolean_value": True},
    {"name": b"total", "alias": 3, "datatype": 8, "long_value": 1},
    {"name": b"started", "alias": 4, "datatype": 13, "long_value": T * 1000},
    {"name": b"head", "alias": 5, "datatype": 9, "float_value": 1},
]


def message(*metrics):
    return Payload(timestamp=T * 1000, metrics=metrics).SerializeToString()


def sequence(number):
    return message({"name": b"bdSeq", "datatype": 4, "long_value": number})


def born(*patterns, **options):
    reader = decoder(*patterns, **options)
    reader.decode("spBv1.0/g/NBIRTH/n", sequence(0), NOW)
    reader.decode("spBv1.0/g/DBIRTH/n/d", message(*DECLARED), NOW)
    return reader


def quality(code):
    return {"keys": [b"Quality"], "values": [{"type": 3, "int_value": code}]}


@pytest.mark.parametrize(
    ("metrics", "wanted"),
    [
        ([{"alias": 0, "float_value": 2}, {"alias": 2, "boolean_value": False}], {"flow": 2, "run": 0}),
        *(([{"alias": 1, "int_value": bits}], {"trim": -2}) for bits in (2**16 - 2, 2**32 - 2)),
        ([{"alias": 3, "long_value": 2**63}], {"total": 2**63}),
        ([{"name": b"trim", "int_value": 2**16 - 2}, {"alias": 4, "long_value": 5}], {"trim": -2}),
        ([{"alias": 0, "float_value": 0, "is_null": True}], {"flow": None}),
        ([{"alias": 0, "float_value": float("inf")}], {"flow": None}),
        ([{"alias": 0, "float_value": 2, "properties": quality(500)}], {"flow": None}),
        ([{"alias": 0, "float_value": 2, "properties": quality(192)}], {"flow": 2}),
    ],
)
def test_data(metrics, wanted):
    assert rows(settled(born(), DATA, message(*metrics))) == [(ASSET, T, wanted)]


def test_template_instances_are_read_and_definitions_are_not():
    reader, member = decoder(), {"name": b"amps", "datatype": 1, "int_value": 3}
    definition = {"name": b"Motor", "datatype": 19, "template_value": {"is_definition": True, "metrics": [member]}}
    instance = {"name": b"m1", "alias": 7, "datatype": 19, "template_value": {"metrics": [member]}}
    assert rows(settled(reader, "spBv1.0/g/NBIRTH/n", message(definition, instance))) == [("g/n", T, {"m1/amps": 3})]
    change = {"alias": 7, "template_value": {"metrics": [{"name": b"amps", "int_value": 255}]}}
    assert rows(settled(reader, "spBv1.0/g/NDATA/n", message(change))) == [("g/n", T, {"m1/amps": -1})]


def test_aliases_and_types_survive_a_restart():
    reader, restarted = born(), decoder()
    restarted.restore(reader.memory() | {"birth/g/n/broken": b"{", "from a later release": b"x"})
    assert not reader.memory() and not restarted.memory()
    assert rows(settled(restarted, DATA, message({"alias": 1, "int_value": 65535}))) == [(ASSET, T, {"trim": -1})]
    assert lives(restarted.decode("spBv1.0/g/NDEATH/n", sequence(0), NOW)) == [("g/n", False), (ASSET, False)]


def test_a_stored_birth_of_format_1_is_read():
    reader = decoder()
    reader.restore({"birth/g/n/d": b'{"format":1,"sequence":null,"metrics":[["trim",1,2,10]]}'})
    assert rows(settled(reader, DATA, message({"alias": 1, "int_value": 65535}))) == [(ASSET, T, {"trim": -1})]


def test_a_new_node_birth_ends_the_old_aliases():
    reader, data = born(), message({"alias": 0, "float_value": 2})
    settled(reader, DATA, data)
    reader.memory()
    reader.decode("spBv1.0/g/NBIRTH/n", sequence(1), NOW)
    assert reader.memory()["birth/g/n/d"] == b""
    assert refusals(settled(reader, DATA, data)) == ["unknown_alias"]
    reader.decode("spBv1.0/g/DBIRTH/n/d", message({"name": b"other", "alias": 0, "datatype": 9}), NOW)
    assert rows(settled(reader, DATA, data)) == [(ASSET, T, {"other": 2})]


def test_a_devices_death_is_its_own():
    assert lives(born().decode("spBv1.0/g/DDEATH/n/d", message(), NOW)) == [(ASSET, False)]


@pytest.mark.parametrize(
    ("birth", "death", "after", "counts"),
    [(5, 5, 0, True), (5, 4, 9, False), (0, 255, 9, False), (5, 6, 9, True), (255, 0, 9, True), (5, 0, 3600, True)],
)
def test_only_the_late_will_of_an_earlier_connection_is_no_death(birth, death, after, counts):
    reader, restarted = decoder(), decoder()
    reader.decode("spBv1.0/g/NBIRTH/n", sequence(birth), NOW)
    restarted.restore(reader.memory())
    for one in (reader, restarted):
        assert bool(lives(one.decode("spBv1.0/g/NDEATH/n", sequence(death), NOW + after))) == counts


def test_a_nodes_death_reaches_devices_whose_birth_was_missed():
    reader = decoder()
    settled(reader, DATA, message(DECLARED[0]))
    assert lives(reader.decode("spBv1.0/g/NDEATH/n", sequence(3), NOW)) == [("g/n", False), (ASSET, False)]


@pytest.mark.parametrize(("pattern", "standing"), [("#", True), ("spBv1.0/g/#", True), ("spBv1.0/g/DDATA/#", False)])
@pytest.mark.parametrize("start", [born, decoder])
def test_values_stand_only_if_a_death_would_be_heard(start, pattern, standing):
    reader = start(pattern)
    assert {reader.decode(DATA, message(DECLARED[0]), NOW)[0].standing for _ in range(3)} == {standing}


def test_the_death_of_part_of_an_asset_takes_only_its_sensors():
    decoded = born("spBv1.0/+/+/{asset}/#").decode("spBv1.0/g/DDEATH/n/d", message(), NOW)
    assert not lives(decoded)
    assert rows(decoded) == [("n", None, dict.fromkeys(["d.flow", "d.trim", "d.run", "d.total", "d.head"]))]


def requests(reader, node, now):
    decoded = reader.decode(f"spBv1.0/g/DDATA/{node}/d", message({"alias": 0, "float_value": 2}), now)
    return [one for one in decoded if isinstance(one, Publish)]


def test_rebirth_is_opt_in_and_rate_limited():
    assert not requests(decoder(), "x", NOW)
    reader = born(rebirth=True)
    assert not requests(reader, "n", NOW)
    (request,) = requests(reader, "x", NOW)
    (metric,) = Payload.FromString(request.payload).metrics
    assert (request.topic, request.retain) == ("spBv1.0/g/NCMD/x", False)
    assert (metric.name, metric.datatype, metric.boolean_value) == (b"Node Control/Rebirth", 11, True)
    assert [second for second in range(1, 700) if requests(reader, "x", NOW + second)] == [300, 600]
    assert sum(len(requests(reader, f"n{at}", NOW + 1000 + at / 1000)) for at in range(1000)) <= 10


def test_births_are_bounded_and_so_is_what_is_stored(monkeypatch):
    monkeypatch.setattr(births, "_MOST_METRICS", 100)
    reader, stored = decoder(), {}
    for node in range(200):
        reader.decode(f"spBv1.0/g/NBIRTH/n{node}", message(*DECLARED), NOW)
        changes = reader.memory()
        assert len(changes) <= 2
        stored = {key: entry for key, entry in (stored | changes).items() if entry}
    assert len(stored) == 10 and "birth/g/n199/" in stored


def test_ordinary_data_is_read_by_column(monkeypatch):
    reader = born()
    data = message(*({key: v for key, v in one.items() if key != "name"} for one in DECLARED if one["alias"] != 4))
    first = reader.decode(DATA, data, NOW)
    monkeypatch.delattr(Sparkplug, "read")
    assert rows(reader.decode(DATA, data, NOW)) == rows(first)


@pytest.mark.parametrize("again", [{"timestamp": T * 1000 + 5}, {"alias": 5}, {"float_value": 3}, {"is_null": True}])
def test_a_field_sent_twice_counts_as_its_last(again):
    parts = [{"alias": 0, "timestamp": T * 1000, "float_value": 2}, again]
    metric = b"".join(Payload(metrics=[part]).metrics[0].SerializeToString() for part in parts)
    wanted = rows(settled(born(), DATA, message(parts[0] | again)))
    assert rows(settled(born(), DATA, bytes([0x12, len(metric)]) + metric)) == wanted


@st.composite
def changes(draw):
    declared = draw(st.sampled_from(DECLARED))
    key, field = draw(st.sampled_from(["alias", "alias", "alias", "name"])), list(declared)[-1]
    oddities = [{}] * 6 + [{"is_null": True}, {"is_null": False}, {"is_historical": True}, {"properties": quality(0)}]
    oddities += [{"timestamp": T * 1000 + 5}]
    value = draw(st.booleans() if field == "boolean_value" else st.integers(0, 2**32 - 1))
    values = draw(st.sampled_from([{field: value}] * 8 + [{}, {"double_value": 0.5}, {"string_value": b"x"}]))
    return {key: declared[key], **values, **draw(st.sampled_from(oddities))}


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(changes(), max_size=4))
def test_reading_by_column_agrees_with_reading_by_metric(metrics):
    settled(born(), DATA, message(*metrics))
