"""Every stretch of time and every value can be reached, by mouse, finger or keyboard."""

import re
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.web.site import tab

DAY = 86400


def plotted(page, act):
    """The start and end of the chart that `act` brings."""
    with page.expect_response(re.compile("series")) as answer:
        act()
    plot = answer.value.json()
    expect(page.locator("[aria-busy]")).to_have_attribute("aria-busy", "false")
    return plot["start"], plot["end"]


def width(page):
    query = dict(parse_qsl(urlsplit(page.url).fragment))
    return float(query["end"]) - float(query["start"])


def test_a_week_is_drawn_whole_and_can_be_panned_zoomed_and_entered_at_a_date(site, browser):
    times, zone = site.backfill(days=7), ZoneInfo("Asia/Kolkata")
    with tab(browser, timezone_id=zone.key) as page:

        def press(name):
            return plotted(page, page.get_by_role("button", name=name).click)

        plotted(page, lambda: page.goto(f"{site.url}#asset=a"))
        assert press("7 d") == (times[0], site.rig.now)
        page.get_by_label("Chart of Score").press("Home")
        expect(page.locator(".figure").first).to_have_text("7")
        page.keyboard.press("Escape")
        start, end = press("Zoom in")
        assert (start, end) == pytest.approx((times[0] + 1.75 * DAY, times[0] + 5.25 * DAY))
        assert press("Earlier") == pytest.approx((start - 1.75 * DAY, end - 1.75 * DAY), abs=1)
        assert press("Later") == pytest.approx((start, end), abs=1)
        day = datetime.fromtimestamp(times[0] + DAY, zone).replace(hour=0, minute=0, second=0)
        chosen = plotted(page, lambda: page.get_by_label("Go to a day").fill(f"{day:%Y-%m-%d}"))
        assert chosen == (day.timestamp(), day.timestamp() + DAY)


@pytest.fixture
def ramp(site):
    """One sensor, whose value is the number of its reading."""
    site.rig.live([{"time": site.rig.now + i, "x": float(i)} for i in range(1, 101)], batch=100)
    return f"{site.url}#asset=a"


def test_the_keyboard_steps_through_values_and_zooms(ramp, page):
    page.goto(ramp)
    figure = page.locator(".grid .figure")
    expect(figure).to_have_text("100")
    page.get_by_label("Chart of Score").focus()
    for key, value in (("Tab", 100), ("Home", 1), ("ArrowRight", 2), ("Shift+ArrowRight", 12), ("ArrowLeft", 11)):
        page.keyboard.press(key)
        expect(figure).to_have_text(str(value))
    start, end = plotted(page, lambda: page.keyboard.press("+"))
    assert end - start == pytest.approx(99 / 2)
    page.keyboard.press("-")
    assert width(page) == pytest.approx(99)


def test_a_tap_gives_a_value_and_a_finger_zooms(ramp, phone):
    phone.goto(ramp)
    figure, chart = phone.locator(".grid .figure"), phone.locator(".grid .u-over")
    expect(figure).to_have_text("100")
    chart.tap()
    expect(figure).to_have_text(re.compile("^5[01]$"))
    box, screen = chart.bounding_box(), phone.context.new_cdp_session(phone)

    def swipe():
        for kind, part in (("touchStart", 0.2), ("touchMove", 0.4), ("touchMove", 0.6), ("touchEnd", None)):
            points = [{"x": box["x"] + part * box["width"], "y": box["y"] + 20}] if part else []
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    start, end = plotted(phone, swipe)
    assert end - start == pytest.approx(0.4 * 99, abs=1)


def test_only_readings_without_scores_are_labelled_as_learning(site, page):
    times = site.backfill(days=1, step=60)
    page.add_init_script("CanvasRenderingContext2D.prototype.fillText = (text) => (window.drawn ??= []).push(text)")
    plotted(page, lambda: page.goto(f"{site.url}#asset=a&start={times[0] - DAY}&end={times[-1]}"))
    drawn = page.evaluate("drawn")
    assert "no readings stored" in drawn
    assert not any("learning" in text for text in drawn)
