"""What an alert says of a sensor, in the terms that its operator would use."""

import math
from typing import NamedTuple

from rbmwatch.clock import DAY, HOUR, MINUTE, spoken
from rbmwatch.events import Blame
from rbmwatch.terms import Chart, SensorKind

_SPANS = ((1.0, "a second"), (MINUTE, "a minute"), (HOUR, "an hour"), (DAY, "a day"))


class Subject(NamedTuple):
    name: str
    unit: str = ""
    kind: SensorKind = SensorKind.LEVEL
    states: tuple[float, ...] = ()


def describe(subject: Subject, chart: Chart, observed: float, figure: float, usual: float) -> str:
    """`figure` is what the chart measures, and `usual` what that should be.

    >>> describe(Subject("flow", "l/s"), Chart.SHIFT, 24.1234, 24.1234, 31.8)
    'flow is 24.1 l/s, expected 31.8 l/s'
    >>> describe(Subject("compressor"), Chart.STARTS, 1, 5 / 3600, 1 / 3600)
    'compressor starts 5 times an hour, usually 1'
    """
    name = subject.name
    match chart:
        case Chart.CODES:
            return f"{name} has sent the error code {observed:.10g} for {spoken(figure)}"
        case Chart.FROZEN if subject.kind is SensorKind.TOTAL:
            return f"{name} has risen at exactly the same rate for {spoken(figure)}"
        case Chart.FROZEN:
            return f"{name} has stood still at {_shown(subject, observed):g}{_unit(subject)} for {spoken(figure)}"
        case Chart.STARTS:
            seconds, span = _SPANS[2 + (min(figure, usual) * HOUR < 0.5)]
            now, before = _apart(figure * seconds, usual * seconds, 2)
            return f"{name} starts {now} times {span}, usually {before}"
        case Chart.RUN:
            return f"{name} has run for {spoken(figure)}, usually {spoken(usual)}"
        case Chart.DUTY:
            now, before = _apart(round(100 * figure, 1), round(100 * usual, 1), 2)
            return f"{name} is on {now}% of the time, usually {before}% at this hour"
        case Chart.NOISE:
            now, before = _apart(figure, usual, 2)
            return f"{name} is erratic: it jitters by {now}{_unit(subject)} between readings, usually {before}"
    return _against(subject, figure, usual)


def blame(subject: Subject, chart: Chart, observed: float, expected: float) -> Blame:
    """Only the charts of residuals say anything of what the value should be."""
    judged = _rounded(_shown(subject, expected)) if chart <= Chart.ENERGY else None
    return Blame(subject.name, _rounded(observed if chart is Chart.CODES else _shown(subject, observed)), judged, 1.0)


def _against(subject: Subject, observed: float, expected: float) -> str:
    name, unit = subject.name, _unit(subject)
    if subject.states:
        expected = min(subject.states, key=lambda state: abs(state - expected))
    seconds, span = 1.0, ""
    if subject.kind is SensorKind.TOTAL:
        seconds, span = next((pair for pair in _SPANS[:3] if max(observed, expected) * pair[0] >= 10), _SPANS[2])
    now, before = _apart(_shown(subject, observed) * seconds, _shown(subject, expected) * seconds, 3)
    if now == before or not math.isfinite(observed):
        return f"{name} does not fit the other sensors"
    if subject.states and {*subject.states, observed} == {0, 1}:
        return f"{name} is on, expected off" if observed else f"{name} is off, expected on"
    if subject.states and subject.kind is SensorKind.STATE:
        return f"{name} is in state {observed:.10g}, expected state {expected:.10g}"
    if span:
        return f"{name} rises by {now}{unit} {span}, expected {before}{unit}"
    return f"{name} is {now}{unit}, expected {before}{unit}"


def _apart(one: float, other: float, least: int) -> tuple[str, str]:
    """Both, with the fewest digits that tell them apart."""
    digits = next((n for n in range(least, 7) if f"{one:.{n}g}" != f"{other:.{n}g}"), 6)
    return f"{float(f'{one:.{digits}g}') + 0:g}", f"{float(f'{other:.{digits}g}') + 0:g}"


def _shown(subject: Subject, value: float) -> float:
    return value % 360 if subject.kind is SensorKind.DIRECTION else value


def _unit(subject: Subject) -> str:
    return f" {subject.unit}".rstrip()


def _rounded(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None
