import math
import random

import pytest

from rbmwatch import limits
from rbmwatch.clock import DAY
from rbmwatch.events import Liveness
from rbmwatch.rows import BACKLOG, LATE, OFF
from rbmwatch.stream.fleet import Refused
from tests.harness.daemon import START


def at(seconds, **values):
    return {"time": START + seconds, **values}


def bursts(rig, cycles, period, order="abc"):
    for cycle in range(cycles):
        for sensor in order:
            rig.send({sensor: cycle})
            rig.advance(0.001)
        rig.wait(period)


@pytest.mark.parametrize("period", [0.05, 0.5, 10, 900])
def test_sensors_on_their_own_topics_become_one_reading(make_rig, period):
    rig = make_rig()
    bursts(rig, 5, period)
    assert [row[1:] for row in rig.rows()] == [(n, n, n) for n in range(5)]


def test_joining_in_the_middle_of_a_burst_falls_into_step(make_rig):
    rig = make_rig()
    rig.send({"c": -1})
    rig.advance(0.2)
    bursts(rig, 6, 0.2)
    assert [row[1:] for row in rig.rows()][-3:] == [(n, n, n) for n in (3, 4, 5)]


def test_a_slow_sensor_is_held_and_a_dead_one_is_not(make_rig):
    rig = make_rig()
    for second in range(400):
        rig.advance(1)
        rig.send(at(second, fast=second, **({"slow": second} if second % 10 == 0 and second <= 300 else {})))
    slow = {row[0]: row[2] for row in rig.rows()}
    assert (slow[295], slow[314], slow[316]) == (290, 300, None)


def test_a_value_sent_on_change_is_held_for_the_time_that_is_set(make_rig):
    rig = make_rig(assets={"a": {"hold": "1m"}})
    rig.advance(100)
    rig.send(at(0, door=1, heat=1), at(59, heat=2), at(61, heat=3))
    assert [row[1] for row in rig.rows()] == [1, 1, None]


def test_missing_values_and_dead_probe_codes_drop_the_held_value(make_rig):
    rig = make_rig(assets={"a": {"missing_codes": {"t*": [-127]}}})
    rig.send(at(0, t1=1, x=1), at(1, t1=math.nan, x=2), at(2, t1=2, x=math.inf), at(3, t1=-127, x=-127))
    assert rig.rows() == [(0, 1, 1), (1, None, 2), (2, 2, None), (3, None, -127)]


def test_repeats_are_dropped_but_different_readings_of_one_time_are_kept(make_rig):
    rig = make_rig()
    rig.send(at(0, x=1, y=1), at(0, x=1, y=1), at(0, x=2, y=1), at(1, x=2, y=1), at(0, x=1, y=1))
    assert rig.rows() == [(0, 1, 1), (0, 2, 1), (1, 2, 1)]


def test_late_and_historical_readings_are_stored_in_place_and_leave_held_values_alone(make_rig):
    rig = make_rig()
    rig.advance(10)
    rig.send(at(10, x=1, y=1), at(5, x=2, y=2))
    rig.send(at(2, x=3, y=3), historical=True)
    rig.send(at(11, x=4))
    assert rig.rows() == [(2, 3, 3), (5, 2, 2), (10, 1, 1), (11, 4, 1)]
    assert [bool(flags & LATE) for flags in rig.history().flags] == [True, True, False, False]


@pytest.mark.parametrize("stray", [0, 161, 946_684_900, 4_102_444_800, math.inf, math.nan])
def test_an_implausible_time_is_replaced_and_later_readings_are_on_time(make_rig, stray):
    rig = make_rig()
    rig.advance(DAY)
    rig.send(at(0, x=1, y=1), {"time": stray, "x": 2, "y": 2}, at(1, x=3, y=3))
    assert rig.rows() == [(0, 1, 1), (1, 3, 3), (DAY, 2, 2)]
    assert not (rig.history().flags & LATE).any()


def test_a_device_clock_that_was_set_back_is_believed_after_a_minute(make_rig):
    rig = make_rig()
    rig.send(at(0, x=0, y=0))
    for second in range(100):
        rig.advance(1)
        rig.send(at(second - 3600, x=second, y=0))
    assert (rig.history().flags & LATE != 0).tolist() == [True] * 65 + [False] * 36


