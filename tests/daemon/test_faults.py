"""Crashes, outages, full disks and bad input, against a real Mosquitto."""

import os
import random
import resource
import signal
import subprocess
import time

import psutil
import pytest

from rbmwatch import limits
from rbmwatch.rows import BACKLOG
from rbmwatch.store import Store
from tests.harness import crashes
from tests.harness.daemon import Daemon, Recording, cli
from tests.harness.mqtt import Mosquitto, Probe
from tests.harness.processes import fetch, program, until
from tests.harness.proxy import Proxy

PUMP = "plant/pump1"
LIMIT = '[assets."*".limits]\nx = { max = 5 }\n'


def test_sigkill_loses_no_reading_and_no_alert(start_daemon, probe):
    readings, alerts = crashes.kill_under_load(start_daemon(crashes.CONFIG), probe, kills=4)
    assert readings > 1000
    assert alerts > 2


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_what_arrives_while_it_is_down_is_kept_and_marked_as_backlog(start_daemon, probe, protocol):
    daemon = start_daemon(f'[mqtt]\nprotocol = "{protocol}"')
    daemon.stop()
    probe.publish(PUMP, *({"x": n, "y": 1} for n in range(300)))
    daemon.start()
    daemon.wait_for("readings_total", 300, asset=PUMP)
    daemon.cli("status")  # which takes longer than the lull that ends a backlog
    probe.publish(PUMP, {"x": 300, "y": 1})
    daemon.wait_for("readings_total", 301, asset=PUMP)
    with Store(daemon.state) as store:
        history = store.readings.recent(1)
    assert history.values[:, 0].tolist() == list(range(301))
    assert (history.flags[:300] & BACKLOG).all()
    assert not history.flags[-1] & BACKLOG


def test_a_broker_that_is_absent_restarted_or_frozen_is_found_again(start_daemon, mosquitto):
    mosquitto.kill()
    daemon = start_daemon('[mqtt]\nkeepalive = "1s"')
    assert daemon.metric("mqtt_problem", reason="unreachable") == 1
    assert "DEAF" in daemon.cli("status").stdout
    assert fetch(f"{daemon.url}/-/healthy")[0] == 200

    def hears(count):
        with Probe(mosquitto.port) as probe:
            until(lambda: probe.last("rbmwatch/status") == "online")
            probe.publish(PUMP, {"x": count, "y": 1})
            daemon.wait_for("readings_total", count, asset=PUMP)
            until(lambda: probe.last(f"rbmwatch/state/{PUMP}") == "learning")

    mosquitto.start()
    hears(1)
    mosquitto.kill()  # which wipes its sessions
    until(lambda: daemon.metric("mqtt_connected") == 0)
    mosquitto.start()
    hears(2)
    mosquitto.process.send_signal(signal.SIGSTOP)
    until(lambda: daemon.metric("mqtt_connected") == 0)
    mosquitto.process.send_signal(signal.SIGCONT)
    daemon.wait_for("mqtt_connected", 1)
    hears(3)


def test_an_outage_is_one_alert_and_not_one_for_each_asset(start_daemon, mosquitto, probe, tmp_path):
    with Mosquitto(tmp_path) as second, Probe(second.port) as told:
        daemon = start_daemon(f'[alerts]\nstale_after = "4s"\n[alerts.mqtt]\nbroker = "{second.url}"')
        for n in range(3):
            probe.publish(f"plant/{n}", *Recording().take(25))
        daemon.wait_for("readings_total", 75)
        mosquitto.kill()
        (outage,) = until(told.alerts)
        assert (outage["asset"], outage["kind"]) == ("rbmwatch", "stale")
        assert daemon.metric("assets", state="stale") == 0
        mosquitto.start()
        until(lambda: told.alerts(id=outage["id"], status="resolved"))
        until(lambda: len(told.alerts(kind="stale", status="firing")) == 4, "the assets' own silence")


