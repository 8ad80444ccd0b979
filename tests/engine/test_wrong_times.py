"""Readings that come late, in a heap or by a wrong clock are kept, judged and counted."""

import random

import numpy as np
import pytest

from rbmwatch.clock import DAY, HOUR, MINUTE
from rbmwatch.commands import Ack, Forget, Silence
from rbmwatch.detect.expectations import expectations
from rbmwatch.events import Samples
from rbmwatch.rows import LATE, OFF
from tests.harness.daemon import START, Recording

LIMIT = {"a": {"limits": {"x": {"max": 8}}}}


def at(seconds, **values):
    return {"time": START + seconds, **values}


def untimed(reading):
    return {name: value for name, value in reading.items() if name != "time"}


def apart(readings):
    """Each sensor in a message of its own."""
    return [{"time": one["time"], name: value} for one in readings for name, value in untimed(one).items()]


def upload(rig, readings, batch=50, **options):
    for start in range(0, len(readings), batch):
        rig.send(*readings[start : start + batch], **options)
        rig.wait(0.1)


def trained(make_rig, **settings):
    """A pump of two days, which is then out of reach for ten hours. The third hour of those has a clog."""
    rig, pump = make_rig(**settings), Recording(step=MINUTE)
    rig.live(pump.take(2900), batch=100, train=False)
    rig.train()
    missed = pump.take(120) + pump.take(60, clogged=True) + pump.take(420)
    rig.live(pump.take(5), train=False)
    rig.alerts.clear()
    return rig, pump, missed


@pytest.mark.parametrize("warm_up", [0, 50])
def test_a_backlog_without_times_is_not_averaged_away(make_rig, warm_up):
    rig = make_rig(assets={"a": LIMIT["a"] | {"interval": "10s"}})
    for _ in range(warm_up):
        rig.wait(1)
        rig.send({"x": 1, "y": 1})
    rig.wait(20)
    before = len(rig.rows()) if warm_up else 0
    rig.send(*({"x": 9 if n == 300 else 1, "y": n} for n in range(600)), backlog=True)
    rig.wait(20)
    assert [row[2] for row in rig.rows()[before:]] == list(range(600))
    assert [alert.sensor for alert in rig.opened("limit")] == ["x"]


def test_a_model_of_averages_does_not_judge_the_single_samples_of_a_backlog(make_rig):
    rig, pump = make_rig(assets={"a": {"interval": "20s"}}), Recording()
    rig.live(pump.take(9000), batch=20, train=False)
    rig.train()
    rig.send(*map(untimed, pump.take(600)), backlog=True)
    assert not rig.alerts and rig.stream()["unscored"] == 600


@pytest.mark.parametrize(
    ("shape", "historical", "batch"),
    [(list, False, 50), (list, True, 1000), (apart, False, 7), (lambda readings: readings[::-1], False, 1000)],
    ids=["in order", "historical", "sensors apart", "newest first"],
)
def test_a_fault_in_a_late_upload_alerts_at_its_own_time(make_rig, shape, historical, batch):
    rig, pump, missed = trained(make_rig)
    upload(rig, shape(missed), batch, historical=historical)
    rig.live(pump.take(30), batch=1, train=False)
    firing, resolved = rig.alerts
    assert (firing.kind, firing.severity, resolved.id) == ("anomaly", "warning", firing.id)
    assert missed[120]["time"] <= firing.start <= missed[130]["time"]
    assert missed[179]["time"] <= resolved.end <= missed[260]["time"]
    assert [alert.id for alert in rig.store.alerts(1)] == [firing.id] and rig.asset().state == "normal"
    history = rig.history()
    assert np.nanmax(history.scores[(history.flags & LATE) != 0]) > 1
    assert rig.stream()["late_readings"] == len(shape(missed))


def test_a_chart_shows_what_was_expected_of_late_readings(make_rig):
    rig, _, missed = trained(make_rig)
    upload(rig, missed)
    ((history, expected),) = expectations([rig.history()], rig.asset().record.sensors, [(0, rig.store.model(1, 1))], ())
    assert np.isfinite(expected[(history.flags & LATE) != 0]).all()


