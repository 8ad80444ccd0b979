"""Reading what one training needs from the store."""

import math
from functools import partial

from rbmwatch.clock import DAY
from rbmwatch.detect import Model
from rbmwatch.detect.tuning import MEMORY
from rbmwatch.learn.jobs import Job, Outcome
from rbmwatch.learn.periods import teachable
from rbmwatch.learn.training import Material, retrain
from rbmwatch.store import Store

_MOST_ROWS, _MOST_VALUES = 60_000, 3_000_000
_TEACHING_ROWS = 2048  # of each accepted period


def load_model(store: Store, asset: int, version: int | None) -> Model | None:
    data = store.model(asset, version)
    return Model.from_bytes(data) if data else None


def run_job(store: Store, job: Job) -> Outcome:
    key, most = job.record.id, min(_MOST_ROWS, _MOST_VALUES // max(len(job.record.sensors), 1))
    alerts, current = store.alerts(key), load_model(store, key, job.record.model_version)
    # The readings that the model has not seen give its peaks, and the recent ones weigh most.
    dense = [(current.last - DAY, math.inf, 2 * most), (current.last - MEMORY, math.inf, most // 2)] if current else []
    dense += [(start, end, _TEACHING_ROWS) for start, end in teachable(alerts, job.record.marks)]
    history = store.readings.recent(key, job.training.window, 4 * job.training.min_readings, most, dense)
    if (history.times[-1:] > job.until).any():
        history = history.take(history.times <= job.until)
    return retrain(job, Material(history, alerts, current, partial(load_model, store, key)))
