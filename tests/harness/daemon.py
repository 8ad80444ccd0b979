"""The daemon and the command line, as processes."""

import csv
import io
import json
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from rbmwatch.demo.pump import Pump
from tests.harness.processes import PATIENCE, Server, fetch, free_port, until

RBMWATCH = [sys.executable, "-m", "rbmwatch"]
START = 1_700_000_000


def cli(*arguments, status=0, **options):
    command = [*RBMWATCH, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


class Recording:
    """The simulated pump's readings, with times."""

    def __init__(self, step=1.0, start=START, seed=0):
        self.pump, self.time, self.step = Pump(seed), start, step

    def take(self, count, clogged=False):
        readings = [{"time": self.time + i * self.step, **self.pump.read(clogged)} for i in range(count)]
        self.time += count * self.step
        return readings


def write_csv(path, readings):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(readings[0]))
        writer.writeheader()
        writer.writerows(readings)
    return path


class Daemon(Server):
    """`config` is TOML. Flags give the broker (unless it is None), the topics, the port and the state folder."""

    def __init__(self, folder, broker, config="", topics=("plant/#",), **options):
        folder.mkdir(exist_ok=True)
        port, self.state, self.config = free_port(), folder / "state", folder / "rbmwatch.toml"
        self.config.write_text(config)
        self.url = f"http://127.0.0.1:{port}"
        flags = ["--config", self.config, "--state-dir", self.state, "--listen", f"127.0.0.1:{port}"]
        flags += ["--broker", broker] if broker else []
        flags += [word for topic in topics for word in ("--topic", topic)]
        super().__init__([*RBMWATCH, "run", *flags], port, folder / "rbmwatch.log", **options)

    def start(self):
        super().start()
        until(lambda: fetch(f"{self.url}/-/ready")[0] == 200, "the daemon to be ready")
        return self

    def metric(self, name, **labels):
        """The sum of the matching series of rbmwatch_NAME, or None if there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(fetch(f"{self.url}/metrics")[1])
            for sample in family.samples
            if sample.name == f"rbmwatch_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def wait_for(self, name, least, **labels):
        until(lambda: (self.metric(name, **labels) or 0) >= least, f"{name}{labels or ''} to reach {least}")

    def cli(self, *arguments, **options):
        return cli(*arguments, "--config", self.config, "--state-dir", self.state, **options)

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def export(self, asset):
        return list(csv.DictReader(io.StringIO(self.cli("export", asset).stdout)))
