"""What a released version stored must open, whole, in every later one. Never write the files here again."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from rbmwatch.commands import Undo
from rbmwatch.errors import UserError
from rbmwatch.records import Excuse
from rbmwatch.rows import History
from rbmwatch.store import parcels
from rbmwatch.store.readings import pack
from tests.harness.daemon import START, Recording
from tests.harness.rig import Rig

FIXTURES = Path(__file__).parent / "format1"


def check(rig):
    """700 normal readings of the simulated pump, then 40 of a clog, with its alert open."""
    expected = json.loads((FIXTURES / "expected.json").read_text())
    asset, history = rig.asset("pump"), rig.history("pump")
    assert history.times.tolist() == list(range(START, START + 740))
    assert history.values.sum(axis=0).tolist() == pytest.approx(expected["sums"], rel=1e-12)
    assert [model.version for model in rig.store.models(asset.record.id)] == [1, 2]
    assert [alert.id for alert in asset.alerts.values()] == [expected["alert"]]
    assert (asset.state, rig.stream("pump")["readings"]) == ("alerting", 740)
    recording = Recording(start=START + 740, seed=5)
    rig.live(recording.take(20, clogged=True), asset="pump", train=False)
    assert not rig.alerts
    rig.live(recording.take(120), asset="pump", train=False)
    assert [(alert.id, alert.status) for alert in rig.alerts] == [(expected["alert"], "resolved")]


def test_a_store_of_format_1_opens_and_goes_on(tmp_path):
    shutil.copy(FIXTURES / "rbmwatch.db", tmp_path)
    rig = Rig(tmp_path)
    assert [json.loads(delivery.payload)["status"] for delivery in rig.runtime.outbox.claim()["mqtt"]] == ["firing"]
    check(rig)
    assert [outcome.status for outcome in rig.train()] == ["accepted"]


def test_rare_modes_and_verdicts_of_format_1_are_carried_over(tmp_path):
    shutil.copy(FIXTURES / "rbmwatch.db", tmp_path)
    rare = History.plain(START - 1e7 + np.arange(30.0), np.full((30, 6), 7.0))
    old = {
        "id": "old",
        "asset": "pump",
        "kind": "anomaly",
        "severity": "warning",
        "start": 1.0,
        "summary": "",
        "end": 2.0,
    }
    with closing(sqlite3.connect(tmp_path / "rbmwatch.db")) as database, database:
        ((key, record),) = database.execute("SELECT id, record FROM assets")
        database.execute("UPDATE assets SET record = ?", [json.dumps(json.loads(record) | {"excused": ["limit:a:b"]})])
        database.execute("INSERT OR REPLACE INTO kept VALUES (?, ?)", (key, pack(rare)))
        row = (key, json.dumps(old | {"interrupted": True}).encode())
        database.execute("INSERT INTO alerts VALUES ('old', ?, 'anomaly', 1, 2, ?)", row)
    rig = Rig(tmp_path)
    np.testing.assert_array_equal(rig.history("pump").values[:30], rare.values)
    assert rig.asset("pump").record.excuses == [Excuse("limit", "a:b")]
    assert rig.store.alert("old").resolution == "stopped"


@pytest.mark.parametrize("verdict", ["accepted", "confirmed"])
def test_a_verdict_of_format_1_can_be_undone(tmp_path, verdict):
    shutil.copy(FIXTURES / "rbmwatch.db", tmp_path)
    with closing(sqlite3.connect(tmp_path / "rbmwatch.db")) as database, database:
        ((key, record),) = database.execute("SELECT id, record FROM alerts")
        closed = json.loads(record) | {"verdict": verdict, "end": START + 739}
        database.execute("UPDATE alerts SET end = ?, record = ?", [closed["end"], json.dumps(closed).encode()])
    rig = Rig(tmp_path)
    assert f"is no longer {verdict}" in rig.command(Undo("pump")).message
    assert rig.store.alert(key).verdict is None


def test_a_packed_asset_of_format_1_is_taken_in(make_rig):
    rig = make_rig()
    assert not rig.command(parcels.read(FIXTURES / "pump.asset")).failed
    check(rig)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-1], "damaged"),
        (lambda data: data.replace(b"asset 1", b"asset 3"), "newer"),
        (lambda data: b"time,flow\n", "not written by"),
    ],
)
def test_a_spoiled_packed_asset_is_refused(tmp_path, spoil, message):
    (tmp_path / "a").write_bytes(spoil((FIXTURES / "pump.asset").read_bytes()))
    with pytest.raises(UserError, match=message):
        parcels.read(tmp_path / "a")
