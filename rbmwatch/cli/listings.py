"""The output of `status`, `alerts` and `models`."""

from typing import Any

from msgspec import convert

from rbmwatch.cli.output import moment, print_json, print_table, say
from rbmwatch.errors import unknown_asset
from rbmwatch.records import AssetRecord, ModelRecord
from rbmwatch.views import AssetStatus, DaemonStatus, asset_json, daemon_json, model_json, worst_first


def print_status(data: dict[str, Any], name: str | None, as_json: bool) -> None:
    daemon = convert(data["daemon"], DaemonStatus | None)
    assets = [asset for asset in convert(data["assets"], list[AssetStatus]) if name in (None, asset.name)]
    assets.sort(key=worst_first)
    if name and not assets:
        raise unknown_asset(name)
    if as_json:
        about = daemon and daemon_json(daemon)
        print_json({"running": daemon is not None, "daemon": about, "assets": list(map(asset_json, assets))})
        return
    for line in _daemon_lines(daemon):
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


def _daemon_lines(daemon: DaemonStatus | None) -> list[str]:
    if daemon is None:
        return ["The daemon is not running, so nothing is watched. This is what it last knew."]
    broker, sink = daemon.broker, daemon.alert_broker
    hearing = broker.connected and not broker.problem
    lines = [f"The daemon is {'listening to' if hearing else 'DEAF to'} {broker.address}: {broker.detail}."]
    if sink and not sink.connected:
        lines.append(f"Alerts cannot reach {sink.address}: {sink.detail}.")
    lines += [f"{summary}." for cause, summary in daemon.troubles.items() if cause != "outage"]
    if waiting := sum(daemon.outbox.values()):
        lines.append(f"{waiting} alert messages wait in the outbox.")
    if daemon.reload_problem:
        lines.append(f"The last reload failed: {daemon.reload_problem}")
    return lines


def _note(asset: AssetStatus) -> str:
    notes = [f"{alert.present.summary} ({alert.id})" for alert in asset.alerts] or [asset.waiting]
    if asset.model_version is None:
        notes.append(asset.last_training)
    if asset.silenced_until:
        notes.append(f"silenced until {moment(asset.silenced_until)}")
    return "; ".join(filter(None, notes))
