"""The output of `status`, `explain` and `models`."""

import time
from datetime import datetime, tzinfo

from rbmwatch.cli.output import moment, print_json, print_table, say
from rbmwatch.errors import unknown_asset
from rbmwatch.events import Alert
from rbmwatch.ranking import gravest_first, worst_first
from rbmwatch.records import AssetRecord, ModelRecord
from rbmwatch.views import (
    AssetStatus,
    DaemonStatus,
    Explanation,
    SiteStatus,
    Trouble,
    asset_json,
    daemon_json,
    explanation_json,
    model_json,
)


def print_status(site: SiteStatus, name: str | None, as_json: bool) -> None:
    daemon = site.daemon
    assets = sorted((asset for asset in site.assets if name in (None, asset.name)), key=worst_first)
    if name and not assets:
        raise unknown_asset(name)
    if as_json:
        about = daemon and daemon_json(daemon)
        print_json({"running": daemon is not None, "daemon": about, "assets": list(map(asset_json, assets))})
        return
    if daemon and _hears(daemon):
        say(f"The daemon is listening to {daemon.broker.address}: {daemon.broker.detail}.")
    for line in daemon_problems(daemon):
        say(line)
    print()
    if not assets:
        print("No assets yet. `rbmwatch discover` shows what arrives, and what is ignored and why.")
        return
    print_table(
        ["asset", "state", "score", "model", "readings", "last reading", "note"],
        (
            (
                a.name,
                a.state,
                a.score and round(a.score, 2),
                a.model_version,
                a.readings,
                moment(a.last_reading),
                _note(a),
            )
            for a in assets
        ),
    )


def print_models(models: list[tuple[AssetRecord, ModelRecord]], as_json: bool) -> None:
    entries = [
        {"asset": asset.name} | model_json(model, asset.model_version, asset.reference_version)
        for asset, model in models
    ]
    keys = ["asset", "version", "created", "reason", "rows", "first", "last"]
    if as_json:
        print_json({"models": entries})
    elif entries:
        roles = [", ".join(role for role in ("active", "reference") if entry[role]) for entry in entries]
        print_table(
            [*keys, "role"], ([*map(entry.get, keys), role] for entry, role in zip(entries, roles, strict=True))
        )
    else:
        print("No models yet.")


def print_explanation(explanation: Explanation, zone: tzinfo, as_json: bool) -> None:
    if as_json:
        print_json(explanation_json(explanation))
        return
    say(f"{explanation.asset} at {datetime.fromtimestamp(explanation.at, zone):%Y-%m-%d %H:%M:%S %Z}")
    for line in (explanation.headline, *explanation.remarks):
        say(line)
    if explanation.sensors:
        print()
        print_table(
            ["sensor", "read", "expected", "unit", "share", "note"],
            (
                (
                    sensor.name,
                    sensor.observed,
                    sensor.expected,
                    sensor.unit,
                    None if sensor.share is None else f"{sensor.share:.0%}",
                    f"not judged: {sensor.left_out}" if sensor.left_out else "",
                )
                for sensor in explanation.sensors
            ),
        )


def _hears(daemon: DaemonStatus) -> bool:
    return daemon.broker.connected and not daemon.broker.problem


def daemon_problems(daemon: DaemonStatus | None) -> list[str]:
    if daemon is None:
        return ["The daemon is not running, so nothing is watched. This is what it last knew."]
    broker, sink = daemon.broker, daemon.alert_broker
    lines = [] if _hears(daemon) else [f"The daemon is DEAF to {broker.address}: {broker.detail}."]
    if sink and not sink.connected:
        lines.append(f"Alerts cannot reach {sink.address}: {sink.detail}.")
    lines += [f"{summary}." for cause, summary in daemon.troubles.items() if cause is not Trouble.OUTAGE]
    if waiting := sum(daemon.outbox.values()):
        lines.append(f"{waiting} alert messages wait in the outbox.")
    if thinning := daemon.thinning(time.time()):
        lines.append(thinning)
    if daemon.reload_problem:
        lines.append(f"The last reload failed: {daemon.reload_problem}")
    return lines


def _alert_note(alert: Alert) -> str:
    words = [alert.id, alert.is_note and "for review", alert.trend, alert.acknowledged and "acknowledged"]
    return f"{alert.present.summary} ({', '.join(str(word) for word in words if word)})"


def _note(asset: AssetStatus) -> str:
    notes = list(map(_alert_note, sorted(asset.alerts, key=gravest_first))) or [asset.waiting]
    if asset.model_version is None:
        notes.append(asset.last_training)
    if asset.silenced_until:
        notes.append(f"silenced until {moment(asset.silenced_until)}")
    return "; ".join(filter(None, notes))
