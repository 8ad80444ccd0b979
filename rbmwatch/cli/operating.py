"""Commands that answer alerts and act on assets, whether or not the daemon is running."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rbmwatch.cli import options as o
from rbmwatch.cli.options import app
from rbmwatch.errors import UserError

if TYPE_CHECKING:
    from rbmwatch.commands import Command

Target = Annotated[
    str, typer.Argument(metavar="ALERT", help="An alert's id, or an asset for its open or latest alert.")
]


@app.command()
def link(
    new: Annotated[bool, typer.Option("--new", help="First void all links that have been given out.")] = False,
    as_json: o.AsJson = False,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Print the operator's link, which opens the status page with its buttons."""
    from rbmwatch.cli.client import opened
    from rbmwatch.cli.output import print_json, remark
    from rbmwatch.credentials import Credentials

    with opened(o.settings_from(config, state_dir)) as store:
        page, credentials = store.get("page"), Credentials(store.folder)
    if not page:
        raise UserError("the daemon has not served its page from this state folder yet; start `rbmwatch run` first")
    if new:
        credentials.renew()
    if as_json:
        print_json({"link": credentials.operator_link(page), "key": credentials.operator_key()})
    else:
        print(credentials.operator_link(page))
        remark("Whoever has this link can answer alerts and silence assets. `rbmwatch link --new` voids it.")


@app.command()
def ack(target: Target, as_json: o.AsJson = False, config: o.Config = None, state_dir: o.StateDir = None) -> None:
    """Say that somebody is on an alert: it stays open, without reminders."""
    from rbmwatch.commands import Ack

    _tell(Ack(target), as_json, config, state_dir)


@app.command()
def accept(
    target: Target,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be learned.")] = False,
    as_json: o.AsJson = False,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Say that an alert was normal: it closes and is learned."""
    from rbmwatch.commands import Accept

    _tell(Accept(target, dry_run=dry_run), as_json, config, state_dir)


@app.command()
def confirm(target: Target, as_json: o.AsJson = False, config: o.Config = None, state_dir: o.StateDir = None) -> None:
    """Say that an alert was a fault: it is never learned."""
    from rbmwatch.commands import Confirm

    _tell(Confirm(target), as_json, config, state_dir)


@app.command()
def undo(target: Target, as_json: o.AsJson = False, config: o.Config = None, state_dir: o.StateDir = None) -> None:
    """Take back an alert's last ack, accept or confirm."""
    from rbmwatch.commands import Undo

    _tell(Undo(target), as_json, config, state_dir)


@app.command()
def silence(
    asset: o.AssetName,
    duration: Annotated[str, typer.Option("--for", metavar="TIME", help="Such as 2h; 0s ends a silence.")],
    as_json: o.AsJson = False,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Cover maintenance: alerts keep quiet, and readings are not learned."""
    from rbmwatch.commands import Silence

    _tell(Silence(asset, o.seconds(duration)), as_json, config, state_dir)


@app.command()
def retrain(
    asset: o.AssetName, as_json: o.AsJson = False, config: o.Config = None, state_dir: o.StateDir = None
) -> None:
    """Retrain now, and wait for the result."""
    from rbmwatch.cli.client import ask, opened
    from rbmwatch.cli.output import progress
    from rbmwatch.commands import Retrain

    settings = o.settings_from(config, state_dir)
    ask(settings, Retrain(asset))
    deadline = time.monotonic() + 2 * settings.training.timeout
    with opened(settings) as store, progress("Training"):
        while (record := store.asset(asset)).wanted and not record.failures:
            if time.monotonic() > deadline:
                raise UserError(f"{asset} still waits for its training; `rbmwatch status` will show the result")
            time.sleep(0.1)
    if record.wanted:
        raise UserError(f"{asset}: {record.last_training}; it will be tried again")
    version = f"; model {record.model_version} is at work" if record.model_version else ""
    _report(f"{asset}: {record.last_training}{version}", as_json)


@app.command()
def rollback(
    asset: o.AssetName,
    to: Annotated[int | None, typer.Option(metavar="VERSION", help="The one before, unless given.")] = None,
    as_json: o.AsJson = False,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Go back to an earlier model."""
    from rbmwatch.commands import Rollback

    _tell(Rollback(asset, to), as_json, config, state_dir)


@app.command()
def forget(
    asset: o.AssetName, as_json: o.AsJson = False, config: o.Config = None, state_dir: o.StateDir = None
) -> None:
    """Delete an asset with its history, models and alerts."""
    from rbmwatch.commands import Forget

    _tell(Forget(asset), as_json, config, state_dir)


def _tell(command: "Command", as_json: bool, config: Path | None, state_dir: Path | None) -> None:
    from rbmwatch.cli.client import ask

    _report(ask(o.settings_from(config, state_dir), command).message, as_json)


def _report(message: str, as_json: bool) -> None:
    from rbmwatch.cli.output import print_json, say

    if as_json:
        print_json({"message": message})
    else:
        say(message)
