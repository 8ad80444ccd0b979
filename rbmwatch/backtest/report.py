"""A backtest as one file that opens offline: the status page's own scripts, and the data that a daemon would serve."""

import base64
import hashlib
import re
import time
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from msgspec import json

from rbmwatch.backtest.judging import is_gap
from rbmwatch.backtest.sensitivities import FACTORS
from rbmwatch.backtest.study import Study
from rbmwatch.backtest.summary import Summary
from rbmwatch.clock import DAY, spoken
from rbmwatch.config.settings import Settings
from rbmwatch.text import printable

_IMPORT = re.compile(r'(?<=from ")[./\w]*/(\w+\.js)(?=")')
_DISTANT = 200 * 365 * DAY


@dataclass(frozen=True)
class Occasion:
    """What the backtest was given."""

    files: Sequence[str]
    log: str | None
    judged: bool  # some events are known, from a log or a column of labels
    lead: float
    zone: tzinfo
    options: Mapping[str, str]
    settings: Settings
    notes: Sequence[str]
    ignored: Sequence[tuple[str, str]]


def page(studies: Mapping[str, Study], occasion: Occasion) -> str:
    total = Summary.total(own.summary for own in studies.values())
    data = _data(studies, total, occasion)
    modules = _modules("report.js")
    template = Environment(autoescape=True, undefined=StrictUndefined)
    template.filters.update(sha256=_sha256, printable=printable)
    return template.from_string(_static("report.html")).render(
        title=data["title"],
        lines=total.sentences(occasion.judged, sum(own.summary.watched > 0 for own in studies.values())),
        data=_inert(data),
        library=Markup(f"/*\n{_static('uPlot.LICENSE.txt')}*/\n{_static('uPlot.iife.min.js')}"),
        imports=_inert({"imports": modules}),
        start=Markup('import "report.js";'),
        style=Markup("".join(map(_static, ["uPlot.min.css", "base.css", "status.css", "report.css"]))),
    )


def _data(studies: Mapping[str, Study], total: Summary, occasion: Occasion) -> dict[str, Any]:
    judged, now = occasion.judged, time.time()
    assets = [_asset(name, own, judged) for name, own in studies.items()]
    spans = [(now, now), *((asset["first"], asset["last"]) for asset in assets)]
    spans += [(known.event.start, known.event.end) for own in studies.values() for known in own.events]
    alternatives = zip(*(own.alternatives for own in studies.values()), strict=True)
    return {
        "title": next(iter(studies)) if len(studies) == 1 else occasion.files[0],
        "version": version("rbmwatch"),
        "made": now,
        "files": occasion.files,
        "log": occasion.log,
        "judged": judged,
        "lead": occasion.lead,
        "zone": {"name": str(occasion.zone), "offsets": _offsets(occasion.zone, spans)},
        "settings": [*occasion.options.items(), *_settings(occasion.settings)],
        "notes": occasion.notes,
        "ignored": occasion.ignored,
        "factors": FACTORS,
        "summary": total.json(judged),
        "alternatives": [Summary.total(parts).json(judged) for parts in alternatives],
        "assets": assets,
    }


def _asset(name: str, own: Study, judged: bool) -> dict[str, Any]:
    alerts = sorted((alert for alert in own.alerts if not is_gap(alert)), key=lambda a: a.start)
    return {
        "name": name,
        "summary": own.summary.json(judged),
        "shortfall": own.shortfall,
        "alternatives": [summary.json(judged) for summary in own.alternatives],
        "alerts": [alert.payload() | {"needless": alert.id in own.needless if judged else None} for alert in alerts],
        "events": [event.json(name) | {"alert": event.alert and event.alert.id} for event in own.events],
        **(own.details or {}),
    }


def _settings(settings: Settings) -> list[tuple[str, str]]:
    """Those that bear on a backtest. The others may hold secrets."""
    training = settings.training
    shown = {f"model.{key}": value for key, value in settings.model.model_dump(exclude_none=True).items()}
    shown |= {"training.min_readings": training.min_readings, "training.window": spoken(training.window)}
    shown |= {"training.schedule": training.schedule, "alerts.stale_after": spoken(settings.alerts.stale_after)}
    for name, section in settings.assets.items():
        shown[f'assets."{name}"'] = section.model_dump_json(exclude_unset=True)
    return [(key, str(value)) for key, value in shown.items()]


def _offsets(zone: tzinfo, spans: Sequence[tuple[float, float]]) -> list[tuple[int, float, str]]:
    """From when each offset holds, and its name. The page then needs nothing of its reader's clock."""

    def at(moment: int) -> tuple[float, str]:
        local = datetime.fromtimestamp(moment, zone)
        return (local.utcoffset() or local - local).total_seconds(), local.tzname() or ""

    first, last = max(min(start for start, _ in spans), -_DISTANT), min(max(end for _, end in spans), _DISTANT)
    start, week = int(first - 60 * DAY), int(7 * DAY)
    found = [(start, *at(start))]
    for before in range(start, int(last + 60 * DAY), week):
        if at(before + week) != found[-1][1:]:
            change = before + bisect(range(before, before + week + 1), False, key=lambda t: at(t) != found[-1][1:])
            found.append((change, *at(change)))
    return found


def _modules(name: str) -> dict[str, str]:
    """A script and all that it imports, as the addresses of an import map."""
    modules, wanted = dict[str, str](), [name]
    while wanted:
        if (name := wanted.pop()) not in modules:
            wanted += _IMPORT.findall(source := _static(name))
            modules[name] = (
                "data:text/javascript;base64," + base64.b64encode(_IMPORT.sub(r"\1", source).encode()).decode()
            )
    return modules


def _static(name: str) -> str:
    own, shared = (files("rbmwatch") / folder / "static" / name for folder in ("backtest", "web"))
    return (own if own.is_file() else shared).read_text(encoding="utf-8")


def _inert(value: object) -> Markup:
    """JSON that cannot end the element that it stands in."""
    return Markup(json.encode(value).decode().replace("<", "\\u003c"))


def _sha256(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
