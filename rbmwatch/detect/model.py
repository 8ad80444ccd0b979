"""A trained model as one immutable value, and its file format."""

import math
import struct
import zlib
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from rbmwatch.detect import format1
from rbmwatch.detect.charts import COUNT
from rbmwatch.detect.inputs import CLOCK_PERIODS, PROFILE
from rbmwatch.errors import ModelError
from rbmwatch.rbm.machine import KINDS, Machine, Shape
from rbmwatch.rbm.units import F32, F64, Records
from rbmwatch.terms import SensorKind

FORMAT_VERSION = 2
MOST_BYTES = 64 * 2**20
MOST_SENSORS = 2000
MOST_UNITS = 1024

_MAGIC = b"rbmwatch"
_PREFIX = struct.Struct("<8sIII")  # magic, format version, CRC-32 of all that follows, length of the JSON
_Units = Annotated[int, msgspec.Meta(ge=0, le=MOST_UNITS)]
_Size = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
_KINDS = tuple(SensorKind)


class Peaks(NamedTuple):
    """The highest value of each chart in each recent day, out of sample. NaN where a chart was idle."""

    ends: F64
    values: F32


class _Header(msgspec.Struct):
    sensors: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=MOST_SENSORS)]
    left_out: dict[str, str]
    notes: tuple[str, ...]
    rows: Annotated[int, msgspec.Meta(ge=1, le=2**53)]
    first: float
    last: float
    curve: tuple[float, ...]
    usual_energy: Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
    kind: str
    hidden_units: _Units
    top_units: _Units
    examples: Annotated[int, msgspec.Meta(ge=1, le=MOST_UNITS)]
    # From format 2 on:
    usual_error: _Size = 0.0
    changes: bool = False
    clock: Annotated[int, msgspec.Meta(ge=0, le=2 * len(CLOCK_PERIODS), multiple_of=2)] = 0
    resumable: bool = False
    bins: _Units = 0
    states: dict[str, tuple[float, ...]] = {}
    faults: tuple[tuple[float, float], ...] = ()
    surveyed: float = 0.0


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Model:
    sensors: tuple[str, ...]  # those that it judges
    left_out: dict[str, str]  # sensor -> reason
    notes: tuple[str, ...]
    rows: int
    first: float
    last: float
    curve: tuple[float, ...]  # training error, stage by stage
    states: dict[str, tuple[float, ...]] = field(repr=False)  # of the sensors that take only a few values
    faults: tuple[tuple[float, float], ...] = field(repr=False)  # that training itself found in the history
    surveyed: float = field(repr=False)  # the time up to which the profiles describe the history
    machine: Machine = field(repr=False)
    clock: int = field(repr=False)  # visible units
    unwhitening: F32 = field(repr=False)  # what the next training needs to resume from this machine
    usual: tuple[float, float] = field(repr=False)  # free energy and reconstruction error
    profiles: Records = field(repr=False)
    thresholds: F32 = field(repr=False)  # a row of charts for each sensor, and one for the whole reading
    peaks: Peaks = field(repr=False)

    @property
    def kind(self) -> str:
        return KINDS[self.machine.shape.kind]

    @property
    def hidden_units(self) -> int:
        return self.machine.shape.hidden

    @property
    def kinds(self) -> dict[str, SensorKind]:
        """What each of `sensors` was taken for."""
        return {name: _KINDS[kind] for name, kind in zip(self.sensors, self.profiles["kind"].tolist(), strict=True)}

    @property
    def rates(self) -> tuple[str, ...]:
        """The sensors that are running totals, and are judged by their rise per second."""
        return tuple(name for name, kind in self.kinds.items() if kind is SensorKind.TOTAL)

    def to_bytes(self) -> bytes:
        shape = self.machine.shape
        header = _Header(
            **{name: getattr(self, name) for name in _PLAIN},
            kind=self.kind,
            hidden_units=shape.hidden,
            top_units=shape.top,
            examples=shape.examples,
            usual_energy=self.usual[0],
            usual_error=self.usual[1],
            changes=shape.width - self.clock > len(self.sensors),
            resumable=bool(self.unwhitening.size),
            bins=len(self.peaks.ends),
        )
        arrays = (self.profiles, self.thresholds, self.machine.weights, self.unwhitening, *self.peaks)
        with np.errstate(over="ignore"):
            parts = [
                np.asarray(array, form).tobytes() for array, (form, _) in zip(arrays, _layout(header), strict=True)
            ]
        text = msgspec.json.encode(header)
        body = b"".join([text, *parts])
        return _PREFIX.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body), len(text)) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        if len(data) > MOST_BYTES:
            raise ModelError(f"the file is too large to be a model: the limit is {MOST_BYTES // 2**20} MiB")
        if len(data) < _PREFIX.size or not data.startswith(_MAGIC):
            raise ModelError("the file is not an rbmwatch model: make one with `rbmwatch train`")
        _, version, checksum, length = _PREFIX.unpack_from(data)
        if version > FORMAT_VERSION:
            raise ModelError(
                f"the model has format {version}, which is newer than this release reads: upgrade rbmwatch"
            )
        body = data[_PREFIX.size :]
        try:
            if zlib.crc32(body) != checksum or version < 1:
                raise ValueError("wrong checksum")
            return _decoded(msgspec.json.decode(body[:length], type=_Header), body[length:], version)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise ModelError(f"the model file is damaged ({error}): restore it or train again") from error


