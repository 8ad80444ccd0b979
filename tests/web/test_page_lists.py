"""What the page says of alerts, sensors and ignored topics."""

import re

from playwright.sync_api import expect

from rbmwatch.events import Alert, Ignored
from tests.harness.processes import until
from tests.web.site import MARKUP, wake


def test_every_past_alert_can_be_reached_and_is_marked_on_the_charts(site, page):
    site.rig.send({"x": 1.0})
    for number in range(130):
        start = site.rig.now - 1000 * (number + 1)
        alert = Alert(f"id{number}", "a", "limit", "warning", start, f"number {number}", end=start + 10)
        site.rig.store.save_alert(site.rig.asset().record.id, alert)
    page.goto(f"{site.url}#asset=a")
    older = page.get_by_role("button", name="Show older alerts")
    for count in (10, 40):
        expect(page.locator(".past")).to_have_count(count)
        older.click()
    expect(page.locator(".past")).to_have_count(130)
    expect(older).to_be_hidden()
    page.reload()
    page.get_by_text("number 129").click()
    with page.expect_response(re.compile("series.*start=")) as plot:
        page.get_by_role("button", name="Show on charts").click()
    assert [mark["start"] for mark in plot.value.json()["alerts"]] == [start]


def test_open_alerts_are_shown_as_they_stand_and_a_note_needs_no_attention(site, page):
    site.learn()(60, clogged=True)
    (opened,) = site.api("asset", name="a")["alerts"]
    blame = [{"name": name, "observed": 1, "expected": 2, "share": 0.5} for name in ("pressure", "flow")]
    latest = {"time": opened["start"], "score": 42.5, "summary": f"now {MARKUP}", "sensors": blame}
    note = opened | {"id": "n", "kind": "drift", "severity": "info", "summary": "slow wear", "latest": None}
    alerts = [note, opened | {"latest": latest}, opened | {"id": "w", "severity": "warning", "latest": latest}]
    site.amend(page, "fleet", lambda answer: answer["assets"][0].update(alerts=alerts))
    site.amend(page, "asset", lambda answer: answer.update(alerts=alerts))
    page.goto(site.url)
    expect(page.locator(".cause .gist")).to_have_text(f"now {MARKUP}, and 1 more")
    page.locator(".note", has_text="slow wear").click()
    expect(page.locator(".incident .pill:first-child")).to_have_text(
        ["anomaly · warning", "anomaly · info", "note for review"]
    )
    expect(page.locator(".incident h3")).to_contain_text([f"now {MARKUP}", f"now {MARKUP}", "slow wear"])
    expect(page.locator(".incident").first).to_contain_text(re.compile("score 42.5.*pressure 1, expected 2"))
    expect(page.locator(".grid h3").first).to_have_text("pressure")


def test_a_closed_alert_says_how_it_ended_and_a_sensor_what_it_was_taken_for(site, page):
    kinds = ["level", "total", "direction", "switch", "state", None]
    resolutions = ["recovered", "accepted", "learned", "superseded", "stopped", "removed", None]
    site.rig.send({f"s{number}": 1.0 for number in range(len(kinds))})
    closed = Alert("c", "a", "anomaly", "warning", 1000, "at the opening", end=1010).payload()
    closed |= {"actions": [], "latest": {"summary": "at the end"}}

    def amend(answer):
        answer["alerts"] = [closed | {"id": str(word), "resolution": word} for word in resolutions]
        answer["alerts"][1]["verdict"] = "accepted"
        answer["sensors"] = [sensor | {"kind": kind} for sensor, kind in zip(answer["sensors"], kinds, strict=True)]

    site.amend(page, "asset", amend)
    page.goto(f"{site.url}#asset=a")
    expect(page.locator(".past .pill.plain")).to_have_text(resolutions[:-1])
    expect(page.locator(".past summary")).to_contain_text(["at the opening"] * len(resolutions))
    expect(page.locator(".remark")).to_have_text([re.compile(f"taken for .*{kind}") for kind in kinds[:-1]])


def test_the_users_topics_come_before_our_own_output_and_can_be_searched(site, page):
    site.tally.add("plant/note", Ignored("text", "it is text"), b"E-17 open circuit")
    site.tally.add("plant/log", Ignored("text", "it is text"), MARKUP.encode())
    for number in range(1500):
        site.tally.add(f"rbmwatch/state/{number}", Ignored("own_output", "rbmwatch published this itself"), b"normal")
    page.goto(f"{site.url}#ignored")
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text([MARKUP, "plant/note", "1,500 times"])
    expect(rows).to_have_count(3)
    page.fill("input", "OPEN circ")
    expect(rows).to_have_count(1)
    page.reload()
    expect(rows).to_have_text([re.compile(r"plant/note.*E-17 open circuit(just now|\d+ s ago)")])


def test_our_own_output_does_not_count_as_something_heard(start_daemon, probe, page):
    daemon = start_daemon(topics=["#"])
    until(lambda: daemon.metric("messages_received_total"), "the daemon to hear its own status")
    page.goto(daemon.url)
    expect(page.locator("main")).to_contain_text("Nothing heard yet")
    probe.publish("plant/note", "hello there")
    wake(page)
    expect(page.locator("main")).to_contain_text(re.compile("hold no readings1 message so far"))
    page.click("#to-ignored")
    expect(page.locator("tbody tr").first).to_contain_text("hello there")
