"""A site's backtest with its report: a year of 10-minute readings of 15 pumps with 8 sensors each, and a log.

    python -m tests.benchmarks.site_speed [--machines 15] [--days 365] [--shape wide|devices|long] [--keep FOLDER]

Memory is the peak of the proportional set sizes of all processes together, sampled five times a second.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

START = 1_704_067_200  # 2024
STEP = 600
PER_DAY = 86400 // STEP


def pump(seed, days):
    """Its readings, and the rows of its fault: a sensor that leaves its relation to the others for half a day."""
    rng, day = np.random.default_rng(seed), np.arange(days * PER_DAY) / PER_DAY
    wander = np.convolve(rng.normal(size=len(day) + 35), np.ones(36) / 6, "valid")
    load = 0.8 + 0.1 * np.sin(2 * np.pi * (day + rng.random())) + 0.03 * wander
    ambient = 12 - 9 * np.cos(2 * np.pi * day / 365) + 3 * np.sin(2 * np.pi * day)
    clean = {
        "SPEED": (1450 * load, 3),
        "FLOW": (40 * load, 0.25),
        "SUCTION": (1.2 - 0.3 * load**2, 0.01),
        "DISCHARGE": (1 + 5 * load**2, 0.03),
        "CURRENT": (4 + 22 * load**3, 0.15),
        "BEARING_TEMP": (25 + 0.8 * ambient + 20 * load, 0.3),
        "VIBRATION": (0.8 + 1.5 * load, 0.05),
        "AMBIENT": (ambient, 0.2),
    }
    values = {name: line + rng.normal(0, noise, len(day)) for name, (line, noise) in clean.items()}
    first, sensor = int(rng.uniform(0.4, 0.9) * len(day)), rng.choice(["FLOW", "CURRENT", "VIBRATION", "DISCHARGE"])
    values[sensor][first : first + PER_DAY // 2] += 15 * clean[sensor][1] * rng.choice([-1, 1])
    return {name: line.round(3) for name, line in values.items()}, first, first + PER_DAY // 2 - 1


def write_site(folder, machines, days, shape="wide"):
    """Returns the export and the log."""
    times = pl.from_epoch(pl.Series("time", START + STEP * np.arange(days * PER_DAY))).dt.to_string("%F %T")
    frames, log = {}, []
    for number in range(machines):
        values, first, last = pump(number, days)
        frames[f"P{101 + number}"] = pl.DataFrame(values)
        log.append({"asset": f"P{101 + number}", "start": times[first], "end": times[last], "description": "repaired"})
    if shape == "devices":
        export = pl.concat(f.select(times, pl.lit(name).alias("device"), pl.all()) for name, f in frames.items())
    else:
        tags = (column.alias(f"{name}_{column.name}") for name, frame in frames.items() for column in frame)
        export = pl.DataFrame([times, *tags])
    if shape == "long":
        export = export.unpivot(index="time", variable_name="tag")
    export.sort("time", maintain_order=True).write_csv(folder / "site.csv")
    pl.DataFrame(log).write_csv(folder / "log.csv")
    return folder / "site.csv", folder / "log.csv"


def measure(export, log, names):
    report, output = export.with_name("report.html"), export.with_name("result.json")
    command = [sys.executable, "-m", "rbmwatch", "backtest", export, "--events", log, "--report", report, "--json"]
    began, peak = time.monotonic(), 0
    with output.open("wb") as stream, psutil.Popen([*command, *names], stdout=stream) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in [process, *process.children(recursive=True)]))
            time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds, used = time.monotonic() - began, os.times()
    events = json.loads(output.read_text())["events"]
    print(f"{seconds:.0f} s, {used.children_user + used.children_system:.0f} s of CPU, {peak / 2**20:.0f} MiB")
    print(f"report {report.stat().st_size / 1e6:.1f} MB; {sum(e['caught'] for e in events)} of {len(events)} caught")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=15)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--shape", choices=["wide", "devices", "long"], default="wide")
    parser.add_argument("--keep", type=Path, help="leave the files and the report in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        files = write_site(options.keep or Path(scratch), options.machines, options.days, options.shape)
        measure(*files, [] if options.shape == "devices" else ["--names", "{asset}_{sensor}"])