def test_alerts_wait_in_the_outbox_across_a_crash_and_arrive_in_order(start_daemon, probe, tmp_path):
    second = Mosquitto(tmp_path)
    daemon = start_daemon(f'{LIMIT}[alerts.mqtt]\nbroker = "{second.url}"')
    probe.publish(PUMP, *({"time": 1.7e9 + n, "x": 9 if n % 12 == 0 else 1, "y": n} for n in range(12 * 150)))
    daemon.wait_for("outbox_alerts", 300, route="mqtt")
    daemon.kill()
    with second, Probe(second.port) as told:
        daemon.start()
        until(lambda: len(told.alerts()) == 300)
        times = [alert["end"] or alert["start"] for alert in told.alerts()]
        assert times == sorted(times)
        until(lambda: daemon.metric("outbox_alerts") == 0)


def test_a_full_disk_stops_storing_but_not_alerting_and_it_recovers(start_daemon, probe):
    daemon, recording = start_daemon(LIMIT), Recording()
    probe.publish(PUMP, *recording.take(450))
    daemon.wait_for("model_version", 1, asset=PUMP)
    process, unlimited = psutil.Process(daemon.process.pid), resource.getrlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (16_384, unlimited[1]))  # the log still fits, the database does not
    probe.publish(PUMP, *recording.take(50), *recording.take(40, clogged=True))
    (alert,) = until(lambda: probe.alerts(kind="anomaly"))
    daemon.wait_for("readings_unstored_total", 90)
    assert daemon.metric("store_problem") == 1
    process.rlimit(resource.RLIMIT_FSIZE, unlimited)
    until(lambda: daemon.metric("store_problem") == 0)
    probe.publish(PUMP, *recording.take(5, clogged=True))
    daemon.wait_for("readings_total", 545, asset=PUMP)
    daemon.kill()
    assert [stored["id"] for stored in daemon.json("alerts")["alerts"]] == [alert["id"]]
    assert len(daemon.export(PUMP)) == 455


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_scoring_outlives_a_trainer_that_dies_or_hangs(start_daemon, probe, blow):
    daemon, recording = start_daemon(), Recording()
    probe.publish(PUMP, *recording.take(450))
    daemon.wait_for("model_version", 1, asset=PUMP)
    (worker,) = psutil.Process(daemon.process.pid).children()
    assert worker.nice() > os.nice(0) or worker.nice() == 19
    worker.send_signal(signal.SIGSTOP)
    if blow == signal.SIGSTOP:
        daemon.config.write_text('[training]\ntimeout = "1s"')
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: "was reloaded" in daemon.log)
    probe.publish(PUMP, *recording.take(300))
    daemon.wait_for("readings_scored_total", 300)
    daemon.cli("status")  # answered at a tick, by which the job has been handed over
    if blow == signal.SIGKILL:
        worker.kill()
    daemon.wait_for("trainings_total", 1, outcome="failed")
    assert daemon.metric("model_version", asset=PUMP) == 1
    daemon.config.write_text("")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("model_version", 2, asset=PUMP)


def test_a_second_daemon_on_the_folder_is_refused(start_daemon, mosquitto):
    daemon = start_daemon()
    refusal = cli("run", "--broker", mosquitto.url, "--state-dir", daemon.state, "--listen", "127.0.0.1:0", status=1)
    assert "another rbmwatch" in refusal.stderr
    assert daemon.metric("mqtt_connected") == 1


def test_sighup_applies_a_good_configuration_and_refuses_a_bad_one(start_daemon, probe):
    daemon = start_daemon('[mqtt]\ntopics = ["old/#", "plant/#"]', topics=())

    def reload(text, expected):
        before = daemon.log.count(expected)
        daemon.config.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: daemon.log.count(expected) > before)
        cli("status", "--state-dir", daemon.state)  # answered after the broker has been told

    probe.publish(PUMP, *Recording().take(450))
    daemon.wait_for("model_version", 1, asset=PUMP)
    reload(f'[mqtt]\ntopics = ["new/#", "plant/#"]\n{LIMIT}', "was reloaded")
    reload('[mqtt]\ntopics = ["old/#"]\nqos = 7', "mqtt.qos")
    probe.publish("old/a", {"x": 9, "y": 1})
    probe.publish("new/a", {"x": 9, "y": 1})
    until(lambda: probe.alerts(asset="new/a", kind="limit"))
    assert daemon.metric("messages_received_total") == 451
    assert (daemon.metric("model_version", asset=PUMP), daemon.metric("reload_failed")) == (1, 1)

    daemon.stop()
    daemon.config.write_text('[mqtt]\ntopics = ["plant/#"]')
    daemon.start()
    probe.publish("new/a", {"x": 9, "y": 1})
    probe.publish("plant/last", {"x": 1, "y": 1})
    daemon.wait_for("readings_total", 1, asset="plant/last")
    assert daemon.metric("messages_received_total") == 1


