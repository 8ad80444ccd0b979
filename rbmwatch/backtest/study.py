"""One asset's backtest, judged and cut down to what is shown. It may run in a process of its own."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from rbmwatch.backtest.judging import Judge, Judged, is_gap
from rbmwatch.backtest.readings import assembled, labelled_faults
from rbmwatch.backtest.run import Backtest, backtest
from rbmwatch.backtest.sensitivities import FACTORS, rescored
from rbmwatch.backtest.series import packed
from rbmwatch.backtest.summary import Summary, gaps_of, shortfall, summarise
from rbmwatch.config.settings import Settings
from rbmwatch.detect import Model
from rbmwatch.detect.expectations import expectations
from rbmwatch.events import Alert
from rbmwatch.files import Table
from rbmwatch.records import Marked
from rbmwatch.rows import History
from rbmwatch.views import SensorInfo

_PIECE_VALUES = 200_000


@dataclass(frozen=True)
class Study:
    alerts: list[Alert]
    needless: set[str]
    events: list[Judged]
    summary: Summary
    shortfall: str | None
    # Only for a report:
    alternatives: Sequence[Summary] = ()  # one for each of FACTORS
    details: dict[str, Any] | None = None


def study(
    table: Table,
    asset: str,
    settings: Settings,
    logged: Sequence[Marked],
    lead: float,
    room: int | None,
    progress: Callable[[float], None],
) -> Study:
    """What is `logged` is kept out of learning; a column of labels only judges. `room` is its bytes in a report."""
    result = backtest(table, asset, settings, lambda done: progress(done * (0.7 if room else 1)), logged)
    judge, known = Judge(result, lead), sorted([*logged, *labelled_faults(table)], key=lambda event: event.start)
    events = list(map(judge.judge, known))
    summary = summarise(result, judge, events, table)
    found = Study(list(result.alerts.values()), judge.needless(known), events, summary, shortfall(result))
    if room is None:
        return found

    def alternative(factor: float) -> Summary:
        other = rescored(result, table, factor)
        judge = Judge(other, lead)
        return summarise(other, judge, list(map(judge.judge, known)))

    alternatives = [summary if factor == 1 or not summary.watched else alternative(factor) for factor in FACTORS]
    return replace(found, alternatives=alternatives, details=_details(result, table, found, room))


def _details(result: Backtest, table: Table, found: Study, room: int) -> dict[str, Any]:
    models = [(training.time, training.model) for training in result.trainings if training.model]
    model = Model.from_bytes(models[-1][1]) if models else None
    sensors, pages = assembled(table, result.asset, result.settings)
    counts, sums = np.zeros((2, len(sensors)))
    lows, highs = np.full((2, len(sensors)), np.nan)

    def scored() -> Iterator[History]:
        """Also takes each sensor's figures, before a running total is turned into its rate."""
        rows = max(_PIECE_VALUES // len(sensors), 1)
        for page in (piece for whole in pages for piece in whole.pieces(rows)):
            counts[:] += np.count_nonzero(~np.isnan(page.values), axis=0)
            sums[:] += np.nansum(page.values, axis=0)
            lows[:] = np.fmin(lows, np.fmin.reduce(page.values))
            highs[:] = np.fmax(highs, np.fmax.reduce(page.values))
            at = result.times.searchsorted(page.times).clip(max=len(result.times) - 1)
            yield page._replace(scores=result.scores[at].astype(np.float32))

    rates = model.rates if model else ()
    alerts = [alert for alert in found.alerts if not is_gap(alert)]
    series = packed(expectations(scored(), sensors, models, rates), result.times, len(sensors), alerts, room)
    own = result.settings.of(result.asset)
    kinds = model.kinds if model else {}
    left_out = model.left_out if model else {}
    warnings = [alert for alert in alerts if alert.severity == "warning"]
    named, warned = Counter(alert.sensor for alert in alerts), Counter(alert.sensor for alert in warnings)
    needless = Counter(alert.sensor for alert in warnings if alert.id in found.needless)
    return {
        "first": float(result.times[0]),
        "last": float(result.times[-1]),
        "first_model": result.first_model if models else None,
        "sensitivity": result.settings.sensitivity(result.asset),
        "gaps": [{"start": start, "end": end} for start, end in gaps_of(result).tolist()],
        "trainings": Counter(
            t.detail if t.model is None else "a new model was trained" for t in result.trainings
        ).most_common(5),
        "notes": model.notes if model else (),
        "series": series,
        "sensors": [
            {
                **structs.asdict(SensorInfo.of(name, own, kinds.get(name), left_out.get(name))),
                "readings": int(counts[i]),
                "min": float(lows[i]),
                "mean": float(sums[i] / counts[i]) if counts[i] else None,
                "max": float(highs[i]),
                "alerts": named[name],
                "warnings": warned[name],
                "needless": needless[name],
            }
            for i, name in enumerate(sensors)
        ],
    }
