import itertools
import json
import re
import runpy
import subprocess
import time

import pytest

from tests.harness.processes import program
from tests.harness.prometheus import DEPLOY

FILES = {path.name: path.read_text() for path in (DEPLOY / "grafana/dashboards").iterdir()}
BOARDS = {name.removesuffix(".json"): json.loads(text) for name, text in FILES.items()}


def results(plant, board, asset=""):
    """Each panel's series for each of its queries, with the variables filled in as Grafana fills them in."""
    instances = plant.prometheus.api("label/instance/values")
    values = {
        "${asset:raw}": asset,
        "$instance": "|".join(name.replace(".", r"\\.") for name in instances),
        "$__rate_interval": "1m",
        "$__range": "6h",
    }

    def run(target):
        expr = re.sub(r"\$\{.*?\}|\$\w+", lambda found: values[found[0]], target["expr"])
        if target["instant"]:
            return plant.prometheus.query(expr)
        now = time.time()
        return plant.prometheus.api("query_range", {"query": expr, "start": now - 60, "end": now, "step": 1})["result"]

    return {panel["title"]: list(map(run, panel["targets"])) for panel in BOARDS[board]["panels"]}


def figure(panel):
    ((series,),) = panel
    return float(series["value"][1])


def test_the_dashboards_are_what_the_sdk_builds():
    assert runpy.run_path(DEPLOY / "grafana/build.py")["files"]() == FILES, "run deploy/grafana/build.py"


@pytest.mark.parametrize("board", BOARDS)
def test_panels_fill_the_grid_and_links_lead_somewhere(board):
    cells = [
        cell
        for at in (panel["gridPos"] for panel in BOARDS[board]["panels"])
        for cell in itertools.product(range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"]))
    ]
    assert sorted(cells) == list(itertools.product(range(len(cells) // 24), range(24)))
    assert set(re.findall(r"/d/([\w-]+)", FILES[f"{board}.json"])) <= {one["uid"] for one in BOARDS.values()}


@pytest.mark.parametrize("board", BOARDS)
def test_every_query_finds_data_with_the_labels_of_its_legend(plant, board):
    found = results(plant, board, plant.mature)
    empty = {"asset": ["Silenced until"], "fleet": ["Notes for review"], "health": []}
    assert [title for title, panel in found.items() if not all(panel)] == empty[board]
    for panel in BOARDS[board]["panels"]:
        for target, series in zip(panel["targets"], found[panel["title"]], strict=True):
            wanted = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
            assert all(wanted <= one["metric"].keys() for one in series), panel["title"]


def test_the_variables_offer_every_asset_and_instance(plant):
    offered = {}
    for variable in (one for board in BOARDS.values() for one in board["templating"]["list"] if one["type"] == "query"):
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        offered[variable["name"]] = set(plant.prometheus.api(f"label/{label}/values", {"match[]": series}))
    assert offered["asset"] == {plant.mature, plant.young, plant.silenced}
    assert len(offered["instance"]) == 1


def test_the_figures_are_those_of_the_chosen_asset(plant):
    (meanings,) = BOARDS["asset"]["panels"][0]["fieldConfig"]["defaults"]["mappings"]
    shown = [results(plant, "asset", asset) for asset in (plant.mature, plant.young, plant.silenced)]
    states = [meanings["options"][f"{figure(one['State']):.0f}"]["text"] for one in shown]
    assert states == ["alerting", "normal", "learning"]
    assert figure(shown[0]["Score"]) > 1 > figure(shown[1]["Score"])
    assert figure(shown[0]["Learned"]) == 1 > figure(shown[1]["Learned"])
    assert figure(shown[2]["Silenced until"]) / 1000 == pytest.approx(time.time() + 3600, abs=900)

    fleet = results(plant, "fleet")
    assert [figure(fleet[title]) for title in ("Need attention", "Silenced", "Stale", "Instances down")] == [1, 1, 0, 0]
    assert [(row["metric"]["asset"], row["metric"]["sensor"]) for row in fleet["Open alerts"][0]] == [
        (plant.mature, "flow")
    ]


def test_a_note_is_shown_apart_from_the_alerts(tmp_path):
    def check(board, title, samples):
        (expr,) = (panel["targets"][0]["expr"] for panel in BOARDS[board]["panels"] if panel["title"] == title)
        expr = expr.replace("$instance", ".*").replace("${asset:raw}", "a")
        return {"expr": expr, "exp_samples": [{"labels": key, "value": value} for key, value in samples.items()]}

    warning = '{asset="a", kind="drift", severity="warning", sensor="flow"}'
    note = '{asset="a", kind="drift", severity="info", sensor="heat"}'
    timeline = {'{kind="drift", sensor="flow"}': 1, '{kind="drift", sensor="heat"}': 0}
    test = {
        "interval": "1m",
        "input_series": [{"series": f"rbmwatch_alert{labels}", "values": "1"} for labels in (warning, note)],
        "promql_expr_test": [
            check("fleet", "Open alerts", {warning: 1}),
            check("fleet", "Notes for review", {'{asset="a", sensor="heat"}': 1}),
            check("asset", "Alerts, by blamed sensor", timeline),
        ],
    }
    (path := tmp_path / "test.yml").write_text(json.dumps({"tests": [test]}))
    result = subprocess.run([program("promtool"), "test", "rules", path], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
