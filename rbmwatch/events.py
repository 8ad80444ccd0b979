"""What the parts of rbmwatch say to each other. Times are seconds since 1970, UTC."""

import secrets
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from rbmwatch.clock import rfc3339
from rbmwatch.errors import UserError
from rbmwatch.terms import Chart, SensorKind

State = Literal["learning", "normal", "alerting", "stale", "off"]
Severity = Literal["info", "warning"]
Kind = Literal["anomaly", "drift", "limit", "stale", "notice", "test"]
Resolution = Literal["recovered", "accepted", "learned", "superseded", "stopped", "removed"]
Deed = Literal["ack", "accept", "confirm", "undo", "silence", "unsilence"]
Trend = Literal["growing", "steady", "easing"]

_STRETCHES = 12  # of an alert's course. Each lasts an eighth of its age, so they cover most of its life
_CHANGE = 1.25  # in its size, that counts as a trend


class Samples(Struct, gc=False):
    """Values that one message gives for one asset at one time. NaN says that a sensor is known to be missing."""

    asset: str
    time: float | None  # the device's own, if it gave one with a zone or as an epoch
    names: tuple[str, ...]
    values: Sequence[float]
    historical: bool = False  # backfill, which is judged apart from the live readings
    standing: bool = False  # sent only on change: the values stand until the device is said to have gone


class Liveness(Struct):
    """A device says that it is there, so that its held values still stand, or that it has gone."""

    asset: str
    online: bool


class Ignored(Struct):
    """A message, or one field of it, that gave no sample."""

    reason: str  # one of a small fixed set: it becomes a metric label
    detail: str  # a sentence for people
    field: str | None = None
    rejected: bool = False  # malformed or past a limit, as opposed to simply no reading


class Refused(UserError):
    """Ends the handling of a message that is malformed or past a limit."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.ignored = Ignored(reason, detail, rejected=True)


class Publish(Struct):
    """A message to send."""

    topic: str
    payload: bytes
    retain: bool = False


Decoded = Samples | Liveness | Ignored | Publish


class Blame(Struct, frozen=True):
    """One sensor's part in an alert."""

    name: str
    observed: float | None
    expected: float | None
    share: float


class Latest(Struct, frozen=True):
    """An alert as of its newest reading."""

    time: float
    score: float | None
    summary: str
    sensors: tuple[Blame, ...]


class Cause(Struct, frozen=True):
    """An excursion that is part of an anomaly."""

    sensor: str
    whole: bool  # it is the whole reading's, and `sensor` is only the furthest off
    chart: Chart
    kind: SensorKind
    onset: float
    first_miss: float  # how far off it was when it joined the alert, in real units
    miss: float  # and at its peak
    peak: float
    size: float  # its score over the last hours
    score: float
    summary: str
    blame: Blame
    early: bool  # too little had been seen of the asset, or of this sensor, to call it a fault
    trust: float = 1.0
    end: float | None = None
    learned: bool = False

    @property
    def key(self) -> str | None:
        """What fires: a sensor, or the whole reading."""
        return None if self.whole else self.sensor


class Action(Struct, frozen=True):
    """Something that an operator has done to an alert."""

    time: float
    name: Deed
    origin: str


class Stretch(Struct, frozen=True, array_like=True):
    """A part of an alert's life, and how far its sensor was from the expected value then, in real units."""

    start: float
    last: float
    count: int
    total: float


def new_alert_id() -> str:
    return secrets.token_hex(8)


