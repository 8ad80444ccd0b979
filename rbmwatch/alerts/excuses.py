"""When an excursion raises no alert: it has just been accepted, or it is a habit at its usual time."""

from rbmwatch.detect import tuning
from rbmwatch.events import Cause
from rbmwatch.records import AssetRecord
from rbmwatch.terms import Chart


def is_excused(record: AssetRecord, cause: Cause, time: float) -> bool:
    for excuse in record.excuses:
        current = excuse.kind == "anomaly" and time <= (excuse.until or 0.0)
        if current and _is_covered(cause, excuse.sensor, excuse.miss, tuning.WORSE):
            return True
    return any(
        _is_covered(cause, sensor, miss, tuning.HABIT_SIZE**2)
        for habit in record.habits
        if (time - habit.phase) % habit.period <= habit.length
        for sensor, miss in habit.misses
    )


def _is_covered(cause: Cause, sensor: str | None, miss: float, most: float) -> bool:
    """What disturbs a sensor may also show in the whole reading. Only residuals have misses that compare."""
    if cause.whole:
        return sensor in (None, cause.sensor)
    return cause.sensor == sensor and (cause.chart > Chart.ENERGY or 0 <= cause.miss / (miss or 1e-300) <= most)
