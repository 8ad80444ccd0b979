import math

import pytest

from rbmwatch.clock import HOUR, MINUTE
from rbmwatch.commands import Accept, Silence
from rbmwatch.config.load import validated
from rbmwatch.events import Liveness, Samples
from tests.harness.daemon import Recording


def beat(rig, count, period, **values):
    for _ in range(count):
        rig.wait(period)
        rig.send({"x": 1, "y": 1, **values})


@pytest.mark.parametrize(("period", "patience"), [(1, 5 * MINUTE), (15 * MINUTE, 45 * MINUTE)])
def test_silence_is_judged_by_the_assets_own_rhythm(make_rig, period, patience):
    rig = make_rig()
    beat(rig, 30, period)
    rig.wait(0.95 * patience)
    assert not rig.alerts
    rig.wait(0.1 * patience)
    assert rig.asset().state == "stale"
    rig.restart()
    rig.wait(HOUR)
    assert rig.asset().state == "stale"
    beat(rig, 2, period)
    assert [(alert.kind, alert.status) for alert in rig.alerts] == [("stale", "firing"), ("stale", "resolved")]
    assert rig.asset().state == "learning"


def test_one_outage_is_not_a_habit_but_two_are(make_rig):
    rig = make_rig()
    for expected in (1, 2, 2, 2):
        beat(rig, 30, 1)
        rig.wait(10 * HOUR)
        assert len(rig.opened()) == expected


@pytest.mark.parametrize("step", [-1e7, 1e7])
def test_a_step_of_the_wall_clock_is_no_silence(make_rig, step):
    rig = make_rig()
    beat(rig, 30, 1)
    rig.now += step
    beat(rig, 5, 1)
    assert not rig.alerts
    assert len(rig.rows()) == 35


def test_a_device_that_vouches_for_itself_is_not_stale_and_one_that_left_is(make_rig):
    rig = make_rig()
    beat(rig, 30, 15 * MINUTE)
    for _ in range(5):
        rig.wait(30 * MINUTE)
        rig.engine.liveness(Liveness("a", True))
    assert not rig.alerts
    rig.engine.liveness(Liveness("a", False))
    rig.wait(6 * MINUTE)
    assert rig.asset().state == "stale"


def test_a_sensor_that_goes_quiet_is_named_and_the_model_stays(make_rig):
    rig, recording = make_rig(), Recording()
    rig.live(recording.take(450))
    without = [{key: value for key, value in reading.items() if key != "flow"} for reading in recording.take(400)]
    rig.live([reading | {"newcomer": 1.0} for reading in without], train=False)
    assert [(alert.kind, alert.sensors[0].name) for alert in rig.opened("stale")] == [("stale", "flow")]
    assert (rig.asset().state, rig.asset().record.model_version) == ("stale", 1)
    rig.live(recording.take(60), train=False)
    assert rig.asset().state == "normal"


def test_a_limit_guards_from_the_first_reading_and_hovering_is_one_alert(make_rig):
    rig = make_rig(assets={"a": {"limits": {"x": {"max": 8}}, "units": {"x": "°C"}}})
    for value in [9, 7.9, 8.1, 7.9, 8.1] + [5] * 10:
        beat(rig, 1, 1, x=value)
    firing, resolved = rig.alerts
    assert (firing.kind, firing.severity, firing.summary) == ("limit", "warning", "x is 9 °C, above its limit of 8 °C")
    assert resolved.id == firing.id


def test_an_accepted_limit_alert_returns_only_after_its_cause_has_cleared(make_rig):
    rig = make_rig(assets={"a": {"limits": {"x": {"min": 2}}}})
    beat(rig, 2, 1)
    rig.command(Accept("a"))
    beat(rig, 20, 1)
    assert len(rig.opened()) == 1
    beat(rig, 10, 1, x=3)
    beat(rig, 1, 1)
    assert len(rig.opened()) == 2


def test_maintenance_hides_what_ends_with_it_and_reports_what_outlasts_it(make_rig):
    rig = make_rig(assets={"a": {"limits": {"x": {"max": 8}, "y": {"max": 8}}}})
    beat(rig, 1, 1)
    rig.command(Silence("a", 60))
    beat(rig, 5, 1, x=9, y=9)
    beat(rig, 20, 1, y=9)
    assert not rig.alerts
    rig.restart()
    beat(rig, 40, 1, y=9)
    assert [alert.sensors[0].name for alert in rig.alerts] == ["y"]


