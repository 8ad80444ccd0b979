import json
import re
from dataclasses import replace

import pytest
from msgspec import structs
from playwright.sync_api import expect

from rbmwatch.backtest.judging import Judge
from rbmwatch.backtest.report import write_report
from rbmwatch.backtest.report_plots import MOST_INCIDENTS
from rbmwatch.backtest.run import backtest
from rbmwatch.backtest.summary import summarise
from rbmwatch.config.load import validated
from rbmwatch.errors import UserError
from rbmwatch.events import Latest
from rbmwatch.files import ReadOptions, read
from tests.harness.daemon import Recording, write_csv
from tests.harness.processes import until
from tests.web.site import MARKUP, chromium, painted, tab

SETTINGS = validated({"training": {"min_readings": 700}})


def run(folder, readings, **options):
    table = read(write_csv(folder / "history.csv", readings), ReadOptions(**options))
    return backtest(table, MARKUP, SETTINGS), table


def report(path, result, table):
    write_report(path, result, summarise(result, Judge(result, 0), [], table).json(False), table)
    text = path.read_text(encoding="utf-8")
    return text, json.loads(re.search(r'id="plots">(.*?)</script>', text)[1])


@pytest.fixture(scope="module")
def clog(tmp_path_factory):
    recording = Recording()
    parts = [(recording.take(count, clogged), clogged) for count, clogged in ((800, False), (60, True), (100, False))]
    readings = [reading | {"fault": int(clogged)} for part, clogged in parts for reading in part]
    for reading in readings:
        reading["<b>flow</script>"] = reading.pop("flow")
    return run(tmp_path_factory.mktemp("clog"), readings, label="fault")


def test_the_page_draws_itself_from_one_file(clog, tmp_path):
    report(path := tmp_path / "report.html", *clog)
    with chromium() as browser, tab(browser) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        expect(page.locator("h1")).to_contain_text(MARKUP)
        expect(page.locator(".tiles")).to_contain_text("1 of 1")
        expect(page.locator("section .chart h3").nth(1)).to_have_text("<b>flow</script>")
        overview, flow = page.locator("#overview canvas"), page.locator("section canvas").nth(1)
        for canvas, colour in ((overview, "blue"), (overview, "violet"), (overview, "yellow"), (flow, "orange")):
            until(lambda: painted(canvas, colour) > 20, f"{colour} in a chart")  # noqa: B023
        assert requests == [path.as_uri()]


def test_the_charts_agree_with_the_alert(clog, tmp_path):
    (alert,) = clog[0].alerts.values()
    plot = report(tmp_path / "report.html", *clog)[1]["incidents"][alert.id]
    at, flow = plot["times"].index(alert.start), plot["sensors"][0]
    assert flow["observed"][at] == pytest.approx(alert.sensors[0].observed, abs=0.01)
    assert flow["expected"][at] == pytest.approx(alert.sensors[0].expected, abs=0.01)
    assert max(filter(None, plot["score"])) == pytest.approx(alert.score, abs=0.002)


def test_an_open_alert_is_shown_as_it_last_stood_and_a_closed_one_says_how_it_ended(clog, tmp_path):
    result, table = clog
    (alert,) = result.alerts.values()
    closed = structs.replace(alert, summary="as it opened", latest=Latest(alert.end, 987.6, "by now", alert.sensors))
    text, _ = report(tmp_path / "report.html", replace(result, alerts={alert.id: closed}), table)
    assert (text.count("as it opened"), text.count(", recovered"), text.count("by now")) == (2, 2, 0)
    still_open = structs.replace(closed, end=None, resolution=None)
    text, _ = report(tmp_path / "report.html", replace(result, alerts={alert.id: still_open}), table)
    assert (text.count("as it opened"), text.count(", still open"), text.count("by now")) == (0, 2, 2)
    assert "<td>987.6</td>" in text


def test_an_alert_that_is_open_at_the_end_has_its_newest_reading_and_its_peak(tmp_path):
    recording = Recording()
    result, table = run(tmp_path, recording.take(800) + recording.take(60, clogged=True))
    (alert,) = result.alerts.values()
    assert alert.present.time == result.times[-1] > alert.start
    assert f"<td>{result.scores[800:].max():.1f}</td>" in report(tmp_path / "report.html", result, table)[0]


def test_a_note_is_listed_but_does_not_shade_the_score(clog, tmp_path):
    result, table = clog
    (alert,) = result.alerts.values()
    note = structs.replace(alert, kind="drift", severity="info")
    text, plots = report(tmp_path / "report.html", replace(result, alerts={note.id: note}), table)
    assert ">note for review<" in text
    assert plots["alerts"] == []


def test_its_size_is_bounded_however_much_happened(clog, tmp_path):
    result, table = clog
    (alert,) = result.alerts.values()
    alerts = {str(i): structs.replace(alert, id=str(i)) for i in range(20_000)}
    trainings = result.trainings + [replace(result.trainings[0], model=None)] * 20_000
    busy = replace(result, alerts=alerts, trainings=trainings)
    busy.times, busy.scores = result.times.repeat(2000), result.scores.repeat(2000)
    text, plots = report(tmp_path / "report.html", busy, table)
    assert len(text) < 1_000_000
    assert len(plots["incidents"]) == MOST_INCIDENTS
    assert "first 300 of 20,000" in text


@pytest.mark.parametrize("count", [1, 50])
def test_too_short_a_file_gets_a_page_that_says_so(count, tmp_path):
    result, table = run(tmp_path, Recording().take(count))
    assert "the first needs 700 readings" in report(tmp_path / "report.html", result, table)[0]
    with pytest.raises(UserError, match="cannot write the report"):
        report(tmp_path / "missing/report.html", result, table)