_PLAIN = ("sensors", "left_out", "notes", "rows", "first", "last", "curve", "states", "faults", "surveyed", "clock")
_DIVISORS = ("scale", "change_scale", "usual_residual", "usual_innovation", "cycle")


def _shape(head: _Header) -> Shape:
    width = len(head.sensors) * (1 + head.changes) + head.clock
    return Shape(KINDS.index(head.kind), width, head.hidden_units, head.top_units, head.examples)


def _layout(head: _Header) -> list[tuple[Any, tuple[int, ...]]]:
    """The file holds no index or offset: each array's type and shape follow from the header."""
    sensors, shape = len(head.sensors), _shape(head)
    return [
        (PROFILE, (sensors,)),
        ("<f4", (sensors + 1, COUNT)),
        ("<f4", (shape.size(),)),
        ("<f4", ((shape.width + 1) * head.resumable, shape.width)),
        ("<f8", (head.bins,)),
        ("<f2", (head.bins, sensors + 1, COUNT)),
    ]


def _split(data: bytes, layout: list[tuple[Any, tuple[int, ...]]]) -> list[Records]:
    starts = np.cumsum([0, *(np.dtype(form).itemsize * math.prod(shape) for form, shape in layout)]).tolist()
    if starts[-1] != len(data):
        raise ValueError("wrong length")
    return [
        np.frombuffer(data[start:end], form).reshape(shape)
        for start, end, (form, shape) in zip(starts, starts[1:], layout, strict=False)
    ]


def _decoded(head: _Header, data: bytes, version: int) -> Model:
    if head.kind not in KINDS or len(set(head.sensors)) < len(head.sensors):
        raise ValueError("unknown kind or repeated sensor")
    shape, usual_error = _shape(head), head.usual_error
    if version == 1:
        old_profiles, channels, weights = _split(data, format1.layout(shape))
        _check_machine(Machine(shape, weights))
        profiles, thresholds, usual_error = format1.converted(old_profiles, channels, Machine(shape, weights))
        unwhitening, ends, peaks = np.zeros((0, shape.width), np.float32), np.zeros(0), thresholds[None][:0]
    else:
        profiles, thresholds, weights, unwhitening, ends, peaks = _split(data, _layout(head))
        _check_machine(Machine(shape, weights))
    numbers: list[Records] = [unwhitening, ends, *(profiles[name] for name in PROFILE.names or ())]
    finite = all(np.isfinite(part).all() for part in numbers)
    positive = all((part > 0).all() for part in (thresholds, *(profiles[name] for name in _DIVISORS)))
    if not (finite and positive and profiles["kind"].min() >= 0 and profiles["kind"].max() < len(_KINDS)):
        raise ValueError("a number is out of range")
    return Model(
        **{name: getattr(head, name) for name in _PLAIN},
        machine=Machine(shape, weights),
        unwhitening=unwhitening,
        usual=(head.usual_energy, usual_error),
        profiles=profiles,
        thresholds=thresholds,
        peaks=Peaks(ends, peaks.astype(np.float32)),
    )


def is_sound(machine: Machine) -> bool:
    return bool(np.abs(machine.weights).max() < 1e12 and machine.precisions().min() > 1e-9)


def _check_machine(machine: Machine) -> None:
    if not is_sound(machine):
        raise ValueError("a weight is out of range")
