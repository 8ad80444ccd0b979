"""The backtest of every asset in an export, and what is printed of it."""

from collections.abc import Mapping
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import Any

from rbmwatch.backtest.judging import EventOutcome, Judged
from rbmwatch.backtest.series import room_for
from rbmwatch.backtest.study import Study, study
from rbmwatch.backtest.summary import Summary
from rbmwatch.cli.cores import on_all_cores
from rbmwatch.cli.options import write_whole
from rbmwatch.cli.output import moment, print_alerts, print_json, print_table, remark, say
from rbmwatch.cli.tables import Export
from rbmwatch.clock import spoken
from rbmwatch.config.settings import Settings
from rbmwatch.files.clock import zone_of
from rbmwatch.text import printable


def backtest_all(
    export: Export, log: Path | None, lead: float, settings: Settings, as_json: bool, report: Path | None
) -> None:
    logged, tables, zone = export.events(log), export.watched(), zone_of(export.options.timezone)
    room = room_for(len(tables)) if report else None
    jobs = {
        name: partial(study, table, name, settings, logged.get(name, ()), lead, room) for name, table in tables.items()
    }
    studies = dict(on_all_cores("Backtesting", jobs))
    judged = bool(log) or any(table.label for table in tables.values())
    for name, own in studies.items():
        if own.shortfall:
            remark(f"note: {name}: {own.shortfall}")
    if as_json:
        print_json(_json(studies, judged))
    else:
        _print(studies, judged, zone)
    if report:
        from rbmwatch.backtest.report import Occasion, page

        names = [printable(file.name) for file in export.files]
        occasion = Occasion(
            names,
            printable(log.name) if log else None,
            judged,
            lead,
            zone,
            export.given,
            settings,
            export.notes,
            export.ignored,
        )
        write_whole(report, page(studies, occasion).encode())
        remark(f"Wrote {report}")


def _json(studies: Mapping[str, Study], judged: bool) -> dict[str, Any]:
    return {
        "alerts": [alert.payload() for own in studies.values() for alert in own.alerts],
        "needless": [a.id for own in studies.values() for a in own.alerts if a.id in own.needless] if judged else None,
        "events": [event.json(name) for name, own in studies.items() for event in own.events],
        "assets": [{"name": name} | own.summary.json(judged) for name, own in studies.items()],
        "summary": Summary.total(own.summary for own in studies.values()).json(judged),
    }


def _print(studies: Mapping[str, Study], judged: bool, zone: tzinfo) -> None:
    if alerts := [alert for own in studies.values() for alert in own.alerts]:
        print_alerts(alerts, zone)
        print()
    if events := [_event_row(name, event, zone) for name, own in studies.items() for event in own.events]:
        print_table(["asset", "start", "end", "outcome", "event"], events)
        print()
    if len(studies) > 1:
        heads = ["asset", "readings", "alerts", "warnings", "gaps", *["needless", "caught", "missed"] * judged]
        rows = ([name, *(getattr(own.summary, head) for head in heads[1:])] for name, own in studies.items())
        print_table(heads, rows)
        print()
    watched = sum(own.summary.watched > 0 for own in studies.values())
    for sentence in Summary.total(own.summary for own in studies.values()).sentences(judged, watched):
        say(sentence)


def _event_row(asset: str, judged: Judged, zone: tzinfo) -> list[str | None]:
    event, outcome = judged.event, str(judged.finding)
    if judged.finding is EventOutcome.CAUGHT and judged.alert:
        delay = judged.alert.start - event.start
        outcome += f", {spoken(abs(delay))} {'early' if delay < 0 else 'after its start'}"
    return [asset, moment(event.start, zone), moment(event.end, zone), outcome, event.description]
