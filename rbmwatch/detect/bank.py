"""The models of many assets with their running state, scored by one kernel call a batch."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbmwatch import snapshots
from rbmwatch.arena import Arena, grown
from rbmwatch.detect.charts import CONTROL, COUNT
from rbmwatch.detect.hysteresis import EXCURSION, FIRING, QUIET, RECOVERED, STOPPED
from rbmwatch.detect.inputs import CELL, PAST, PROFILE
from rbmwatch.detect.model import Model
from rbmwatch.detect.residuals import Workspace, network
from rbmwatch.detect.scoring import SLOT, Batch, Output, SensorRows, score_batch
from rbmwatch.errors import ModelError
from rbmwatch.rbm.units import F32, F64, Flags, Ints
from rbmwatch.terms import Chart

_STATE = np.dtype([("pasts", PAST), ("controls", CONTROL), ("excursions", EXCURSION)])
_WHOLE = -2  # the column of the whole reading's row
_REPORTS = 64  # at one call of the kernel
_NO_PEAKS = np.zeros((0, 0, COUNT), np.float32)
_ENDINGS: dict[int, Literal["recovered", "stopped"]] = {RECOVERED: "recovered", STOPPED: "stopped"}


class Excursion(NamedTuple):
    """The news of a sensor, or of the whole reading, that is or was over a threshold."""

    row: int  # in the batch
    time: float
    whole: bool
    sensor: int  # in the model; for the whole reading, the one that is furthest off
    chart: Chart
    onset: float
    pace: float  # seconds between readings
    score: float
    peak: float
    miss: float  # the figure less the usual one, at its peak
    size: float  # its score over the last hours
    trust: float  # how usual the other sensors have been meanwhile
    observed: float
    expected: float
    figure: float  # what the chart measures, in real units
    usual: float
    ending: Literal["recovered", "stopped"] | None

    @classmethod
    def of(cls, record: Any) -> "Excursion":
        own = dict(zip(EXCURSION.names or (), record.item(), strict=True))
        own |= {
            "whole": own["column"] == _WHOLE,
            "sensor": own["blamed"],
            "chart": Chart(own["chart"]),
            "ending": _ENDINGS.get(own["phase"]),
        }
        return cls(*(own[name] for name in cls._fields))


class Scores(NamedTuple):
    """The first four have an entry for each row. The next are aligned with `values`, and NaN where not judged."""

    score: F64
    firing: Flags
    free_energy: F64
    reconstruction_error: F64
    observed: F64
    expected: F64
    share: F64
    reports: NDArray[Any]  # for `Excursion.of`


class Bank:
    """Owns each asset's recent past, charts and excursions."""

    def __init__(self) -> None:
        self._table = np.zeros(0, SLOT)
        self._floats = Arena(np.float32)
        self._profiles = Arena(PROFILE)
        self._rows = SensorRows(self._profiles.data, np.zeros(0, PAST), np.zeros(0, CONTROL), np.zeros(0, EXCURSION))
        self._work = Workspace.of(0, 0)
        self._cells = np.zeros(0, CELL)

    def load(
        self,
        slot: int,
        model: Model,
        columns: Sequence[int] | Ints,
        *,
        sensitivity: float = 1.0,
        state: bytes | None = None,
    ) -> None:
        """Put a model to work. `columns[i]` is the place of `model.sensors[i]` in the asset's rows, or -1.

        `state` is what `state` returned, under this model or another. Sensors that it lacks get a cold start.
        """
        sensors, net = len(model.sensors), network(model.machine, model.clock)
        if not (math.isfinite(sensitivity) and 0 < sensitivity <= 1000):
            raise ModelError(f"sensitivity must be above 0 and at most 1000, not {sensitivity}")
        if slot < 0 or len(columns) != sensors:
            raise ValueError(f"cannot load slot {slot} with {len(columns)} columns for {sensors} sensors")
        self.unload(slot)
        at = self._profiles.allocate(sensors + 1)
        weights = self._floats.allocate(len(net.weights) + len(net.covariance))
        covariance = weights + len(net.weights)
        self._floats.data[weights:covariance] = net.weights
        self._floats.data[covariance : covariance + len(net.covariance)] = net.covariance
        self._table = grown(self._table, slot + 1)
        self._table[slot] = (*net.shape, net.clock, sensors, at, weights, covariance, *model.usual)
        self._rows = SensorRows(self._profiles.data, *(grown(part, at + sensors + 1) for part in self._rows[1:]))
        self._cells = grown(self._cells, sensors + 1)
        if net.shape.width > len(self._work.visible) or net.shape.scratch() > len(self._work.floats):
            width, floats = len(self._work.visible), len(self._work.floats)
            self._work = Workspace.of(max(net.shape.width, width), max(net.shape.scratch(), floats))

        rows = self._own(slot)
        rows.profiles[:-1] = model.profiles
        running = _resumed(state, [*columns, _WHOLE], [*(kind.quantity for kind in model.kinds.values()), 0])
        rows.pasts[:], rows.controls[:], rows.excursions[:] = (running[name] for name in SensorRows._fields[1:])
        rows.controls["threshold"] = model.thresholds / sensitivity

    def unload(self, slot: int) -> None:
        if self._holds(slot):
            self._profiles.release(int(self._table["rows"][slot]))
            self._floats.release(int(self._table["floats"][slot]))
            self._table["sensors"][slot] = 0

    def state(self, slot: int) -> bytes | None:
        """The asset's recent past, charts and excursions, for `load`."""
        if not self._holds(slot):
            return None
        rows = self._own(slot)
        running = np.zeros(len(rows.pasts), _STATE)
        running["pasts"], running["controls"], running["excursions"] = rows[1:]
        return snapshots.encode(rows=running)

    def excursions(self, slot: int) -> list[Excursion]:
        """Those that are firing."""
        records = self._own(slot).excursions if self._holds(slot) else np.zeros(0, EXCURSION)
        return [Excursion.of(record) for record in records[(records["phase"] == FIRING) & (records["peak"] > 0)]]

    def set_firing(self, slot: int, charts: Mapping[int, Chart], time: float) -> None:
        """Make just these rows fire, by their place in the model; -1 is the whole reading. Others start anew."""
        rows = self._own(slot)
        wanted = np.zeros(len(rows.excursions), bool)
        wanted[list(charts)] = True
        firing = rows.excursions["phase"] == FIRING
        for row in np.flatnonzero(firing & ~wanted).tolist():
            rows.excursions["phase"][row] = QUIET
            for field in ("ewma", "step", "still", "codes"):
                rows.controls[field][row] = 0
        for row, chart in charts.items():
            if not firing[row]:
                excursion = rows.excursions[row]
                excursion["phase"], excursion["chart"], excursion["score"] = FIRING, chart, 1
                excursion["time"] = excursion["failed"] = excursion["onset"] = time
                # Its charts are empty, so they are given the time to fill.
                excursion["failures"], excursion["peak"], excursion["calm"] = 0, 0, -24
                rows.controls["still"][row] = rows.controls["threshold"][row, Chart.FROZEN] * (chart == Chart.FROZEN)

    def score(
        self, slots: NDArray[np.int32], times: F64, starts: Ints, values: F64, flags: NDArray[np.uint16] | None = None
    ) -> Scores:
        """Row i, of asset `slots[i]`, is `values[starts[i]:starts[i + 1]]`.

        A slot without a model scores NaN. So do rows that `flags` mark as late, unfinished or of a machine that is off.
        """
        flags = np.zeros(len(slots), np.uint16) if flags is None else flags.copy()
        return self._run(Batch(slots, times, starts, values, flags), _NO_PEAKS)

    def score_table(self, times: F64, values: F64, flags: NDArray[np.uint16] | None = None) -> Scores:
        """The rows of the one asset in slot 0. What is aligned with `values` gets their shape."""
        scores = self._run(_table(times, values, np.zeros(len(times)) if flags is None else flags), _NO_PEAKS)
        observed, expected, share = (
            part.reshape(values.shape) for part in (scores.observed, scores.expected, scores.share)
        )
        return scores._replace(observed=observed, expected=expected, share=share)

    def peaks(self, times: F64, values: F64, bins: Ints, count: int) -> F32:
        """The highest that each chart of slot 0 goes in each bin of rows, with nothing firing; NaN where it is idle."""
        peaks = np.full((count, self._table["sensors"][0] + 1, COUNT), np.nan, np.float32)
        self._run(_table(times, values, bins), peaks)
        return peaks

    def _run(self, batch: Batch, peaks: F32) -> Scores:
        count = len(batch.slots)
        if not len(batch.times) == len(batch.flags) == len(batch.starts) - 1 == count:
            raise ValueError(f"{count} slots need as many times and flags, and one more start")
        reports = np.empty(len(self._cells) + _REPORTS, EXCURSION)
        per_reading, per_value = np.full((3, count), np.nan), np.full((3, len(batch.values)), np.nan)
        out = Output(per_reading, np.zeros(count, np.bool_), per_value, reports)
        made: list[NDArray[Any]] = []
        done = 0
        while not made or done < count:
            done, used = score_batch(
                self._table, self._floats.data, self._rows, self._work, self._cells, batch, out, peaks, done
            )
            made.append(reports[:used].copy())
        score, energy, error = per_reading
        observed, expected, share = per_value
        return Scores(
            score,
            out.firing,
            energy,
            error,
            observed,
            expected,
            share,
            made[0] if len(made) == 1 else np.concatenate(made),
        )

    def _holds(self, slot: int) -> bool:
        return 0 <= slot < len(self._table) and bool(self._table["sensors"][slot])

    def _own(self, slot: int) -> SensorRows:
        first = int(self._table["rows"][slot])
        own = slice(first, first + int(self._table["sensors"][slot]) + 1)
        return SensorRows(*(part[own] for part in self._rows))