def test_overlapping_filters_give_each_reading_once(start_daemon, probe):
    daemon = start_daemon(topics=("plant/#", "+/pump1", "plant/+"))
    probe.publish(PUMP, *({"x": n, "y": 1} for n in range(5)))
    probe.publish("other/pump1", {"x": 1, "y": 1})
    daemon.wait_for("readings_total", 1, asset="other/pump1")
    assert daemon.metric("readings_total", asset=PUMP) == 5


def test_no_message_stops_the_loop_comes_back_or_floods_the_log(start_daemon, probe):
    daemon, dice = start_daemon(LIMIT, topics=("#",)), random.Random(0)
    bad = [
        b'{"x": 1, "pad": "' + b"a" * limits.PAYLOAD_BYTES + b'"}',
        b'{"a":' * 5000 + b"1" + b"}" * 5000,
        {f"s{n}": n for n in range(limits.SENSORS_PER_ASSET + 1)},
        *(b"{" + dice.randbytes(40) for _ in range(500)),
    ]
    probe.publish("plant/bad", *bad)
    probe.publish("plant/" + "n" * limits.NAME_LENGTH, {"x": 1, "y": 1})
    odd = '=1-1/"<b>\\ %s ü'
    probe.publish(odd, b'{"x": 9, "=cmd()": 1e308, "\\ud800": 1, "a\\nb": -1e308, "big": 1' + b"0" * 400 + b"}")
    probe.publish(odd, {"x": 9, "=cmd()": 1})
    until(lambda: probe.alerts(asset=odd))
    assert daemon.metric("messages_rejected_total") >= len(bad) + 1
    assert len(daemon.log.splitlines()) < 20
    subprocess.run(
        [program("promtool"), "check", "metrics"], input=fetch(f"{daemon.url}/metrics")[1].encode(), check=True
    )
    assert not any(name.startswith("=") for name in daemon.export(odd)[0])
    assert [asset["name"] for asset in daemon.json("status")["assets"]] == [odd]
    daemon.stop()
    daemon.start()
    probe.publish(PUMP, {"x": 1, "y": 1})
    daemon.wait_for("readings_total", 1, asset=PUMP)
    assert not daemon.metric("messages_rejected_total")


def test_a_damaged_store_and_a_bad_setting_exit_with_the_status_that_systemd_does_not_restart(tmp_path):
    (tmp_path / "rbmwatch.db").write_bytes(b"not a database" * 100)
    nowhere = ["--broker", "mqtt://127.0.0.1:1", "--listen", "127.0.0.1:0"]
    assert "damaged" in cli("run", "--state-dir", tmp_path, *nowhere, status=78).stderr
    assert cli("run", "--broker", "nonsense", status=78).stderr.count("\n") == 1


def test_what_the_broker_drops_during_a_restart_is_counted_and_alerts(tmp_path):
    with (
        Mosquitto(tmp_path, "allow_anonymous true\nsys_interval 1") as broker,
        Probe(broker.port) as probe,
        Daemon(tmp_path / "daemon", broker.url) as daemon,
    ):
        daemon.cli("status")  # answered in a tick, which also looks at the count
        daemon.stop()
        probe.publish(PUMP, *({"time": 1.7e9 + n, "x": n, "y": 1} for n in range(1300)))
        daemon.start()
        (alert, *_) = until(probe.alerts)
        assert (alert["asset"], alert["severity"]) == ("rbmwatch", "warning")
        assert "raise max_queued_messages" in alert["summary"]
        daemon.wait_for("broker_dropped_total", 300)
        daemon.wait_for("readings_total", 1000)
        assert (daemon.metric("messages_received_total"), daemon.metric("trouble", reason="dropped")) == (1000, 1)


