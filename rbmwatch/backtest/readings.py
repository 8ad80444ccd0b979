"""A table as the daemon would assemble it."""

from collections.abc import Iterator

import numpy as np

from rbmwatch.config.settings import Settings
from rbmwatch.errors import UserError
from rbmwatch.files import Table
from rbmwatch.records import Marked
from rbmwatch.rows import OPEN, History, spans
from rbmwatch.stream.fleet import Fleet
from rbmwatch.stream.intake import Intake


def assembled(table: Table, name: str, settings: Settings) -> tuple[list[str], Iterator[History]]:
    """The sensors and readings that the daemon would make of a table."""
    own, fleet = settings.of(name), Fleet(settings)
    sensors = own.watched(table.sensors)
    if not sensors:
        raise UserError(f"the [assets] settings leave no sensor of {name}")
    if not (table.sparse or own.interval or own.off_when or own.missing_codes or len(sensors) < len(table.sensors)):
        return sensors, (History.plain(chunk.times, chunk.values) for chunk in table.chunks())

    def readings() -> Iterator[History]:
        intake, pending = Intake(fleet, lambda name: fleet.create(name, 0.0)), History.empty()
        for chunk in table.chunks():
            batch = intake.table(name, table.sensors, chunk.times, chunk.values, sparse=table.sparse, live=False)
            history = History.of(batch.heads, batch.starts[:-1], batch.values, len(sensors))
            is_open = (history.flags & OPEN) != 0
            pending = history.take(is_open) if len(history.times) else pending
            yield history.take(~is_open)
        yield pending._replace(flags=pending.flags & ~np.uint16(OPEN))

    return sensors, (history for history in readings() if len(history.times))


def labelled_faults(table: Table) -> list[Marked]:
    """The runs of rows that the table's own column marks."""
    found, open_before = list[Marked](), False
    for chunk in table.chunks() if table.label else ():
        assert chunk.labels is not None
        for first, end in spans(chunk.labels):
            start = found.pop().start if open_before and not first else float(chunk.times[first])
            found.append(Marked(start, float(chunk.times[end - 1]), "fault", description=f"labelled in {table.label}"))
        open_before = bool(chunk.labels[-1])
    return found
