"""Commands that only look: how the assets are, what needs a visit, and why there was or was not an alert."""

import time
from pathlib import Path
from typing import Annotated

import typer

from rbmwatch.cli import options as o
from rbmwatch.cli.options import app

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
        found = store.alerts(store.asset(asset).id if asset else None, limit + 1 if limit else None)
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
    timezone: o.Timezone = None,
    as_json: o.AsJson = False,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Say what needs a visit, in order, and what has happened."""
    from rbmwatch.cli.client import opened, site_status
    from rbmwatch.cli.listings import daemon_problems
    from rbmwatch.cli.output import print_json, remark
    from rbmwatch.cli.times import WallClock
    from rbmwatch.report import Report

    settings, now = o.settings_from(config, state_dir), time.time()
    start = WallClock(settings, now, timezone).past(since, "--since")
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
    timezone: o.Timezone = None,
    as_json: o.AsJson = False,
    config: o.Config = None,
    state_dir: o.StateDir = None,
) -> None:
    """Say why there was, or was not, an alert at some time."""
    from rbmwatch import hindsight
    from rbmwatch.cli.client import opened
    from rbmwatch.cli.listings import print_explanation
    from rbmwatch.cli.times import WallClock

    settings = o.settings_from(config, state_dir)
    clock = WallClock(settings, time.time(), timezone)
    moment = clock.past(at, "--at")
    with opened(settings) as store, store.snapshot():
        explanation = hindsight.explain(store, store.asset(asset), settings.of(asset), moment)
    print_explanation(explanation, clock.zone, as_json)
