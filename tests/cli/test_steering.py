import csv
import json
import subprocess

import pytest

from rbmwatch.clock import MINUTE
from rbmwatch.config.load import load
from tests.harness.daemon import RBMWATCH, Daemon, Recording, write_csv
from tests.harness.processes import until

PUMP = "plant/pump1"


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_an_operators_day(tmp_path, mosquitto, probe, running):
    recording, daemon = Recording(step=MINUTE), Daemon(tmp_path / "daemon", mosquitto.url)
    history = write_csv(tmp_path / "history.csv", recording.take(3000))

    def watch(readings, condition):
        """The daemon runs at least for this."""
        if not running:
            daemon.start()
        probe.publish(PUMP, *readings)
        result = until(condition)
        if not running:
            daemon.stop()
        return result

    try:
        if running:
            daemon.start()
        daemon.cli("train", history, "--asset", PUMP)
        status = daemon.json("status")
        assert (status["running"], status["assets"][0]["state"]) == (running, "normal")
        (alert,) = watch(recording.take(20) + recording.take(100, clogged=True), probe.alerts)
        assert alert["severity"] == "warning"
        assert alert["id"] in daemon.cli("alerts").stdout

        assert "will be learned as normal for flow" in daemon.cli("accept", PUMP, "--dry-run").stdout
        daemon.cli("ack", PUMP)
        assert [one["acknowledged"] is None for one in daemon.json("report")["visits"][0]["alerts"]] == [False]
        assert "no longer acknowledged" in daemon.cli("undo", PUMP).stdout
        assert "An alert was open" in daemon.cli("explain", PUMP, "--at", alert["start"]).stdout
        daemon.cli("accept", alert["id"])
        watch([], lambda: probe.alerts(status="resolved") and daemon.metric("model_version") == 2)
        watch(recording.take(100, clogged=True) + recording.take(100), lambda: daemon.metric("readings_total") == 3320)
        assert [(one["id"], one["verdict"]) for one in daemon.json("alerts")["alerts"]] == [(alert["id"], "accepted")]

        assert "model 1" in daemon.cli("rollback", PUMP).stdout
        assert [model["active"] for model in daemon.json("models")["models"]] == [True, False]
        assert "model 3 is at work" in daemon.cli("retrain", PUMP).stdout
        assert "silenced until" in daemon.cli("silence", PUMP, "--for", "2h").stdout
        assert "silenced until" in daemon.cli("status").stdout
        rows = list(csv.DictReader(daemon.cli("export", PUMP, "--scores").stdout.splitlines()))
        assert (len(rows), rows[0]["score"]) == (3320, "")
        assert float(rows[3010]["score"]) < 1 < float(rows[3100]["score"])

        daemon.cli("forget", PUMP)
        assert daemon.json("status")["assets"] == []
        assert "no asset" in daemon.cli("export", PUMP, status=1).stderr
        watch([], lambda: probe.last(f"rbmwatch/state/{PUMP}") == "")
    finally:
        daemon.kill()


def test_discover_shows_what_it_would_watch_and_publishes_nothing(mosquitto, probe, tmp_path):
    probe.publish('plant/"pump" 1', {"flow": 2.5, "mode": "auto"}, retain=True)
    probe.publish("cellar/temperature", "11.5", retain=True)
    probe.publish("zigbee2mqtt/lamp/set", {"brightness": 1}, retain=True)
    command = ["discover", "--broker", mosquitto.url, "--for", "1s", "--json", "--write-config", tmp_path / "a.toml"]
    report = json.loads(subprocess.run([*RBMWATCH, *command], stdout=subprocess.PIPE, check=True).stdout)
    assert {asset["name"]: asset["sensors"] for asset in report["assets"]} == {
        "cellar": [{"name": "temperature", "count": 1, "min": 11.5, "max": 11.5}],
        'plant/"pump" 1': [{"name": "flow", "count": 1, "min": 2.5, "max": 2.5}],
    }
    assert {(entry["topic"], entry["field"]) for entry in report["ignored"]} == {
        ('plant/"pump" 1', "mode"),
        ("zigbee2mqtt/lamp/set", None),
    }
    assert list(load(tmp_path / "a.toml").assets) == ["cellar", 'plant/"pump" 1']
    assert not probe.messages
