"""Thresholds, from how high each chart has gone on readings that the model at work had not seen."""

import numpy as np

from rbmwatch.clock import DAY
from rbmwatch.detect import tuning
from rbmwatch.detect.charts import NO_THRESHOLD
from rbmwatch.detect.model import Peaks
from rbmwatch.rbm.units import F32, Flags
from rbmwatch.rows import spans
from rbmwatch.terms import Chart

LEAST_BINS = 16  # a history shorter than so many days is cut into shorter bins
_LEVELS, _WHOLE = [Chart.SHIFT, Chart.CREEP], [Chart.ERROR, Chart.ENERGY]
_WHITE_TO_WANDERING = (0.37, 0.67)
_LEAST_PEAK = 0.3  # usual residuals; a sensor that barely moves does not wander
_IDLE_NOISE = 0.5
_HEADROOM = 1.6  # over what is known to be normal


def bin_width(span: float) -> float:
    return min(max(span / LEAST_BINS, 1e-3), DAY)


def bins_to_keep(span: float) -> int:
    """The newest three quarters. Earlier peaks tell of models that knew far less."""
    return (
        min(round(0.75 * span / bin_width(span)), tuning.PEAK_DAYS) if span > LEAST_BINS * DAY else LEAST_BINS * 3 // 4
    )


def merged(older: Peaks, newer: Peaks, span: float) -> Peaks:
    """Both, in bins as wide as a history of this span has."""
    ends, values = np.concatenate([older.ends, newer.ends]), np.concatenate([older.values, newer.values])
    order = np.argsort(ends, kind="stable")
    ends, values = ends[order], values[order]
    firsts = np.flatnonzero(np.diff(ends // bin_width(span), prepend=-np.inf))
    lasts = np.r_[firsts[1:], len(ends)] - 1
    peaks = values[lasts]
    for k in np.flatnonzero(lasts > firsts):
        peaks[k] = np.fmax.reduce(values[firsts[k] : lasts[k] + 1])
    return Peaks(ends[lasts][-bins_to_keep(span) :], peaks[-bins_to_keep(span) :])


def thresholds(peaks: F32, span: float, lively: Flags, normal: F32 | None = None) -> F32:
    """`normal` has the peaks of periods that must stay under the thresholds. A chart without peaks gets none."""
    bins = np.isfinite(peaks).sum(axis=0)
    days = np.maximum(bins * max(bin_width(span), span / len(peaks) if span < 90 * DAY else 0) / DAY, 1e-9)
    high, young = _quantile(peaks, tuning.PEAK_QUANTILE), 1 / np.maximum(days, 1)
    result = _bound(high)
    # In a first day's alerts, which are only `info`, the allowance for youth is still growing.
    allowance = tuning.YOUTH * young[:-1] * np.minimum(days[:-1], 1)
    wander = _wander(high[:-1])
    allowance[:, _LEVELS] += tuning.WANDERING_YOUTH * young[:-1, _LEVELS] ** 2 * wander[:, None]
    result[:-1] *= (1 + allowance) * (len(lively) / 10) ** tuning.CROWD
    # The whole reading's charts are logarithms. They get room for their own spread, and for sensors that wander.
    result[-1, _WHOLE] *= 1 + young[-1, _WHOLE] * np.quantile(wander, 0.75, method="lower")
    result[-1, _WHOLE] += (high - _quantile(peaks, 0.5))[-1, _WHOLE] / 2
    result[-1, Chart.FROZEN] *= 1 + tuning.YOUTH * young[-1, Chart.FROZEN]
    # For a sensor that seldom moves, any movement is much jitter.
    result[:-1, Chart.NOISE] = np.fmax(result[:-1, Chart.NOISE], np.where(lively, 0, _IDLE_NOISE))
    if normal is not None:
        result = np.fmax(result, _HEADROOM * normal)
    return np.where(bins > 0, result.clip(max=NO_THRESHOLD), NO_THRESHOLD).astype(np.float32)


def outlying_bins(peaks: F32, lively: Flags) -> Flags:
    """Two rows: the bins of an unlabelled history in which a sensor was grossly off, and those where it also jumped."""
    scores = np.nan_to_num(peaks / _bound(_quantile(peaks, 0.5)))
    level = scores[:, :, [Chart.SHIFT, Chart.CREEP, Chart.ERROR]].max(axis=2)
    scores[1:, -1, Chart.STEP] = level[1:, -1] - tuning.GROSS * level[:-1, -1]  # the whole reading has no such chart
    marks = np.zeros((2, len(peaks)), bool)
    for sensor in np.flatnonzero(level.max(axis=0) > tuning.GROSS):
        episodes = [slice(*span) for span in spans(level[:, sensor] > 1)]
        gross = [episode for episode in episodes if level[episode, sensor].max() > tuning.GROSS]
        if len(gross) == 1:  # what recurs is a rare mode
            marks[0, gross[0]] = True
            marks[1, gross[0]] |= scores[gross[0], sensor, Chart.STEP] > 1
    # When a sensor that mostly rests comes to life, that is the machine at work.
    return np.asarray(marks & ~(level[:, :-1][:, ~lively] > tuning.GROSS).any(axis=1))


def _wander(high: F32) -> F32:
    """From 0 for a white residual to 1 for one that wanders, whose slow chart peaks nearly as high as its quick one."""
    ratio = np.nan_to_num(high[:, Chart.CREEP] / (high[:, Chart.SHIFT] + _LEAST_PEAK))
    return np.asarray(np.interp(ratio, _WHITE_TO_WANDERING, (0, 1)), np.float32)


def _bound(usual: F32) -> F32:
    _, margins, floors = np.array([tuning.CHARTS[chart] for chart in Chart], np.float32).T
    return np.asarray(margins * (usual + floors))


def _quantile(peaks: F32, q: float) -> F32:
    """Over the bins, leaving out NaN."""
    ordered = np.sort(peaks, axis=0).reshape(len(peaks), -1)
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    below, part = np.divmod(q * last, 1)
    low, high = (ordered[np.minimum(below.astype(int) + k, last), np.arange(len(last))] for k in (0, 1))
    return np.asarray(low + part * (high - low), np.float32).reshape(peaks.shape[1:])
