"""What the loop and the trainer say to each other."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rbmwatch.config.settings import ModelSettings, TrainingSettings
from rbmwatch.events import Alert
from rbmwatch.learn.drift import Departure
from rbmwatch.records import AssetRecord, Habit, Reason
from rbmwatch.terms import SensorKind

Status = Literal["accepted", "skipped", "failed"]


@dataclass(frozen=True)
class Job:
    record: AssetRecord
    reason: Reason
    rows: int
    age: float
    kinds: dict[str, SensorKind]
    excluded: tuple[str, ...]
    sensitivity: float
    model: ModelSettings
    training: TrainingSettings
    revision: int
    until: float  # later readings were stamped by a clock that ran ahead


class Drift(NamedTuple):
    sensor: str
    reference: int  # the version of the model that it departs from
    since: float  # the end of that model's history
    mature: bool  # that model had seen each day of the week
    departure: Departure


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str
    model: bytes | None = None
    covered: float = 0.0
    learned: dict[str, list[str | None]] = field(default_factory=dict)  # by open alert, the causes that the model has
    habits: list[tuple[Habit, list[Alert]]] = field(default_factory=list)
    drifts: list[Drift] = field(default_factory=list)
    new_reference: bool = False
