import re
import tomllib
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import get_args
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel

from rbmwatch.clock import DAY, HOUR
from rbmwatch.config import load as loading
from rbmwatch.config.load import load, state_folder, validated
from rbmwatch.config.schedule import Schedule
from rbmwatch.config.settings import Settings
from rbmwatch.errors import ConfigError
from rbmwatch.notify.channels import open_channels

CONFIGS = Path(__file__).parents[2] / "configs"
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.name)
def test_shipped_configurations_load(path):
    assert load(path).mqtt.filters


def keys(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {key for name, field in annotation.model_fields.items() for key in {name} | keys(field.annotation)}
    return {key for inner in get_args(annotation) for key in keys(inner)}


def test_the_full_file_shows_the_defaults_and_names_every_key():
    text = (CONFIGS / "full.toml").read_text()
    assert validated(tomllib.loads(text)) == Settings()
    assert keys(Settings) - keys(Settings.model_fields["decode"].annotation) <= set(re.findall(r"\w+", text))


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    path = tmp_path / "a.toml"
    path.write_text('\ufeff[mqtt]\r\nbroker = "mqtt://file"\r\nqos = 0\r\nusername = "file"\r\n')
    monkeypatch.setenv("RBMWATCH_MQTT__BROKER", "mqtt://variable")
    monkeypatch.setenv("RBMWATCH_MQTT__USERNAME", "variable")
    monkeypatch.setenv("RBMWATCH_MQTT__PASSWORD", "1234")
    monkeypatch.setenv("RBMWATCH_MQTT__TOPICS", '["a/#", "b/#"]')
    mqtt = load(path, {"mqtt.broker": "ws://flag"}).mqtt
    assert (mqtt.address, mqtt.credentials(""), mqtt.qos, mqtt.topics) == (
        "ws://flag",
        ("variable", "1234"),
        0,
        ("a/#", "b/#"),
    )


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[mqtt]\nbrokr = 1", "mqtt.brokr: unknown key"),
        ("[mqt]", "mqt: unknown key"),
        ("_env_file = 1", "_env_file: unknown key"),
        ('[mqtt]\nbroker = "tcp://me:hunter2@host"', "mqtt.broker"),
        ('[mqtt]\nbroker = "mqtt://me:hunter2/x@host"', "mqtt.broker"),
        ('[mqtt]\nbroker = "mqtt://me:12?hunter2@host"', "mqtt.broker"),
        ('[mqtt]\npassword = ["hunter2"]', "mqtt.password"),
        ('[mqtt]\ntopics = ["a/#/b"]', "mqtt.topics"),
        ('[mqtt]\npassword_file = "/no/such/file"', "mqtt.password_file"),
        ('[http]\nlisten = "8080"', "http.listen"),
        ('[http]\npublic_url = "watch.example.com"', "http.public_url"),
        ('[http]\npublic_url = "https://me:hunter2@watch.example.com"', "http.public_url"),
        ('[http]\npassword = "hunter2"', "no username"),
        ('[training]\nschedule = "61 * * * *"', "training.schedule"),
        ('[training]\nschedule = "0 0 31 2 *"', "training.schedule"),
        ('[training]\nwindow = "soon"', "training.window"),
        ("[training]\nwindow = 28", "training.window"),
        ('[training]\ntimezone = "Mars/Base"', "training.timezone"),
        ("[model]\nsensitivity = nan", "model.sensitivity"),
        ("[model]\nsensitivity = 2000", "model.sensitivity"),
        ('[assets.a]\noff_when = "rpm"', "assets.a.off_when"),
        ("[assets.a.limits]\nx = {min = 2, max = 1}", "assets.a.limits.x"),
        ('[alerts.routes]\nurl = "slack://hunter2"', r"write \[\[alerts.routes]] above"),
        ('[mqtt]\ntopics = "a/#"', "mqtt.topics: must be a list"),
        ("[mqtt", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_one_line_that_names_the_key_and_no_secret(tmp_path, text, named):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(ConfigError, match=named) as caught:
        load(tmp_path / "a.toml")
    assert "\n" not in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("variable", ["RBMWATCH_MQT__BROKER", "RBMWATCH_MQTT__BROKR"])
def test_an_unknown_variable_is_an_error(monkeypatch, variable):
    monkeypatch.setenv(variable, "x")
    with pytest.raises(ConfigError, match=r"(?i)mqt'|brokr"):
        load()


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(ConfigError, match="cannot read"):
        load(tmp_path / "none.toml")


def test_the_users_own_state_comes_before_the_systems(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(loading, "SYSTEM_STATE", tmp_path / "system")
    assert state_folder(Settings()) == tmp_path / "rbmwatch"
    (tmp_path / "system").mkdir()
    assert state_folder(Settings()) == tmp_path / "system"
    (tmp_path / "rbmwatch").mkdir()
    assert state_folder(Settings()) == tmp_path / "rbmwatch"


def test_later_asset_sections_add_to_earlier_ones():
    settings = validated(
        {"assets": {"hall/*": {"exclude": ["t [°C]"], "sensitivity": 2}, "hall/a": {"sensitivity": 3}}}
    )
    assert [settings.sensitivity(name) for name in ("hall/a", "hall/b", "yard")] == [3, 2, 1]
    assert not settings.of("hall/a").takes("t [°C]")


@pytest.mark.parametrize("start", ["2027-03-25", "2027-10-28"])
def test_cron_fires_once_a_day_across_a_clock_change(start):
    schedule, fires = Schedule("30 2 * * *", BERLIN), [datetime.fromisoformat(start).replace(tzinfo=BERLIN).timestamp()]
    for _ in range(6):
        fires.append(schedule.after(fires[-1], "pump"))
    assert all(22 * HOUR < b - a < 26 * HOUR for a, b in pairwise(fires[1:]))
    assert {datetime.fromtimestamp(fire, BERLIN).hour for fire in fires[1:]} <= {2, 3}


def test_an_interval_spreads_a_fleet_over_its_whole_length():
    fires = [Schedule("1d", BERLIN).after(1e9, f"pump{n}") - 1e9 for n in range(500)]
    assert all(0 < fire <= DAY for fire in fires)
    assert len({fire // HOUR for fire in fires}) == 24


@pytest.mark.parametrize("kind", ["dbn", "dbm"])
def test_only_an_rbm_may_do_without_hidden_units(kind):
    with pytest.raises(ConfigError, match=f'model: kind = "{kind}" needs hidden units'):
        validated({"model": {"kind": kind, "hidden_units": 0}})
    assert validated({"model": {"kind": kind}}).model.hidden_units is None
    assert validated({"model": {"hidden_units": 0}}).model.hidden_units == 0


@pytest.mark.parametrize("page", ["configuration.md", "notifications.md"])
def test_the_manuals_examples_are_valid(page):
    text = (CONFIGS.parent / "docs" / page).read_text()
    examples = [tomllib.loads(example) for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL)]
    urls = re.findall(r"`(\w+://[\w.:@-]+[/?]\w[^`]*)`", text)
    assert examples and (urls or page == "configuration.md")
    for example in [*examples, {"alerts": {"routes": [{"url": url} for url in urls]}}]:
        open_channels(validated(example))
