"""Weeks in the life of a simulated chiller."""

import math

import numpy as np
import pytest

from rbmwatch.clock import DAY, HOUR, MINUTE
from rbmwatch.commands import Accept, Confirm, Parcel, Retrain, Rollback
from rbmwatch.detect import train
from rbmwatch.learn.jobs import Outcome
from rbmwatch.learn.lifecycle import model_record
from rbmwatch.learn.material import run_job
from rbmwatch.records import AssetRecord
from rbmwatch.rows import History
from rbmwatch.store.readings import pack
from tests.engine.chiller import SMALL, STEP, Chiller, closed, standing
from tests.harness.daemon import START, Recording
from tests.model.plants import cold_room


def test_a_young_asset_retrains_often_and_learns_what_it_first_reports_as_info(make_rig):
    rig, recording = make_rig(), Recording(step=10)
    rig.live(recording.take(900))
    assert [model.reason for model in rig.store.models(1)] == ["first", "growth", "growth"]
    rig.live(recording.take(3000, clogged=True))
    assert {alert.severity for alert in rig.alerts} == {"info"}
    assert (rig.asset().state, rig.alerts[0].kind, closed(rig)[0].resolution) == ("normal", "anomaly", "learned")
    rig.live(recording.take(5000), batch=100)
    assert rig.asset().record.covered >= DAY


def test_a_gross_fault_outlasts_training_hides_nothing_and_warns_again(chiller):
    rig, version = chiller.rig, chiller.rig.asset().record.model_version
    chiller.run(5 * DAY, power=4)
    assert standing(rig) == [("anomaly", "warning", "power")]
    assert rig.asset().record.model_version >= version + 5
    chiller.run(3 * HOUR, power=4, flow=0.6)
    assert standing(rig) == [("anomaly", "warning", "power"), ("anomaly", "warning", "flow")]
    rig.restart()
    chiller.run(DAY)
    assert [(alert.sensor, alert.resolution) for alert in closed(rig)] == [
        ("flow", "recovered"),
        ("power", "recovered"),
    ]
    chiller.run(3 * HOUR, power=4)
    assert standing(rig) == [("anomaly", "warning", "power")]


def test_a_fault_that_outlasts_the_window_is_still_not_learned_and_its_repair_leaves_a_whole_model(make_rig):
    chiller = Chiller(make_rig(training={"window": "7d"}))
    chiller.run(9 * DAY)
    sizes = []
    for _ in range(2):
        chiller.run(12 * DAY, power=6)
        assert standing(chiller.rig) == [("anomaly", "warning", "power")]
        sizes += [alert.causes[0].size for alert in chiller.rig.asset().alerts.values()]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.1)  # it neither fades nor grows from one model to the next
    chiller.run(2 * DAY)
    assert not standing(chiller.rig) and chiller.rig.store.models(1)[-1].rows > 1900


def test_a_small_lasting_change_is_learned_and_goes_on_as_drift_until_it_is_undone(chiller):
    rig = chiller.rig
    chiller.run(6 * DAY, power=SMALL)
    assert [(alert.kind, alert.resolution) for alert in closed(rig)] == [("anomaly", "learned")]
    assert (standing(rig), rig.asset().state) == ([("drift", "info", "power")], "normal")
    chiller.run(4 * DAY)
    assert not standing(rig)


@pytest.mark.parametrize("gap", [18 * HOUR, 3 * DAY])
def test_a_change_has_not_lasted_through_a_gap(chiller, gap):
    chiller.run(5 * HOUR, power=2)
    assert standing(chiller.rig) == [("anomaly", "warning", "power")]
    chiller.time += gap
    chiller.rig.live(chiller.readings(HOUR), batch=1)
    chiller.run(DAY)
    assert [alert.resolution for alert in closed(chiller.rig) if alert.kind == "anomaly"] == ["recovered"]
    assert not chiller.rig.opened("drift")


def test_confirming_its_drift_unlearns_a_small_change_for_good(chiller):
    chiller.run(2 * DAY, power=SMALL)
    chiller.rig.command(Confirm(chiller.rig.opened("drift")[0].id))
    chiller.run(3 * DAY, power=SMALL)
    assert ("anomaly", "warning", "power") in standing(chiller.rig)


def test_an_alert_tells_the_present_and_is_superseded_twice_at_most(chiller):
    rig = chiller.rig
    for offset in (3, 7):
        chiller.run(2 * HOUR, power=offset)
    (alert,) = rig.asset().alerts.values()
    (first,), (now,) = alert.sensors, alert.latest.sensors
    assert (first.observed - first.expected, now.observed - now.expected) == pytest.approx((3, 7), abs=1.2)
    assert alert.latest.time == chiller.time - STEP
    for offset in (30, 300, 3000):
        chiller.run(2 * HOUR, power=offset)
    assert [alert.resolution for alert in closed(rig)] == ["superseded"] * 2
    assert len({alert.id for alert in rig.alerts}) == 3 and len(standing(rig)) == 1