def test_a_device_that_sleeps_between_readings_is_quiet_and_its_sensors_stay_together(make_rig):
    rig = make_rig()
    for cycle in range(40):
        rig.engine.liveness(Liveness("a", True))
        rig.send({"x": cycle})
        rig.send({"y": cycle})
        rig.engine.liveness(Liveness("a", False))
        rig.wait(15 * MINUTE)
    assert not rig.alerts
    assert [row[1:] for row in rig.rows()] == [(cycle, cycle) for cycle in range(40)]
    rig.wait(HOUR)
    assert rig.asset().state == "stale"


def test_a_cached_message_that_is_sent_again_and_again_is_silence(make_rig):
    rig = make_rig()
    rig.live(Recording().take(30), batch=1)
    beat(rig, 100, 5, time=rig.now)
    assert rig.asset().state == "stale"


def test_pauses_of_the_whole_asset_do_not_hide_a_dead_sensor(make_rig):
    rig, recording = make_rig(), Recording(step=MINUTE)
    for _ in range(3):
        rig.live(recording.take(200), train=False)
        recording.time += 3 * HOUR
    rig.train()
    rig.live(recording.take(5), batch=1, train=False)
    rig.live([{key: value for key, value in r.items() if key != "flow"} for r in recording.take(8)], 1, train=False)
    assert rig.opened()[-1].summary.startswith("flow has given no value")
    assert not rig.opened("anomaly")


def test_a_machine_does_not_stay_off_unnoticed_when_that_sensor_dies(make_rig):
    rig = make_rig(assets={"a": {"off_when": "x < 5"}})
    beat(rig, 30, 10)
    assert rig.asset().state == "off"
    beat(rig, 40, 10, x=math.nan)
    assert [alert.sensors[0].name for alert in rig.opened("stale")] == ["x"]


@pytest.mark.parametrize("change", [{"ignore": True}, {"exclude": ["x"]}, {"limits": {}}])
def test_a_reload_leaves_no_alert_that_can_never_end(make_rig, change):
    section = {"limits": {"x": {"max": 0}}}
    rig = make_rig(assets={"a": section})
    beat(rig, 30, 1)
    rig.runtime.reconfigure(validated({"assets": {"a": section | change}}))
    beat(rig, 60, 10)
    assert [alert.status for alert in rig.alerts] == ["firing", "resolved"]


def test_a_command_with_other_settings_closes_nothing_and_an_absurd_one_is_refused(make_rig):
    rig = make_rig(assets={"a": {"limits": {"x": {"max": 0}}}})
    beat(rig, 1, 1)
    rig.settings = validated({})
    rig.restart()
    assert rig.command(Silence("a", 1e15)).failed
    assert (len(rig.alerts), rig.asset().state) == (1, "alerting")


def test_values_sent_on_change_stand_until_their_device_dies(make_rig):
    rig, recording = make_rig(), Recording(step=10)

    def send(reading):
        rig.wait(10)
        time = reading.pop("time", rig.now)
        rig.engine.add(Samples("a", time, tuple(reading), tuple(reading.values()), standing=True), rig.now)
        rig.engine.flush()

    for reading in recording.take(450):
        send(reading)
    rig.train()
    resting = {"time": recording.time - 10, "flow": rig.rows()[-1][2]}
    for reading in recording.take(100):
        send({"speed": reading["speed"]})
    rig.wait(10 * HOUR)
    send({"speed": 1})
    rig.wait(5)
    assert not rig.opened("stale") and None not in rig.rows()[-1]
    rig.engine.liveness(Liveness("a", False))
    rig.wait(6 * MINUTE)
    assert [alert.sensor for alert in rig.opened("stale")] == [None]
    send(dict(resting))
    send({"speed": 2})
    rig.wait(5)
    assert rig.rows()[-1][1:4] == (2, resting["flow"], None)
    rig.wait(25 * HOUR)
    assert [alert.sensor for alert in rig.opened("stale")].count(None) == 2
