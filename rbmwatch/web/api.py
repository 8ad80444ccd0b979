"""The read-only JSON under /api/, on which the status page is built. docs/http.md describes it."""

import heapq
import math
import re
import time
from collections import Counter
from itertools import chain
from typing import Any

from msgspec import structs
from werkzeug.exceptions import BadRequest, NotFound

from rbmwatch.clock import DAY, parse_duration, rfc3339
from rbmwatch.events import Alert, Deed
from rbmwatch.ranking import gravest_first, worst_first
from rbmwatch.views import (
    STATES,
    AssetDetail,
    AssetStatus,
    IgnoredTopic,
    alert_json,
    asset_json,
    daemon_json,
    explanation_json,
    lesson,
    model_json,
)
from rbmwatch.web.plots import Plot
from rbmwatch.web.shell import command
from rbmwatch.web.source import DaemonView

Query = dict[str, str]
Json = dict[str, Any]

_POINTS = 400
_MOST_SENSORS = 24
_LEAD_IN = 0.25  # of a plot's span: readings before it, on which the model settles
_ALL = 10**9
_SECRET = re.compile(r"(?<!by)pass|pwd|psk|secret|token|key|auth|credential|bearer|pin(?![a-z])|://[^/\s]*@", re.I)


def fleet(source: DaemonView, query: Query) -> Json:
    search, state, limit = query.get("search", "").casefold(), query.get("state"), _number(query, "limit", 100)
    if state and state not in STATES:
        raise BadRequest(f"state must be one of {', '.join(STATES)}")
    counts, matching = Counter[str](), []
    attention = 0
    for status in source.assets():
        counts[status.state] += 1
        attention += status.needs_attention
        if search in _searched(status) and state in (None, status.state):
            matching.append((worst_first(status), status))
    shown = []
    for _, status in heapq.nsmallest(int(limit), matching):
        source.give_way()
        status.alerts.sort(key=gravest_first)
        shown.append(asset_json(status) | {"sparkline": source.sparkline(status.name)})
    return _about(source) | {
        "heard": source.heard(),
        "states": {state: counts[state] for state in STATES},
        "attention": attention,
        "matching": len(matching),
        "assets": shown,
    }


def asset(source: DaemonView, query: Query) -> Json:
    limit = int(_number(query, "limit", 100))
    detail = _detail(source, query, limit + 1)
    status = detail.status
    closed = [alert for alert in detail.alerts if alert.end is not None]
    alerts = [*sorted(status.alerts, key=gravest_first), *closed[:limit]]
    if "alert" in query and all(alert.id != query["alert"] for alert in alerts):  # an old link's, however far back
        alerts += [alert for alert in [source.alert(query["alert"])] if alert and alert.asset == status.name]
    return _about(source) | {
        "asset": asset_json(status),
        "sensors": detail.sensors,
        "alerts": [_with_answers(source, alert) for alert in alerts],
        "more": len(closed) > limit,
        "models": [model_json(model, status.model_version, detail.reference_version) for model in detail.models],
        "commands": {
            "silence": command("silence", status.name, source.folder, "--for", "2h"),
            "unsilence": command("silence", status.name, source.folder, "--for", "0s"),
            "link": command("link", None, source.folder),
        },
    }


def series(source: DaemonView, query: Query) -> Json:
    detail = _detail(source, query, _ALL)
    try:
        span = parse_duration(query["span"]) if "span" in query else DAY
    except ValueError as error:
        raise BadRequest(f"span: {error}") from None
    end = _number(query, "end", detail.status.last_reading or time.time())
    start = _number(query, "start", max(end - span, 0.0))
    if start >= end:
        raise BadRequest("start must lie before end")
    columns = _columns(query, len(detail.sensors))
    with source.replay(detail.status.name, start - _LEAD_IN * (end - start), end) as replay:
        oldest = next(replay.pieces, None)
        if oldest and "start" not in query:
            start = max(start, min(oldest[0].times[0], end - 1))
        plot = Plot(start, end, columns, _POINTS)
        for piece in chain([oldest] if oldest else [], replay.pieces):
            plot.add(*piece)
    alerts = [
        {"start": alert.start, "end": alert.end, "kind": alert.kind, "severity": alert.severity}
        | {"id": alert.id, "sensors": [blame.name for blame in alert.sensors]}
        for alert in detail.alerts
        if alert.start <= end and (alert.end is None or alert.end >= start)
    ]
    return plot.json() | {"partial": replay.partial, "alerts": alerts}


def explain(source: DaemonView, query: Query) -> Json:
    name = _detail(source, query, 0).status.name
    return explanation_json(source.explain(name, _number(query, "at", time.time())))


def ignored(source: DaemonView, query: Query) -> Json:
    entries = sorted(source.ignored(), key=lambda entry: (entry.reason, entry.topic))
    return _about(source) | {"topics": list(map(_ignored_json, entries))}


def _ignored_json(entry: IgnoredTopic) -> Json:
    """Commands and device settings are among what is ignored, and a viewer may have no right to their secrets."""
    shown = structs.asdict(entry)
    secret = entry.reason == "command" or _SECRET.search(f"{entry.topic} {entry.field} {shown['sample']}")
    return shown | {"last": entry.last and rfc3339(int(entry.last)), "sample": None if secret else shown["sample"]}


def _about(source: DaemonView) -> Json:
    return {"now": rfc3339(round(time.time(), 3)), "daemon": daemon_json(source.daemon())}


def _searched(asset: AssetStatus) -> str:
    return "\n".join([asset.name, *(f"{name}={value}" for name, value in asset.labels.items())]).casefold()


def _with_answers(source: DaemonView, alert: Alert) -> Json:
    """With what can be done to it now."""
    is_open = alert.end is None
    verdicts: dict[Deed, bool] = {"confirm": alert.learnable, "accept": alert.learnable or is_open}
    offers: dict[Deed, bool] = {
        "ack": is_open and alert.acknowledged is None,
        "confirm": verdicts["confirm"] and alert.verdict != "confirmed",
        "accept": verdicts["accept"] and alert.verdict != "accepted",
        "undo": bool(alert.standing),
    }
    return alert_json(alert) | {
        "offers": [deed for deed, possible in offers.items() if possible],
        "undoes": alert.standing[-1] if alert.standing else None,
        "lesson": lesson(alert),
        "commands": {deed: command(deed, alert.id, source.folder) for deed, fits in verdicts.items() if fits},
    }


def _detail(source: DaemonView, query: Query, closed: int) -> AssetDetail:
    if "name" not in query:
        raise BadRequest("name the asset: ?name=plant/pump1")
    if (detail := source.detail(query["name"], closed)) is None:
        raise NotFound("there is no such asset; /api/fleet lists them")
    return detail


def _number(query: Query, key: str, default: float) -> float:
    try:
        number = float(query.get(key, default))
    except ValueError:
        number = math.nan
    if not 0 <= number < 1e11:
        raise BadRequest(f"{key} must be a number from 0 to 1e11")
    return number


def _columns(query: Query, width: int) -> list[int]:
    if "columns" not in query:
        return list(range(min(width, _MOST_SENSORS)))
    known = {str(column): column for column in range(width)}
    wanted = query["columns"].split(",")
    if len(wanted) > _MOST_SENSORS or not known.keys() >= set(wanted):
        raise BadRequest(f"columns must be at most {_MOST_SENSORS} numbers below {width}, with commas between them")
    return [known[word] for word in wanted]
