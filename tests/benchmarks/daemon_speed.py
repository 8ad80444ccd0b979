"""The daemon's cost, with default settings and a real Mosquitto, beside its peers.

python -m tests.benchmarks.daemon_speed [cpu] [shapes] [latency] [fleet] [quiet] [disk]
"""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from rbmwatch.clock import DAY
from rbmwatch.commands import Parcel
from rbmwatch.config.settings import Settings
from rbmwatch.decode import Decoder
from rbmwatch.detect import train
from rbmwatch.events import Samples
from rbmwatch.learn.lifecycle import model_record
from rbmwatch.records import AssetRecord
from rbmwatch.runtime import Runtime
from rbmwatch.store import Store
from tests.benchmarks import load
from tests.harness.daemon import RBMWATCH, Daemon, Recording
from tests.harness.mqtt import Mosquitto, Probe
from tests.harness.processes import Server, fetch, free_port, until
from tests.harness.rig import Rig

SPAN = 10.0
TOPICS = ("plant/#", "spBv1.0/#")


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder)) as broker:
        yield Path(folder), broker


def trained(folder, broker, shape, assets, sensors):
    """A daemon whose assets all have a model already, so that every reading is scored."""
    decoder, found = Decoder(TOPICS, Settings().decode), {}
    for topic, payload in islice(load.messages(shape, assets, sensors), assets * (sensors if shape == "topics" else 1)):
        found |= {e.asset: None for e in decoder.decode(topic.decode(), payload, time.time()) if type(e) is Samples}
    rows = np.tile(load.readings(sensors), (4, 1))
    model = train(1.7e9 + np.arange(len(rows)), rows, load.names(sensors))
    daemon = Daemon(folder / "daemon", broker.url, topics=TOPICS)
    with Store(daemon.state, create=True) as store:
        runtime = Runtime(Settings(), store, time.time())
        entry = model_record(model, 1, 0, "file", 9 * DAY), model.to_bytes()
        for name in found:
            runtime.execute(
                Parcel(AssetRecord(0, name, load.names(sensors), model_version=1, covered=9 * DAY), [], [entry])
            )
        runtime.commit()
    return daemon


@contextmanager
def loaded(broker, shape, assets, sensors, rate, qos):
    command = [sys.executable, "-m", load.__name__, shape, *map(str, (broker.port, assets, sensors, rate, qos))]
    with subprocess.Popen(command) as publisher:
        try:
            yield
        finally:
            publisher.kill()


def counter(server, name="messages_received_total"):
    return float(re.search(rf"^rbmwatch_{name} (\S+)", fetch(f"http://127.0.0.1:{server.port}/metrics")[1], re.M)[1])


def cost(server, span=SPAN):
    """Microseconds of CPU for each message, and messages a second. The two scrapes are left out of the CPU."""
    process = psutil.Process(server.process.pid)
    count, began = counter(server), time.monotonic()
    before = sum(process.cpu_times()[:2])
    time.sleep(span)
    used, ended = sum(process.cpu_times()[:2]) - before, time.monotonic()
    rate = (counter(server) - count) / (time.monotonic() - began)
    return 1e6 * used / (rate * (ended - began)), rate


def daemon_cost(shape="json", assets=100, sensors=8, qos=0, span=SPAN):
    with scratch() as (folder, broker), trained(folder, broker, shape, assets, sensors) as daemon:
        with loaded(broker, shape, assets, sensors, 10_000, qos):
            until(lambda: counter(daemon, "readings_scored_total") > 2 * assets)
            result = cost(daemon, span)
        assert counter(daemon, "readings_scored_total") > 0.9 * counter(daemon) / (sensors if shape == "topics" else 1)
    return result


def peer_cost(kind, qos):
    with scratch() as (folder, broker):
        port = free_port()
        command = [sys.executable, "-m", "tests.benchmarks.peers", kind, broker.port, port]
        with Server(command, port, folder / "peer.log") as peer, loaded(broker, "json", 100, 8, 10_000, qos):
            until(lambda: counter(peer) > 30_000)  # past River's first window, in which it does not score
            return cost(peer)


def cpu():
    for qos in (0, 1):
        # Long enough to take in a folding of the journal.
        (ours, rate), (river, _), (empty, _) = (
            daemon_cost(qos=qos, span=45),
            peer_cost("river", qos),
            peer_cost("empty", qos),
        )
        print(
            f"QoS {qos}: {ours:.1f} µs a message at {rate:.0f}/s; River {river:.1f} (ratio {ours / river:.2f}); "
            f"empty callback {empty:.1f} (ratio {ours / empty:.2f})"
        )


