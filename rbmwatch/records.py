"""What is kept about assets and their models. These are stored as JSON: a new field needs a default."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from rbmwatch.events import Kind


class Excuse(Struct, frozen=True):
    """An accepted condition that may not have cleared yet, and raises no new alert meanwhile."""

    kind: Kind
    sensor: str | None
    miss: float = 0.0  # of an anomaly; a far larger one is news
    until: float | None = None  # in the data's time; without it, until the condition clears


class Habit(Struct, frozen=True):
    """What is normal at one time of the day or week only."""

    period: float
    phase: float  # seconds into the period at which it may begin
    length: float
    misses: tuple[tuple[str | None, float], ...]  # by sensor, or None for the whole reading


class Marked(Struct, frozen=True):
    """What somebody has said of a past period. Where two overlap, the later word stands."""

    start: float
    end: float
    label: Literal["fault", "normal", "maintenance", "relearn"]  # the last also voids all that came before `start`
    sensor: str | None = None
    description: str = ""
    version: int = 0  # of a fresh start, the last model before it


class Reason(StrEnum):
    """Why an asset is trained."""

    FIRST = "first"
    GROWTH = "growth"
    SCHEDULE = "schedule"
    RETRY = "retry"
    UPGRADE = "upgrade"
    RETRAIN = "retrain"
    ACCEPT = "accept"
    CONFIRM = "confirm"
    UNDO = "undo"
    MARK = "mark"
    RELEARN = "relearn"

    @property
    def afresh(self) -> bool:
        """The model at work may have learned what it now must not, so it is not built on."""
        return self in (Reason.CONFIRM, Reason.UNDO, Reason.MARK, Reason.RELEARN)


class AssetRecord(Struct, frozen=True):
    id: int
    name: str
    sensors: list[str] = []  # only ever grows, so that a stored column keeps its meaning
    model_version: int | None = None
    reference_version: int | None = None
    last_version: int = 0
    covered: float = 0.0  # the time that the model's history spans
    trained_rows: int = 0  # the count of readings, and their age, at the last attempt
    trained_age: float = 0.0
    due: float | None = None
    wanted: Reason | None = None  # to train now
    attempted: float = 0.0  # when the last training ended
    failures: int = 0  # of training, in a row
    last_training: str = ""  # a sentence about the last attempt
    silenced_until: float = 0.0
    maintenance: list[tuple[float, float]] = []  # of silences; while one lasts, the last is still open
    marks: list[Marked] = []
    excuses: list[Excuse] = []
    habits: tuple[Habit, ...] = ()


class ModelRecord(Struct, frozen=True):
    version: int
    created: float
    reason: str
    kind: str
    rows: int
    first: float
    last: float
    covered: float
    sensors: tuple[str, ...]
    left_out: dict[str, str]
    # What belongs to the asset while this model is at work:
    habits: tuple[Habit, ...] = ()
    reference_version: int | None = None


class Delivery(Struct, frozen=True):
    """An alert in the outbox of one route."""

    id: int
    route: str
    asset: str
    payload: bytes