def _table(times: F64, values: F64, flags: NDArray[Any]) -> Batch:
    """Copies, so that the kernel is compiled for one kind of array."""
    starts = np.arange(len(times) + 1) * values.shape[1]
    flat = np.array(values, np.float64, order="C").ravel()
    return Batch(np.zeros(len(times), np.int32), np.array(times, np.float64), starts, flat, flags.astype(np.uint16))


def _resumed(state: bytes | None, columns: list[int], quantities: list[int]) -> NDArray[Any]:
    """The running state of each row: what was saved of the same quantity in the same column, or else a cold one."""
    running = np.zeros(len(columns), _STATE)
    running["pasts"]["time"], running["pasts"]["kind"] = -np.inf, quantities
    running["excursions"]["column"] = columns
    if state:
        saved = snapshots.decode(state)["rows"]
        keys = zip(saved["excursions"]["column"].tolist(), saved["pasts"]["kind"].tolist(), strict=True)
        places = {key: place for place, key in enumerate(keys)}
        found = np.array([places.get(key, -1) for key in zip(columns, quantities, strict=True)])
        resumed = running[found >= 0]
        snapshots.assign(resumed, saved[found[found >= 0]])
        running[found >= 0] = resumed
    blamed = running["excursions"]["blamed"]
    blamed[:] = [*range(len(columns) - 1), min(blamed[-1], len(columns) - 2)]
    return running
