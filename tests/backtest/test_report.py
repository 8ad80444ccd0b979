import json
import re
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from msgspec import structs
from playwright.sync_api import expect

from rbmwatch.backtest.report import Occasion, page
from rbmwatch.backtest.run import backtest
from rbmwatch.backtest.sensitivities import rescored
from rbmwatch.backtest.series import packed, room_for
from rbmwatch.backtest.study import study
from rbmwatch.clock import DAY, HOUR
from rbmwatch.config.load import validated
from rbmwatch.files import read
from rbmwatch.records import Marked
from rbmwatch.rows import History
from tests.harness.daemon import Recording, write_csv
from tests.harness.processes import until
from tests.web.site import MARKUP, chromium, painted, tab

FLOW = "<b>flow</script>"
BERLIN = ZoneInfo("Europe/Berlin")
START = datetime(2024, 3, 9, tzinfo=BERLIN).timestamp()  # New York's clocks change on the 10th, Berlin's on the 31st
SETTINGS = validated({"assets": {"*": {"limits": {"speed": {"max": 1900}}}}, "mqtt": {"password": "hunter2"}})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A pump with two clogs, of which the log has one, and a gap; and a pump that is too new."""
    folder, recording = tmp_path_factory.mktemp("site"), Recording(600, START)
    readings = recording.take(2000) + recording.take(36, True) + recording.take(300)
    recording.time += 3 * DAY
    readings += recording.take(200) + recording.take(36, True) + recording.take(400)
    for reading in readings:
        reading[FLOW] = reading.pop("flow")
    table, new = read(write_csv(folder / "a.csv", readings)), read(write_csv(folder / "b.csv", readings[:100]))
    clog, quiet = readings[2000]["time"], readings[1200]["time"]
    log = [Marked(START, START + HOUR, "fault"), Marked(quiet, quiet + HOUR, "fault", description=MARKUP)]
    log.append(Marked(clog + 4 * HOUR, clog + 6 * HOUR, "fault", description="strainer"))
    studies = {
        MARKUP: study(table, MARKUP, SETTINGS, log, DAY, room_for(2), lambda _: None),
        "new": study(new, "new", SETTINGS, [], DAY, room_for(2), lambda _: None),
    }
    occasion = Occasion(["site.csv"], "log.csv", True, DAY, BERLIN, {"--decimal": "."}, SETTINGS, [], [])

    def write(studies):
        (folder / "report.html").write_text(page(studies, occasion), encoding="utf-8")
        return (folder / "report.html").as_uri()

    return SimpleNamespace(readings=readings, table=table, studies=studies, write=write)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def reader(browser, site):
    with tab(browser, timezone_id="America/New_York") as reader:
        reader.goto(site.write(site.studies))
        yield reader


def part(reader, title):
    return reader.locator("section", has=reader.get_by_role("heading", name=title, exact=True))


def chart(reader, title):
    return reader.locator(".chart", has=reader.get_by_role("heading", name=title, exact=True))


def test_the_site_is_judged_in_one_file_that_asks_for_nothing(reader):
    requests = []
    reader.on("request", lambda request: requests.append(request.url))
    reader.reload()
    outcomes = ["before the first model", "missed", re.compile(r"caught \d+ (h|min) early")]
    expect(part(reader, "Known events").locator("td:last-child")).to_have_text(outcomes)
    expect(part(reader, "Alerts").locator(".pill", has_text=re.compile("true|needless"))).to_have_text(
        ["true", "needless"]
    )
    expect(part(reader, "Other sensitivities").locator("tbody tr")).to_have_count(5)
    expect(reader.locator(".tiles")).to_contain_text("3 dwithout readings, in 1 gap")
    expect(reader.locator(".incident")).to_contain_text(["new: this is no all-clear"])
    text = reader.locator("main").inner_text()
    assert all(word in text for word in (MARKUP, FLOW, "site.csv", "log.csv", "--decimal", "model.sensitivity"))
    assert "hunter2" not in reader.content()
    for colour in ("blue", "violet", "red"):
        until(lambda: painted(reader.locator("canvas").first, colour) > 20, f"{colour} in a chart")  # noqa: B023
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [reader.url]


@pytest.mark.parametrize(("day", "readings", "zone"), [("2024-03-10", 144, "CET"), ("2024-03-31", 138, "CEST")])
def test_any_day_shows_the_files_own_values_at_its_own_times(reader, site, day, readings, zone):
    reader.get_by_role("link", name=MARKUP, exact=True).first.click()
    reader.get_by_label("Go to a day").fill(day)
    start = datetime.fromisoformat(day).replace(tzinfo=BERLIN).timestamp()
    expect(reader).to_have_url(re.compile(f"start={start:.0f}&end={start + 600 * readings:.0f}"))
    expect(reader.locator(".history")).to_have_attribute("aria-busy", "false")
    flow = chart(reader, FLOW)
    for key in ["Home", *["ArrowRight"] * 15]:
        flow.get_by_role("application").press(key)
    reading = next(reading for reading in site.readings if reading["time"] == start + 15 * 600)
    clock = datetime.fromtimestamp(reading["time"], BERLIN).strftime("%H:%M:%S")
    expect(flow.locator(".readout")).to_contain_text(f"{day[-2:]} Mar 2024, {clock} {zone}")
    assert float(flow.locator(".figure").inner_text()) == pytest.approx(reading[FLOW], abs=0.001)


def test_an_event_leads_to_its_alert_which_stands_out(reader, site):
    reader.get_by_role("link", name="strainer").click()
    expect(reader.locator(".grid h3").first).to_have_text(FLOW)
    blamed, other, limited = (chart(reader, name).locator("canvas") for name in (FLOW, "current", "speed"))
    until(lambda: painted(blamed, "red") > 200 and painted(limited, "red") > 50, "the alert and the limit")
    assert painted(other, "red") * 3 < painted(blamed, "red")
    assert painted(blamed, "orange") > 20
    reader.go_back()
    part(reader, "Alerts").locator("summary").last.click()
    part(reader, "Alerts").get_by_role("button", name="Show on charts").last.click()
    expect(reader).to_have_url(re.compile(f"alert={site.studies[MARKUP].alerts[-1].id}.*start="))


def test_nothing_is_cut_off_on_a_phone_or_on_paper(reader, site):
    own = site.studies[MARKUP]
    alerts = [structs.replace(own.alerts[0], id=str(i), summary="long_name" * 20) for i in range(40)]
    url = site.write(site.studies | {MARKUP: replace(own, alerts=alerts)})
    cut = """() => [document.documentElement, ...document.querySelectorAll(".sheet, .canvas")]
        .filter((element) => element.scrollWidth > element.clientWidth + 1).length"""
    reader.goto("about:blank")
    for place in ("", f"#asset={MARKUP}"):
        reader.goto(url + place)
        for media, width, listed in (("screen", 390, 15), ("print", 703, 40)):
            reader.emulate_media(media=media)
            reader.set_viewport_size({"width": width, "height": 900})
            expect(reader.locator(".past:visible")).to_have_count(listed)
            until(lambda: not reader.evaluate(cut), f"all to fit the {media}")


def test_when_nothing_was_scored_there_is_no_all_clear(reader, site):
    site.write({"new": site.studies["new"]})
    reader.reload()
    expect(reader.locator(".incident")).to_contain_text("at least 301 more, about 2d")
    expect(part(reader, "Alerts")).to_contain_text("Nothing was scored")
    until(lambda: painted(chart(reader, FLOW).locator("canvas"), "blue") > 20, "the readings")


def test_a_long_history_stays_small_and_keeps_its_spikes(reader, site):
    times, rng = START + np.arange(400_000.0), np.random.default_rng(0)
    values = rng.normal(size=(len(times), 3))
    values[123_456, 0], values[200_000:210_000, 0] = -1e6, np.nan
    series = packed([(History.plain(times, values), values / 2)], times, 3, [], 100_000)
    assert len(json.dumps(series)) < 150_000
    own = site.studies["new"]
    site.write({"new": replace(own, details=own.details | {"series": series, "sensors": own.details["sensors"][:3]})})
    reader.reload()
    found = reader.evaluate(
        """async ([start, end]) => {
            const [{ Series }, { report }] = [await import("series.js"), await import("tables.js")];
            return new Series(report.assets[0]).plot({ start, end, columns: [0] });
        }""",
        [times[0], times[-1]],
    )
    lines = found["sensors"][0]
    assert (found["readings"], min(filter(None, lines["low"]))) == (len(times), pytest.approx(-1e6))
    assert max(filter(None, lines["high"])) == pytest.approx(np.nanmax(values[:, 0]), abs=0.1)
    assert 8 <= lines["observed"].count(None) <= 10


def test_scoring_again_gives_the_same_alerts_and_fewer_when_less_sensitive(site):
    def anomalies(result):
        return [(alert.start, alert.end) for alert in result.alerts.values() if alert.kind == "anomaly"]

    result = backtest(site.table, "pump", SETTINGS)
    assert anomalies(rescored(result, site.table, 1.0)) == anomalies(result) != []
    assert anomalies(rescored(result, site.table, 0.01)) == []
