import pickle
import random

import pytest

from rbmwatch.cli.naming import Directory, suggestion
from rbmwatch.cli.tables import Export
from rbmwatch.config.load import validated
from rbmwatch.errors import UserError
from rbmwatch.files import delimited, read
from tests.files.reading import times, values
from tests.harness.daemon import START, write_csv

WIDE = f"time,P1_FLOW,P1_OIL_TEMP,P2_FLOW,P2_OIL_TEMP,AMBIENT\n{START},2,3,4,5,6\n"


@pytest.fixture
def export(tmp_path):
    def export(text, assets=None, **options):
        (tmp_path / "site.csv").write_text(text)
        parameters = {"files": [tmp_path / "site.csv"], "names": None, "asset": None} | options
        return Export(parameters, validated({"assets": assets or {}}))

    return export


def shape(export):
    return {name: list(table.sensors) for name, table in export.assets.items()}


@pytest.mark.parametrize("layout", ["devices", "wide", "long", "long with devices"])
@pytest.mark.parametrize("order", ["time", "device", "none"])
def test_each_machine_of_a_site_reads_as_a_file_of_its_own_would(tmp_path, monkeypatch, layout, order):
    monkeypatch.setattr(delimited, "FIRST_BLOCK", 600)
    monkeypatch.setattr(delimited, "BLOCK", 900)
    rng = random.Random(0)
    machines = {
        f"P{n}": [
            {"time": START + 60 * i + 7 * n, "flow": rng.random(), "amps": rng.random()} for i in range(9 * n, 60)
        ]
        for n in range(3)
    }
    rows = [{"device": name} | row for name, own in machines.items() for row in own]
    rows.sort(key=lambda row: row.get(order) or rng.random())
    samples = [(row, sensor) for row in rows for sensor in ("flow", "amps")]
    written = {
        "devices": rows,
        "wide": [
            {"time": row["time"]}
            | {f"{name}_{s}": row[s] if row["device"] == name else "" for name in machines for s in ("flow", "amps")}
            for row in rows
        ],
        "long": [{"time": row["time"], "tag": f"{row['device']}_{s}", "value": row[s]} for row, s in samples],
        "long with devices": [
            {"time": row["time"], "device": row["device"], "tag": s, "value": row[s]} for row, s in samples
        ],
    }[layout]
    names = None if "devices" in layout else "{asset}_{sensor}"
    site = Export({"files": [write_csv(tmp_path / "site.csv", written)], "names": names, "asset": None}, validated({}))
    assert list(site.assets) == list(machines)
    for name, table in pickle.loads(pickle.dumps(site.assets)).items():
        own = read(write_csv(tmp_path / "own.csv", machines[name]))
        assert (times(table), values(table), table.sparse) == (times(own), values(own), "long" in layout)


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("device,flow", ["P1,2", "P1,3"], {"P1": ["flow"]}),
        ("site,device,flow", ["north,P1,2", "south,P2,3"], {"P1": ["flow"], "P2": ["flow"]}),
        ("site,device,flow", ["n,P1,2", "s,P1,3", "s,P2,4"], {"n/P1": ["flow"], "s/P1": ["flow"], "s/P2": ["flow"]}),
        ("device,flow", ["P1,2", "p1,3", "P2,4"], {"P1": ["flow"], "P2": ["flow"]}),
        ("device,flow", ["P1,2", "P2,3", ",4"], {"P1": ["flow"], "P2": ["flow"], "site": ["flow"]}),
        ("resolution,use", ["1h,2", "1d,30"], {"site": ["1h/use", "1d/use"]}),
    ],
)
def test_an_asset_is_named_by_the_fewest_columns_that_tell_it_apart(export, header, rows, expected):
    text = f"time,{header}\n" + "".join(f"{START + i},{row}\n" for i in range(6) for row in rows)
    assert shape(export(text)) == expected


