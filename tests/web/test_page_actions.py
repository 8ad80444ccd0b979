"""The buttons, as they are used on a phone."""

import re

from playwright.sync_api import expect

from rbmwatch.commands import Accept
from tests.web.site import MARKUP


def press(site, page, name):
    page.get_by_role("button", name=name).first.tap()
    site.carry_out()


def test_the_operator_answers_an_alert_and_takes_it_back(site, phone):
    site.learn(MARKUP)(60, clogged=True)
    credentials = site.source.credentials
    phone.goto(credentials.operator_link(site.url))
    phone.locator("a.asset").tap()
    assert "key" not in phone.url + phone.get_attribute("#to-fleet", "href")
    card = phone.locator(".incident")
    press(site, phone, "Acknowledge")
    expect(card.locator(".pill", has_text="acknowledged")).to_be_visible()
    press(site, phone, "Confirm")
    expect(card).to_contain_text("Undo confirm")

    phone.get_by_role("button", name="Accept").tap()
    expect(phone.locator("dialog")).to_contain_text(re.compile("flow is.*will be learned as normal for flow"))
    phone.get_by_role("button", name="Cancel").tap()
    expect(phone.locator("dialog")).to_have_count(0)
    assert not site.rig.store.requests()
    phone.get_by_role("button", name="Accept").tap()
    press(site, phone.locator("dialog"), "Accept")
    expect(card).to_contain_text("Somebody accepted it")
    press(site, phone, "Undo accept")
    expect(card.locator(".log b")).to_have_text(
        ["Acknowledged", "Confirmed as a fault", "Accepted as normal", "Undone"]
    )
    expect(card.locator(".log li").first).to_contain_text("from the operator's link at 127.0.0.1")

    press(site, phone, "2 hours")
    expect(phone.locator(".pill", has_text="silenced until")).to_be_visible()
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    press(site, phone, "End the silence")
    expect(phone.locator(".pill", has_text="silenced until")).to_have_count(0)

    phone.goto(f"{phone.url}&key=operator.wrong")
    expect(phone.locator("#outcome")).to_contain_text("no longer valid")
    phone.reload()
    expect(phone.locator(".silence")).to_be_visible()
    phone.get_by_role("button", name="Sign out").tap()
    expect(phone.locator(".locked")).to_contain_text("rbmwatch link")
    expect(phone.locator(".deeds button:visible")).to_have_text(["Show on charts"])


def test_a_notifications_link_gives_buttons_for_its_alert_alone(site, phone):
    feed = site.learn()
    feed(30, clogged=True)
    (first,) = site.rig.opened()
    feed(100)
    feed(30, clogged=True)
    phone.goto(site.source.credentials.alert_link(site.url, "a", first.id))
    cards = phone.locator(".incident")
    expect(cards).to_have_count(2)
    phone.reload()
    expect(cards.nth(0).locator("button")).to_contain_text(["Confirm", "Accept", "Show on charts"])
    expect(cards.nth(1).locator("button")).to_have_text(["Show on charts"])
    expect(phone.locator(".silence")).to_have_count(0)
    assert "key" not in phone.url

    site.source.credentials.renew()
    phone.get_by_role("button", name="Confirm").first.tap()
    expect(phone.locator("#outcome")).to_contain_text("no longer valid")
    expect(cards.nth(0).locator("button")).to_have_text(["Show on charts"])
    assert site.rig.store.alert(first.id).verdict is None


def test_a_time_is_explained_by_a_tap_or_when_it_is_entered(site, phone):
    site.learn()(60, clogged=True)
    (alert,) = site.rig.opened()
    site.rig.command(Accept(alert.id))
    phone.goto(f"{site.url}#asset=a")
    expect(phone.locator(".grid .figure").first).not_to_be_empty()
    phone.locator(".u-over").first.tap()
    expect(phone.locator(".explanation")).to_contain_text("still learning")
    local = phone.evaluate(
        "t => uPlot.fmtDate('{YYYY}-{MM}-{DD}T{HH}:{mm}:{ss}')(new Date(1000 * t))", alert.start + 20
    )
    phone.get_by_label("Time to explain").fill(local.removesuffix(":00"))
    for _ in range(2):
        expect(phone.locator(".explanation h3")).to_have_text("An alert was open.")
        expect(phone.locator(".explanation + .sheet td").first).to_have_text("flow")
        phone.reload()
