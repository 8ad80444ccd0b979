"""Commands that only look: how the assets are, what needs a visit, and why there was or was not an alert."""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from rbmwatch.cli import options as o
from rbmwatch.cli.options import app
from rbmwatch.clock import MINUTE, parse_duration
from rbmwatch.errors import UserError

AnyAsset = Annotated[str | None, typer.Argument(metavar="[ASSET]")]


@app.command()
def status(
    asset: AnyAsset = None, as_json: o.AsJson = False, config: o.Config = None, state_dir: o.StateDir = None
) -> None:
    """Show each asset's state, in the order in which to visit them."""
    from rbmwatch.cli.client import site_status
    from rbmwatch.cli.listings import print_status

    print_status(site_status(o.settings_from(config, state_dir)), asset, as_json)


@app.command()
def alerts(
    asset: AnyAsset = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to show; 0 for all.")] = 100,
    as_json: o.AsJson = False,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """List alerts: open ones, then the newest."""
    from rbmwatch.cli.client import opened
    from rbmwatch.cli.output import print_alerts, print_json, remark
    from rbmwatch.views import alert_json

    with opened(o.settings_from(config, state_dir)) as store:
        found = store.alerts(store.asset(asset).id if asset else None, limit + 1 if limit else -1)
    if limit and len(found) > limit:
        found.pop()
        remark(f"note: only the first {limit} are shown; --limit 0 shows all")
    if as_json:
        print_json({"alerts": list(map(alert_json, found))})
    elif found:
        print_alerts(found)
    else:
        print("No alerts.")


@app.command()
def models(
    asset: AnyAsset = None, as_json: o.AsJson = False, config: o.Config = None, state_dir: o.StateDir = None
) -> None:
    """List the models that are kept."""
    from rbmwatch.cli.client import opened
    from rbmwatch.cli.listings import print_models

    with opened(o.settings_from(config, state_dir)) as store:
        records = [store.asset(asset)] if asset else store.assets()
        print_models([(record, model) for record in records for model in store.models(record.id)], as_json)


@app.command()
def report(
    since: Annotated[str, typer.Option(metavar="TIME", help="Such as 30d, or a date.")] = "7d",
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as a page.")] = None,
    as_json: o.AsJson = False,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Say what needs a visit, in order, and what has happened."""
    from rbmwatch.cli.client import opened, site_status
    from rbmwatch.cli.listings import daemon_problems
    from rbmwatch.cli.output import print_json, remark
    from rbmwatch.report import Report

    settings, now = o.settings_from(config, state_dir), time.time()
    start = past_time(since, "--since", now)
    site = site_status(settings)
    with opened(settings) as store:
        made = Report(store, site.assets, now, start, daemon_problems(site.daemon))
    if html:
        o.write_whole(html, made.html().encode())
        remark(f"Wrote {html}")
    if as_json:
        print_json(made.json())
    elif not html:
        print(f"{made.title}\n\n{made.text()}")


@app.command()
def explain(
    asset: o.AssetName,
    at: Annotated[str, typer.Option(metavar="TIME", help="03:10, a date and time, or 2h for two hours ago.")] = "0s",
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="This computer's, unless given.")] = None,
    as_json: o.AsJson = False,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Say why there was, or was not, an alert at some time."""
    from rbmwatch import hindsight
    from rbmwatch.cli.client import opened
    from rbmwatch.cli.listings import print_explanation

    try:
        zone = ZoneInfo(timezone) if timezone else None
    except (KeyError, ValueError, OSError):
        raise UserError(f"--timezone {timezone!r} is no zone; write one such as Europe/Berlin") from None
    settings, moment = o.settings_from(config, state_dir), past_time(at, "--at", time.time(), zone)
    with opened(settings) as store, store.snapshot():
        explanation = hindsight.explain(store, store.asset(asset), settings.of(asset), moment)
    print_explanation(explanation, zone, as_json)


def past_time(text: str, option: str, now: float, zone: tzinfo | None = None) -> float:
    """A span back from now, the last time that the clock showed so, or a date. The zone is local unless it is given."""
    with suppress(ValueError):
        return max(now - parse_duration(text.removesuffix(" ago")), 0.0)
    try:
        if clock := re.fullmatch(r"(\d\d?):(\d\d)(?::(\d\d))?", text.strip()):
            hour, minute, second = map(int, clock.groups("0"))
            today = datetime.fromtimestamp(now, zone).replace(hour=hour, minute=minute, second=second, microsecond=0)
            return (today if today.timestamp() <= now else today - timedelta(days=1)).timestamp()
        given = datetime.fromisoformat(text.strip())
        moment = given.replace(tzinfo=given.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise UserError(
            f"{option} {text!r} is no time; write 03:10, 2027-01-05 03:10, or 2h for two hours ago"
        ) from None
    if moment > now + 5 * MINUTE:
        raise UserError(f"{option} {text!r} is yet to come, in {zone or 'the zone of this computer'}")
    return max(moment, 0.0)