def test_the_first_loss_counts_although_the_broker_had_given_no_count_before(tmp_path):
    """Mosquitto withdraws a count that has rested for a minute. Here it gives none until it is reloaded."""
    with (
        Mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 10\nsys_interval 0") as broker,
        Probe(broker.port, "$SYS/broker/publish/messages/dropped") as probe,
        Daemon(tmp_path / "daemon", broker.url) as daemon,
    ):
        daemon.cli("status")
        daemon.stop()
        probe.publish(PUMP, *({"time": 1.7e9 + n, "x": n, "y": 1} for n in range(40)))
        (config,) = tmp_path.glob("mosquitto-*.conf")
        config.write_text(config.read_text().replace("sys_interval 0", "sys_interval 1"))
        broker.process.send_signal(signal.SIGHUP)
        until(lambda: probe.messages, "the count")
        daemon.start()
        daemon.wait_for("broker_dropped_total", 30)
        daemon.wait_for("trouble", 1, reason="dropped")
        with Daemon(tmp_path / "newcomer", broker.url) as newcomer:
            until(lambda: newcomer.metric("broker_dropped_total") == 0)
            assert newcomer.metric("trouble", reason="dropped") == 0


def test_alerts_and_states_pass_a_broker_with_many_rules_and_a_forbidden_asset(start_daemon, mosquitto, probe):
    names = ["plant/secret", "plant/a/b/c/d/e/f/g", *(f"plant/{n}" for n in range(15))]
    rules = {"connack": {"ReceiveMaximum": 10}, "refuses": lambda topic, _: topic.count("/") > 7 or "secret" in topic}
    with Proxy(mosquitto.port, **rules) as proxy:
        daemon = start_daemon(f'mqtt.client_id = "plant-watch"\n{LIMIT}', broker=proxy.url)
        for name in reversed(names):
            probe.publish(name, *({"time": 1.7e9 + n, "x": 9, "y": n} for n in range(40)))
        until(lambda: {alert["asset"] for alert in probe.alerts()} == set(names[1:]), "the other assets' alerts")
        until(lambda: probe.last("rbmwatch/state/plant%2Fa%2Fb%2Fc%2Fd%2Fe%2Ff%2Fg") == "alerting")
        until(lambda: (daemon.metric("readings_total"), daemon.metric("outbox_alerts")) == (40 * len(names), 1))
    assert "as plant-watch" in daemon.log


def test_thinned_history_is_shown_by_the_command_the_api_and_the_metrics(start_daemon, tmp_path):
    with Store(tmp_path / "daemon/state", create=True) as store:
        store.put("thinned_at", time.time())
        store.put("thinned_bytes", 2_500_000)
    daemon = start_daemon()
    assert daemon.metric("store_thinned_bytes_total") == 2_500_000
    assert "older readings were thinned (2.5 MB" in fetch(f"{daemon.url}/api/fleet")[1]
    assert "older readings were thinned (2.5 MB" in daemon.cli("status").stdout


def test_probes_answer_before_anything_is_compiled(tmp_path, mosquitto):
    cache = tmp_path / "cache"
    daemon = Daemon(tmp_path / "daemon", mosquitto.url, env=os.environ | {"NUMBA_CACHE_DIR": str(cache)}).spawn()
    try:
        until(lambda: fetch(f"{daemon.url}/-/healthy")[0] == 200)
        assert not list(cache.rglob("*.nbc"))
        until(cache.exists, "Numba to be at work")
        answers = [fetch(daemon.url + path)[0] for path in ("/-/healthy", "/-/ready", "/metrics", "/api/fleet")]
        assert answers == [200, 503, 503, 503]
        assert daemon.stop() == 0
    finally:
        daemon.kill()
    assert "Traceback" not in daemon.log
