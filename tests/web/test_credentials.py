import time
from urllib.parse import parse_qs, urlsplit

import pytest

from rbmwatch.credentials import FILE, LINK_LIFE, Credentials, Pass, Refusal
from rbmwatch.errors import UserError


@pytest.fixture
def credentials(tmp_path):
    made = Credentials(tmp_path)
    made.ensure()
    return made


def test_the_secret_is_private_and_outlasts_a_restart(credentials, tmp_path):
    key = credentials.operator_key()
    Credentials(tmp_path).ensure()
    assert (tmp_path / FILE).stat().st_mode & 0o777 == 0o600
    assert credentials.read(key) == Pass(None)


def test_a_link_works_for_its_alert_alone_and_expires(credentials, monkeypatch):
    link = urlsplit(credentials.alert_link("https://watch.example.com/", "a&b/#1", "a1"))
    fields = parse_qs(link.fragment)
    assert (link.query, fields["asset"], fields["alert"]) == ("", ["a&b/#1"], ["a1"])
    [key] = fields["key"]
    assert credentials.read(key) == Pass("a1")
    later = time.time() + LINK_LIFE + 2
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(Refusal, match="expired"):
        credentials.read(key)


def test_a_key_that_was_cut_changed_or_voided_is_refused(credentials):
    keys = [credentials.operator_key(), credentials.alert_key("a1")]
    for key in ["", ".", "é.é.é", *(key[:-3] for key in keys), keys[1].replace("a1.", "a2.", 1)]:
        with pytest.raises(Refusal):
            credentials.read(key)
    credentials.renew()
    for key in keys:
        with pytest.raises(Refusal):
            credentials.read(key)


@pytest.mark.parametrize("remains", [b"", b"abc", bytes(64)])
def test_a_damaged_secret_signs_nothing_and_is_replaced(credentials, tmp_path, remains):
    (tmp_path / FILE).write_bytes(remains)
    with pytest.raises(UserError, match="damaged"):
        credentials.operator_key()
    credentials.ensure()
    assert credentials.read(credentials.operator_key()) == Pass(None)
