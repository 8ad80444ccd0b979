"""What each column is for, from its name and the first frame that holds it."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rbmwatch.files.clock import as_floats, as_text, stamps
from rbmwatch.files.header import LINE
from rbmwatch.files.numbers import is_value
from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.quality import quality_columns
from rbmwatch.files.time_column import date_only, find_time, is_other_time, mostly, sample, with_clock
from rbmwatch.text import words

# All are matched against `words(name)`.
_VALUE = r"((var|tag|point|sensor|measured?|num|numeric|raw) ?)?(value|val|reading)|v|wert|messwert|valeur|valor"
_SENSOR = (
    r"(sensor|tag|series|metric|variable|var|signal|channel|point|datapoint|parameter|field|entity|item|measure"
    r"|statistic|node)( ?(name|id|path|key))?|name|key|topic|measurement|quantity|messstelle|kanal"
)
MACHINE = (
    r"(asset|device|dev|machine|equipment|host|station|turbine|inverter|meter|transmitter|logger|probe|gerät|anlage)"
    r"( ?(name|id|eui|no))?"
)
_DESCRIBES = r"\b(uom|units|einheit|notes?|comments?|status|state|mode|message|anomaly|fault)\b"
_LABELS = [r"(is )?anomal(y|ous)( label)?", "labels?", "(is )?fault", "(is )?(attack|outlier|failure)|att flag"]
_LABELS += ["ground truth|normal attack", "change ?point"]
_ROW_NUMBER = r"#|n|no|nr|num|number|idx|index|(row|record|rec|line|sample|scan|seq|sequence)( (no|nr|num|number))?"
_UNNAMED = r"column \d+|unnamed \d+|index level \d+"
_IDENTIFIER = rf"(.* )?(id|uuid|serial( (no|number))?)|millitm|{MACHINE} (type|model)"
PERIOD = r"((time ?)?(period|interval)|resolution|granularity|aggregation)( (id|type))?"
_LENGTH = r"(?i)^(p?t?\d+ ?[a-z]+|(quarter.?)?(sec|min|hour|da[iy]|week|month|year)[a-z]*)$"
_HOUR = r"\d\d?:\d\d.*|(?i:h|he|hour)? ?[0-2]?\d"
_NORMAL = ["", "false", "no", "off", "normal", "ok", "good", "healthy", "none", "nominal", "null", "n/a", "na", "-"]


@dataclass
class Layout:
    time: tuple[str, ...] = ()
    label: str | None = None
    machine: list[str] = field(default_factory=list)  # These tell series apart, and are named only if they differ.
    steady: dict[str, object] = field(default_factory=dict)  # A first cell that has not changed: a machine, perhaps.
    sensor: str | None = None  # Long form: the column that names what `values[0]` holds.
    values: list[str] = field(default_factory=list)
    quality: dict[str, str] = field(default_factory=dict)  # Value column to the column that vouches for it.
    ignored: dict[str, str] = field(default_factory=dict)


def faults(column: pl.Series) -> pl.Series:
    """A label column as booleans: a positive number, or any word but those for normal."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).fill_nan(0).fill_null(0) > 0
    numbers = pl.Series(as_floats(column), nan_to_null=True)
    return (numbers > 0).fill_null(~as_text(column).str.to_lowercase().is_in([*_NORMAL, "nan"])).fill_null(False)


def plan(frame: pl.DataFrame, options: ReadOptions, earlier: Layout | None) -> Layout:
    """`earlier` is the layout of the same file before its columns changed."""
    frame = frame.drop(LINE)
    samples = {column.name: sample(column) for column in frame}
    layout = Layout()
    if earlier and earlier.time and set(earlier.time) <= set(samples):
        layout.time = earlier.time
    elif options.time_column:
        layout.time = with_clock(_column(frame, options.time_column, "--time-column"), samples)
    else:
        layout.time = find_time(frame, {name: cells for name, cells in samples.items() if not options.names(name)})
    free = [name for name in samples if name not in layout.time]

    def ignore(names: list[str], reason: str) -> None:
        for name in names:
            layout.ignored[name] = reason
            free.remove(name)

    def called(pattern: str) -> list[str]:
        return [name for name in free if re.fullmatch(pattern, words(name))]

    if options.label:
        layout.label = _column(frame, options.label, "--label")
        free = [name for name in free if name != layout.label]
    ignore([name for name in free if options.names(name)], "excluded")
    influx = "_time" in samples and "table" in samples
    if influx:
        ignore(called("result|table|start|stop|column 1"), "InfluxDB's bookkeeping")
    ignore([name for name in free if is_other_time(frame[name], samples[name], layout.time)], "a date or time")
    ignore([name for name in called(f"{_ROW_NUMBER}|{_UNNAMED}") if _counts_rows(frame[name])], "row number")
    if layout.time and free[:1] == frame.columns[:1] and np.array_equal(as_floats(frame[free[0]])[:5], range(1, 6)):
        ignore(free[:1], "row number")
    vouched = quality_columns(frame, free)
    ignore(list(vouched), "quality: values that it marks as bad are missing")

    text = [name for name in free if samples[name] and not mostly(map(is_value, samples[name]))]
    numeric = [name for name in free if samples[name] and name not in text]
    bare = {name: words(re.sub(r"[(\[].*", "", name)) for name in free}  # Without the unit in "Value [kW]".
    value = [name for name in free if re.fullmatch(_VALUE, bare[name])]
    value = value or [name for name in called("state|mean") if set(numeric) <= {name}]
    given = [_column(frame, options.device_column, "--device-column")] if options.device_column else []
    keys, maybe = _keys(frame, layout.time, [name for name in free if name not in given], text, value[:1], given)
    layout.steady = {name: frame[name][0] for name in maybe if name not in keys and frame[name].n_unique() == 1}
    if influx:
        keys += [name for name in free if name not in keys + value and (value or name in text)]
    if earlier:
        keys += [name for name in free if name in (*earlier.machine, earlier.sensor) and name not in keys]
    others = [name for name in keys if name not in given and not re.fullmatch(MACHINE, words(name))]
    if value and (named := [name for name in others if re.fullmatch(_SENSOR, words(name))] or others):
        layout.sensor = "_field" if "_field" in named else named[-1]
    layout.machine = [name for name in free if name in keys and name != layout.sensor]
    free = [name for name in free if name not in keys]

    labels = [name for pattern in _LABELS for name in called(pattern)]
    if labels and not layout.label:
        layout.label = labels.pop(0)
        free.remove(layout.label)
    ignore(labels, "a label")
    ignore([name for name in called(_IDENTIFIER) if _whole(frame[name])], "an identifier")
    if layout.sensor:
        ignore([name for name in free if name != value[0]], f"long form: the readings are in {value[0]!r}")
    else:
        ignore([name for name in free if options.excludes(name)], "excluded")
    layout.values = free
    hours = [name for name in free if re.fullmatch(_HOUR, name)]
    if len(hours) >= 23 and len(layout.time) == 1 and date_only(layout.time[0], samples[layout.time[0]]):
        raise FileError(
            f"each row is a day, and the columns {hours[0]!r} to {hours[-1]!r} are its hours, not sensors. "
            "Export one row for each time, or unpivot these columns in a spreadsheet"
        )
    for flag, target in vouched.items():
        layout.quality |= dict.fromkeys([target] if target else [v for v in free if v not in layout.quality], flag)
    return layout


