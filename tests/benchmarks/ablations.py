"""What each mechanism is worth: the field histories and the published suites, with one of them changed at a time.

python tests/benchmarks/ablations.py --field DIR --data DIR [--histories NAME ...] [VARIANT ...]
"""

import argparse
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import field
import pandas as pd
import quality

from rbmwatch import Detector
from rbmwatch.backtest.run import backtest
from rbmwatch.config.load import validated
from rbmwatch.detect import tuning
from rbmwatch.detect.visible import Units
from rbmwatch.files import read
from rbmwatch.rbm import denoising
from rbmwatch.terms import Chart

SUITES = {"skab": "f1", "tep": "detection_rate", "batadal": "batadal_score", "in-range": "average_precision"}


def without(*charts):
    tuning.CHARTS.update({chart: tuning.CHARTS[chart]._replace(margin=1e6) for chart in charts})


def units(**fixed):
    chosen = Units.chosen
    Units.chosen = lambda *arguments: chosen(*arguments)._replace(**fixed)


# Each changes the tuning of its process, and may return model settings.
VARIANTS = {
    "default": lambda: None,
    "no hidden units": lambda: {"hidden_units": 0},
    "no offsets": lambda: vars(denoising).update(OFFSET=0),
    "no clock": partial(units, clock=0),
    "no shift": partial(without, Chart.SHIFT),
    "no creep": partial(without, Chart.CREEP),
    "no step": partial(without, Chart.STEP),
    "no noise": partial(without, Chart.NOISE),
    "no frozen": partial(without, Chart.FROZEN),
    "no whole reading": partial(without, Chart.ERROR, Chart.ENERGY),
    "no youth": lambda: vars(tuning).update(YOUTH=0, WANDERING_YOUTH=0),
    "no old seasons": lambda: vars(tuning).update(OLD_WEIGHT=0),
    "no doubt": lambda: vars(tuning).update(MARGINAL=0, FAMILIAR=0),
    "dbn": lambda: {"kind": "dbn"},
    "dbm": lambda: {"kind": "dbm"},
}


def history(variant, folder):
    settings = validated({"model": VARIANTS[variant]() or {}})
    frame, injected, failures = field.load(folder, seed=1)
    with tempfile.TemporaryDirectory() as scratch:
        frame.to_csv(path := Path(scratch) / "history.csv", float_format="%.6g", date_format="%Y-%m-%dT%H:%M:%SZ")
        alerts = backtest(read(path), "history", settings).alerts.values()
    moment, last = partial(pd.Timestamp, unit="s", tz="UTC"), frame.index[-1].timestamp()
    raised = [
        field.Span(moment(alert.start), moment(alert.end or last), alert.kind, alert.sensor or "")
        for alert in alerts
        if alert.severity == "warning" and alert.kind != "stale"
    ]
    return field.judge(frame.index, raised, injected, failures)[1] | {"notes": 0, "cpu_seconds": 0}


def suite(variant, folder):
    warnings.simplefilter("ignore")
    quality.new_detector = partial(lambda options, _: Detector(**options), VARIANTS[variant]() or {})
    return quality.judge(folder, "rbmwatch")[SUITES[folder.name]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    parser.add_argument("--field", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--histories", nargs="*", default=["*"])
    options = parser.parse_args()
    folders = [p for name in options.histories for p in options.field.glob(name) if p.is_dir()] if options.field else []
    for variant in options.variants:
        with ProcessPoolExecutor(2) as pool:  # new processes, so that no variant is left over
            runs = pool.map(partial(history, variant), folders)
            scores = pool.map(partial(suite, variant), [options.data / name for name in SUITES])
            figures = dict(zip(SUITES, scores, strict=True))
            if folders:
                totals = field.totals(dict(enumerate(runs)))
                figures |= {key: totals[key] for key in ("needless_per_week", "injected_caught")}
        print(f"{variant:17}", "  ".join(f"{key} {value:.3f}" for key, value in figures.items()), flush=True)