def test_a_retained_message_only_seeds_a_held_value(make_rig):
    rig = make_rig()
    rig.send({"setpoint": 4}, retained=True)
    rig.wait(5)
    assert rig.rows() == []
    rig.send({"heat": 7})
    assert rig.rows() == [(5, 4, 7)]


def test_a_backlog_without_times_is_stored_but_not_learned(make_rig):
    rig = make_rig()
    rig.send({"x": 1, "y": 1}, at(1, x=2, y=2), backlog=True)
    assert [bool(flags & BACKLOG) for flags in rig.history().flags] == [True, False]
    assert rig.stream()["usable"] == 1


def test_fast_data_is_averaged_over_the_interval(make_rig):
    rig = make_rig(assets={"*": {"interval": "10s", "exclude": ["y"]}})
    rig.send(*(at(second, x=second, y=1) for second in range(30)))
    assert rig.rows() == [(9, 4.5), (19, 14.5), (29, 24.5)]


def test_a_machine_is_off_by_its_condition_and_through_its_grace_period(make_rig):
    rig = make_rig(assets={"a": {"off_when": "rpm below 10", "grace": "3s"}})
    rig.send(*(at(second, rpm=rpm, x=1) for second, rpm in enumerate([10, 9, 0])))
    rig.wait(1)
    assert rig.asset().state == "off"
    rig.send(*(at(second, rpm=50, x=1) for second in range(3, 8)))
    rig.wait(1)
    assert (rig.history().flags & OFF != 0).tolist() == [False] + [True] * 5 + [False] * 2
    assert rig.asset().state == "learning"


def test_a_device_that_goes_offline_loses_its_held_values(make_rig):
    rig = make_rig()
    rig.send(at(0, x=1, y=1))
    rig.engine.liveness(Liveness("a", False))
    rig.send(at(5, x=2))
    assert rig.rows()[-1] == (5, 2, None)


def test_limits_refuse_newcomers_and_keep_the_rest(make_rig):
    rig = make_rig(state={"max_assets": 1})
    rig.send(at(0, x=1, y=1))
    with pytest.raises(Refused, match="max_assets"):
        rig.send(at(0, x=1), asset="b")
    with pytest.raises(Refused, match="sensors"):
        rig.send({str(n): 1 for n in range(limits.SENSORS_PER_ASSET)})
    rig.send(at(1, x=2, y=2))
    assert rig.rows() == [(0, 1, 1), (1, 2, 2)]


@pytest.mark.parametrize("seed", range(12))
def test_batching_crashes_and_redelivery_change_nothing_that_is_stored(make_rig, seed):
    dice = random.Random(seed)
    if seed % 2:
        messages = [at(n * 2, x=dice.random(), y=dice.randrange(2)) for n in range(60)]
    else:
        skew = 0.001 * (seed % 4)
        messages = [at(n * 2 + skew * i, **{s: dice.random()}) for n in range(30) for i, s in enumerate("xyz")]
    calm, rough = make_rig(), make_rig(state={"max_disk": 10**6})
    calm.send(*messages)
    rough.compact_after(3)
    sent = 0
    while sent < len(messages):
        batch = messages[sent : sent + dice.randint(1, 7)]
        rough.send(*batch)
        rough.tidy_up()
        if dice.random() < 0.3:  # after the commit, before the acknowledgement
            rough.restart()
            rough.compact_after(dice.choice([0, 3, 100]))
        else:
            sent += len(batch)
    assert rough.rows() == calm.rows()


def test_a_device_clock_that_was_reset_by_years_gives_way_to_arrival_time(make_rig):
    rig = make_rig()
    rig.send(at(0, x=0, y=0))
    for second in range(100):
        rig.advance(1)
        rig.send(at(second - 1000 * DAY, x=second, y=0))
    assert rig.rows()[-2:] == [(99, 98, 0), (100, 99, 0)]


def test_an_asset_ages_only_by_new_time_in_which_it_runs(make_rig):
    rig = make_rig(assets={"a": {"off_when": "x < 1", "grace": "0s"}})
    rig.advance(9 * DAY)
    for _ in range(2):
        for second in range(0, 3601, 30):
            rig.advance(1)
            rig.send(at(second, x=1, y=second))
    rig.send(*(at(hour * 3600, x=0, y=0) for hour in range(2, 200)))
    assert rig.stream()["age"] == 3600
