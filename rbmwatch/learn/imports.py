"""Taking in an asset's history and models, from a file or from another instance."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rbmwatch.alerts.book import AlertBook
from rbmwatch.commands import Parcel
from rbmwatch.detect import Model
from rbmwatch.learn.lifecycle import Lifecycle
from rbmwatch.rows import LATE, OPEN, History
from rbmwatch.store import Store
from rbmwatch.store.readings import unpack
from rbmwatch.stream.fleet import Asset, Fleet


class Imports:
    """Owns the readings that parcels have brought, until they are collected."""

    def __init__(self, fleet: Fleet, book: AlertBook, lifecycle: Lifecycle, store: Store) -> None:
        self._fleet = fleet
        self._book = book
        self._lifecycle = lifecycle
        self._store = store
        self._histories: list[tuple[int, History]] = []

    def collect(self) -> list[tuple[int, History]]:
        histories, self._histories = self._histories, []
        return histories

    def adopt(self, asset: Asset, parcel: Parcel) -> str:
        """Add a parcel to an asset, which may have history and models of its own already."""
        given, record = parcel.record, asset.record
        models = {stored.version: Model.from_bytes(data) for stored, data in parcel.models}
        pages = [unpack(page) for page in parcel.history]
        columns = self._fleet.admit(asset, given.sensors)
        sifted = [self._unknown(asset, _arranged(page, columns, len(asset.columns))) for page in pages]
        pages = [page for page, _ in sifted]
        count = sum(len(page.times) for page in pages)
        marks = [mark for mark in given.marks if mark not in record.marks]
        if pages and record.model_version and not (count or marks):
            return f"{asset.name} has these readings already; nothing has changed"
        self._histories += [(record.id, page) for page in pages if len(page.times)]
        added = [page._replace(values=page.values[:, :0]).take(new) for page, new in sifted]
        self._fleet.count_in(asset, History.join(added))
        maintenance = [period for period in given.maintenance if period not in record.maintenance]
        self._fleet.update(asset, maintenance=maintenance + record.maintenance, marks=record.marks + marks)
        shift = record.last_version if given.model_version in models else 0
        for alert in parcel.alerts:
            self._book.adopt(asset, replace(alert, model_version=alert.model_version and alert.model_version + shift))
        if given.model_version not in models:
            return f"{asset.name} took {count} readings"
        self._add_models(asset, parcel, models[given.model_version], shift)
        return f"{asset.name} took {count} readings and model {asset.record.model_version}"

    def _add_models(self, asset: Asset, parcel: Parcel, at_work: Model, shift: int) -> None:
        """They are numbered on from the asset's own."""
        given = parcel.record
        for stored, _ in parcel.models:
            if stored.version == given.model_version:
                reference = (given.reference_version or stored.version) + shift
                as_it_stood = replace(stored, covered=given.covered, habits=given.habits, reference_version=reference)
                self._lifecycle.switch(asset, replace(as_it_stood, version=stored.version + shift), at_work)
        for stored, data in parcel.models:
            earlier = stored.reference_version and stored.reference_version + shift
            self._lifecycle.add(asset, replace(stored, version=stored.version + shift, reference_version=earlier), data)
        self._fleet.update(asset, last_training=given.last_training)

    def _unknown(self, asset: Asset, page: History) -> tuple[History, NDArray[np.bool_]]:
        """Without the readings of which the store has every value, and which of the rest have a new time."""
        if not len(page.times):
            return page, np.zeros(0, bool)
        end = math.nextafter(page.times.max(), math.inf)
        stored = History.join(
            [self._store.readings.between(asset.record.id, page.times.min(), end)], len(asset.columns)
        )
        if not len(stored.times):
            return page, np.ones(len(page.times), bool)
        times, firsts = np.unique(stored.times, return_index=True)
        present = np.logical_or.reduceat(np.isfinite(stored.values), firsts)
        at = times.searchsorted(page.times).clip(max=len(times) - 1)
        new = times[at] != page.times
        unknown = new | (np.isfinite(page.values) & ~present[at]).any(axis=1)
        return page.take(unknown), new[unknown]


def _arranged(history: History, columns: Sequence[int], width: int) -> History:
    values = np.full((len(history.times), width), np.nan)
    values[:, columns[: history.values.shape[1]]] = history.values
    return history._replace(values=values, flags=history.flags & ~np.uint16(OPEN) | LATE)