def test_what_has_been_judged_does_not_alert_again(make_rig):
    rig, pump, missed = trained(make_rig, assets={"a": {"limits": {"flow": {"min": 0, "max": 0}}}})
    seen = pump.take(40, clogged=True) + pump.take(100)
    rig.live(seen, train=False)
    upload(rig, missed)
    rig.live(pump.take(3), batch=1, train=False)
    told = len(rig.alerts)
    for again in (seen, missed):
        rig.restart()
        upload(rig, again)
        rig.live(pump.take(3), batch=1, train=False)
    assert len(rig.alerts) == told


def test_a_late_upload_leaves_a_live_alert_alone(make_rig):
    rig, pump, missed = trained(make_rig)
    rig.live(pump.take(20, clogged=True), train=False)
    upload(rig, missed[200:])
    rig.live(pump.take(5, clogged=True), batch=1, train=False)
    assert [alert.status for alert in rig.alerts] == ["firing"]


@pytest.mark.parametrize("ending", ["pause", "stop", "crash", "forget"])
def test_an_upload_that_ends_in_a_breach_leaves_no_alert_open(make_rig, ending):
    rig = make_rig(assets=LIMIT)
    rig.live([at(1000, x=1, y=1)])
    rig.send(at(10, x=1, y=1), at(20, x=9, y=1), at(30, x=9, y=1))
    assert [(alert.kind, alert.start) for alert in rig.alerts] == [("limit", START + 20)]
    if ending == "stop":
        rig.runtime.commit(checkpoint=True)
    if ending in ("stop", "crash"):
        rig.restart()
    if ending == "forget":
        rig.command(Forget("a"))
    rig.live([at(1010 + 10 * n, x=1, y=n) for n in range(20)], batch=1)
    assert [alert.status for alert in rig.alerts] == ["firing", "resolved"] and not rig.store.open_alerts()
    assert ending == "crash" or rig.alerts[1].end == START + 30


def test_an_answer_during_an_upload_is_kept(make_rig):
    rig = make_rig(assets=LIMIT)
    rig.live([at(1000, x=1, y=1)])
    rig.send(at(20, x=9, y=1))
    assert not rig.command(Ack(rig.alerts[0].id)).failed
    rig.send(at(30, x=9, y=1))
    rig.wait(2 * MINUTE)
    assert rig.alerts[-1].status == "resolved" and rig.alerts[-1].acknowledged


def test_late_readings_of_a_stop_or_of_maintenance_raise_nothing(make_rig):
    rig = make_rig(assets={"a": LIMIT["a"] | {"off_when": "y < 1", "grace": "15s"}})
    rig.live([at(0, x=1, y=1)])
    rig.command(Silence("a", 100))
    rig.live([at(100, x=1, y=1), at(1000, x=1, y=1)], batch=1)
    rig.send(at(50, x=9, y=1), *(at(200 + n, x=1, y=1) for n in range(10)))
    rig.send(at(300, x=9, y=0), at(310, x=9, y=1), at(330, x=1, y=1))
    assert not rig.alerts
    assert (rig.history().flags[-4:-1] & OFF != 0).tolist() == [True, True, False]


@pytest.mark.parametrize("period", [1, 30, 100])
def test_one_time_that_is_minutes_ahead_makes_no_other_late(make_rig, period):
    rig = make_rig(assets=LIMIT)
    rig.live([at(n * period, x=1, y=n) for n in range(30)], batch=1)
    rig.send({"time": rig.now + 4 * MINUTE, "x": 1, "y": 0})
    rig.live([at(n * period, x=9, y=n) for n in range(30, 33)], batch=1)
    assert not (rig.history().flags & LATE).any() and len(rig.rows()) == 34
    assert [alert.start for alert in rig.alerts] == [START + 30 * period]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(("speed", "period"), [(100, 10_000), (3, 10_000), (1, 20)])
