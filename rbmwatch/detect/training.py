"""From a history of readings to a model with thresholds: afresh, or as an update of the model at work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rbmwatch.clock import DAY
from rbmwatch.detect import thresholds, tuning
from rbmwatch.detect.bank import Bank
from rbmwatch.detect.charts import COUNT, LEAD, NO_THRESHOLD
from rbmwatch.detect.history import Label, Period, draw_rows, masked, stretches, trusted_rows
from rbmwatch.detect.inputs import RECENT, observed
from rbmwatch.detect.model import MOST_SENSORS, MOST_UNITS, Model, Peaks, is_sound
from rbmwatch.detect.residuals import measure
from rbmwatch.detect.sensors import Survey, applying, outside, survey
from rbmwatch.detect.visible import StandIn, Units, blurred, impute, visible
from rbmwatch.errors import ModelError
from rbmwatch.jit import Function
from rbmwatch.rbm.denoising import BATCH
from rbmwatch.rbm.fitting import Fit, Recipe, can_resume, completed, fit
from rbmwatch.rbm.machine import KINDS
from rbmwatch.rbm.units import F32, F64, Flags, Ints
from rbmwatch.rows import ages, spans
from rbmwatch.terms import SensorKind

LEAST_ROWS = 50
MOST_ROWS, MOST_CELLS = 200_000, 6_000_000
HIDDEN_UNITS = 64
UPDATE_STEPS = 24
_MOST_STEPS, _MOST_DRAWN = 1000, 16_384
_MOST_REPEATS = 8  # of a row among those drawn; the steps go round them again
_MOST_PASSES = 3
_MEASURED_ROWS = 512
_MOST_TRUSTED = 4000  # rows that are checked against the thresholds

# BLAS rounds differently on several threads, and training magnifies that into another model.
_on_one_thread: Callable[[Function], Function] = threadpool_limits.wrap(limits=1, user_api="blas")


class _Options(NamedTuple):
    kind: str
    hidden: int
    kinds: Mapping[str, SensorKind]
    stand_ins: Sequence[StandIn]
    progress: Callable[[float], None]


@_on_one_thread
def train(
    times: F64,
    values: F64,
    sensors: Sequence[str],
    *,
    kind: str = "rbm",
    hidden_units: int | None = None,
    seed: int = 0,
    kinds: Mapping[str, SensorKind] | None = None,
    periods: Sequence[Period] = (),
    previous: Model | None = None,
    stand_ins: Sequence[StandIn] = (),
    progress: Callable[[float], None] | None = None,
) -> Model:
    """Learn what is normal from `values`, rows by sensors with NaN for missing, taken at `times` in epoch seconds.

    `kinds` overrides what sensors are taken for. `periods` label the history, whose times must then ascend.
    `previous` is the model at work: it is updated, and fills in the masked sensors that have no other stand-in.
    """
    times, values = np.asarray(times, np.float64), np.asarray(values, np.float64)
    _check(times, values, sensors, kind, hidden_units)
    hidden = HIDDEN_UNITS if hidden_units is None else hidden_units
    stand_ins = [*stand_ins, StandIn(previous, previous.sensors)] if previous else ()
    options = _Options(kind, hidden, kinds or {}, stand_ins, progress or (lambda _: None))
    if previous and len(previous.peaks.ends):
        rng = np.random.default_rng([seed, len(times)])
        return _Training(times, values, sensors, periods, options, previous, rng).update(previous)

    rows = np.flatnonzero(np.isfinite(times) & np.isfinite(values).any(axis=1))
    notes = [f"Left out {len(times) - len(rows):,} rows without a time or a value."] * (len(rows) < len(times))
    _enough(len(rows))
    first, last, given = float(times[rows].min()), float(times[rows].max()), len(rows)
    rows = rows[stretches(given, min(MOST_ROWS, MOST_CELLS // len(sensors))) | trusted_rows(times[rows], periods)]
    if len(rows) < given:
        notes.append(f"Took {len(rows):,} of {given:,} readings, in stretches spread over the history.")
    times, values, rng = times[rows], values[rows], np.random.default_rng(seed)
    faults = np.zeros(len(times), bool)
    for attempt in range(_MOST_PASSES):
        model, gross, abrupt = _Training(times, values, sensors, periods, options, previous, rng).forward()
        # A fault that lasts is learned as it goes on, and shows its next part only when the first is left out.
        seeds = np.roll(faults, 1) if attempt else abrupt
        more = [
            slice(*span)
            for span in spans(gross | faults)
            if seeds[slice(*span)].any() and not faults[slice(*span)].all()
        ]
        if not more or attempt == _MOST_PASSES - 1:
            break
        for span in more:
            faults[span], values[span] = True, np.nan
    if faults.any():
        notes.append(f"Left out {faults.sum():,} readings around what looks like a fault.")
    found = tuple((float(times[start]), float(times[end - 1])) for start, end in spans(faults))
    options.progress(1.0)
    return replace(model, notes=(*model.notes, *notes), first=first, last=last, faults=found)


def _check(times: F64, values: F64, names: Sequence[str], kind: str, hidden: int | None) -> None:
    if values.shape != (len(times), len(names)):
        raise ModelError(f"{len(times)} times and {len(names)} sensors do not match values of shape {values.shape}")
    if not 0 < len(names) <= MOST_SENSORS:
        raise ModelError(f"a model takes 1 to {MOST_SENSORS} sensors, not {len(names)}")
    if len(set(names)) < len(names):
        raise ModelError(f"two sensors are named {max(names, key=names.count)!r}: rename one")
    if kind not in KINDS:
        raise ModelError(f"there is no model kind {kind!r}: choose {', '.join(KINDS)}")
    least = int(kind != "rbm")
    if hidden is not None and not least <= hidden <= MOST_UNITS:
        raise ModelError(f"hidden_units must be from {least} to {MOST_UNITS} for kind {kind!r}, not {hidden}")


def _enough(rows: int) -> None:
    if rows < LEAST_ROWS:
        raise ModelError(f"{rows} readings are too few to learn from: at least {LEAST_ROWS} are needed")


class _Training:
    """Owns one history, surveyed and masked, while machines are fitted to it and checked on it."""

    def __init__(
        self,
        times: F64,
        values: F64,
        names: Sequence[str],
        periods: Sequence[Period],
        options: _Options,
        previous: Model | None,
        rng: np.random.Generator,
    ) -> None:
        self.times = times
        self.options = options
        self.rng = rng
        self.span = float(ages(times)[0])
        periods = [*periods, *(Period(*fault, Label.FAULT) for fault in (previous.faults if previous else ()))]
        self.trusted = trusted_rows(times, periods)
        if previous and self._still_describes(previous, values, names):
            self.survey = Survey(previous.sensors, previous.profiles, previous.states, previous.left_out)
            self.surveyed = previous.surveyed
        else:
            self.survey, self.surveyed = (
                survey(times, values, names, periods, options.kinds, previous),
                float(times[-1]),
            )
        sensors, profiles, _, left_out = self.survey
        if not sensors:
            name, reason = next(iter(left_out.items()))
            raise ModelError(f"no sensor can be learned from; {name}, for one, is left out because {reason}")
        periods = applying(periods, dict(zip(sensors, map(SensorKind, profiles["kind"]), strict=True)))
        self.values = masked(times, _columns(values, names, sensors), sensors, periods)
        self.usable = np.isfinite(self.values) @ np.ones(len(sensors), bool)
        _enough(int(self.usable.sum()))
        # Rows with wild values get no extra weight, or what is drawn in their place would blur the sensor.
        self.stressed = self.trusted.copy()
        rows = np.flatnonzero(self.trusted)
        wild = np.isnan(observed(times, self.values, profiles, rows, slack=0.5)[0]) & np.isfinite(self.values[rows])
        self.stressed[rows] = ~wild.any(axis=1)

    def update(self, previous: Model) -> Model:
        """One more step for the machine, and the previous model's peaks on the readings that have come since."""
        model = self._fit(len(self.times), UPDATE_STEPS, previous)
        places = {(name, kind.quantity): i for i, (name, kind) in enumerate(previous.kinds.items())}
        keys = [(name, kind.quantity) for name, kind in model.kinds.items()]
        # For each row of charts, the whole reading's last: whether the previous model had it, and where.
        had = np.array([*(key in places for key in keys), True])[:, None]
        was = [*(places.get(key, 0) for key in keys), len(places)]
        older, newer = previous.peaks, self._fresh_peaks(previous)
        peaks = thresholds.merged(older, newer, self.span) if len(newer.ends) else older
        model = self._finished(model, Peaks(peaks.ends, np.where(had, peaks.values[:, was], np.nan)))
        # A chart that has been masked for as long as peaks are kept goes on as it was.
        idle = had & (model.thresholds >= NO_THRESHOLD)
        return replace(
            model, thresholds=np.where(idle, previous.thresholds[was], model.thresholds), faults=previous.faults
        )

    def forward(self) -> tuple[Model, Flags, Flags]:
        """Score forward through the history, each part by a machine that knows only what came before it.

        Also returns the rows of the parts that were grossly off, and of those that became so abruptly.
        """
        rows = np.flatnonzero(self.usable)
        count = max(thresholds.LEAST_BINS, int(self.span / DAY))
        edges = np.r_[rows[np.arange(count) * len(rows) // count], len(self.times)]
        edges = edges[-thresholds.bins_to_keep(self.span) - 1 :]
        width = 2 * len(self.survey.sensors)
        # A short history has less to teach, and a wide one makes each step dear.
        steps = min(
            max(len(rows) // 4, 120), _MOST_STEPS, max(30_000_000 // (width * (width + self.options.hidden)), 48)
        )
        cuts = np.linspace(0, len(edges) - 1, min(max(len(rows) // 500, 3), 12) + 1).round().astype(int)
        model, parts = None, []
        for first, end in pairwise(cuts):
            model = self._fit(edges[first], max(steps // 8, UPDATE_STEPS) if model else steps, model)
            bins = edges[first : end + 1].searchsorted(np.arange(edges[first], edges[end]), "right") - 1
            parts.append(self._peaks(model, edges[first], bins, tamed=True, count=end - first))
            self.options.progress(end / len(edges) / 2)
        values = np.concatenate(parts)
        gross, abrupt = thresholds.outlying_bins(values, self.survey.profiles["lively"] > 0) & ~np.logical_or.reduceat(
            self.trusted, edges[:-1]
        )
        values[gross if abrupt.any() else abrupt] = np.nan
        marks = np.zeros((2, len(self.times)), bool)
        marks[:, edges[0] :] = np.repeat([gross, abrupt], np.diff(edges), axis=1)
        model = self._fit(len(self.times), max(steps // 2, UPDATE_STEPS), model)
        return self._finished(model, Peaks(self.times[edges[1:] - 1], values)), marks[0], marks[1]

    def _still_describes(self, previous: Model, values: F64, names: Sequence[str]) -> bool:
        """Whether the previous survey will do. It is most of the cost of an update."""
        if {*previous.sensors, *previous.left_out} != set(names):
            return False
        taken_for = previous.kinds
        if any(taken_for.get(name, kind) is not kind for name, kind in self.options.kinds.items()):
            return False
        if not 0 <= self.times[-1] - previous.surveyed < min(self.span / 8, tuning.MEMORY):
            return False
        rows = np.flatnonzero((self.times > previous.last) | self.trusted)
        seen = observed(self.times, _columns(values, names, previous.sensors), previous.profiles, rows)[0]
        return not outside(seen, previous.profiles, 0.25).any()

    def _fit(self, end: int, steps: int, start_from: Model | None) -> Model:
        """A model, as yet without thresholds, of the rows before `end`."""
        sensors, profiles, states, left_out = self.survey
        units = Units.chosen(len(sensors), self.span)
        width, distinct = len(sensors) * (1 + units.changes) + units.clock, int(np.count_nonzero(self.usable[:end]))
        resumed = None
        if start_from and start_from.sensors == sensors:
            resumed = Fit(start_from.machine, start_from.unwhitening, start_from.curve)
        if not (resumed and can_resume(resumed, self.options.kind, width, self.options.hidden)):
            resumed, steps = None, max(steps, min(10 * UPDATE_STEPS, 3_000_000 // width**2))
        rows = self._visible(
            end, min(steps * BATCH, _MOST_DRAWN, _MOST_REPEATS * max(distinct, BATCH)), units, distinct
        )
        # Offsets hinder the finding of modes, both a new machine's and one that is known to be normal.
        offsets = resumed is not None and not self.stressed.any()
        result = fit(rows, Recipe(self.options.kind, self.options.hidden, steps, distinct, offsets), self.rng, resumed)
        if not is_sound(result.machine):
            raise ModelError("the training did not converge; look for absurd values with `rbmwatch inspect`")
        profiles = profiles.copy()
        usual = measure(result.machine, units.clock, profiles, rows[:_MEASURED_ROWS])
        optimism = 1 + tuning.OPTIMISM * width / distinct
        profiles["usual_residual"] *= optimism
        profiles["usual_innovation"] *= optimism
        profiles["usual_others"] *= optimism**2
        usual = usual[0] + usual[1] * (optimism**2 - 1) / 2, usual[1] * optimism**2
        return Model(
            sensors=sensors,
            left_out=left_out,
            notes=(f"Learned from {distinct:,} readings of {len(sensors)} sensors.",),
            rows=distinct,
            first=float(self.times[0]),
            last=float(self.times[end - 1]),
            curve=result.curve,
            states=states,
            faults=(),
            surveyed=self.surveyed,
            machine=result.machine,
            clock=units.clock,
            unwhitening=result.unwhitening,
            usual=usual,
            profiles=profiles,
            thresholds=np.full((len(sensors) + 1, COUNT), NO_THRESHOLD, np.float32),
            peaks=Peaks(np.zeros(0), np.zeros((0, len(sensors) + 1, COUNT), np.float32)),
        )

    def _visible(self, end: int, count: int, units: Units, distinct: int) -> F32:
        """So many complete and shuffled training rows."""
        sensors, profiles, _, _ = self.survey
        drawn = draw_rows(self.times[:end], self.usable[:end], self.stressed[:end], count, self.rng)
        rows, repeats = np.unique(drawn, return_inverse=True)
        values, changes, _ = observed(self.times, self.values, profiles, rows, slack=0.5)
        for stand_in in self.options.stand_ins:
            impute(self.times[rows], values, changes, sensors, profiles, stand_in, self.rng)
        order = self.rng.permutation(repeats)
        times = blurred(self.times[rows[order]], self.stressed[rows[order]], self.rng)
        result = visible(times, values[order], changes[order], profiles, units)
        return completed(result, distinct, self.rng)

    def _peaks(self, model: Model, start: int, bins: Ints, *, tamed: bool, count: int) -> F32:
        """The peaks of the rows from `start` on, in `count` bins. The charts first build up on the day before."""
        lead = min(max(start - int(self.times.searchsorted(self.times[start] - LEAD)), 64), 1500, start)
        rows = slice(start - lead, start + len(bins))
        return self._scored(model, rows, np.r_[np.full(lead, count), bins], tamed, count)

    def _scored(self, model: Model, rows: slice | Ints, bins: Ints, tamed: bool, count: int) -> F32:
        times, values = self.times[rows], self.values[rows]
        if tamed:  # lone wild values stay, since the charts will meet their like
            wild = outside(observed(times, values, self.survey.profiles)[0], self.survey.profiles, 0.5)
            values = np.where(wild & (np.roll(wild, 1, axis=0) | np.roll(wild, -1, axis=0)), np.nan, values)
        bank, places = Bank(), {name: i for i, name in enumerate(self.survey.sensors)}
        bank.load(0, model, [places.get(name, -1) for name in model.sensors])
        return bank.peaks(times, values, bins, count + 1)[:count]

    def _fresh_peaks(self, previous: Model) -> Peaks:
        """None is above the threshold that it met: one odd day must not raise that beyond all measure."""
        start = int(self.times.searchsorted(previous.last, "right"))
        if start == len(self.times):
            return Peaks(previous.peaks.ends[:0], previous.peaks.values[:0])
        turns = np.diff(
            self.times[start:] // thresholds.bin_width(self.span),
            prepend=self.times[start] // thresholds.bin_width(self.span),
        )
        bins = (turns != 0).cumsum()
        ends = self.times[start:][np.r_[np.flatnonzero(turns), len(bins)] - 1]
        values = np.minimum(self._peaks(previous, start, bins, tamed=False, count=len(ends)), previous.thresholds)
        return Peaks(ends, values)

    def _finished(self, model: Model, peaks: Peaks) -> Model:
        trusted, normal = np.flatnonzero(self.trusted), None
        if len(trusted):
            # With the readings before each period, so that its first step shows.
            starts = spans(self.trusted)[:, :1]
            trusted = np.union1d(trusted, (starts - np.arange(2 * RECENT)).clip(0))
            trusted = trusted[stretches(len(trusted), _MOST_TRUSTED)]
            normal = self._scored(model, trusted, np.zeros(len(trusted), np.int64), True, 1)[0]
        values = peaks.values.clip(max=6e4)  # they are stored as float16
        return replace(
            model,
            peaks=Peaks(peaks.ends, values),
            thresholds=thresholds.thresholds(values, self.span, model.profiles["lively"] > 0, normal),
        )


def _columns(values: F64, names: Sequence[str], wanted: Sequence[str]) -> F64:
    places = {name: i for i, name in enumerate(names)}
    return np.ascontiguousarray(values if list(names) == list(wanted) else values[:, [places[name] for name in wanted]])
