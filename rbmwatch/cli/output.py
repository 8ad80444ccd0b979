"""Tables for people, JSON for programs, and progress for terminals."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, tzinfo

from rbmwatch.events import Alert
from rbmwatch.text import printable


def say(text: str) -> None:
    print(printable(text))


def remark(text: str) -> None:
    """Beside the result, so that a pipe does not get it."""
    print(printable(text), file=sys.stderr)


def print_json(value: object) -> None:
    from msgspec import json

    sys.stdout.buffer.write(json.format(json.encode(value)) + b"\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[name.upper() for name in header], *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_alerts(alerts: Iterable[Alert], zone: tzinfo = UTC) -> None:
    print_table(
        ["id", "asset", "kind", "severity", "start", "end", "summary"],
        (_alert_row(alert, zone) for alert in alerts),
    )


def moment(time: float | None, zone: tzinfo = UTC) -> str | None:
    return None if time is None else datetime.fromtimestamp(time // 1, zone).isoformat().replace("+00:00", "Z")


@contextmanager
def progress(title: str) -> Iterator[Callable[[float], None]]:
    """Call the result with the fraction that is done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda fraction: bar.update(task, total=1.0, completed=fraction)


def _alert_row(alert: Alert, zone: tzinfo) -> list[str | None]:
    summary = alert.summary if alert.end else alert.present.summary
    marks = "".join(f" ({word})" for word in alert.outcome)
    start, end = moment(alert.start, zone), moment(alert.end, zone) or "firing"
    return [alert.id, alert.asset, alert.kind, alert.severity, start, end, summary + marks]


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else printable(str(value))
