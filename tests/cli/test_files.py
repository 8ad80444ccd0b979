import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rbmwatch import Detector
from tests.harness.daemon import START, Recording, cli, write_csv


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    history = [reading | {"firmware": 7} for reading in Recording().take(3000)]
    said = cli("train", write_csv(folder / "normal.csv", history), "--out", folder / "pump.model").stdout
    assert "Trained on" in said
    return folder / "pump.model"


@pytest.fixture(scope="module")
def faulty():
    recording = Recording(seed=1)
    return [reading | {"firmware": 7} for reading in recording.take(100) + recording.take(40, clogged=True)]


def test_score_matches_columns_by_name_and_agrees_with_python(model, faulty, tmp_path):
    shuffled = [{key.upper(): reading[key] for key in reversed(reading)} for reading in faulty]
    scored = rows(cli("score", write_csv(tmp_path / "a.csv", shuffled), "--model", model))
    frame = pd.DataFrame(faulty)
    result = Detector.load(model).detect(frame.set_index(pd.to_datetime(frame.pop("time"), unit="s", utc=True)))
    np.testing.assert_allclose([float(row["score"]) for row in scored], result.score, rtol=1e-5)
    assert [row["alert"] == "1" for row in scored] == result.alert.tolist()
    assert (scored[50]["sensor"], scored[-1]["alert"], scored[-1]["sensor"]) == ("", "1", "FLOW")


def test_score_names_a_missing_column(model, faulty, tmp_path):
    path = write_csv(tmp_path / "a.csv", [{k: v for k, v in reading.items() if k != "current"} for reading in faulty])
    assert "lacks current" in cli("score", path, "--model", model, status=1).stderr
    assert len(rows(cli("score", path, "--model", model, "--allow-missing"))) == len(faulty)


def test_long_form_scores_like_wide_form(model, faulty, tmp_path):
    long = [{"time": r["time"], "name": k, "value": v} for r in faulty for k, v in r.items() if k != "time"]
    wide, tall = (
        cli("score", write_csv(tmp_path / "a.csv", table), "--model", model).stdout for table in (faulty, long)
    )
    assert wide == tall


def test_sample_answers_what_normal_looks_like_at_a_speed(model):
    drawn = rows(cli("sample", "--model", model, "--given", "speed=1200", "-n", 300))
    assert {float(row["speed"]) for row in drawn} == {1200}
    assert np.median([float(row["flow"]) for row in drawn]) == pytest.approx(38.5 * 1200 / 1450, abs=0.4)
    assert "median" in cli("sample", "--model", model, "--ranges").stdout.lower()
    assert "sped" in cli("sample", "--model", model, "--given", "sped=1", status=1).stderr


def test_backtest_measures_against_labels_and_train_leaves_them_out(tmp_path):
    recording = Recording()
    parts = [(1000, False), (60, True), (200, False)]
    labelled = [reading | {"anomaly": int(fault)} for count, fault in parts for reading in recording.take(count, fault)]
    path = write_csv(tmp_path / "pump.csv", labelled)
    report = json.loads(cli("backtest", path, "--json").stdout)
    assert [(alert["asset"], alert["status"]) for alert in report["alerts"]] == [("pump", "resolved")]
    assert (report["summary"]["faults_caught"], report["summary"]["detection_rate"] > 0.7) == (1, True)
    assert "alerts a week" in cli("backtest", path).stdout
    assert "Left out 60 readings" in cli("train", path, "--out", tmp_path / "m").stdout


def test_inspect_reports_values_as_decoded(tmp_path):
    path = write_csv(
        tmp_path / "meter.csv", [{"time": START + n, "kwh": n if n != 1 else "", "site": "x"} for n in range(4)]
    )
    report = json.loads(cli("inspect", path, "--json").stdout)
    sensors = [{"name": "kwh", "count": 3, "min": 0, "max": 3, "kind": None}]
    assert report["assets"] == [
        {"name": "meter", "first": "2023-11-14T22:13:20Z", "last": "2023-11-14T22:13:23Z", "sensors": sensors}
    ]
    assert [entry["name"] for entry in report["ignored"]] == ["site"]


