"""One walk through the page in Firefox. Playwright drives only its own build of that, so this uses Mozilla's driver."""

import pytest
from marionette_driver import By
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.harness.processes import free_port, program, until


@pytest.fixture
def firefox(tmp_path):
    browser = Marionette(
        bin=program("firefox-esr"),
        port=free_port(),
        headless=True,
        workspace=str(tmp_path),
        gecko_log=str(tmp_path / "firefox.log"),
        prefs={"network.dns.disabled": True},  # or it would call home
    )
    try:
        browser.start_session()
        yield browser
    finally:
        browser.cleanup()


def test_from_the_operators_link_to_an_accepted_alert(site, firefox):
    def shown(selector, text=""):
        script = "return [...document.querySelectorAll(arguments[0])].find((e) => e.textContent.includes(arguments[1]))"
        return until(lambda: firefox.execute_script(script, [selector, text]), f"{text!r} in {selector}")

    flows = [reading["flow"] for reading in site.learn()(60, clogged=True)]
    firefox.set_window_rect(width=500, height=900)
    firefox.navigate(site.source.credentials.operator_link(site.url))
    shown("a.asset", "flow is").click()
    shown(".grid .figure", f"{flows[-1]:g}")
    shown(".grid .canvas").send_keys(Keys.HOME)
    until(lambda: "last at" not in firefox.find_element(By.CSS_SELECTOR, ".grid .readout").text, "the first value")
    shown(".u-over").click()
    shown(".explanation", "still learning")
    assert firefox.execute_script("return document.documentElement.scrollWidth <= innerWidth")

    shown("button", "Acknowledge").click()
    site.carry_out()
    shown("button", "Undo acknowledge")
    shown("button", "Accept").click()
    shown("dialog button", "Accept").click()
    site.carry_out()
    shown(".incident", "Somebody accepted it")
    firefox.go_back()
    shown("h1", "none needs attention")
    assert "key" not in firefox.get_url()
    assert not firefox.find_element(By.ID, "problems").text
