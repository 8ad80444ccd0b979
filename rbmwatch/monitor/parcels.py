"""Taking in an asset's history and models, from a file or from another instance."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from rbmwatch.commands import Parcel
from rbmwatch.detect import Model
from rbmwatch.monitor.monitor import Monitor
from rbmwatch.rows import BACKLOG, LATE, OFF, OPEN, History, ages
from rbmwatch.store.readings import unpack


def adopt(monitor: Monitor, parcel: Parcel) -> str:
    """Add a parcel to the asset of its name, which may have history and models of its own already."""
    engine, fleet, store, given = monitor.engine, monitor.fleet, monitor.store, parcel.record
    models = {record.version: Model.from_bytes(data) for record, data in parcel.models}
    pages = [unpack(page) for page in parcel.history]
    asset = fleet.assets.get(given.name) or engine.create(given.name)
    record, columns = asset.record, fleet.admit(asset, given.sensors)

    def arranged(history: History) -> History:
        values = np.full((len(history.times), len(record.sensors)), np.nan)
        values[:, columns[: history.values.shape[1]]] = history.values
        return history._replace(values=values, flags=history.flags & ~np.uint16(OPEN) | LATE)

    for page in pages:
        monitor.later(partial(store.readings.add, record.id, arranged(page)))
    history = History.join([page._replace(values=page.values[:, :0]) for page in pages])
    track = fleet.track(asset)
    track["readings"] += len(history.times)
    track["usable"] += np.count_nonzero((history.flags & (OFF | BACKLOG)) == 0)
    # The two histories may overlap, so their ages do not add up.
    track["age"] = max(track["age"], ages(history.times[(history.flags & OFF) == 0]).max(initial=0.0))
    if not track["gaps"] and len(history.times) > 1:  # until it is heard, its rhythm is that of its history
        track["longest"] = track["second"] = np.quantile(np.diff(history.times), 0.99)
    track["latest"] = track["latest"] or history.times.max(initial=0.0)
    record.maintenance = given.maintenance + record.maintenance
    shift = record.last_version if given.model_version in models else 0
    for alert in parcel.alerts:
        engine.book.adopt(asset, replace(alert, model_version=alert.model_version and alert.model_version + shift))
    if given.model_version in models:
        record.last_version += max(models)
        record.model_version = given.model_version + shift
        record.reference_version = (given.reference_version or given.model_version) + shift
        record.covered, record.habits, record.last_training = given.covered, given.habits, given.last_training
        for model, data in parcel.models:
            reference = model.reference_version and model.reference_version + shift
            renumbered = replace(model, version=model.version + shift, reference_version=reference)
            monitor.later(partial(store.save_model, record, renumbered, data, fleet.settings.state.keep_models))
        engine.lifecycle.load(asset, models[given.model_version], engine.bank.state(asset.slot))
        engine.lifecycle.rest(asset)
    fleet.changed.add(asset)
    return f"{record.name} took {len(history.times)} readings" + (
        f" and model {record.model_version}" if models else ""
    )