def test_an_alert_names_the_sensor_that_is_still_off(chiller):
    chiller.run(HOUR, power=4, flow=3)
    (alert,) = chiller.rig.opened()
    other = {"power": {"flow": 3}, "flow": {"power": 4}}[alert.sensor]
    chiller.run(4 * HOUR, **other)
    (alert,) = chiller.rig.asset().alerts.values()
    assert [blame.name for blame in alert.latest.sensors] == list(other)


@pytest.mark.parametrize("offsets", [{"flow": 2}, {"flow": -2, "power": 5, "condenser": 3}])
def test_a_fault_that_comes_back_at_any_hour_warns_each_time(chiller, offsets):
    for rest in (31, 40, 55, 29, 12):
        chiller.run(3 * HOUR, **offsets)
        chiller.run(rest * HOUR)
    assert [alert.kind for alert in chiller.rig.opened()] == ["anomaly"] * 5


def test_a_rollback_outdates_the_training_under_way_and_a_failure_is_retried(chiller):
    rig = chiller.rig
    rig.command(Retrain("a"))
    job, version = rig.engine.next_job(), rig.asset().record.model_version
    outcome = run_job(rig.store, job)
    rig.command(Rollback("a", None))
    rig.engine.finish(job, outcome)
    assert rig.asset().record.model_version == version - 1
    rig.command(Retrain("a"))
    rig.engine.finish(rig.engine.next_job(), Outcome("failed", "killed"))
    assert not rig.train()
    rig.wait(MINUTE)
    assert [outcome.status for outcome in rig.train()] == ["accepted"]


def test_downtime_costs_one_training_however_many_were_missed(chiller):
    rig = chiller.rig
    chiller.run(HOUR, train=False)
    rig.now += 10 * DAY
    rig.restart()
    assert len(rig.train()) == 1


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_habit_is_normal_at_its_own_time_only_unless_confirmed(chiller, confirmed):
    rig = chiller.rig
    for day in range(7):
        chiller.run(2 * HOUR, flow=2)
        chiller.run(22 * HOUR)
        if confirmed and not day:
            rig.command(Confirm("a"))
    if confirmed:
        assert (len(rig.opened("anomaly")), rig.opened("notice")) == (7, [])
    else:
        assert 3 <= len(rig.opened("anomaly")) <= 4
        (notice,) = rig.opened("notice")
        assert "each day" in notice.summary and notice.severity == "info"
        chiller.run(9 * HOUR)
        chiller.run(2 * HOUR, flow=2)
        assert standing(rig) == [("anomaly", "warning", "flow")]
        chiller.run(13 * HOUR)
        chiller.run(9 * HOUR, flow=2)  # on time, but too long
        assert standing(rig) == [("anomaly", "warning", "flow")]


def test_a_rollback_brings_back_the_habits_of_its_model(chiller):
    rig = chiller.rig
    while not rig.opened("notice"):
        chiller.run(2 * HOUR, flow=2)
        chiller.run(22 * HOUR)
    rig.command(Rollback("a", next(model.version for model in rig.store.models(1)[::-1] if not model.habits)))
    chiller.run(2 * HOUR, train=False, flow=2)
    assert standing(rig) == [("anomaly", "warning", "flow")]


@pytest.mark.parametrize("offset", [2, 40])
def test_accepting_at_once_holds_and_confirming_undoes_it(chiller, offset):
    rig = chiller.rig
    while not rig.alerts:
        chiller.run(STEP, flow=offset)
    rig.command(Accept("a"))
    chiller.run(4 * DAY, flow=offset)
    assert [(alert.status, alert.resolution) for alert in rig.alerts] == [("firing", None), ("resolved", "accepted")]
    rig.command(Confirm(rig.alerts[0].id))
    chiller.run(6 * HOUR, flow=offset)
    assert standing(rig) == [("anomaly", "warning", "flow")]


def test_accepting_learns_that_alert_alone_and_records_its_peak(chiller):
    rig = chiller.rig
    chiller.run(4 * HOUR, power=5)
    chiller.run(4 * HOUR, power=5, flow=2)
    power, flow = rig.opened()
    rig.command(Confirm(power.id))
    rig.command(Accept("a"))
    assert [(alert.id, alert.score > 3 * flow.score) for alert in closed(rig)] == [(flow.id, True)]
    assert "confirmed fault" in rig.command(Accept("a")).message
    chiller.run(3 * DAY, power=5, flow=2)
    assert list(rig.asset().alerts) == [power.id]


