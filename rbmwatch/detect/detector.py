"""One asset at a time, from Python."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from rbmwatch.detect.bank import Bank
from rbmwatch.detect.model import MOST_BYTES, Model
from rbmwatch.detect.sampling import sample
from rbmwatch.detect.training import train
from rbmwatch.errors import ModelError
from rbmwatch.rbm.units import F64, Flags
from rbmwatch.terms import SensorKind


@dataclass(frozen=True, eq=False)
class Result:
    """The first four have one entry a row. The others have one a row and column, in the order of the input."""

    score: F64
    alert: Flags
    free_energy: F64
    reconstruction_error: F64
    contributions: F64
    expected: F64
    observed: F64


def watch(model: Model, times: F64, values: F64, sensors: Sequence[str], *, sensitivity: float = 1.0) -> Result:
    """Score one asset's readings from a cold start, exactly as the daemon would. Columns are matched by name."""
    position = {name: i for i, name in enumerate(sensors)}
    if position.keys().isdisjoint(model.sensors):
        raise ModelError(f"the readings have none of the model's sensors ({', '.join(model.sensors[:10])})")
    bank = Bank()
    bank.load(0, model, [position.get(name, -1) for name in model.sensors], sensitivity=sensitivity)
    scores = bank.score_table(times, values)
    score = np.nan_to_num(scores.score)  # a row without values is not alarming
    return Result(score, *scores[1:4], scores.share, scores.expected, scores.observed)


@dataclass(eq=False, kw_only=True)
class Detector:
    """Learns what is normal from a 2-D array or a DataFrame, in which NaN is missing, and judges new readings."""

    kind: str = "rbm"
    hidden_units: int | None = None
    sensitivity: float = 1.0
    counters: Collection[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    seed: int = 0

    def __post_init__(self) -> None:
        self._model: Model | None = None

    @property
    def model(self) -> Model:
        if self._model is None:
            raise ModelError("this Detector has no model yet: call fit, or use Detector.load")
        return self._model

    def fit(self, normal: Any) -> Self:
        words = {kind.word: kind for kind in SensorKind}
        if unknown := set(self.kinds.values()) - words.keys():
            raise ModelError(f"there is no kind of sensor {unknown.pop()!r}: choose {', '.join(words)}")
        kinds = dict.fromkeys(self.counters, SensorKind.TOTAL) | {
            name: words[word] for name, word in self.kinds.items()
        }
        self._model = train(
            *_table(normal), kind=self.kind, hidden_units=self.hidden_units, seed=self.seed, kinds=kinds
        )
        return self

    def detect(self, readings: Any) -> Result:
        """Judge readings in order, from a cold start. Columns are matched by name, or by place if they have none."""
        model, (times, values, names) = self.model, _table(readings)
        if not hasattr(readings, "columns"):
            expected = len(model.sensors) + len(model.left_out)
            if len(names) != expected:
                raise ModelError(f"the model was trained on {expected} columns, but the readings have {len(names)}")
            if not set(model.sensors) <= set(names):
                if model.left_out:
                    raise ModelError(f"name the columns, since the model leaves out {', '.join(model.left_out)}")
                names = list(model.sensors)
        return watch(model, times, values, names, sensitivity=self.sensitivity)

    def sample(self, n: int, given: Mapping[str, float] | None = None, seed: int = 0) -> F64:
        """`n` normal readings, by `model.sensors`, with the sensors in `given` held at those values."""
        return sample(self.model, n, given or {}, seed)

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_bytes(self.model.to_bytes())

    @classmethod
    def load(cls, path: str | PathLike[str], *, sensitivity: float = 1.0) -> Self:
        with open(path, "rb") as file:
            model = Model.from_bytes(file.read(MOST_BYTES + 1))
        detector = cls(kind=model.kind, sensitivity=sensitivity, counters=model.rates)
        detector._model = model
        return detector


def _table(data: Any) -> tuple[F64, F64, list[str]]:
    """Times, values and names. Without a DatetimeIndex, rows are taken to be a second apart."""
    try:
        is_pandas = hasattr(data, "iloc")
        values = data.to_numpy(np.float64, na_value=np.nan) if is_pandas else np.asarray(data, np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"readings must be numbers ({error}): drop text columns, and make the times the index"
        ) from error
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2:
        raise ModelError(f"readings must be a table of rows by sensors, not of shape {values.shape}")
    names = [str(name) for name in getattr(data, "columns", range(values.shape[1]))]
    if is_pandas and data.index.dtype.kind == "M":
        stamps = data.index.to_numpy("datetime64[ns]")
        return (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s"), values, names
    return np.arange(len(values), dtype=np.float64), values, names
