"""Backlogs, late uploads and reloads in the middle of traffic, against a real Mosquitto."""

import signal
import time

from rbmwatch.clock import HOUR, rfc3339
from tests.harness.processes import until

CONFIG = """
[mqtt]
topics = ["{}"]
[assets."*"]
limits = {{ x = {{ max = 5 }} }}
[assets."plant/fast"]
interval = "1h"
"""


def test_a_breach_is_found_in_a_backlog_and_in_a_late_upload_and_a_reload_loses_nothing(start_daemon, probe):
    daemon = start_daemon(CONFIG.format("plant/#"), topics=())
    until(lambda: probe.publish("plant/first", {"x": 1, "y": 1}) or daemon.metric("messages_received_total"))
    daemon.stop()
    probe.publish("plant/fast", *({"x": 9 if n == 300 else 1, "y": n} for n in range(600)))
    daemon.start()
    until(lambda: probe.alerts(asset="plant/fast", kind="limit"))
    daemon.wait_for("readings_total", 600, asset="plant/fast")

    now = int(time.time())
    probe.publish("plant/slow", {"time": now, "x": 1, "y": 1}, {"time": now - HOUR, "x": 9, "y": 1})
    until(lambda: probe.alerts(asset="plant/slow", kind="limit", start=rfc3339(now - HOUR)))

    sent = 0
    for reloads, topic in enumerate(["+/busy", "plant/+", "plant/#"], 1):
        daemon.config.write_text(CONFIG.format(topic))
        daemon.process.send_signal(signal.SIGHUP)
        after = 0
        while after < 20:
            probe.publish("plant/busy", {"x": 1, "y": (sent := sent + 1)})
            after += daemon.log.count("was reloaded") >= reloads
    daemon.wait_for("readings_total", sent, asset="plant/busy")
    assert sorted(float(row["y"]) for row in daemon.export("plant/busy")) == list(range(1, sent + 1))
