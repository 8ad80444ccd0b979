"""One asset's backtest, judged and cut down to what is shown. It may run in a process of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rbmwatch.backtest.judging import Judge, Judged
from rbmwatch.backtest.readings import labelled_faults
from rbmwatch.backtest.run import backtest
from rbmwatch.backtest.summary import Summary, shortfall, summarise
from rbmwatch.config.settings import Settings
from rbmwatch.events import Alert
from rbmwatch.files import Table
from rbmwatch.records import Marked


@dataclass(frozen=True)
class Study:
    alerts: list[Alert]
    needless: set[str]
    events: list[Judged]
    summary: Summary
    shortfall: str | None
    page: object = None


def study(
    table: Table,
    asset: str,
    settings: Settings,
    logged: Sequence[Marked],
    lead: float,
    for_report: bool,
    progress: Callable[[float], None],
) -> Study:
    """What is `logged` is kept out of learning, as `mark` would. A column of labels only judges."""
    result = backtest(table, asset, settings, progress, logged)
    judge, known = Judge(result, lead), sorted([*logged, *labelled_faults(table)], key=lambda event: event.start)
    events = list(map(judge.judge, known))
    summary = summarise(result, judge, events, table)
    return Study(
        list(result.alerts.values()),
        judge.needless(known),
        events,
        summary,
        shortfall(result),
        result if for_report else None,
    )