def _column(frame: pl.DataFrame, wanted: str, option: str) -> str:
    for name in frame.columns:
        if name.casefold() == wanted.strip().casefold():
            return name
    raise FileError(f"it has no column {wanted!r}. Give {option} one of: {', '.join(frame.columns)}")


def _counts_rows(column: pl.Series) -> bool:
    numbers = as_floats(column)
    steps = np.diff(numbers[np.isfinite(numbers)])
    return len(steps) > 0 and _whole(column) and max((steps > 0).mean(), (steps < 0).mean()) > 0.9


def _whole(column: pl.Series) -> bool:
    return not (as_floats(column) % 1 > 0).any()


def _keys(
    frame: pl.DataFrame, time: tuple[str, ...], free: list[str], text: list[str], value: list[str], given: list[str]
) -> tuple[list[str], list[str]]:
    """The columns that say whose reading a row is, by their name or since rows fall into series; and those that may."""
    keys = list(given)
    maybe = []
    long = bool(value)
    for name in free:
        said, column = words(name), frame[name]
        known = re.fullmatch(f"{_SENSOR}|{MACHINE}", said)
        few = column.n_unique() * 2 <= len(frame)
        if name in value or column.null_count() * 2 > len(frame):
            continue
        if re.fullmatch(PERIOD, said) and (
            said.endswith((" id", " type")) or as_text(column).str.contains(_LENGTH).all()
        ):
            keys.append(name)  # Totals of a minute and of a day are not one sensor.
        elif name in text:
            if known and (long or few or len(frame) < 10):
                keys.append(name)
            elif few and not re.search(_DESCRIBES, said):
                maybe.append(name)
        elif few and _whole(column):
            if known and (said.endswith((" id", " no")) or (long and len(free) == 2)):
                keys.append(name)
            elif known or re.fullmatch(f"{_IDENTIFIER}|unit", said):
                maybe.append(name)
    # Notes between the readings are no names: they are blank on the very rows that hold some sensor's values.
    filled = [frame[name].is_not_null() for name in free if name not in text]
    maybe = [n for n in maybe if all(as_text(frame[n].filter(rows)).null_count() * 2 <= rows.sum() for rows in filled)]
    if time and maybe:
        moments = stamps(frame, time).alias(LINE)
        numbers = [as_floats(frame[name]) for name in free if name not in text + keys + maybe]
        for name in sorted(maybe, key=lambda name: words(name) == "unit"):  # Of measure, if another will do.
            before, after = (pl.DataFrame([moments, *(frame[key] for key in by)]) for by in (keys, [*keys, name]))
            if after.n_unique() >= 1.3 * before.n_unique() or (not keys and _interleaves(frame[name], numbers)):
                keys.append(name)
        if long and not keys and len(numbers) <= 1:  # With one sensor after another, the first frame shows only one.
            keys = [name for name in maybe if name in text and words(name) != "unit" and frame[name].n_unique() == 1]
    return keys, maybe


def _interleaves(column: pl.Series, numbers: list[NDArray[np.float64]]) -> bool:
    """Whether rows take turns by this column, and numbers jump far more from row to row than within each turn."""
    if len(column) < 20 or (column != column.shift()).sum() * 4 < len(column):
        return False
    order = np.argsort(column.rank("dense").to_numpy(), kind="stable")
    jumps = [(np.nansum(np.abs(np.diff(x))), np.nansum(np.abs(np.diff(x[order])))) for x in numbers]
    return sum(mixed > 3 * apart for mixed, apart in jumps) * 2 > sum(mixed > 0 for mixed, _ in jumps)
