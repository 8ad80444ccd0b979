"""Commands for files and models."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rbmwatch.cli import options as o
from rbmwatch.cli.options import app
from rbmwatch.errors import ModelError, UserError

if TYPE_CHECKING:
    from rbmwatch.detect import Model

ModelFile = Annotated[Path, typer.Option("--model", metavar="FILE", help="From `rbmwatch train --out`.")]
As = Annotated[str | None, typer.Option("--asset", metavar="NAME", help="Whose [assets] settings apply.")]


@app.command()
@o.reads_files
def inspect(
    context: typer.Context, files: o.Files, as_json: o.AsJson = False, asset: As = None, config: o.Config = None
) -> None:
    """Show what is understood of a file, and what is ignored and why."""
    import numpy as np

    from rbmwatch.cli.inventory import Inventory
    from rbmwatch.cli.learning import sensor_kinds
    from rbmwatch.cli.tables import asset_name, open_table

    table, inventory = open_table(files, context.params), Inventory()
    for chunk in table.chunks():
        span = (float(chunk.times[0]), float(chunk.times[-1])) if table.timed else None
        for sensor, column in zip(table.sensors, chunk.values.T, strict=True):
            if len(values := column[~np.isnan(column)]):
                inventory.add(asset_name(files), sensor, len(values), (float(values.min()), float(values.max())), span)
    inventory.note_kinds(asset_name(files), sensor_kinds(table, asset or asset_name(files), o.settings_from(config)))
    inventory.show([{"name": name, "reason": reason} for name, reason in table.ignored], as_json, table.notes)


@app.command()
@o.reads_files
def train(
    context: typer.Context,
    files: o.Files,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the model to this file.")] = None,
    asset: Annotated[str | None, typer.Option(metavar="NAME", help="Give model and history to this asset.")] = None,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Train on normal history, into a file or into the daemon's store."""
    if (out is None) == (asset is None):
        raise UserError("give either --out FILE or --asset NAME")
    _protect(files, out)
    from rbmwatch.cli.client import ask, known_sensors
    from rbmwatch.cli.learning import learn
    from rbmwatch.cli.output import say
    from rbmwatch.cli.tables import asset_name, open_table

    settings = o.settings_from(config, state_dir)
    table = open_table(files, context.params, needs_time=asset is not None)
    known = known_sensors(settings, asset) if asset else []
    with _model_errors(files[0]):
        parcel = learn(table, asset or asset_name(files), settings, keep_history=out is None, known=known)
    if out:
        o.write_whole(out, parcel.models[0][1])
        say(f"Wrote {out}")
    else:
        say(ask(settings, parcel, create=True).message)


@app.command()
@o.reads_files
def score(
    context: typer.Context,
    files: o.Files,
    model: ModelFile,
    allow_missing: Annotated[bool, typer.Option("--allow-missing", help="Go on without some sensors.")] = False,
    asset: As = None,
    config: o.Config = None,
) -> None:
    """Score a file: CSV on standard output, one row for each reading."""
    from rbmwatch.cli import learning
    from rbmwatch.cli.tables import asset_name, open_table

    settings, loaded = o.settings_from(config), _load(model)
    learning.score(open_table(files, context.params), asset or asset_name(files), loaded, settings, allow_missing)


@app.command()
@o.reads_files
def backtest(
    context: typer.Context,
    files: o.Files,
    as_json: o.AsJson = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page.")] = None,
    asset: As = None,
    config: o.Config = None,
) -> None:
    """Show what the daemon would have done, from nothing, retraining included."""
    from dataclasses import asdict

    from rbmwatch.backtest import run
    from rbmwatch.backtest.summary import sentences, summarise
    from rbmwatch.cli.output import print_alerts, print_json, progress, remark, say
    from rbmwatch.cli.tables import asset_name, labels_of, open_table

    _protect(files, report)
    settings = o.settings_from(config)
    table = open_table(files, context.params, needs_time=True)
    with progress("Backtesting") as advance:
        result = run.backtest(table, asset or asset_name(files), settings, advance)
    summary = summarise(result, *labels_of(table))
    if not any(training.version for training in result.trainings):
        why = result.trainings[-1].detail if result.trainings else f"it needs {settings.training.min_readings} readings"
        remark(f"note: no model was trained, so nothing was scored: {why}")
    if as_json:
        print_json({"alerts": [alert.payload() for alert in result.alerts.values()], "summary": asdict(summary)})
    else:
        if result.alerts:
            print_alerts(result.alerts.values())
            print()
        for sentence in sentences(result, summary):
            say(sentence)
    if report:
        from rbmwatch.backtest.report import write_report

        write_report(report, result, summary, table)
        remark(f"Wrote {report}")


@app.command()
def sample(
    model: ModelFile,
    given: Annotated[list[str] | None, typer.Option(metavar="SENSOR=VALUE", help="Hold a sensor; repeatable.")] = None,
    count: Annotated[int, typer.Option("-n", "--count", min=1, max=1_000_000, help="Readings to draw.")] = 1000,
    ranges: Annotated[bool, typer.Option("--ranges", help="Each sensor's range instead of rows.")] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Draw normal readings from a model: what does normal look like at this speed?"""
    import numpy as np

    from rbmwatch import detect
    from rbmwatch.cli.output import print_table
    from rbmwatch.files import write_csv

    held = {}
    for text in given or ():
        sensor, _, value = text.rpartition("=")
        try:
            held[sensor.strip()] = float(value)
        except ValueError:
            raise UserError(f"--given {text}: write a sensor and a number, such as speed=1200") from None
    loaded = _load(model)
    with _model_errors(model):
        rows = detect.sample(loaded, count, held, seed)
    names = [f"{name} per second" if name in loaded.rates else name for name in loaded.sensors]
    if ranges:
        quantiles = np.quantile(rows, [0.05, 0.5, 0.95], axis=0).tolist()
        print_table(["sensor", "5%", "median", "95%"], zip(names, *quantiles, strict=True))
    else:
        write_csv(sys.stdout.buffer, names, None, rows.T)


def _protect(files: list[Path], output: Path | None) -> None:
    if output and output.exists() and any(file.exists() and output.samefile(file) for file in files):
        raise UserError(f"{output} is one of the files to read; write to another")


def _load(path: Path) -> "Model":
    from rbmwatch.detect import Detector

    with _model_errors(path):
        return Detector.load(path).model


@contextmanager
def _model_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise UserError(f"{path}: {error}") from None
