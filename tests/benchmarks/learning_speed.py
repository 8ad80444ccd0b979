"""What learning costs: a backtest beside River over the same rows, and a fleet's first models.

python -m tests.benchmarks.learning_speed HISTORY.csv[.gz]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from river import anomaly, preprocessing

from tests.harness.daemon import Recording
from tests.harness.rig import Rig

FLEET, SAMPLED = 10_000, 300


def backtest(path):
    """The whole command, start-up and reading included, against River's loop alone."""
    command = [sys.executable, "-m", "rbmwatch", "backtest", path, "--json"]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    for _ in range(2):  # the first may compile
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        ours = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    rows = pd.read_csv(path, index_col=0).ffill().fillna(0).to_dict("records")
    peer, start = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0), time.process_time()
    for row in rows:
        peer.score_one(row)
        peer.learn_one(row)
    theirs = time.process_time() - start
    print(f"Backtest of {len(rows):,} rows: {ours:.1f} s, {ours / theirs:.1f} times River's {theirs:.1f} s (target 5)")


def first_models():
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        rig.live(Recording().take(400), batch=400, asset="warm-up")
        for seed in range(SAMPLED):
            rig.live(Recording(seed=seed).take(400), batch=400, train=False, asset=str(seed))
        start = time.process_time()
        assert [outcome.status for outcome in rig.train()] == ["accepted"] * SAMPLED
        each = (time.process_time() - start) / SAMPLED
    print(f"A first model: {each * 1000:.0f} ms, so {each * FLEET / 60:.1f} minutes for {FLEET:,} (target 5)")


if __name__ == "__main__":
    backtest(sys.argv[1])
    first_models()
