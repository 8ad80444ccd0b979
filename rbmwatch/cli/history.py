"""Commands for files and models."""

import sys
import tempfile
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


@app.command()
@o.reads_files
def inspect(
    context: typer.Context, files: o.Files, as_json: o.AsJson = False, asset: o.Asset = None, config: o.Config = None
) -> None:
    """Show what is understood of a file, and what is ignored and why."""
    from rbmwatch.cli.inventory import Inventory
    from rbmwatch.cli.learning import sensor_kinds
    from rbmwatch.cli.tables import Export

    settings, inventory = o.settings_from(config), Inventory()
    export = Export(context.params, settings)
    for name, table in export.assets.items():
        inventory.add_table(name, list(map(settings.of(name).renamed, table.sensors)), table)
        inventory.note_kinds(name, sensor_kinds(table, name, settings))
    inventory.show([{"name": name, "reason": reason} for name, reason in export.ignored], as_json, export.notes)


@app.command()
@o.reads_files
def train(
    context: typer.Context,
    files: o.Files,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one model here, not to the store.")] = None,
    asset: o.Asset = None,
    events: o.Events = None,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Give each asset in the daemon's store its history and a model of it, or write one model to a file."""
    _check_output(out, [*files, events])
    from rbmwatch.cli.learning import train_all
    from rbmwatch.cli.output import say
    from rbmwatch.cli.tables import Export

    settings = o.settings_from(config, state_dir)
    export = Export(context.params, settings, needs_time=bool(events or not out))
    if out:
        export.only("a model file is of one machine")
    elif not asset and not export.is_named:
        raise UserError("the file does not say whose readings it holds; give --asset NAME, --names or --out FILE")
    for column, reason in export.ignored:
        say(f"Left out {column}: {reason}")
    train_all(export.watched(), export.events(events), settings, out)


@app.command()
@o.reads_files
def score(
    context: typer.Context,
    files: o.Files,
    model: ModelFile,
    allow_missing: Annotated[bool, typer.Option("--allow-missing", help="Go on without some sensors.")] = False,
    asset: o.Asset = None,
    config: o.Config = None,
) -> None:
    """Score a file: CSV on standard output, one row for each reading."""
    from rbmwatch.cli import learning
    from rbmwatch.cli.naming import stem
    from rbmwatch.cli.tables import Export

    settings, loaded = o.settings_from(config), _load(model)
    export = Export(context.params, settings)
    joint = not context.params["names"] and set(loaded.sensors) <= set(export.whole.sensors)
    if joint and len(export.assets) > 1:  # a model of all its machines together
        name, table = stem(files[0]), export.whole
    else:
        name, table = export.only("a model is of one machine")
    learning.score(table, name, loaded, settings, allow_missing)


@app.command()
@o.reads_files
def backtest(
    context: typer.Context,
    files: o.Files,
    as_json: o.AsJson = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page.")] = None,
    asset: o.Asset = None,
    events: o.Events = None,
    lead: Annotated[str, typer.Option(metavar="TIME", help="How long before an event a warning catches it.")] = "1d",
    config: o.Config = None,
) -> None:
    """Show what the daemon would have done, from nothing, retraining included."""
    _check_output(report, [*files, events, config])
    ahead = o.seconds(lead, "--lead")
    from rbmwatch.cli.backtesting import backtest_all
    from rbmwatch.cli.tables import Export

    settings = o.settings_from(config)
    backtest_all(Export(context.params, settings, needs_time=True), events, ahead, settings, as_json, report)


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


def _check_output(output: Path | None, inputs: list[Path | None]) -> None:
    """Before the work, which may be long."""
    if output is None:
        return
    if output.is_dir():
        raise UserError(f"cannot write {output}: it is a folder; name a file in it")
    if output.exists() and any(file and file.exists() and output.samefile(file) for file in inputs):
        raise UserError(f"{output} is one of the files to read; write to another")
    try:
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}") from None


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
