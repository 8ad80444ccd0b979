import json
import subprocess
from datetime import datetime
from urllib.parse import quote

import numpy as np
import pandas as pd

from rbmwatch import Detector
from rbmwatch.store import Store
from tests.harness.daemon import START, Recording, cli, write_csv
from tests.harness.processes import Server, fetch, free_port, program, until

PUMP = "plant/pump1"


def epoch(text):
    return datetime.fromisoformat(text).timestamp()


def test_a_fault_is_caught_named_and_resolved_across_a_restart(start_daemon, probe):
    daemon, recording = start_daemon(), Recording()
    probe.publish(PUMP, *recording.take(450))
    daemon.wait_for("model_version", 1, asset=PUMP)
    probe.publish(PUMP, *recording.take(60), b'{"flow": 3', *recording.take(40, clogged=True))
    (firing,) = until(probe.alerts, "the alert")
    assert (firing["status"], firing["kind"], firing["end"], firing["asset"]) == ("firing", "anomaly", None, PUMP)
    assert 0 <= epoch(firing["start"]) - (START + 510) <= 30
    assert firing["sensors"][0]["name"] == "flow"
    assert firing["sensors"][0]["observed"] < firing["sensors"][0]["expected"]
    assert firing["summary"].startswith("flow is ")
    daemon.wait_for("readings_total", 550, asset=PUMP)
    assert daemon.metric("messages_rejected_total") == 1
    assert daemon.metric("alert_firing", asset=PUMP) == 1
    until(lambda: probe.last(f"rbmwatch/state/{PUMP}") == "alerting")

    assert daemon.stop() == 0
    until(lambda: probe.last("rbmwatch/status") == "offline")
    daemon.start()
    assert daemon.metric("alert_firing", asset=PUMP) == 1
    probe.publish(PUMP, *recording.take(10, clogged=True), *recording.take(100))
    (resolved,) = until(lambda: probe.alerts(status="resolved"), "the alert to resolve")
    assert resolved["id"] == firing["id"]
    assert epoch(resolved["end"]) >= START + 560
    assert len(probe.alerts()) == 2
    assert probe.last("rbmwatch/status") == "online"
    daemon.wait_for("readings_total", 660, asset=PUMP)
    assert [epoch(row["time"]) for row in daemon.export(PUMP)] == list(range(START, START + 660))


def test_retraining_follows_the_schedule_and_prometheus_scrapes_the_scores(start_daemon, probe, tmp_path):
    daemon, recording = start_daemon('[training]\nschedule = "1s"'), Recording()
    probe.publish(PUMP, *recording.take(450))
    daemon.wait_for("model_version", 1, asset=PUMP)

    def feed_until_retrained():
        probe.publish(PUMP, *recording.take(1))
        return daemon.metric("model_version", asset=PUMP) >= 3

    until(feed_until_retrained)
    assert daemon.metric("trainings_total", outcome="accepted") >= 3
    assert "schedule" in [model["reason"] for model in daemon.json("models", PUMP)["models"]]
    metrics = fetch(f"{daemon.url}/metrics")[1]
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics.encode(), check=True)

    port, config = free_port(), tmp_path / "prometheus.yml"
    job = {
        "job_name": "rbmwatch",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{daemon.port}"]}],
    }
    config.write_text(json.dumps({"scrape_configs": [job]}))
    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={tmp_path}/tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with Server([program("prometheus"), *flags], port, tmp_path / "prometheus.log"):
        query = f"http://127.0.0.1:{port}/api/v1/query?query={quote('rbmwatch_anomaly_score > 0')}"
        until(lambda: PUMP in fetch(query)[1], "Prometheus to hold a score")


def test_the_daemon_the_backtest_and_the_detector_agree(start_daemon, probe, mosquitto, tmp_path):
    recording = Recording()
    first, rest = recording.take(400), recording.take(60) + recording.take(40, clogged=True) + recording.take(90)
    daemon = start_daemon()
    cli("replay", write_csv(tmp_path / "a.csv", first), "--broker", mosquitto.url, "--topic", PUMP, "--speed", 0)
    daemon.wait_for("model_version", 1, asset=PUMP)
    cli("replay", write_csv(tmp_path / "b.csv", rest), "--broker", mosquitto.url, "--topic", PUMP, "--speed", 1000)
    live = until(lambda: probe.alerts(status="resolved"))
    daemon.wait_for("readings_total", 590, asset=PUMP)

    report = json.loads(
        cli("backtest", write_csv(tmp_path / "all.csv", first + rest), "--asset", PUMP, "--json").stdout
    )
    assert [alert | {"id": ""} for alert in report["alerts"]] == [alert | {"id": ""} for alert in live]

    frame = pd.DataFrame(first + rest)
    frame = frame.set_index(pd.to_datetime(frame.pop("time"), unit="s", utc=True))
    result = Detector().fit(frame[:400]).detect(frame[400:])
    with Store(daemon.state) as store:
        stored = store.readings.recent(store.asset(PUMP).id)
    np.testing.assert_allclose(result.score, stored.scores[400:], rtol=1e-4)
    firing = (stored.times >= epoch(live[0]["start"])) & (stored.times < epoch(live[0]["end"]))
    assert np.array_equal(result.alert, firing[400:])
