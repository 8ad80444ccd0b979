import pytest

from rbmwatch.notify import courier
from tests.harness.receiver import Receiver
from tests.notify.office import Office


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(courier, "_FIRST_WAIT", 0.001)


@pytest.fixture
def no_retries(monkeypatch):
    monkeypatch.setattr(courier, "_FIRST_WAIT", 3600)


@pytest.fixture
def make_office(tmp_path):
    return lambda **settings: Office(tmp_path / "office", **settings)
