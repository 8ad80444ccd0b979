import pytest

from tests.web.site import Site, chromium, tab


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with tab(browser) as page:
        yield page


@pytest.fixture
def phone(browser):
    with tab(browser, viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True) as page:
        yield page


@pytest.fixture
def unserved(make_rig):
    return Site(make_rig(training={"min_readings": 700}, assets={"*": {"units": {"flow": "l/s"}}}))


@pytest.fixture
def site(unserved):
    with unserved.served():
        yield unserved