def shapes():
    base = None
    for shape, assets, sensors in [
        ("json", 100, 8),
        ("json", 1, 8),
        ("json", 5000, 8),
        ("json", 100, 50),
        ("topics", 100, 8),
        ("sparkplug", 100, 8),
    ]:
        sample = list(islice(load.messages(shape, assets, sensors), 8 * assets, 8 * assets + 800))
        size = np.mean([len(topic) + len(payload) + 4 for topic, payload in sample])
        each, rate = daemon_cost(shape, assets, sensors)
        base = base or each / size
        print(
            f"{shape}, {assets} assets of {sensors}: {each:.1f} µs a message of {size:.0f} bytes at {rate:.0f}/s; "
            f"{each / size / base:.2f} times the first for each byte"
        )


def latency(trials=300):
    """From publishing the reading that opens or closes an alert to receiving that alert, while others retrain."""
    with scratch() as (folder, broker):
        daemon = trained(folder, broker, "json", 101, 8)
        daemon.config.write_text('[training]\nschedule = "1s"')
        with daemon, loaded(broker, "json", 100, 8, 1000, 1), Probe(broker.port, "rbmwatch/alerts/plant/100") as probe:
            probe.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            arrivals, sent, rows = [], {}, load.readings(8)
            probe.client.on_message = lambda _c, _d, message: arrivals.append(
                (time.monotonic(), json.loads(message.payload))
            )
            daemon.wait_for("trainings_total", 3, outcome="accepted")
            before, turn = daemon.metric("trainings_total"), 0
            while len(arrivals) < trials:
                turn += 1
                row = rows[turn % len(rows)] + (len(arrivals) % 2 == 0) * np.eye(8)[0] * 500
                sent[1.7e9 + turn] = time.monotonic()
                probe.publish("plant/100", {"time": 1.7e9 + turn, **dict(zip(load.names(8), row, strict=True))})
                time.sleep(0.003)
            trainings = daemon.metric("trainings_total") - before
    delays = [at - sent[datetime.fromisoformat(alert["end"] or alert["start"]).timestamp()] for at, alert in arrivals]
    median, tail = 1000 * np.quantile(delays, [0.5, 0.99])
    print(f"latency: median {median:.1f} ms, p99 {tail:.1f} ms; {len(delays)} alerts, {trainings:.0f} trainings")


def fleet():
    with scratch() as (folder, broker), trained(folder, broker, "json", 10_000, 8) as daemon:
        process = psutil.Process(daemon.process.pid)
        process.cpu_affinity(process.cpu_affinity()[:1])
        with loaded(broker, "json", 10_000, 8, 10_000, 1):
            until(lambda: counter(daemon) > 20_000)
            each, rate = cost(daemon, 60)
            count, began = counter(daemon), time.monotonic()
            scrapes = [timed(lambda: fetch(f"{daemon.url}/metrics")) for _ in range(10)]
            during = (counter(daemon) - count) / (time.monotonic() - began)
            peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
        restart = timed(lambda: (daemon.stop(), daemon.start()))
    print(
        f"10,000 assets on one core: {rate:.0f} readings/s at {each * rate / 1e4:.0f}% CPU, peak {peak:.0f} MiB; "
        f"slowest scrape {max(scrapes):.2f} s, with {during:.0f} readings/s meanwhile; restart {restart:.1f} s"
    )


def quiet():
    with scratch() as (folder, broker):
        daemon = trained(folder, broker, "json", 10, 8)
        start = timed(daemon.start)
        with loaded(broker, "json", 10, 8, 1, 1):
            each, rate = cost(daemon, 30)
        memory = psutil.Process(daemon.process.pid).memory_info().rss / 1e6
        daemon.kill()
    usage = min(timed(lambda: subprocess.run([*RBMWATCH, "--help"], capture_output=True, check=True)) for _ in range(5))
    print(f"10 quiet assets: {memory:.0f} MB, {each * rate / 1e4:.2f}% CPU; start {start:.2f} s; --help {usage:.2f} s")


def disk(count=1_000_000):
    """Bytes of store for each reading of the demo's pump: 6 noisy sensors, with a score."""
    with tempfile.TemporaryDirectory() as folder:
        rig, recording = Rig(Path(folder), state={"max_disk": "100MB"}), Recording()
        rig.live(recording.take(2000), batch=2000)
        for _ in range(count // 10_000):
            rig.live(recording.take(10_000), batch=1000, train=False)
        used, rows = (
            rig.store.used() - rig.runtime.committer.journal_bytes,
            count - len(rig.store.readings.journal().heads),
        )
        print(f"disk: {used / rows:.0f} bytes a reading; {len(rig.store.model(1, 1))} bytes a model")


def timed(call):
    began = time.monotonic()
    call()
    return time.monotonic() - began


if __name__ == "__main__":
    for part in (cpu, shapes, latency, fleet, quiet, disk):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
