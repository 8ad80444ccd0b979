"""What is kept about assets and their models. These are stored as JSON: a new field needs a default."""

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


class AssetRecord(Struct):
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
    wanted: str | None = None  # an operator's reason to train now
    last_training: str = ""  # a sentence about the last attempt
    silenced_until: float = 0.0
    maintenance: list[tuple[float, float]] = []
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
