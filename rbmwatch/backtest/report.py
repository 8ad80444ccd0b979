"""A backtest as one HTML page that needs nothing else. Its text is plain HTML, so a mail preview shows it too."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec import json

from rbmwatch.backtest.report_plots import charted, plots
from rbmwatch.backtest.run import Backtest
from rbmwatch.clock import DAY, spoken
from rbmwatch.detect import Model
from rbmwatch.errors import UserError
from rbmwatch.events import Alert, Latest
from rbmwatch.files import Table
from rbmwatch.text import printable


def write_report(path: Path, result: Backtest, summary: object, table: Table) -> None:
    newest = next((training for training in reversed(result.trainings) if training.model), None)
    model = Model.from_bytes(newest.model) if newest and newest.model else None
    data = plots(result, table, model)
    templates = Environment(
        loader=PackageLoader("rbmwatch.backtest", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(when=_when, spoken=spoken, sha256=_sha256, number=format, shown=_shown)
    templates.filters.update(peak=_peak, lasted=partial(_lasted, float(result.times.max())))
    templates.tests.update(charted=charted)
    page = templates.get_template("report.html").render(
        result=result,
        summary=summary,
        table=table,
        model=model,
        plots=data,
        numbers=Markup(json.encode(data).decode().replace("<", "\\u003c")),
        library=Markup(f"/*\n{_static('uPlot.LICENSE.txt')}*/\n{_static('uPlot.iife.min.js')}"),
        script=_static("charts.js") + _static("report.js", "backtest"),
        style=_static("uPlot.min.css") + _static("base.css"),
        version=version("rbmwatch"),
        DAY=DAY,
    )
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write the report {path}: {error.strerror}") from None


def _static(name: str, folder: str = "web/static") -> Markup:
    return Markup((files("rbmwatch") / folder / name).read_text(encoding="utf-8"))


def _visible(value: object) -> object:
    """Control characters in a name are spelled out, which escaping for HTML does not do."""
    return printable(value) if type(value) is str else value


def _shown(alert: Alert) -> Alert | Latest:
    return alert.present if alert.end is None else alert


def _peak(alert: Alert) -> str:
    """The asset's scores would not do for an open alert, since they may be the doing of another."""
    if alert.score is None:
        return ""
    peak = max(alert.score, alert.present.score or 0.0, *(cause.peak for cause in alert.causes))
    return f"{peak:,.1f}"


def _lasted(last: float, alert: Alert) -> str:
    if alert.end is None:
        return f"{spoken(max(last - alert.start, 0))}, still open"
    lasted = spoken(alert.end - alert.start) if alert.end > alert.start else "once"
    return f"{lasted}, {alert.resolution}" if alert.resolution else lasted


def _when(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S")


def _sha256(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
