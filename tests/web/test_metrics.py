import re
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from rbmwatch.commands import Forget
from rbmwatch.events import Alert, Blame
from rbmwatch.views import AssetStatus, LinkStatus
from rbmwatch.web.metrics import MOST_ALERTS, registry
from tests.harness.processes import program
from tests.web.site import CONNECTED, WELL

PUMP = AssetStatus("pump", "normal", 6, 900, 1.7e9, 0.25, -3.5, 0.75, 4, 1.0, "", "", None, [], [])
CLOG = Alert("1", "pump", "anomaly", "warning", 1.7e9, "flow is low", sensors=(Blame("flow", 24.1, 31.8, 0.8),))


def scrape(*assets, daemon=WELL):
    source = SimpleNamespace(give_way=lambda: None, daemon=lambda: daemon, assets=lambda: assets)
    return generate_latest(registry(source)).decode()


def series(text, name):
    return [s.labels for family in text_string_to_metric_families(text) for s in family.samples if s.name == name]


def everything():
    blip = replace(CLOG, asset="fan", severity="info", end=1.7e9 + 1)
    unscored = replace(PUMP, score=None, free_energy=None, reconstruction_error=None)
    return scrape(
        replace(PUMP, state="alerting", score=3.5, alerts=[CLOG], labels={"area": "north", "kind": "pump"}),
        replace(PUMP, name="fan", recent=[blip], training_failed=True),
        replace(unscored, name='new "one"\\', state="learning", model_version=None, progress=0.5, silenced_until=1.8e9),
        daemon=replace(
            WELL,
            broker=LinkStatus("mqtt://broker.example", False, "credentials", "wrong password"),
            alert_broker=CONNECTED,
            received=12,
            scored=9,
            rejected={"malformed": 2},
            trainings={"failed": 1},
            store_problem="full",
            unstored=3,
        ),
    )


def test_the_golden_scrape():
    steady = re.sub(r"(?m)^(# \w+ )?(process_|rbmwatch_build_info).*\n", "", everything())
    assert steady == Path(__file__).with_name("scrape.txt").read_text()


def test_promtool_finds_nothing():
    result = subprocess.run(
        [program("promtool"), "check", "metrics"], input=everything(), capture_output=True, text=True
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_manual_lists_every_metric():
    manual = (Path(__file__).parents[2] / "docs/http.md").read_text()
    names = re.findall(r"# TYPE rbmwatch_(\w+)", everything())
    assert len(names) > 20
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_alert_series_are_bounded_and_distinct_with_warnings_first():
    many = [replace(CLOG, severity="info", sensors=(Blame(f"s{i // 2}", None, None, 1),)) for i in range(100)]
    found = series(scrape(replace(PUMP, alerts=[*many, CLOG])), "rbmwatch_alert")
    assert len({labels["sensor"] for labels in found}) == len(found) == MOST_ALERTS
    assert found[0]["sensor"] == "flow"


def test_silenced_accepted_and_reopened_alerts_add_no_series():
    closed = replace(CLOG, end=2e9)
    quiet = scrape(replace(PUMP, alerts=[replace(CLOG, silenced=True)], recent=[replace(closed, verdict="accepted")]))
    assert series(quiet, "rbmwatch_alert") == series(quiet, "rbmwatch_alert_recent") == []
    assert 'rbmwatch_alert_firing{asset="pump"} 0' in quiet
    assert series(scrape(replace(PUMP, alerts=[CLOG], recent=[closed])), "rbmwatch_alert_recent") == []


@given(st.text(st.sampled_from('ab"\\\n{},=# é😀'), min_size=1))
def test_any_name_stays_one_label(name):
    assert series(scrape(replace(PUMP, name=name)), "rbmwatch_anomaly_score") == [{"asset": name}]


def test_an_asset_through_a_short_alert_silence_and_being_forgotten(site):
    def names():
        return set(re.findall(r'(?m)^rbmwatch_(\w+)\{asset="a"', site.ask("/metrics").body.decode()))

    feed = site.learn()
    feed(30, clogged=True)
    feed(70)
    assert {"anomaly_score", "free_energy", "reconstruction_error", "alert_recent"} <= names()
    assert "alert" not in names()
    site.rig.wait(3600)
    assert {"asset_state", "last_reading_timestamp_seconds", "alert"} <= names()
    assert not {"anomaly_score", "free_energy", "reconstruction_error"} & names()
    site.rig.command(Forget("a"))
    assert not names()


def test_a_scrape_waits_for_a_busy_loop_but_not_for_ever(site, monkeypatch):
    for number in range(300):
        site.rig.send({"x": 1.0}, asset=f"a{number}")
    waits, lock = [], threading.Lock()

    def acquire(timeout):
        waits.append(timeout)
        return lock.acquire(timeout=timeout)

    monkeypatch.setattr(site.source._daemon, "working", SimpleNamespace(locked=lock.locked, acquire=acquire))
    site.ask("/metrics")
    assert not waits
    with lock:
        assert site.ask("/metrics").body.count(b"rbmwatch_readings_total{") == 300
    assert 0 < len(waits) < 50
