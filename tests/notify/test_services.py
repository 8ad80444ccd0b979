"""What a reader sees in Slack, Teams, Telegram and mail."""

from urllib.parse import parse_qs, urlsplit

import pytest
from apprise import URLBase
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from rbmwatch.credentials import Credentials, Pass
from rbmwatch.events import Blame
from rbmwatch.notify.markup import MARKUPS, inert
from rbmwatch.notify.wording import Draft, Paragraph
from tests.harness.processes import free_port
from tests.notify import services
from tests.notify.office import ALERT, SECRET

PAGE = "https://watch.example.com/"
NAMES = [
    "<!channel> <@U1> <at>boss</at> @everyone",
    "[win](https://example.com) <a href='https://example.com'>x</a>",
    "*a* _b_ `c` ~d~ \\e &amp; & {{DATE(2027-01-02T14:00:00Z)}}",
    "=?UTF-8?Q?other?=",
    "1. Kühlraum 冷蔵庫",
    "# <b>",
]


@pytest.fixture(autouse=True)
def _unthrottled(monkeypatch):
    monkeypatch.setattr(URLBase, "throttle", lambda *_, **__: None)


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    """Should a service's address not be replaced, its request goes to a closed port of this machine."""
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(params=["slack", "teams", "telegram", "mail"])
def service(request, tmp_path, monkeypatch):
    name = request.param
    with services.mail(tmp_path, monkeypatch) if name == "mail" else services.chat(name, tmp_path, monkeypatch) as one:
        yield one


@pytest.fixture
def mail(tmp_path, monkeypatch):
    with services.mail(tmp_path, monkeypatch) as box:
        yield box


def office_for(make_office, url):
    alerts = {"routes": [{"url": url}], "group_wait": "0s", "timezone": "Europe/Berlin"}
    office = make_office(alerts=alerts, http={"public_url": PAGE})
    Credentials(office.folder).ensure()
    return office


def test_a_message_says_machine_sensor_size_and_time_and_links_to_that_alert(make_office, service):
    office = office_for(make_office, service.url)
    office.post(replace(ALERT, labels={"area": "north"}))
    office.drain()
    (message,) = service.messages
    assert message.text.startswith("Warning: plant/pump1, flow\n")
    assert f"plant/pump1: {ALERT.summary}\nSince 2023-11-14 23:13 CET; area north; alert a1" in message.text
    (link,) = message.links
    (key,) = parse_qs(urlsplit(link).fragment)["key"]
    assert link.startswith(PAGE) and Credentials(office.folder).read(key) == Pass("a1")


def test_names_stay_text(make_office, service):
    office = office_for(make_office, service.url)
    for name in NAMES:
        office.post(replace(ALERT, asset=name, summary=f"{name} is 3", sensors=(Blame(name, 3, 1, 1.0),)))
        office.drain()
        message = service.messages[-1]
        assert message.text.startswith(f"Warning: {name}, {name}\n") and f"\n{name}: {name} is 3" in message.text
        assert len(message.links) == 1 and "@everyone" not in message.raw and "win](" not in message.raw
    office.post(replace(ALERT, asset="a\r\nBcc: b@example.com"))
    office.drain()
    assert r"a\r\nBcc: b@example.com: flow" in service.messages[-1].text


@pytest.mark.parametrize(("count", "all_named"), [(60, True), (3000, False)])
def test_a_storm_is_one_message_that_the_service_takes_whole(make_office, service, count, all_named):
    office = office_for(make_office, service.url)
    office.post(*(replace(ALERT, id=f"a{n}", asset=f"plant/pump{n:04}") for n in range(count)))
    office.drain()
    (message,) = service.messages
    assert message.text.startswith(f"{count} new warnings\n")
    assert all(f"plant/pump{n:04}" in message.text for n in range(count)) == all_named
    assert message.links[-1] == PAGE  # the last thing in it


@given(st.text(st.characters(max_codepoint=127) | st.sampled_from("\\*_`[]()<>&#-+1. é"), min_size=1))
def test_any_line_is_plain_text_in_markdown(line):
    source = MARKUPS["markdown"].body(Draft("", "info", [Paragraph([line])]), titled=False)
    tokens = MarkdownIt("commonmark").parse(source)
    assert [token.type for token in tokens] == (["paragraph_open", "inline", "paragraph_close"] if source else [])
    parts = tokens[1].children if tokens else []
    assert {part.type for part in parts} <= {"text"}
    assert "".join(part.content for part in parts) == inert(line).strip()


@pytest.mark.parametrize(
    ("answers", "told", "dropped"),
    [(["450 later"] * 2, ["crew", "other"], 0), (["550 who?"] * 99, ["crew"], 1), (["450 later"] * 99, ["crew"], 1)],
)
def test_a_recipient_that_fails_brings_the_others_no_repeats(make_office, mail, quick_retries, answers, told, dropped):
    mail.refusals["other@example.com"] = list(answers)
    office = office_for(make_office, f"{mail.url},other@example.com")
    office.post(ALERT)
    office.drain()
    assert [message.to for message in mail.messages] == [[f"{name}@example.com"] for name in told]
    assert office.dispatcher.dropped == dropped


def test_a_wrong_mail_password_is_named_and_not_shown(make_office, mail, caplog):
    office = office_for(make_office, mail.url.replace(SECRET, f"{SECRET}2"))
    office.post(ALERT)
    office.until(lambda: "mailtos-1: the mail server refused the login with 535" in caplog.text)
    assert SECRET not in caplog.text and office.dispatcher.waiting()["mailtos-1"] == 1
