"""Commands that copy what is stored: all of it, or one asset's."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rbmwatch.cli import options as o
from rbmwatch.cli.options import app


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")], config: o.Config = None, state_dir: o.StateDir = None
) -> None:
    """Copy history, models and alerts to a folder that can serve as --state-dir. The daemon may be running."""
    from rbmwatch.cli.client import opened
    from rbmwatch.cli.output import say
    from rbmwatch.store.backup import CLIENT_ID, back_up

    settings = o.settings_from(config, state_dir)
    with opened(settings) as store:
        back_up(store.folder, folder)
        say(f"Backed up {store.folder} to {folder}")
        if settings.mqtt.client_id:
            say("To start it beside the original, give it another mqtt.client_id.")
        elif client_id := store.get(CLIENT_ID):
            say(
                f'It starts a broker session of its own. To resume the original\'s, set mqtt.client_id = "{client_id}".'
            )


@app.command()
def export(
    asset: o.AssetName,
    scores: Annotated[bool, typer.Option("--scores", help="Add the score that each reading got.")] = False,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Write an asset's stored readings as CSV."""
    from rbmwatch.cli.client import opened
    from rbmwatch.files import write_csv
    from rbmwatch.rows import History

    with opened(o.settings_from(config, state_dir)) as store, store.snapshot():
        record = store.asset(asset)
        title = "score"
        while title in record.sensors:
            title = f"rbmwatch_{title}"
        names = [*record.sensors, title] if scores else record.sensors
        for number, page in enumerate(store.readings.pages(record.id)):
            columns = [*History.join([page], len(record.sensors)).values.T, page.scores.round(3)]
            write_csv(sys.stdout.buffer, names, page.times, columns[: len(names)], header=not number)


@app.command()
def pack(
    asset: o.AssetName,
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Copy an asset's history, models and alerts into a file, for another instance."""
    from rbmwatch.cli.client import opened
    from rbmwatch.cli.output import say
    from rbmwatch.store.parcels import encode, wrap

    with opened(o.settings_from(config, state_dir)) as store:
        o.write_whole(file, encode(wrap(store, asset)))
    say(f"Wrote {file}")


@app.command()
def unpack(
    file: Annotated[Path, typer.Argument(metavar="FILE")], config: o.Config = None, state_dir: o.StateDir = None
) -> None:
    """Take in an asset from `rbmwatch pack`."""
    from rbmwatch.cli.client import ask
    from rbmwatch.cli.output import say
    from rbmwatch.store.parcels import read

    parcel = read(file)
    say(ask(o.settings_from(config, state_dir), parcel).message)
