"""Faults that show only while a machine is running."""

from functools import cache

import numpy as np
import pytest

from rbmwatch.clock import DAY, HOUR
from rbmwatch.detect import Bank, train, watch
from rbmwatch.rows import OFF
from tests.model.plants import clock, cold_room, openings, pump

NAMES = ["room", "condenser", "suction", "current", "running"]


@cache
def learned(step):
    rows = cold_room(2 * int(DAY) // step, step)
    return train(clock(len(rows), step), rows, NAMES)


def faulty(step, sensor="current", size=1.5):
    """Half a day with the fault, and half a day after its repair."""
    rows = cold_room(int(DAY) // step, step, seed=1)
    half = len(rows) // 2
    rows[:half, NAMES.index(sensor)] += size * rows[:half, -1]
    return rows, half


@pytest.mark.parametrize("step", [10, 60])
@pytest.mark.parametrize(("sensor", "size"), [("current", 1.5), ("current", 500), ("condenser", 8), ("suction", -1)])
def test_twenty_cycles_of_one_fault_are_few_alerts_that_end_after_the_repair(step, sensor, size):
    rows, half = faulty(step, sensor, size)
    alert = watch(learned(step), clock(len(rows), step), rows, NAMES).alert
    assert len(openings(rows[:half, -1])) >= 20
    assert 1 <= len(openings(alert)) <= 3
    assert alert[half // 4 : half].all() and not alert[half + int(7 * HOUR) // step :].any()


def test_the_alert_of_a_machine_that_stays_stopped_ends_after_a_day():
    rows, half = faulty(60)
    rows = np.r_[rows[:half], rows[:half][rows[:half, 2] > 4.95][np.arange(26 * 60) % 50]]
    flags = np.where(np.arange(len(rows)) >= half, OFF, 0).astype(np.uint16)
    bank = Bank()
    bank.load(0, learned(60), range(5))
    alert = bank.score(
        np.zeros(len(rows), np.int32), clock(len(rows)), np.arange(len(rows) + 1) * 5, rows.ravel(), flags
    ).firing
    assert alert[half + 22 * 60] and not alert[half + 25 * 60 :].any()


def test_faults_with_normal_running_between_them_are_separate_alerts(model):
    rows = pump(1500, 1)
    for start in range(90, 1500, 300):
        rows[start : start + 60, 1] -= 4
    alert = watch(model, clock(1500, 1.0), rows, model.sensors).alert
    assert len(openings(alert)) == 5
    assert not alert.reshape(5, 300)[:, :90][1:, 60:].any()


@pytest.mark.parametrize("marked", [False, True])
def test_batches_and_restarts_change_nothing(marked):
    (rows, _), model = faulty(60), learned(60)
    times, flags = clock(len(rows)), np.where(marked & (rows[:, -1] == 0), OFF, 0).astype(np.uint16)

    def alerts(batches):
        firing, state = [False], None
        for batch in np.array_split(np.arange(len(rows)), batches):
            bank, slots, starts = Bank(), np.zeros(len(batch), np.int32), np.arange(len(batch) + 1) * 5
            bank.load(0, model, range(5), state=state)
            firing += bank.score(slots, times[batch], starts, rows[batch].ravel(), flags[batch]).firing.tolist()
            state = bank.state(0)
        return firing

    assert len(openings(alerts(1))) == 2
    assert alerts(1) == alerts(200)