def test_inspect_says_what_each_sensor_is_taken_for_and_a_setting_overrides_it(tmp_path):
    rows = [{"time": START + 60 * n, "kwh": n * n, "relay": int(n % 9 < 4)} for n in range(200)]
    path, config = write_csv(tmp_path / "meter.csv", rows), tmp_path / "a.toml"
    config.write_text('[assets.meter]\nkinds = { "k*" = "level" }')
    for options, kinds in [((), ["total", "switch"]), (("--config", config), ["level", "switch"])]:
        (asset,) = json.loads(cli("inspect", path, "--json", *options).stdout)["assets"]
        assert [sensor["kind"] for sensor in asset["sensors"]] == kinds


def test_mistakes_get_one_line_and_destroy_nothing(model, tmp_path):
    few = write_csv(tmp_path / "few.csv", Recording().take(5))
    before = few.read_bytes()
    for arguments, words in [
        (["train", few], "--out"),
        (["train", few, "--out", few], "one of the files"),
        (["train", few, "--out", tmp_path / "m"], "too few"),
        (["backtest", few, "--report", few], "one of the files"),
        (["backtest", tmp_path / "none.csv", "--report", tmp_path / "no/a.html"], "cannot write"),
        (["backtest", tmp_path / "none.csv", "--report", tmp_path], "a folder"),
        (["train", tmp_path / "none.csv", "--out", tmp_path / "m"], "none.csv"),
        (["score", few, "--model", few], "model"),
        (["score", few, "--model", tmp_path / "none"], "none"),
        (["status", "--state-dir", tmp_path / "none"], "no store"),
        (["replay", few, "--topic", "a/#"], "--topic"),
        (["replay", few, "--topic", "a", "--broker", "mqtt://127.0.0.1:1"], "cannot be reached"),
        (["discover", "--for", "soon"], "not a duration"),
    ]:
        said = cli(*arguments, status=1).stderr
        assert (words in said, said.count("\n")) == (True, 1), said
    assert (few.read_bytes(), [path.name for path in tmp_path.iterdir()]) == (before, ["few.csv"])


@pytest.mark.parametrize(
    ("module", "barred"),
    [
        ("rbmwatch.cli.broker, rbmwatch.cli.history, rbmwatch.cli.operating", "numpy"),
        ("rbmwatch.daemon.service", "polars"),
    ],
)
def test_imports_stay_light(module, barred):
    check = f"import sys, {module}; assert not {{'{barred}', 'amqtt', 'pandas'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_score_ends_an_alert_when_the_machine_goes_off_as_the_daemon_does(model, tmp_path):
    recording = Recording(seed=3)
    readings = recording.take(60) + recording.take(40, clogged=True)
    readings += [reading | {"speed": 0} for reading in recording.take(5)] + recording.take(40)
    (tmp_path / "a.toml").write_text('[assets.pump]\noff_when = "speed below 10"\ngrace = "0s"')
    path = write_csv(tmp_path / "pump.csv", [reading | {"firmware": 7} for reading in readings])
    alerts = [row["alert"] for row in rows(cli("score", path, "--model", model, "--config", tmp_path / "a.toml"))]
    assert alerts[99:] == ["1"] + ["0"] * 45


def test_time_with_the_machine_off_does_not_count_as_learned(tmp_path):
    recording = Recording()
    running, recording.step = recording.take(600), 3600
    path = write_csv(tmp_path / "pump.csv", running + [reading | {"speed": 0} for reading in recording.take(48)])
    (tmp_path / "a.toml").write_text('[assets.pump]\noff_when = "speed below 10"')
    assert "spanning 10m." in cli("train", path, "--out", tmp_path / "m", "--config", tmp_path / "a.toml").stdout
