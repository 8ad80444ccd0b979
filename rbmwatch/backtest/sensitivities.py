"""What other sensitivities would have given.

Training is most of a backtest's cost, so the history is scored again with the models that were trained already. That
is an estimate: under another sensitivity, other periods would have been kept out of those models.
"""

import tempfile
from collections import deque
from dataclasses import replace
from pathlib import Path

from rbmwatch.backtest.run import Backtest, Training
from rbmwatch.config.settings import Settings
from rbmwatch.engine import Engine
from rbmwatch.events import Alert
from rbmwatch.files import Table
from rbmwatch.learn.jobs import Outcome
from rbmwatch.learn.periods import outlasting
from rbmwatch.rows import Floats
from rbmwatch.store import Store

FACTORS = (0.5, 0.7, 1.0, 1.2, 1.5)
_MOST_ROWS = 20_000


def rescored(result: Backtest, table: Table, factor: float) -> Backtest:
    """With the anomalies of `factor` times the sensitivity. Other alerts stay as they were."""
    name, alerts = result.asset, dict[str, Alert]()
    waiting = deque(training for training in result.trainings if training.model)
    with tempfile.TemporaryDirectory(prefix="rbmwatch-") as folder, Store(Path(folder), create=True) as store:
        engine = Engine(_scaled(result.settings, name, factor), store)
        for chunk in table.chunks():
            start = 0
            while start < len(chunk.times):
                due = int(chunk.times.searchsorted(waiting[0].time, "right")) if waiting else len(chunk.times)
                rows = slice(start, start := min(max(due, start + 1), start + _MOST_ROWS))
                engine.add_table(name, table.sensors, chunk.times[rows], chunk.values[rows], table.sparse)
                while waiting and waiting[0].time <= engine.now:
                    engine.finish(engine.job(name), _outcome(waiting.popleft(), engine, result.times))
            alerts |= {alert.id: alert for alert in engine.changes().published}
    anomalies = {key: a for key, a in alerts.items() if a.kind == "anomaly" and key not in result.alerts}
    return replace(result, alerts=anomalies | {key: a for key, a in result.alerts.items() if a.kind != "anomaly"})


def _outcome(training: Training, engine: Engine, times: Floats) -> Outcome:
    """As if this engine had asked for it, so that its own lasting alerts end as learned."""
    alerts = engine.overview.open_alerts()
    so_far = times[: times.searchsorted(engine.now, "right")]
    learned = {a.id: [cause.key for cause in outlasting(a, so_far, training.covered)] for a in alerts}
    return Outcome("accepted", "", training.model, training.covered, learned, training.habits)


def _scaled(settings: Settings, asset: str, factor: float) -> Settings:
    own = settings.of(asset).model_copy(update={"sensitivity": min(factor * settings.sensitivity(asset), 1000)})
    return settings.model_copy(update={"assets": {"*": own}})