def test_names_splits_tags_and_says_what_it_leaves_out(export):
    site = export(WIDE, names="{asset}_{sensor}")
    assert shape(site) == {"P1": ["FLOW", "OIL_TEMP"], "P2": ["FLOW", "OIL_TEMP"]}
    assert ([name for name, _ in site.ignored], "AMBIENT" in site.notes[-1]) == (["AMBIENT"], True)
    assert shape(export(WIDE, names="{asset}_{sensor}", asset="p-2")) == {"P2": ["FLOW", "OIL_TEMP"]}
    assert shape(export(f"time,device,a\n{START},x,2\n{START},y,3\n", names="{sensor}")) == {"site": ["x/a", "y/a"]}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"names": "{asset}"}, "{sensor} once"),
        ({"names": "{machine}_{sensor}"}, "{sensor} once"),
        ({"names": "{asset}.{sensor}"}, "fits none of the tags: P1_FLOW"),
        ({"names": "{asset}_{sensor}", "asset": "P3"}, "it has P1, P2"),
    ],
)
def test_a_wrong_pattern_or_asset_is_refused(export, options, cause):
    with pytest.raises(UserError, match=cause):
        export(WIDE, **options)


def test_settings_give_a_machine_the_name_that_it_has_on_the_broker(export):
    renames = {f"plant/pump{n}": {"rename": {f"P{n}_FLOW": "flow", "AMBIENT": "air"}} for n in (1, 2, 3)}
    assert shape(export(WIDE, renames)) == {f"plant/pump{n}": [f"P{n}_FLOW", "AMBIENT"] for n in (1, 2)}
    assert shape(export(WIDE, renames, names="{asset}_{sensor}"))["plant/pump2"] == ["P2_FLOW", "OIL_TEMP", "AMBIENT"]
    aliased = export(WIDE, {"plant/pump1": {"aliases": ["P1"]}}, names="{asset}_{sensor}")
    assert list(aliased.assets) == ["P2", "plant/pump1"]


def test_the_rename_of_a_common_name_claims_no_other_machine(export):
    renames = {"pump1": {"rename": {"FLOW": "flow"}}}
    assert list(export(f"time,FLOW,AMPS\n{START},2,3\n", renames).assets) == ["site"]
    assert list(export(f"time,device,FLOW\n{START},P7,2\n", renames).assets) == ["P7"]
    assert list(export(WIDE, renames, names="{asset}_{sensor}").assets) == ["P1", "P2"]


def test_a_file_for_each_machine_is_not_taken_for_one(tmp_path):
    files = [
        write_csv(tmp_path / f"P{n}_{month}.csv", [{"time": START + 9 * month + i, "flow": n} for i in range(9)])
        for n in (2, 3)
        for month in (0, 1)
    ]
    settings = validated({"assets": {"plant/pump": {"aliases": ["P3"]}}})
    with pytest.raises(UserError, match="each is a machine"):
        Export({"files": files, "names": None, "asset": None}, settings)
    site = Export({"files": files, "names": "{file}_*", "asset": None}, settings)
    assert {name: values(table)["flow"] for name, table in site.assets.items()} == {
        "P2": [2] * 18,
        "plant/pump": [3] * 18,
    }


def test_two_tags_that_are_renamed_alike_are_one_sensor(export):
    text = f"time,OLD,NEW\n{START},2,\n{START + 1},,3\n"
    (table,) = export(text, {"site": {"rename": {"OLD": "flow", "NEW": "flow"}}}).assets.values()
    assert list(values(table).values()) == [[2, 3]]


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ("P10{}_{}", "{asset}_{sensor}"),
        ("Plant.AHU{}.{}", "{asset}.{asset}.{sensor}"),
        ("Pump {} {}", "{asset} {asset} {sensor}"),
        ("{1}_P10{0}", "{sensor}_{asset}"),
    ],
)
def test_a_pattern_is_suggested_where_tags_share_parts(form, pattern):
    tags = [form.format(n, sensor) for n in range(3) for sensor in ("FLOW", "OIL_TEMP", "OIL_LEVEL", "AMPS")]
    assert (suggestion(tags)[0], len(suggestion(tags)[1])) == (pattern, 3)
    assert suggestion(tags[:4]) is None


def test_an_asset_is_found_by_what_people_call_it():
    settings = validated({"assets": {"a/pump1": {"aliases": ["Feed"]}, "b/pump1": {"rename": {"P104_FLOW": "flow"}}}})
    directory = Directory(["a/pump1", "b/pump1", "a/fan"], settings)
    assert list(map(directory.find, ["feed", "P-104", "Fan", "P10"])) == ["a/pump1", "b/pump1", "a/fan", None]
    with pytest.raises(UserError, match="any of a/pump1, b/pump1"):
        directory.find("pump1")
