"""Stores and packed assets of format 1, brought up to date. Their models convert themselves when they are loaded."""

import sqlite3
from typing import Any

import numpy as np
from msgspec import convert, json, msgpack
from msgspec.structs import replace

from rbmwatch import snapshots
from rbmwatch.commands import Parcel
from rbmwatch.events import Action, Alert, Cause, Deed, Resolution
from rbmwatch.records import AssetRecord, Excuse, Reason
from rbmwatch.rows import LATE, History
from rbmwatch.store.readings import ReadingTables, pack, unpack
from rbmwatch.terms import Chart, SensorKind


def _layout(*groups: tuple[Any, str]) -> np.dtype[Any]:
    return np.dtype([(name, kind) for kind, names in groups for name in names.split()], align=True)


# Snapshots were these records as they lay in memory: one for the asset, then one for each sensor.
_RHYTHM = ("f8", "longest second"), ("i8", "gaps"), ("f8", "heard")
_ASSET = _layout(
    *_RHYTHM,
    ("i8", "id cells width flags readings usable off_cell spark_at"),
    ("f8", "time began latest age aged_to resumed late_since on_since spark_since slept"),
    ("f8", "interval hold off_low off_high grace score free_energy reconstruction_error peak"),
    ("f8", "train_rows train_age train_time trained_rows"),
    ("?", "open touched off offline firing quiet limited"),
    (("f4", 48), "spark"),
)
_SENSOR = _layout(
    *_RHYTHM, ("f8", "value seen sampled stamp"), ("i8", "fresh"), (("f8", 4), "codes"), ("?", "modelled quiet paused")
)


def upgrade_store(database: sqlite3.Connection) -> None:
    for key, record in database.execute("SELECT id, record FROM alerts").fetchall():
        database.execute("UPDATE alerts SET record = ? WHERE id = ?", (json.encode(_alert(json.decode(record))), key))
    database.execute("ALTER TABLE alerts RENAME condition TO kind")
    database.execute("UPDATE alerts SET kind = json_extract(CAST(record AS TEXT), '$.kind')")
    for key, record, snapshot in database.execute("SELECT id, record, snapshot FROM assets").fetchall():
        asset = np.frombuffer(snapshot, _ASSET, 1)
        cells = np.frombuffer(snapshot, _SENSOR, offset=_ASSET.itemsize)
        upgraded = json.encode(_record(json.decode(record))), snapshots.encode(stream=asset, cells=cells, scores=asset)
        database.execute("UPDATE assets SET record = ?, snapshot = ?, scoring = NULL WHERE id = ?", (*upgraded, key))
    for asset, data in database.execute("SELECT asset, data FROM kept").fetchall():
        first = database.execute("SELECT min(first) FROM chunks WHERE asset = ?", (asset,)).fetchone()[0]
        ReadingTables(database).add(asset, _kept_before(data, first))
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
    excuses = [Excuse(kind, sensor or None) for kind, _, sensor in conditions]
    # A converted model has no peaks, and not every chart.
    return replace(record, excuses=excuses, wanted=record.wanted or (Reason.UPGRADE if record.model_version else None))


def _alert(old: dict[str, Any]) -> Alert:
    alert = convert(old, Alert)
    if alert.verdict in ("accepted", "confirmed"):  # when it was given was not kept
        deed: Deed = "accept" if alert.verdict == "accepted" else "confirm"
        action = Action(alert.end or alert.start, deed, "the command line of version 0.1.0, at about this time")
        alert = replace(alert, actions=(action,))
    if alert.end is not None:
        resolution: Resolution = "stopped" if old.get("interrupted") else "recovered"
        if alert.verdict == "accepted" or (alert.verdict == "learned" and resolution == "stopped"):
            resolution = "accepted" if alert.verdict == "accepted" else "learned"
        return replace(alert, resolution=resolution)
    if alert.kind != "anomaly" or not alert.sensors:
        return alert
    blame = alert.sensors[0]
    score = alert.score or 1.0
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
