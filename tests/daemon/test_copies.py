"""Backups and clones: what they hold, and whose session at the broker they use."""

import re
import shutil
import sqlite3
from contextlib import closing

from tests.harness.daemon import Daemon, cli
from tests.harness.mqtt import Probe
from tests.harness.processes import until
from tests.harness.proxy import Proxy

PUMP = "plant/pump1"
LIMIT = '[assets."*".limits]\nx = { max = -1 }\n'
TAKEN_OVER = 0x8E


def readings(first, last):
    return [{"time": 1.7e9 + n, "x": n, "y": 1} for n in range(first, last)]


def client_ids(daemon):
    return re.findall(r"connected to .* as (\S+)", daemon.log)


def test_a_backup_runs_beside_the_original_and_can_take_its_place(start_daemon, probe, tmp_path):
    original = start_daemon(LIMIT)
    probe.publish(PUMP, *readings(0, 50))
    (alert,) = until(probe.alerts)
    original.wait_for("readings_total", 50)
    backup = tmp_path / "trial/state"
    (client_id,) = re.findall(r'mqtt.client_id = "(\w+)"', original.cli("backup", backup).stdout)
    shutil.copytree(backup, tmp_path / "restored/state")

    trial = start_daemon(LIMIT, "trial")
    probe.publish(PUMP, *readings(50, 100))
    for daemon in (original, trial):
        daemon.wait_for("readings_total", 100)
    assert client_ids(original) == [client_id] != client_ids(trial)
    assert f'set mqtt.client_id = "{client_id}"' in trial.log

    original.kill()
    probe.publish(PUMP, *readings(100, 150))
    restored = start_daemon(f'mqtt.client_id = "{client_id}"\n{LIMIT}', "restored")
    until(lambda: restored.metric("last_reading_timestamp_seconds") == 1.7e9 + 149)
    assert {*range(50), *range(100, 150)} <= {float(row["x"]) for row in restored.export(PUMP)}
    assert restored.metric("alert_firing") == 1
    assert {one["id"] for one in probe.alerts()} == {alert["id"]}


def test_a_store_keeps_its_session_through_an_upgrade_and_a_rename_but_a_copy_does_not(start_daemon, tmp_path):
    first = start_daemon()
    first.stop()
    with closing(sqlite3.connect(first.state / "rbmwatch.db")) as database, database:
        assert database.execute("DELETE FROM meta WHERE key = 'home'").rowcount  # version 0.1.0 had none
    first.start().stop()
    shutil.copytree(first.state, tmp_path / "copied/state")
    (tmp_path / "renamed").mkdir()
    first.state.rename(tmp_path / "renamed/state")
    renamed, copied = start_daemon(name="renamed"), start_daemon(name="copied")
    assert client_ids(first) == 2 * client_ids(renamed)
    assert client_ids(copied) != client_ids(renamed)


def test_a_takeover_alerts_and_the_later_of_two_perfect_clones_gives_way(tmp_path, mosquitto):
    with (
        Proxy(mosquitto.port) as proxy,
        Probe(mosquitto.port) as probe,
        Daemon(tmp_path / "clone", proxy.url, 'alerts.stale_after = "1s"') as clone,
    ):
        proxy.disconnect(TAKEN_OVER)
        (alert, *_) = until(probe.alerts)
        assert (alert["asset"], alert["severity"]) == ("rbmwatch", "warning")
        assert f"taken over by another client with the client id {client_ids(clone)[0]}" in alert["summary"]
        until(lambda: probe.alerts(id=alert["id"], status="resolved"))
        assert client_ids(clone)[-1] != client_ids(clone)[0]


def test_the_command_says_what_it_cannot_back_up(tmp_path):
    assert "there is no store" in cli("backup", tmp_path / "to", "--state-dir", tmp_path / "none", status=1).stderr
    assert not (tmp_path / "to").exists()
