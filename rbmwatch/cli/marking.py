"""Commands that say what a machine's past was."""

import time
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rbmwatch.cli import options as o
from rbmwatch.cli.options import app
from rbmwatch.errors import UserError, unknown_asset

if TYPE_CHECKING:
    from rbmwatch.cli.naming import Directory
    from rbmwatch.config.settings import Settings

DateOrder = Annotated[str | None, typer.Option(metavar="dmy|mdy|ymd", help="Where the dates do not settle it.")]


@app.command()
def mark(
    asset: Annotated[str | None, typer.Argument(metavar="[ASSET]")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="When the period began.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="A date alone includes that day.")] = None,
    label: Annotated[
        Literal["fault", "normal", "maintenance"] | None, typer.Option("--as", help="A log's events are faults.")
    ] = None,
    events: o.Events = None,
    timezone: o.Timezone = None,
    date_order: DateOrder = None,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Say what a past period was. Faults and maintenance are never learned; what is normal always is."""
    if bool(events) == bool(start or end) or not (events or (asset and start and end and label)):
        raise UserError("give ASSET --from TIME --to TIME --as fault|normal|maintenance, or else --events FILE")
    from msgspec.structs import replace

    from rbmwatch.cli.client import ask, opened
    from rbmwatch.cli.logbook import read_log
    from rbmwatch.cli.output import moment, remark, say
    from rbmwatch.cli.times import WallClock
    from rbmwatch.commands import Mark
    from rbmwatch.files import ReadOptions
    from rbmwatch.records import Marked

    settings = o.settings_from(config, state_dir)
    directory, asset = _directory(settings, asset)
    if asset and start and end and label:
        clock = WallClock(settings, time.time(), timezone, date_order)
        period = Marked(clock.read(start, "--from"), clock.read(end, "--to", end=True), label)
        if period.end <= period.start:
            raise UserError(f"--to {end} is not after --from {start}")
        say(ask(settings, Mark(asset, [period])).message)
        say(f"Marked as {label}: {moment(period.start, clock.zone)} to {moment(period.end, clock.zone)}")
        with opened(settings) as store:
            if not len(store.readings.between(store.asset(asset).id, period.start, period.end, most=1).times):
                remark(f"note: no reading of {asset} is stored from that period; are its dates right?")
    elif events:
        options = ReadOptions(timezone=timezone, date_order=date_order)
        log = read_log(events, options, directory, asset, lambda text: remark(f"note: {text}"))
        if asset and asset not in log:
            raise UserError(f"{events} has no event of {asset}")
        for name in [asset] if asset else log:
            say(ask(settings, Mark(name, [replace(event, label=label or "fault") for event in log[name]])).message)


@app.command()
def relearn(
    asset: o.AssetName,
    sensor: Annotated[str | None, typer.Option(metavar="NAME", help="Only this sensor, which was replaced.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="When the work was done, or 3d ago.")] = None,
    timezone: o.Timezone = None,
    date_order: DateOrder = None,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Start afresh after an overhaul or a new sensor: the old normal no longer counts."""
    from rbmwatch.cli.client import ask
    from rbmwatch.cli.output import say
    from rbmwatch.cli.times import WallClock
    from rbmwatch.commands import Relearn

    settings = o.settings_from(config, state_dir)
    start = WallClock(settings, time.time(), timezone, date_order).read(since, "--since") if since else None
    say(ask(settings, Relearn(_directory(settings, asset)[1] or asset, sensor, start)).message)


def _directory(settings: "Settings", asset: str | None) -> tuple["Directory", str | None]:
    """The store's assets, and the one that is meant."""
    from rbmwatch.cli.client import opened
    from rbmwatch.cli.naming import Directory

    with opened(settings) as store:
        directory = Directory((record.name for record in store.assets()), settings)
    if asset and not directory.find(asset):
        raise unknown_asset(asset)
    return directory, asset and directory.find(asset)
