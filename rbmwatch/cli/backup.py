"""The command that backs up the state folder."""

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
