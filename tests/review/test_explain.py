"""Each reason why there was no alert."""

from rbmwatch.clock import DAY
from rbmwatch.commands import Accept, Silence
from rbmwatch.hindsight import explain
from tests.harness.daemon import START, Recording


def test_each_moment_of_a_day_is_explained(make_rig):
    settings = {"off_when": "speed < 1", "units": {"flow": "l/s"}}
    rig, recording, expected = make_rig(training={"min_readings": 700}, assets={"a": settings}), Recording(), {}

    def live(finding, readings):
        rig.live(readings, batch=50, train=finding == "learning")
        expected[readings[-10]["time"]] = finding
        return readings[-10]

    def explained(at):
        return explain(rig.store, rig.asset().record, rig.asset().settings, at)

    live("learning", recording.take(700))
    calm = live("normal", recording.take(100))
    clogged = live("alert", [reading | {"new": 1.0} for reading in recording.take(60, clogged=True)])
    (alert,) = rig.opened("anomaly")
    rig.command(Silence("a", 3600))
    live("silenced", recording.take(30, clogged=True))
    rig.command(Silence("a", 0))
    rig.command(Accept(alert.id))
    excused = live("excused", recording.take(40, clogged=True))
    live("off", [reading | {"speed": 0} for reading in recording.take(30)])
    lost, late = recording.take(600), recording.take(30)
    rig.live(recording.take(10), train=False)
    uploaded = live("normal", late)
    rig.send(calm | {"time": START - 40 * DAY}, historical=True)
    expected |= {START - 40 * DAY: "late", lost[300]["time"]: "no_reading", START - 1: "no_reading"}
    assert {at: explained(at + 0.5).finding for at in expected} == expected

    fault = explained(clogged["time"])
    flow = fault.sensors[0]
    assert (flow.name, flow.unit, flow.observed, fault.model_version) == ("flow", "l/s", clogged["flow"], 1)
    assert flow.expected > 1.1 * flow.observed
    assert fault.score > fault.threshold > explained(calm["time"]).score
    assert [one.id for one in fault.alerts] == [alert.id]
    assert f"An alert opened {alert.start - calm['time']:.0f}s later" in " ".join(explained(calm["time"]).remarks)
    assert "as accepted" in " ".join(explained(excused["time"]).remarks)
    assert "came late" in " ".join(explained(uploaded["time"]).remarks)
    assert "did not judge new" in " ".join(fault.remarks)
