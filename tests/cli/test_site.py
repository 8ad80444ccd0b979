"""From a site's export to a loaded store, as docs/first-week.md goes."""

import json

import pytest

from rbmwatch.store import Store
from tests.benchmarks.site_speed import write_site
from tests.harness.daemon import cli
from tests.harness.mqtt import Probe
from tests.harness.processes import until

CONFIG = """
[assets."plant/*"]
rename = { FLOW = "flow" }
[assets."plant/pump1"]
aliases = ["P101"]
[assets."plant/pump2"]
rename = { P102_FLOW = "flow" }
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "site.toml").write_text(CONFIG)
    export, log = write_site(folder, machines=2, days=21)
    return [export, "--names", "{asset}_{sensor}", "--config", folder / "site.toml"], log


def test_each_machine_is_backtested_and_judged_as_it_would_be_alone(site):
    files, log = site
    whole = json.loads(cli("backtest", *files, "--events", log, "--json").stdout)
    alone = json.loads(cli("backtest", *files, "--events", log, "--json", "--asset", "P102").stdout)
    assert [(event["asset"], event["caught"]) for event in whole["events"]] == [
        ("plant/pump1", True),
        ("plant/pump2", True),
    ]
    assert (whole["assets"][1:], whole["events"][1]["delay"]) == (alone["assets"], alone["events"][0]["delay"])
    true = {alert["id"] for alert in whole["alerts"]} - set(whole["needless"])
    assert {event["alert"] for event in whole["events"]} <= true


def test_one_train_loads_a_site_under_its_live_names_and_a_second_changes_nothing(site, tmp_path):
    files, log = site
    state = [*files[-2:], "--state-dir", tmp_path]

    def records():
        with Store(tmp_path) as store:
            return {record.name: record for record in store.assets()}

    said = cli("train", *files, "--events", log, *state)
    assert (said.stdout.count("Left out 72 readings"), "retention" in said.stderr) == (2, False)
    loaded = records()
    assert {name: ("flow" in own.sensors, own.model_version, len(own.marks)) for name, own in loaded.items()} == {
        "plant/pump1": (True, 1, 1),
        "plant/pump2": (True, 1, 1),
    }
    (tmp_path / "short.toml").write_text(f'[state]\nretention = "14d"\n{CONFIG}')
    said = cli("train", *files, "--events", log, *state, "--config", tmp_path / "short.toml")
    assert (said.stdout.count("nothing has changed"), "state.retention" in said.stderr) == (2, True)
    assert cli("mark", "--events", log, *state).stdout.count("nothing has changed") == 2
    assert records() == loaded

    period = ["--from", "2024-01-03", "--to", "3 Jan 2024", "--timezone", "+01:00", "--as", "normal"]
    said = cli("mark", "P101", *period, *state)
    assert "2024-01-03T00:00:00+01:00 to 2024-01-04T00:00:00+01:00" in said.stdout
    assert "no reading" not in said.stderr
    cli("relearn", "plant/pump1", "--sensor", "flow", "--since", "2024-01-15", *state)
    assert [(mark.label, mark.sensor) for mark in records()["plant/pump1"].marks[1:]] == [
        ("normal", None),
        ("relearn", "flow"),
    ]
    assert (
        "no reading"
        in cli("mark", "P101", "--from", "2020-01-01", "--to", "2020-01-02", "--as", "fault", *state).stderr
    )


def test_replay_gives_each_machine_a_topic(tmp_path, mosquitto):
    (tmp_path / "a.csv").write_text("time,device,flow\n1700000002,p1,4\n1700000000,p1,2\n1700000001,p#2,3\n")
    with Probe(mosquitto.port, "plant/#") as probe:
        cli("replay", tmp_path / "a.csv", "--topic", "plant", "--speed", 0, "--broker", mosquitto.url)
        until(lambda: len(probe.messages) == 3, "the readings")
    heard = [(topic, json.loads(payload)["flow"]) for topic, payload in probe.messages]
    assert heard == [("plant/p1", 2), ("plant/p_2", 3), ("plant/p1", 4)]


def test_check_config_says_when_retention_drops_what_training_wants(tmp_path):
    (tmp_path / "a.toml").write_text('[state]\nretention = "30d"')
    assert "after 30d, but training uses the last 365d" in cli("check-config", tmp_path / "a.toml").stdout
    assert "retention" not in cli("check-config").stdout
