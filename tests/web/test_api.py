import itertools
from datetime import datetime

import numpy as np
import pytest

from rbmwatch.commands import Accept
from rbmwatch.daemon import source
from rbmwatch.events import Ignored


def test_the_fleet_is_sorted_filtered_and_limited(site):
    site.learn("Gone")
    site.rig.wait(3600)
    site.learn("well")
    site.learn("worst")(40, clogged=True)
    site.rig.send({"x": 1.0}, asset="new")

    def names(**query):
        return [asset["name"] for asset in site.api("fleet", **query)["assets"]]

    assert names() == ["worst", "Gone", "new", "well"]
    assert names(limit=1) == ["worst"]
    assert names(search="gON") == names(state="stale") == ["Gone"]
    fleet = site.api("fleet", limit=1)
    assert (fleet["matching"], fleet["states"]["alerting"]) == (4, 1)
    assert fleet["assets"][0]["sparkline"][-1] > 1


def test_charts_show_the_expected_value_that_the_alert_gave_even_after_retraining(site):
    feed = site.learn()
    flows = [reading["flow"] for reading in feed(60, clogged=True)]
    (alert,) = site.api("asset", name="a")["alerts"]
    began = datetime.fromisoformat(alert["start"]).timestamp()
    site.rig.command(Accept(alert["id"]))
    site.rig.train()
    assert [model["active"] for model in site.api("asset", name="a")["models"]] == [False, True]
    plot = site.api("series", name="a", span="200s", columns="1")
    (flow,), at = plot["sensors"], plot["times"].index(began)
    assert flow["observed"][-60:] == flows
    assert flow["expected"][at] == pytest.approx(alert["sensors"][0]["expected"], abs=0.1)
    assert plot["score"][at] == pytest.approx(alert["score"], abs=0.002)


def test_a_counter_is_drawn_as_its_rate_and_a_new_sensor_as_far_as_it_goes(site):
    total = itertools.accumulate(itertools.cycle([4.0, 5.0, 6.0]))
    site.learn(energy=lambda _: next(total))
    site.rig.send({"time": site.rig.now + 1, "late": 7.0})
    sensors = site.api("asset", name="a")["sensors"]
    assert [sensor["name"] for sensor in sensors if sensor["rate"]] == ["energy"]
    energy, late = site.api("series", name="a", span="50s", columns="6,7")["sensors"]
    assert np.mean(energy["observed"][:-1]) == pytest.approx(5, abs=0.5)
    assert set(late["observed"][:-1]) == {None}


def test_a_long_span_is_drawn_whole_and_says_when_readings_were_skipped(site, monkeypatch):
    times = site.backfill(days=7)
    plot = site.api("series", name="a", span="7d")
    assert (plot["partial"], plot["readings"], len(plot["times"])) == (False, len(times) + 3, 400)
    assert (plot["score"][0], plot["sensors"][0]["high"][0]) == (7, 99)
    monkeypatch.setattr(source, "_MOST_VALUES", 300_000)
    plot = site.api("series", name="a", span="7d")
    assert plot["partial"] and plot["readings"] <= 100_000
    assert np.diff([times[0], *plot["times"], times[-1]]).max() < 2 * 3600
    part = site.api("series", name="a", start=times[700], end=times[9700])
    assert (part["partial"], part["readings"]) == (False, 9001)


def test_each_sensor_has_its_last_value_however_many_a_point_stands_for(site):
    last = site.learn()(1)[-1]
    site.rig.send({"time": last["time"] + 1, "late": 7.0})
    site.rig.wait(30)
    flow, late = (sensor["last"] for sensor in site.api("series", name="a", columns="1,6")["sensors"])
    assert flow["observed"] == last["flow"] == pytest.approx(flow["expected"], rel=0.1)
    assert late == {"time": last["time"] + 1, "observed": 7, "expected": None}


@pytest.mark.parametrize(
    ("topic", "ignored", "payload"),
    [
        ("box/config", Ignored("metadata", ""), b'{"wifi": {"Password": "s3cret"}}'),
        ("box/info", Ignored("metadata", ""), b'{"network_key": "s3cret"}'),
        ("box/info", Ignored("text", "", "url"), b'{"url": "mqtt://me:s3cret@host"}'),
        ("box/token", Ignored("text", ""), b"s3cret"),
        ("lock/set", Ignored("command", ""), b"s3cret"),
    ],
)
def test_a_sample_that_may_hold_a_secret_is_withheld(site, topic, ignored, payload):
    site.tally.add(topic, ignored, payload)
    site.tally.add("z/bypass", Ignored("unknown", "", "mode"), b'{"a": "%s", "mode": "auto"}' % (b"\xff" * 500))
    assert [entry["sample"] for entry in site.api("ignored")["topics"]] == [None, '"mode": "auto"}']


def test_readings_that_came_late_are_counted(site):
    now = site.rig.now
    site.rig.live([{"time": now + 10 * i, "x": float(i)} for i in range(30)])
    assert site.api("asset", name="a")["asset"]["irregular"] == []
    site.rig.send({"time": now + 5, "x": 0.5}, historical=True)
    (late,) = site.api("asset", name="a")["asset"]["irregular"]
    assert (late["count"], "came late" in late["meaning"]) == (1, True)
    assert b'irregular_total{asset="a",reason="late_readings"} 1.0' in site.ask("/metrics").body


def test_bad_queries_get_a_reason(site):
    site.rig.send({"x": 1.0})
    assert "no such asset" in site.api("asset", 404, name="b")["error"]
    assert "name" in site.api("series", 400)["error"]
    assert "state" in site.api("fleet", 400, state="bad")["error"]
    for key, text in itertools.product(("start", "end", "span", "columns"), ("nan", "inf", "-1", "1e300", "x")):
        assert key in site.api("series", 400, name="a", **{key: text})["error"]
    assert "at must" in site.api("explain", 400, name="a", at="noon")["error"]
    assert [site.api("explain", name="a", at=at)["finding"] for at in (0, 9e10)] == ["no_reading"] * 2
    assert site.api("series", name="a", start=5, end=6)["times"] == []