class Alert(Struct, frozen=True):
    """One incident. It is firing until it has an end."""

    id: str
    asset: str
    kind: Kind
    severity: Severity
    start: float
    summary: str
    end: float | None = None
    score: float | None = None
    model_version: int | None = None
    sensors: tuple[Blame, ...] = ()
    verdict: Literal["accepted", "confirmed", "learned"] | None = None
    silenced: bool = False  # recorded, but never published
    resolution: Resolution | None = None
    latest: Latest | None = None
    causes: tuple[Cause, ...] = ()
    judged: float | None = None  # when it was confirmed, or a verdict undone, in the data's time
    generation: int = 0  # how many alerts of this incident it has superseded
    acknowledged: float | None = None
    actions: tuple[Action, ...] = ()
    labels: dict[str, str] = {}  # its asset's, when it opened
    course: tuple[Stretch, ...] = ()

    @property
    def sensor(self) -> str | None:
        """The one that it names first."""
        return self.sensors[0].name if self.sensors else None

    @property
    def present(self) -> Latest:
        return self.latest or Latest(self.start, self.score, self.summary, self.sensors)

    @property
    def is_note(self) -> bool:
        """It waits for review, and asks for nobody's attention."""
        return self.kind == "drift" and self.severity == "info"

    @property
    def learnable(self) -> bool:
        """It comes from the model, so a verdict on it changes what is normal."""
        return self.kind in ("anomaly", "drift")

    @property
    def ending(self) -> str | None:
        """Its resolution, unless that no longer holds."""
        undone = self.resolution == "accepted" and self.verdict != "accepted"
        return "acceptance taken back" if undone else self.resolution

    @property
    def outcome(self) -> list[str]:
        """How it ended and what was made of it, in a word or three each."""
        taken_on = self.end is None and self.acknowledged is not None
        words = [self.ending, self.verdict, "silenced" if self.silenced else None, "acknowledged" if taken_on else None]
        return list(dict.fromkeys(filter(None, words)))

    @property
    def standing(self) -> list[Deed]:
        """The acknowledgements and verdicts that have not been undone, oldest first."""
        deeds: list[Deed] = []
        for action in self.actions:
            if action.name == "undo":
                del deeds[-1:]
            elif action.name in ("ack", "accept", "confirm") and [action.name] != deeds[-1:]:
                deeds.append(action.name)
        return deeds

    @property
    def trend(self) -> Trend | None:
        """Of an open alert with a size. It does not go by the score, which also rises as evidence builds up."""
        count = len(self.course)
        if self.end is not None or count < (2 if self.kind == "drift" else _STRETCHES):  # drift is told by the day
            return None
        earlier, lately = (
            sum(stretch.total for stretch in part) / sum(stretch.count for stretch in part)
            for part in (self.course[: count // 2], self.course[count * 3 // 4 :])
        )
        return "growing" if lately > _CHANGE * earlier else "easing" if _CHANGE * lately < earlier else "steady"

    def followed(self) -> "Alert":
        """With its newest reading added to its course."""
        first, miss, time = self._miss(self.sensors), self._miss(self.present.sensors), self.present.time
        if first is None or miss is None:
            return self
        course = self.course or (Stretch(self.start, self.start, 1, first),)
        if time <= course[-1].last:
            return self
        if time - course[-1].start < (time - self.start) / 8:
            newest = Stretch(course[-1].start, time, course[-1].count + 1, course[-1].total + miss)
            return replace(self, course=(*course[:-1], newest))
        return replace(self, course=(*course[1 - _STRETCHES :], Stretch(time, time, 1, miss)))

    def _miss(self, sensors: tuple[Blame, ...]) -> float | None:
        """Of the sensor that it names first, unless that one's values cannot be subtracted."""
        own = next((blame for blame in sensors if blame.name == self.sensor), None)
        if own is None or own.observed is None or own.expected is None:
            return None
        amounts = (SensorKind.LEVEL, SensorKind.TOTAL)
        if any(cause.sensor == own.name and cause.kind not in amounts for cause in self.causes):
            return None
        miss = abs(own.observed - own.expected)
        return miss if miss < 1e100 else None  # a sum that overflowed could not be stored

    @property
    def status(self) -> str:
        return "firing" if self.end is None else "resolved"

    def payload(self) -> dict[str, Any]:
        """The alert as it is published."""
        return {
            "id": self.id,
            "asset": self.asset,
            "kind": self.kind,
            "status": self.status,
            "severity": self.severity,
            "start": rfc3339(self.start),
            "end": None if self.end is None else rfc3339(self.end),
            "score": self.score,
            "model_version": self.model_version,
            "summary": self.summary,
            "sensors": to_builtins(list(self.sensors)),
            "latest": {
                "time": rfc3339(self.present.time),
                "score": self.present.score,
                "summary": self.present.summary,
                "sensors": to_builtins(list(self.present.sensors)),
            },
            "resolution": self.resolution,
            "acknowledged": None if self.acknowledged is None else rfc3339(self.acknowledged),
            "labels": self.labels,
        }
