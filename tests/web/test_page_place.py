"""The page keeps the reader's view, place and focus."""

import re

from playwright.sync_api import expect

from rbmwatch.commands import Forget
from rbmwatch.views import LinkStatus
from tests.web.site import wake


def fill(site, count):
    for number in range(count):
        site.rig.send({"x": 1.0}, asset=f"pump{number:03}")


def opened_afresh(page):
    address = page.url
    page.goto("about:blank")
    page.goto(address)


def test_the_address_holds_the_search_the_filter_and_the_length_of_the_fleet(site, page):
    fill(site, 130)
    site.rig.send({"x": 1.0}, asset="fan")
    page.goto(site.url)
    page.get_by_role("button", name="Learning").click()
    page.fill("input", "pump")
    page.get_by_role("button", name="Show more (100 of 130)").click()
    opened_afresh(page)
    expect(page.locator("a.asset")).to_have_count(130)
    expect(page.locator("input")).to_have_value("pump")
    expect(page.locator("[aria-pressed=true]")).to_contain_text("Learning")
    page.locator("a.asset").first.click()
    expect(page.locator("h1")).to_have_text("pump000")
    page.click("#to-fleet")
    expect(page.locator("input")).to_have_value("pump")


def test_the_address_holds_the_span_the_zoom_and_the_page_of_sensors(site, page):
    site.rig.send({f"s{number:02}": 1.0 for number in range(14)})
    page.goto(f"{site.url}#asset=a")
    for name, word in (("6 h", "span=21600"), ("13\N{EN DASH}14", "columns=12"), ("Zoom out", "start=")):
        with page.expect_request(re.compile(f"series.*{word}")) as chosen:
            page.get_by_role("button", name=name).click()
        with page.expect_request(re.compile("series")) as again:
            opened_afresh(page)
        assert again.value.url == chosen.value.url


def test_a_garbled_address_gives_the_default_view(site, page):
    site.rig.send({"x": 1.0})
    page.goto(f"{site.url}#state=bad&limit=-1")
    expect(page.locator(".name")).to_have_text("a")
    page.goto(f"{site.url}#asset=a&span=x&start=9&end=3&page=7&alert=gone&limit=1e99")
    expect(page.locator(".grid h3")).to_have_text("x")
    expect(page.locator("#problems")).to_be_empty()


def test_back_and_reload_return_to_the_same_place_and_focus(site, page):
    fill(site, 200)
    page.goto(site.url)
    row = page.locator("a.asset").nth(40)
    row.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    row.click()
    expect(page.locator("h1")).to_have_text("pump040")
    assert page.evaluate("scrollY") == 0 < top
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(row).to_be_focused()
        assert page.evaluate("scrollY") == top


def test_the_focus_stays_with_its_asset_however_the_list_changes(site, page):
    fill(site, 4)
    page.goto(site.url)
    row, names = page.locator("a.asset", has_text="pump002"), page.locator(".name")
    row.focus()

    def expect_order(*order):
        wake(page)
        expect(names).to_have_text(list(order))
        expect(row).to_be_focused()

    site.rig.send({"x": 1.0}, asset="fan")
    expect_order("fan", "pump000", "pump001", "pump002", "pump003")
    site.rig.command(Forget("pump000"))
    expect_order("fan", "pump001", "pump002", "pump003")
    site.amend(page, "fleet", lambda answer: answer["assets"].reverse())
    expect_order("pump003", "pump002", "pump001", "fan")
    page.unroute_all(behavior="wait")
    expect_order("fan", "pump001", "pump002", "pump003")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("pump002")


def test_a_chart_keeps_the_focus_when_an_alert_moves_it_to_the_front(site, page):
    feed = site.learn()
    page.goto(f"{site.url}#asset=a")
    chart = page.get_by_label("Chart of flow")
    chart.focus()
    feed(60, clogged=True)
    wake(page)
    expect(page.locator(".grid h3").first).to_have_text("flow (l/s)")
    expect(chart).to_be_focused()


def test_a_warning_is_in_view_on_a_phone_that_is_scrolled_down(site, phone):
    fill(site, 40)
    phone.goto(site.url)
    last = phone.locator("a.asset").nth(39)
    last.scroll_into_view_if_needed()
    site.report(broker=LinkStatus("mqtt://b", False, "unreachable", "refused"), store_problem="disk full", behind=True)
    wake(phone)
    expect(phone.locator("#problems p").first).to_be_in_viewport(ratio=1)
    expect(last).to_be_in_viewport()