def test_an_accepted_mode_stays_known_and_its_opposite_does_not(chiller):
    rig = chiller.rig
    chiller.run(5 * HOUR, flow=2)
    rig.command(Accept("a"))
    rig.train()
    chiller.run(HOUR, flow=2)
    chiller.run(10 * DAY - 6 * HOUR)
    chiller.run(5 * HOUR, flow=2)
    assert len(rig.opened("anomaly")) == 1
    chiller.run(19 * HOUR)
    chiller.run(5 * HOUR, flow=-2)
    assert len(rig.opened("anomaly")) == 2


def test_slow_wear_is_reported_against_the_reference(chiller):
    chiller.run(50 * DAY, power=lambda day: 0.07 * (day - 10))
    drifts = chiller.rig.opened("drift")
    assert [(alert.sensor, alert.severity) for alert in drifts] == [("power", "info"), ("power", "warning")]
    assert drifts[1].sensors[0].observed > drifts[1].sensors[0].expected
    chiller.rig.command(Accept("a"))
    chiller.run(5 * DAY, power=3.5)
    assert not standing(chiller.rig)


def test_a_season_passes_without_a_warning(chiller):
    chiller.run(60 * DAY, season=lambda day: 0.25 * (day - 10))
    assert {alert.severity for alert in chiller.rig.alerts} <= {"info"}
    assert len(chiller.rig.opened()) <= 3


def test_a_fault_that_only_the_nightly_stop_ends_is_never_learned(make_rig):
    chiller = Chiller(make_rig(assets={"a": {"off_when": "load < 0"}}))
    for day in range(12):
        chiller.run(18 * HOUR, flow=2 if day >= 6 else 0)
        chiller.run(6 * HOUR, load=-1000)
    assert [alert.resolution for alert in closed(chiller.rig)] == ["stopped"]
    assert standing(chiller.rig) == [("anomaly", "warning", "flow")]


@pytest.mark.parametrize("own", [{}, {"off_when": "running below 0.5", "grace": "1m"}])
def test_a_fault_of_a_cycling_compressor_is_not_announced_each_cycle_nor_learned(make_rig, own):
    rig, rows = make_rig(assets={"a": own}), cold_room(9 * 720, 120)
    rows[3 * 720 : 8 * 720, 3] *= 1.6
    names = "time", "room", "condenser", "suction", "current", "running"
    rig.live([dict(zip(names, (START + 120 * n, *row), strict=True)) for n, row in enumerate(rows.tolist())], batch=45)
    warnings = [alert for alert in rig.alerts if alert.severity == "warning"]
    assert len(warnings) <= 4
    assert START + 8 * DAY < warnings[-1].end < START + 8 * DAY + 8 * HOUR
    assert not rig.opened("notice")


def test_a_model_from_a_file_waits_for_slow_readings_and_misses_a_sensor_that_never_comes(make_rig):
    rig, recording = make_rig(), Recording(step=15 * MINUTE)
    matrix = np.array([list(reading.values()) for reading in recording.take(500)])
    names = ["speed", "FLOW_RATE", "pressure", "current", "vibration", "temperature"]
    history = History.plain(matrix[:, 0].copy(), matrix[:, 1:].copy())
    model = train(history.times, history.values, names)
    rig.now, models = recording.time, [(model_record(model, 1, 0, "file", 5 * DAY), model.to_bytes())]
    rig.command(Parcel(AssetRecord(0, "a", names, model_version=1, covered=5 * DAY), [pack(history)], models))
    for reading in recording.take(6):
        rig.wait(15 * MINUTE)
        rig.send(reading)
    assert [alert.summary.split()[0] for alert in rig.opened("stale")] == ["FLOW_RATE"]


def test_a_lasting_gross_fault_of_the_first_week_stays_a_warning(make_rig):
    chiller = Chiller(make_rig())
    chiller.run(3 * DAY)
    chiller.run(6 * DAY, power=8)
    assert [alert.status for alert in chiller.rig.alerts] == ["firing"]


def test_what_comes_and_goes_in_the_first_week_is_normal(make_rig):
    chiller = Chiller(make_rig())
    for rest in (70, 110, 90):
        chiller.run(rest * HOUR)
        chiller.run(4 * HOUR, flow=2)
    assert len(chiller.rig.opened()) == 1


def test_a_sensor_that_dies_stays_stale_beyond_the_window(make_rig):
    chiller = Chiller(make_rig(training={"window": "6d"}))
    chiller.run(3 * DAY)
    chiller.rig.live(chiller.readings(HOUR, flow=math.nan), batch=1)
    chiller.run(16 * DAY, flow=math.nan)
    assert standing(chiller.rig) == [("stale", "warning", "flow")]