def test_an_old_file_is_stored_at_its_own_times(make_rig, speed, period, timed):
    rig, live = make_rig(assets=LIMIT), at(0, x=1, y=1)
    for second in range(200):
        if second % period == 0:
            rig.send(live | {"time": rig.now if timed else None})
        rig.send(*(at(second * speed + n - 365 * DAY, x=9, y=n) for n in range(speed)))
        rig.wait(1)
    assert [row[0] for row in rig.rows() if row[1] == 9] == [n - 365 * DAY for n in range(200 * speed)]
    assert not rig.alerts and rig.stream()["unscored"] == 200 * speed


@pytest.mark.parametrize("shape", [list, apart])
@pytest.mark.parametrize("worked_before", [False, True])
def test_a_stuck_time_gives_way_to_arrival_with_one_notice(make_rig, shape, worked_before):
    rig, pump = make_rig(), Recording(step=5 * MINUTE)
    rig.live(pump.take(10 * worked_before), batch=1)
    for n, reading in enumerate(pump.take(700) + pump.take(20, clogged=True)):
        rig.wait(5 * MINUTE)
        rig.send(*shape([reading | {"time": START + 7 + (n > 50)}]))
        if n == 650:
            rig.train()
    assert [(alert.kind, alert.severity) for alert in rig.opened()] == [("notice", "info"), ("anomaly", "warning")]
    assert "stuck" in rig.alerts[0].summary
    assert rig.rows()[-1][0] == rig.now - START and rig.stream()["retimed"] > 700


def test_a_resting_value_stands_while_a_stuck_time_is_found_out(make_rig):
    rig = make_rig()
    for second in range(100):
        names = ("x",) if second > 30 else ("x", "y")
        rig.engine.add(Samples("a", START - DAY, names, [second] * len(names), standing=True), rig.now)
        rig.engine.flush()
        rig.wait(1)
    assert rig.rows()[-1] == (99, 99, 30) and rig.alerts[0].start > START


def test_times_to_the_minute_are_not_stuck(make_rig):
    rig = make_rig()
    for second in range(300):
        rig.send(at(second // 60 * 60, x=second, y=1))
        rig.wait(1)
    assert not rig.alerts and {row[0] for row in rig.rows()} == {0, 60, 120, 180, 240}


@pytest.mark.parametrize("timed", [False, True], ids=["by arrival", "by the host's clock"])
@pytest.mark.parametrize("restart", [False, True])
def test_learning_resumes_after_the_hosts_clock_was_a_year_ahead(make_rig, timed, restart):
    rig, pump = make_rig(), Recording()

    def run(duration):
        for reading in pump.take(round(duration / (20 * MINUTE))):
            rig.wait(20 * MINUTE)
            rig.send(reading | {"time": rig.now if timed else None})
            rig.train()

    run(7 * DAY)
    rig.now += 365 * DAY
    run(HOUR)
    rig.now -= 365 * DAY
    if restart:
        rig.restart()
    age, version = float(rig.stream()["age"]), rig.asset().record.model_version
    run(2 * DAY)
    assert rig.asset().record.model_version >= version + 2 and not rig.alerts
    assert rig.stream()["age"] - age == pytest.approx(2 * DAY, abs=HOUR)
    assert rig.now - DAY <= max(rig.store.models(1), key=lambda model: model.version).last <= rig.now


@pytest.mark.parametrize("seed", range(4))
def test_in_any_order_of_arrival_every_reading_is_kept_and_a_breach_is_told(make_rig, seed):
    dice, rig = random.Random(seed), make_rig(assets=LIMIT)
    readings = [at(n * 10, x=9 if n == 57 else 1, y=n) for n in range(100)]
    rig.advance(1000)
    for reading in dice.sample(readings, 100):
        rig.send(reading)
        rig.wait(dice.choice([0, 0.1, 2]))
    assert [row[0] for row in rig.rows()] == list(range(0, 1000, 10))
    assert [alert.start for alert in rig.opened()] == [START + 570]
