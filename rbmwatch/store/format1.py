"""Stores and packed assets of format 1, brought up to date. Their models convert themselves when they are loaded."""

import sqlite3
from typing import Any

from msgspec import convert, json, msgpack
from msgspec.structs import replace

from rbmwatch.commands import Parcel
from rbmwatch.events import Alert, Cause, Resolution
from rbmwatch.records import AssetRecord, Excuse
from rbmwatch.rows import LATE, History
from rbmwatch.store.readings import Readings, pack, unpack
from rbmwatch.terms import Chart, SensorKind


def upgrade_store(database: sqlite3.Connection) -> None:
    for key, record in database.execute("SELECT id, record FROM alerts").fetchall():
        database.execute("UPDATE alerts SET record = ? WHERE id = ?", (json.encode(_alert(json.decode(record))), key))
    database.execute("ALTER TABLE alerts RENAME condition TO kind")
    database.execute("UPDATE alerts SET kind = json_extract(CAST(record AS TEXT), '$.kind')")
    for key, record in database.execute("SELECT id, record FROM assets").fetchall():
        upgraded = json.encode(_record(json.decode(record)))
        database.execute("UPDATE assets SET record = ?, scoring = NULL WHERE id = ?", (upgraded, key))
    for asset, data in database.execute("SELECT asset, data FROM kept").fetchall():
        first = database.execute("SELECT min(first) FROM chunks WHERE asset = ?", (asset,)).fetchone()[0]
        Readings(database).add(asset, _kept_before(data, first))
    database.execute("DROP TABLE kept")


def upgraded_parcel(body: bytes) -> Parcel:
    old = msgpack.decode(body)
    parcel = convert(old | {"alerts": []}, Parcel)
    first = min((float(times.min()) for page in parcel.history if len(times := unpack(page).times)), default=None)
    kept = [pack(_kept_before(old["kept"], first))] if old.get("kept") else []
    alerts = [_alert(alert) for _, alert in old.get("alerts", [])]
    return replace(parcel, history=kept + parcel.history, alerts=alerts)


def _kept_before(data: bytes, first: float | None) -> History:
    """Rare modes were kept apart once they had left the training window. Those that the history lacks rejoin it."""
    kept = unpack(data)
    kept = kept if first is None else kept.take(kept.times < first)
    return kept._replace(flags=kept.flags | LATE)


def _record(old: dict[str, Any]) -> AssetRecord:
    record = convert(old, AssetRecord)
    conditions = (condition.partition(":") for condition in old.get("excused", []) if condition != "anomaly")
    record.excuses = [Excuse(kind, sensor or None) for kind, _, sensor in conditions]
    if record.model_version:
        record.wanted = record.wanted or "upgrade"  # a converted model has no peaks, and not every chart
    return record


def _alert(old: dict[str, Any]) -> Alert:
    alert = convert(old, Alert)
    if alert.end is not None:
        resolution: Resolution = "stopped" if old.get("interrupted") else "recovered"
        if alert.verdict == "accepted" or (alert.verdict == "learned" and resolution == "stopped"):
            resolution = "accepted" if alert.verdict == "accepted" else "learned"
        return replace(alert, resolution=resolution)
    if alert.kind != "anomaly" or not alert.sensors:
        return alert
    blame, score = alert.sensors[0], alert.score or 1.0
    miss = (blame.observed or 0.0) - (blame.expected or 0.0)
    cause = Cause(
        sensor=blame.name,
        whole=False,
        chart=Chart.SHIFT,
        kind=SensorKind.TOTAL if " rises by " in alert.summary else SensorKind.LEVEL,
        onset=alert.start,
        first_miss=miss,
        miss=miss,
        peak=score,
        size=score,
        score=score,
        summary=alert.summary,
        blame=blame,
        early=alert.severity == "info",
    )
    return replace(alert, causes=(cause,))
