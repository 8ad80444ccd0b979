import re
import subprocess
import time
from urllib.parse import quote

from playwright.sync_api import expect

from rbmwatch.commands import Forget
from rbmwatch.events import Ignored
from rbmwatch.views import LinkStatus
from tests.harness.daemon import Recording
from tests.harness.processes import program, until
from tests.web.site import MARKUP, painted, tab, wake


def test_from_the_fleet_to_an_alert_and_its_sensors(site, page):
    feed, requests = site.learn("plant/pump"), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(site.url)
    expect(page.locator("a.asset")).to_contain_text("of a daily cycle")
    feed(60, clogged=True)
    expect(page.locator("a.asset")).to_contain_text(re.compile("alerting.*flow is"))
    expect(page).to_have_title("(1) rbmwatch")
    page.click("a.asset")
    expect(page.locator(".grid h3").first).to_have_text("flow (l/s)")
    score, flow = page.locator("canvas").nth(0), page.locator("canvas").nth(1)
    for canvas, colour in ((score, "blue"), (score, "red"), (flow, "blue"), (flow, "orange"), (flow, "yellow")):
        until(lambda: painted(canvas, colour) > 20, f"{colour} in a chart")  # noqa: B023
    expect(page.locator("tbody")).to_contain_text("at work")

    shaded = painted(flow, "yellow")
    page.get_by_role("button", name="Show on charts").click()
    until(lambda: painted(flow, "yellow") > 3 * shaded, "the alert to fill the chart")
    box = page.locator(".u-over").first
    box.hover(position={"x": 100, "y": 50})
    expect(page.locator(".grid .readout").first).to_contain_text("expected")
    with page.expect_request(re.compile("series.*start=")):
        box.drag_to(box, source_position={"x": 100, "y": 50}, target_position={"x": 300, "y": 50})

    site.rig.command(Forget("plant/pump"))
    wake(page)
    expect(page.locator("main")).to_contain_text("There is no asset plant/pump")
    assert all(url.startswith(site.url) for url in requests)


def test_markup_in_names_stays_text_and_fits_a_dark_phone(site, browser):
    name = MARKUP + "w" * 150
    site.learn(name, rename={"flow": MARKUP})(60, clogged=True)
    site.tally.add(MARKUP, Ignored("malformed", MARKUP, MARKUP, rejected=True))
    with tab(browser, viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        page.goto(site.url)
        for link, place in ((None, ".name"), ("a.asset", ".grid h3"), ("#to-ignored", "td code")):
            if link:
                page.click(link)
            expect(page.locator(place).first).to_contain_text(MARKUP)
            assert page.locator("main img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 18, 24)"


def test_empty_states_and_the_daemons_own_troubles(unserved, browser):
    with browser.new_page() as page:
        with unserved.served() as site:
            page.goto(site.url)
            expect(page.locator("main")).to_contain_text("Nothing has arrived on plant/#")
            expect(page.locator("#problems")).to_be_empty()
            site.report(received=5)
            wake(page)
            expect(page.locator("main")).to_contain_text("hold no readings")
            site.rig.live(Recording(start=site.rig.now).take(20))
            site.report(
                broker=LinkStatus("mqtt://b", False, "credentials", "wrong password"),
                store_problem="disk full",
                behind=True,
            )
            wake(page)
            expect(page.locator("#problems")).to_contain_text(
                re.compile("Wrong password.*faster than.*not being stored.*Disk full")
            )
            expect(page.locator("h1")).to_contain_text("not being watched")
            page.click("a.asset")
            expect(page.locator("main")).to_contain_text("begin with the first model")
        wake(page)
        expect(page.locator("#problems")).to_contain_text("does not answer")
        with unserved.served(listen=f"127.0.0.1:{site.address[1]}"):
            expect(page.locator("#problems")).not_to_contain_text("does not answer")


def test_a_slow_asset_opens_on_a_span_that_shows_something(site, page):
    site.rig.live(Recording(step=3600, start=site.rig.now - 200 * 3600).take(200), batch=200)
    page.goto(f"{site.url}#asset=a")
    expect(page.locator("[aria-pressed=true]")).to_have_text("7 d")


def test_a_thousand_assets_are_paged_and_searched(site, page):
    for number in range(1000):
        site.rig.send({"x": 1.0}, asset=f"plant/pump{number}")
    page.goto(site.url)
    expect(page.locator("a.asset")).to_have_count(100)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("a.asset")).to_have_count(200)
    page.fill("input", "pump999")
    expect(page.locator(".name")).to_have_text(["plant/pump999"])
    page.get_by_role("button", name="Alerting").click()
    expect(page.locator("main")).to_contain_text("No asset matches")


def test_the_page_works_behind_a_password(unserved, browser):
    unserved.rig.send({"x": 1.0})
    with unserved.served(username="ops", password="sesame") as site, tab(browser) as page:
        page.goto(site.url.replace("://", "://ops:sesame@"))
        expect(page.locator(".name")).to_have_text("a")


def test_the_link_and_the_commands_work_as_pasted(start_daemon, probe, page):
    def paste(line):
        return subprocess.run([program("bash"), "-c", line], check=True, timeout=120, stdout=subprocess.PIPE).stdout

    name = "-p 'one' $HOME"
    config = 'training.min_readings = 700\nassets."*".labels = { area = "north" }'
    daemon = start_daemon(config, topics=["plant/{asset}"])
    recording = Recording(start=int(time.time()) - 900)
    until(lambda: daemon.metric("mqtt_connected"))
    probe.publish(f"plant/{name}", *recording.take(750))
    daemon.wait_for("model_version", 1)
    probe.publish(f"plant/{name}", *recording.take(30), *recording.take(60, clogged=True))
    page.goto(f"{daemon.url}/#asset={quote(name)}")
    page.goto(paste(page.locator(".locked code").text_content()).decode().strip())
    page.get_by_text("area: north").click()
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator(".pill", has_text="acknowledged")).to_be_visible()
    assert daemon.metric("asset_info", area="north") == daemon.metric("alert", area="north") == 1
    paste(page.request.get(f"{daemon.url}/api/asset", params={"name": name}).json()["commands"]["silence"])
    wake(page)
    expect(page.locator(".pill", has_text="silenced until")).to_be_visible()
