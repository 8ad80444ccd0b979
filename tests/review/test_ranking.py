"""What comes first, and how the report says so."""

import re

import numpy as np
import pytest
from msgspec.structs import replace

from rbmwatch.clock import DAY, WEEK
from rbmwatch.commands import Accept, Ack, Confirm, Silence
from rbmwatch.events import Alert, Blame, Latest
from rbmwatch.ranking import worst_first
from rbmwatch.report import Report
from rbmwatch.views import AssetStatus
from tests.harness.daemon import Recording

CALM = AssetStatus("", "normal", 6, 900, 1.7e9, 0.25, -3.5, 0.75, 4, 1.0, "", "", None, [], [])


def alert(kind="anomaly", severity="warning", score=2.0, misses=(), step=60, **fields):
    first = Blame("x", misses[0] if len(misses) else 1, 0, 1)
    made = Alert("1", "", kind, severity, 0.0, "", score=score, sensors=(first,), **fields)
    for number, miss in enumerate(misses):
        made = replace(made, latest=Latest(number * step, score, "", (Blame("x", 50 - miss, 50, 1),))).followed()
    return made


@pytest.mark.parametrize("count", [100, 1000, 10_000])
def test_a_trend_follows_the_size_in_real_units_however_long_the_alert(count):
    noise = np.random.default_rng(count).normal(0, 0.5, count)
    ramp = np.linspace(3, 9, count)
    settled = np.minimum(3 + 60 * np.arange(count) / count, 9)
    for misses, trend in (
        (ramp, "growing"),
        (ramp[::-1], "easing"),
        (np.full(count, 4), "steady"),
        (settled, "steady"),
    ):
        followed = alert(misses=misses + noise)
        assert (followed.trend, len(followed.course)) == (trend, 12)
    assert replace(followed, end=1.0).trend is None


def test_a_few_readings_are_no_trend_but_a_few_days_of_drift_are():
    assert alert(misses=[1, 2, 4, 8]).trend is None
    assert alert("drift", misses=[2, 2.4, 2.9], step=2 * DAY).trend == "growing"


@pytest.mark.parametrize(("rise", "trend"), [(0.0, "steady"), (0.01, "growing")])
def test_the_engine_follows_an_open_alert(make_rig, rise, trend):
    rig, recording = make_rig(training={"min_readings": 700}), Recording()
    rig.live(recording.take(800), batch=100)
    hot = [one | {"temperature": one["temperature"] + 6 + rise * i} for i, one in enumerate(recording.take(600))]
    rig.live(hot, batch=5, train=False)
    assert [(one.sensor, one.trend) for one in rig.store.open_alerts()] == [("temperature", trend)]


def test_an_alert_on_absurd_values_is_read_back_after_a_restart(make_rig):
    rig = make_rig(assets={"a": {"limits": {"x": {"max": 1}}}})
    rig.live([{"time": rig.now + i, "x": 1.7e308} for i in range(100)], batch=1, train=False)
    rig.restart()
    assert [(one.kind, one.trend) for one in rig.engine.overview.open_alerts()] == [("limit", None)]


def test_an_asset_whose_staleness_was_accepted_stays_in_the_report(make_rig):
    rig = make_rig()
    rig.live(Recording().take(50))
    rig.wait(3600)
    rig.command(Accept("a"))
    report = Report(rig.store, rig.engine.overview.statuses(rig.now), rig.now, 0).json()
    assert report["visits"] == []
    assert "gone quiet" in report["unwatched"][0]["lines"][0]


def test_the_order_of_visits():
    ramp = np.linspace(3, 9, 100)
    order = [
        [alert(score=9)],
        [alert(score=2.5, misses=ramp)],
        [alert("limit", score=None)],
        [alert(score=2), alert("drift", "info")],
        [alert("drift", score=2)],
        [alert(score=2.5, misses=ramp[::-1])],
        [alert("stale", score=None)],
        [alert(score=50, acknowledged=1.0)],
        [alert(severity="info", score=50)],
        [alert("drift", "info", misses=ramp)],
        [alert("drift", "info")],
    ]
    assets = [replace(CALM, name=f"{99 - place}", alerts=alerts) for place, alerts in enumerate(order)]
    assets.append(replace(CALM, name="1", state="alerting", alerts=[alert(score=99)], silenced_until=2e9))
    assets.append(replace(CALM, name="0"))
    backwards = assets[::-1]
    assert sorted(backwards, key=worst_first) == assets


def test_the_report_of_a_small_plant(make_rig):
    name = "<b>\x1b[2J"
    rig = make_rig(training={"min_readings": 700}, assets={"clogged": {"labels": {"area": "north"}}})
    for asset, clogged, after in ((name, 30, 100), ("taken", 130, 0), ("clogged", 130, 0), ("serviced", 130, 0)):
        recording = Recording()
        readings = recording.take(800) + recording.take(clogged, clogged=True) + recording.take(after)
        rig.live(readings, batch=100, asset=asset)
    for command in (Ack("taken"), Confirm(name), Silence("serviced", 7200)):
        assert not rig.command(command).failed

    def report(since=WEEK, only=None):
        return Report(rig.store, rig.engine.overview.statuses(rig.now, only), rig.now, rig.now - since)

    assert report().title == "rbmwatch: 2 of 4 assets need a visit"
    assert re.search(
        r"(?s)^VISIT FIRST\n1\. clogged \(area: north\)\n   flow is .*\n2\. taken\n   flow is [^\n]*acknowledged\)"
        r"\n\nIN THE LAST 7D\n.*1 alert closed.*- <b>\\x1b.*recovered, confirmed.*NOT FULLY WATCHED.*silenced for",
        report().text(),
    )
    assert "and 1 more" in report().text(most=1)
    assert report(since=1).json()["happened"] == []
    assert [visit["asset"] for visit in report().json()["visits"]] == ["clogged", "taken"]
    assert "&lt;b&gt;\\x1b" in report().html()
    assert "acknowledged" not in report(only=["clogged"]).text()
