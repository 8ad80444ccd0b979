"""What operators do to alerts, to the past and to an overhauled machine."""

import numpy as np
import pytest

from rbmwatch.clock import DAY, HOUR
from rbmwatch.commands import Accept, Ack, Confirm, Mark, Parcel, Relearn, Rollback, Undo
from rbmwatch.config.load import validated
from rbmwatch.detect import train
from rbmwatch.learn.lifecycle import model_record
from rbmwatch.records import AssetRecord, Marked
from rbmwatch.rows import History
from rbmwatch.store.readings import pack
from tests.engine.chiller import Chiller, closed, standing

WARNING = [("anomaly", "warning", "power")]


def test_an_acknowledged_alert_stays_open_with_its_history_through_a_restart(chiller):
    rig = chiller.rig
    chiller.run(3 * HOUR, power=4)
    rig.command(Ack("a", origin="a phone"))
    when = rig.now
    rig.restart()
    chiller.run(HOUR, power=4)
    (alert,) = rig.asset().alerts.values()
    assert alert.acknowledged == when
    assert [(action.time, action.origin) for action in alert.actions] == [(when, "a phone")]
    rig.command(Undo(alert.id))
    assert rig.store.alert(alert.id).acknowledged is None
    assert rig.command(Undo(alert.id)).failed
    chiller.run(6 * HOUR)
    assert "closed already" in rig.command(Ack(alert.id)).message


@pytest.mark.parametrize("after", [0, 3 * DAY])
def test_undoing_an_acceptance_brings_the_warning_back_even_once_it_is_learned(chiller, after):
    rig = chiller.rig
    chiller.run(3 * HOUR, power=4)
    rig.command(Accept("a"))
    chiller.run(after, power=4)
    assert not standing(rig)
    assert not rig.command(Undo("a")).failed
    chiller.run(6 * HOUR, power=4)
    assert standing(rig) == WARNING


def test_undo_takes_back_one_verdict_at_a_time(chiller):
    rig = chiller.rig
    chiller.run(3 * HOUR, power=4)
    (key,) = rig.asset().alerts
    rig.command(Confirm(key))
    rig.command(Accept(key))
    verdicts = []
    for _ in range(2):
        rig.command(Undo(key))
        verdicts.append(rig.store.alert(key).verdict)
    assert verdicts == ["confirmed", None]


def test_a_period_marked_normal_is_learned_until_it_is_marked_a_fault(chiller):
    rig, start = chiller.rig, chiller.time
    chiller.run(12 * HOUR, power=4)
    end = chiller.time
    chiller.run(DAY)
    rig.command(Mark("a", [Marked(start, end, "normal")]))
    chiller.run(HOUR)
    chiller.run(3 * HOUR, power=4)
    assert not standing(rig)
    fault = Mark("a", [Marked(start, chiller.time, "fault")])
    rig.command(fault)
    assert "nothing has changed" in rig.command(fault).message
    chiller.run(6 * HOUR)
    chiller.run(3 * HOUR, power=4)
    assert standing(rig) == WARNING


def test_a_replaced_sensor_is_learned_afresh_while_the_others_stay_watched(chiller):
    rig, since = chiller.rig, chiller.time
    chiller.run(3 * HOUR, power=20)
    rig.command(Relearn("a", "power", since))
    assert [alert.resolution for alert in closed(rig)] == ["removed"]
    chiller.run(HOUR, power=20)
    chiller.run(3 * HOUR, power=20, condenser=4)
    assert standing(rig) == [("anomaly", "warning", "condenser")]
    chiller.run(5 * DAY, power=20)
    assert not standing(rig)
    chiller.run(3 * HOUR)
    assert standing(rig) == WARNING


def test_a_sensor_that_is_replaced_now_is_watched_again_soon(chiller):
    rig = chiller.rig
    rig.command(Relearn("a", "power"))
    chiller.run(4 * DAY, power=20)
    assert not rig.alerts
    chiller.run(3 * HOUR)
    assert standing(rig) == WARNING


def test_an_overhauled_asset_starts_anew_and_rollback_takes_that_back(chiller):
    rig, version = chiller.rig, chiller.rig.asset().record.model_version
    rig.command(Relearn("a"))
    assert rig.asset().state == "learning"
    chiller.run(2 * DAY, power=20)
    assert (rig.asset().state, rig.alerts) == ("normal", [])
    assert not rig.command(Rollback("a", version)).failed
    chiller.run(3 * HOUR, power=20)
    assert standing(rig) == WARNING


def historians_file(chiller, rename=lambda name: f"C1_{name.upper()}"):
    readings = chiller.readings(8 * DAY)
    matrix = np.array([list(reading.values()) for reading in readings])
    history = History.plain(matrix[:, 0].copy(), matrix[:, 1:].copy())
    names = [rename(name) for name in list(readings[0])[1:]]
    model = train(history.times, history.values, names)
    chiller.rig.now = chiller.time
    models = [(model_record(model, 1, 0, "file", 8 * DAY), model.to_bytes())]
    return Parcel(AssetRecord(0, "a", names, model_version=1, covered=8 * DAY), [pack(history)], models)


def test_loading_a_file_twice_changes_nothing(make_rig):
    rig = make_rig()
    parcel = historians_file(Chiller(rig))
    rig.command(parcel)
    before = rig.rows(), rig.asset().record, int(rig.stream()["readings"])
    rig.restart()
    assert "nothing has changed" in rig.command(parcel).message
    assert (rig.rows(), rig.asset().record.model_version, int(rig.stream()["readings"])) == (before[0], 1, before[2])


def test_an_asset_whose_modelled_sensors_do_not_arrive_is_never_normal(make_rig):
    chiller = Chiller(make_rig())
    rig = chiller.rig
    rig.command(historians_file(chiller))
    for _ in range(6):
        rig.live(chiller.readings(HOUR / 4), batch=1, train=False)
        (status,) = rig.engine.overview.statuses(rig.now)
        assert status.state != "normal" and status.score is None
    assert any('"C1_FLOW" = "flow"' in alert.summary for alert in rig.opened("stale"))


def test_history_that_is_loaded_again_under_the_live_names_counts_once_and_is_judged(make_rig):
    chiller = Chiller(make_rig())
    rig = chiller.rig
    rig.command(historians_file(chiller))
    chiller.run(HOUR, train=False)
    count = int(rig.stream()["readings"])
    names = ["outside", "load", "condenser", "power", "flow"]
    rig.runtime.reconfigure(validated({"assets": {"a": {"rename": {f"C1_{name.upper()}": name for name in names}}}}))
    rig.command(historians_file(Chiller(make_rig()), rename=str))
    (status,) = rig.engine.overview.statuses(rig.now)
    assert (status.readings, status.score) == (count, None)
    assert len(rig.rows()) == count
    chiller.run(2 * DAY)
    chiller.run(3 * HOUR, power=4)
    assert standing(rig) == WARNING
