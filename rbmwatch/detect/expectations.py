"""What the models expected of past readings. Only scores are stored, so this is worked out again for a chart."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rbmwatch.detect import Bank, Model
from rbmwatch.rows import LATE, Floats, History


def expectations(
    pages: Iterable[History], sensors: Sequence[str], models: Iterable[tuple[float, bytes]], rates: Sequence[str]
) -> Iterator[tuple[History, Floats]]:
    """Readings in order of time, with their expected values. Each model is at work after its time.

    The sensors in `rates` are running totals, and are given as their rise in a second.
    """
    waiting, bank = deque(models), Bank()
    position, model = {name: column for column, name in enumerate(sensors)}, None
    as_rate = np.array([name in rates for name in sensors], bool)
    comparable = as_rate
    for page in pages:
        while len(page.times):
            due = None
            while waiting and waiting[0][0] < page.times[0]:
                due = waiting.popleft()[1]
            if due:
                model = Model.from_bytes(due)
                bank.load(0, model, [position.get(name, -1) for name in model.sensors], state=bank.state(0))
                comparable = as_rate == [name in model.rates for name in sensors]
            cut = np.searchsorted(page.times, waiting[0][0], "right") if waiting else len(page.times)
            part, page = page.take(slice(cut)), page.take(slice(cut, None))
            scores = bank.score_table(part.times, part.values, part.flags & ~np.uint16(LATE))  # Here they are in order.
            observed, expected = scores.observed, scores.expected
            observed[:, ~comparable] = expected[:, ~comparable] = np.nan
            yield part._replace(values=np.where(as_rate, observed, part.values)), expected
