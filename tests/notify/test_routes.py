import json
import signal
import socket
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from apprise import URLBase
from msgspec.structs import replace

from rbmwatch.clock import DAY, HOUR
from rbmwatch.commands import Accept, Ack, Silence
from rbmwatch.config.load import validated
from rbmwatch.errors import ConfigError
from rbmwatch.notify.channels import open_channels
from rbmwatch.notify.gathering import Gatherer
from rbmwatch.notify.news import Change
from tests.harness.daemon import START, cli
from tests.harness.processes import fetch, free_port, until
from tests.harness.rig import Rig
from tests.notify.office import ALERT, SECRET

QUIET = replace(ALERT, kind="stale", summary="no readings for 5m", sensors=())
LIMITS = {"*": {"limits": {"x": {"max": 5}}}}


@pytest.fixture(autouse=True)
def _unthrottled(monkeypatch):
    monkeypatch.setattr(URLBase, "throttle", lambda *_, **__: None)


def route(receiver, path="", **options):
    return {"url": f"json://127.0.0.1:{receiver.server_port}/{path}", **options}


def routed(*routes, **alerts):
    return {"routes": routes, "group_wait": "0s", "timezone": "UTC", **alerts}


def told(receiver, path="", key="title"):
    taken = [request for request in list(receiver.requests) if (request.path, request.status) == (f"/{path}", 200)]
    return [json.loads(request.body)[key] for request in taken]


def test_each_route_gets_its_assets_and_severities_and_all_hear_of_an_outage(make_office, receiver):
    routes = route(receiver, "north", assets="north*"), route(receiver, "all", min_severity="info")
    office = make_office(alerts=routed(*routes, route(receiver, "none", alerts=False)))
    notice = replace(ALERT, asset="north3", kind="notice", severity="info")
    for alert in (
        replace(ALERT, asset="north1"),
        replace(ALERT, asset="north2", severity="info"),
        replace(ALERT, asset="south"),
        notice,
        replace(notice, end=START, resolution="learned"),
        replace(QUIET, asset="rbmwatch"),
    ):
        office.post(alert)
        office.drain()
    north, outage = "Warning: north1, flow", "Gone quiet: rbmwatch"
    assert told(receiver, "north") == [north, outage]
    assert told(receiver, "all") == [north, "Note: north2, flow", "Warning: south, flow", "Note: north3, flow", outage]
    assert not told(receiver, "none")


@pytest.mark.parametrize("resolution", ["recovered", "accepted", "learned", "superseded", "stopped", "removed"])
def test_only_a_recovery_is_called_one(make_office, receiver, resolution):
    office = make_office(alerts=routed(route(receiver)))
    office.post(replace(ALERT, end=START + HOUR, resolution=resolution))
    office.drain()
    (text,) = told(receiver, key="message")
    assert ("back to normal" in text) == (resolution == "recovered")
    assert "From 2023-11-14 22:13 UTC to 2023-11-14 23:13 UTC" in text


def messages_of(arrivals, alert):
    """The sizes and times of the messages, under the default settings."""
    gatherer, settings, messages = Gatherer(), validated({}), []
    for second in range(600):
        if second in arrivals:
            gatherer.add(second, Change(alert), settings, second)
        if released := gatherer.release(second):
            messages.append((len(released), second))
    return messages


def test_alerts_that_come_together_are_one_message_and_none_waits_over_a_minute():
    assert messages_of([0, 100], ALERT) == [(1, 10), (1, 110)]
    assert messages_of([0, 8, 16], ALERT) == [(3, 26)]
    assert messages_of(range(0, 120, 5), ALERT) == [(13, 60), (11, 125)]
    assert messages_of([0, 25, 59], QUIET) == [(3, 60)]  # devices that send once a minute, behind one gateway


def test_a_gateway_that_dies_is_one_message(make_office, receiver):
    office, names = make_office(alerts=routed(route(receiver, min_severity="info"))), [f"room{n}" for n in range(40)]
    for _ in range(30):
        office.wait(10)
        for name in names:
            office.send({"x": 1}, asset=name)
    office.wait(HOUR)
    office.drain()
    assert told(receiver) == ["40 assets gone quiet"]
    assert set(told(receiver, key="message")[0].splitlines()[1].split(", ")) == set(names)


def test_a_route_that_hangs_or_fails_holds_up_no_other(make_office, receiver):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        urls = [f"json://127.0.0.1:{deaf.getsockname()[1]}/?rto=600", f"json://127.0.0.1:{free_port()}"]
        office = make_office(alerts=routed(*({"url": url} for url in urls), route(receiver)))
        for _ in range(3):
            office.post(ALERT)
            office.until(lambda: not office.dispatcher.waiting()["json-3"])
        assert office.dispatcher.waiting() == {"mqtt": 3, "webhook": 0, "json-1": 3, "json-2": 3, "json-3": 0}
    assert len(told(receiver)) == 3


def test_order_is_kept_over_failures_and_a_hopeless_message_blocks_nothing(make_office, receiver, quick_retries):
    office, receiver.script = make_office(alerts=routed(route(receiver))), [503, None, 302, 401, 200, 413]
    for asset in "abc":
        office.post(replace(ALERT, asset=asset, sensors=()))
        office.drain()
    assert "".join(json.loads(request.body)["title"][-1] for request in receiver.requests) == "aaaaabc"
    assert office.dispatcher.dropped == 1


@pytest.mark.parametrize("restart", [False, True])
def test_what_waits_follows_its_route_when_routes_are_moved_or_mended(make_office, receiver, no_retries, restart):
    down, other = {"url": f"json://127.0.0.1:{free_port()}"}, route(receiver, "other")
    office = make_office(alerts=routed(down, other))

    def change(*routes):
        if restart:
            office.settings = validated({"alerts": routed(*routes)})
            office.restart()
        else:
            office.reload(alerts=routed(*routes))

    office.post(ALERT)
    office.until(lambda: not office.dispatcher.waiting()["json-2"])
    change(other, down)
    assert [office.dispatcher.waiting()[name] for name in ("json-1", "json-2")] == [0, 1]
    change(other, route(receiver, "mended"), route(receiver, "south", assets="south*"))
    office.drain()
    assert [len(told(receiver, path)) for path in ("other", "mended", "south")] == [1, 1, 0]
    assert {delivery.route for delivery in office.store.outbox()} == {"mqtt"}


def test_an_alert_closed_while_the_daemon_is_down_reaches_routes_that_the_command_never_saw(make_office, receiver):
    office = make_office(alerts=routed(route(receiver, min_severity="info")), assets=LIMITS)
    warned(office, "a")
    Rig(office.folder).command(Accept("a"))
    office.restart()
    office.drain()
    assert told(receiver) == ["Warning: a, x", "Closed: a, x"]


def warned(office, *names):
    for name in names:
        office.send({"x": 9, "y": 1}, asset=name)
    office.wait(2)
    office.drain()


def hours_of_messages(office, receiver, hours, restart=False):
    times = []
    for _ in range(hours):
        before = len(receiver.requests)
        office.advance(HOUR)
        office.drain()
        times += [f"{datetime.fromtimestamp(office.now, UTC):%a %H}"] * (len(receiver.requests) - before)
        if restart and len(receiver.requests) > before:
            office.restart()
    return times


def test_open_warnings_that_nobody_has_taken_on_are_brought_up_each_morning(make_office, receiver):
    alerts = routed(route(receiver, min_severity="info"), route(receiver, "once", reminders=False))
    office = make_office(alerts=alerts | {"webhook": {"url": f"{receiver.url}/hook"}}, assets=LIMITS)
    warned(office, "left", "also_left", "taken", "silenced", "young")
    (mild,) = office.asset("young").alerts.values()
    office.engine._book.update(office.asset("young"), replace(mild, severity="info"))
    office.command(Ack("taken"))
    office.command(Silence("silenced", 30 * HOUR))
    assert hours_of_messages(office, receiver, 48, restart=True) == ["Wed 08", "Thu 08"]
    assert told(receiver)[-2:] == ["2 warnings still open", "3 warnings still open"]
    text = told(receiver, key="message")[-2]
    assert "left: x is 9" in text and "nobody has acknowledged" in text
    assert not any(name in text for name in ("taken", "silenced", "young"))
    assert (len(told(receiver, "once")), len(told(receiver, "hook", "id"))) == (1, 5)


def test_reminders_that_fell_due_during_a_stop_are_one_and_a_wrong_clock_does_not_end_them(make_office, receiver):
    office = make_office(alerts=routed(route(receiver)), assets=LIMITS)
    warned(office, "a")
    office.now += 365 * DAY
    office.restart()
    assert len(hours_of_messages(office, receiver, 3)) == 1
    office.now -= 365 * DAY
    assert hours_of_messages(office, receiver, 24) == ["Wed 08"]


def test_the_report_goes_each_week_to_those_who_ask_with_their_assets_alone(make_office, receiver):
    weekly = route(receiver, "weekly", assets="north*", alerts=False, report=True)
    office = make_office(alerts=routed(weekly, route(receiver, reminders=False)), assets=LIMITS)
    warned(office, "north1", "south1")
    assert hours_of_messages(office, receiver, 14 * 24) == ["Mon 07", "Mon 07"]
    assert told(receiver, "weekly") == ["rbmwatch: 1 of 1 asset needs a visit"] * 2
    assert all("north1" in text and "south1" not in text for text in told(receiver, "weekly", "message"))


def test_a_lasting_outage_is_in_the_reminders_and_heads_the_report(make_office, receiver):
    office = make_office(alerts=routed(route(receiver, report=True), report_schedule="0 9 * * *"))
    office.troubles = [replace(QUIET, asset="rbmwatch", summary="rbmwatch cannot hear")]
    assert hours_of_messages(office, receiver, 24) == ["Wed 08", "Wed 09"]
    reminder, report = told(receiver, key="message")
    assert "cannot hear" in reminder and report.startswith("rbmwatch cannot hear")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "either url or url_file"),
        ({"url": f"json://{SECRET}", "url_file": "x"}, "either url or url_file"),
        ({"url": [SECRET]}, "routes.0.url"),
        ({"url": ""}, "cannot use this URL"),
        ({"url": f"slak://{SECRET}"}, "cannot use this URL"),
        ({"url": f"slack://{SECRET}"}, "cannot use this URL"),
        ({"url": f"json://me:{SECRET}@127.0.0.1:port/"}, "cannot use this URL"),
        ({"url": f"https://127.0.0.1/{SECRET}"}, "write json://"),
        ({"url": f"json://127.0.0.1/{SECRET}\njson://127.0.0.1"}, "several lines"),
        ({"url_file": f"slack://T0/B0/{SECRET}"}, "No such file"),
    ],
)
def test_a_bad_route_is_named_and_not_shown(given, words, caplog, capfd):
    with pytest.raises(ConfigError, match=words) as caught:
        open_channels(validated({"alerts": {"routes": [given]}}))
    assert SECRET not in str(caught.value) + caplog.text + str(capfd.readouterr())


def test_settings_do_not_show_a_url():
    settings = validated({"alerts": {"routes": [{"url": f"json://127.0.0.1/{SECRET}"}]}})
    assert SECRET not in repr(settings) + settings.model_dump_json()


def test_apprise_is_not_loaded_without_a_route():
    program = (
        "import sys, rbmwatch.daemon.daemon as daemon; daemon.open_channels(daemon.Settings());"
        "sys.exit('apprise' in sys.modules or 'requests' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_messages_outlast_a_crash_and_the_url_shows_nowhere(start_daemon, probe, receiver, tmp_path):
    address = f"me:{SECRET}@127.0.0.1:{receiver.server_port}/{SECRET}?+X-Key={SECRET}"
    (tmp_path / "url").write_text(f"\ufeffjson://{address}\r\n")
    config = f"""
        log.level = "debug"
        http.public_url = "https://watch.example.com"
        alerts.group_wait = "0s"
        alerts.routes = [{{ url_file = "{tmp_path}/url", min_severity = "info" }}]
        assets."*".limits.temperature.max = 8
    """
    daemon, receiver.status = start_daemon(config), 503
    probe.publish("plant/room", *({"time": START + i, "temperature": 12 if i < 20 else 4} for i in range(60)))
    until(lambda: len(probe.alerts()) == 2 and "json-1: it answered with HTTP 503" in daemon.log)
    assert daemon.metric("outbox_alerts", route="json-1") == 2
    (tmp_path / "url").write_text(f"jsn://{address}")
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: "not reloaded" in daemon.log)
    shown = [fetch(daemon.url + path)[1] for path in ("/metrics", "/api/status", "/api/assets")]
    daemon.kill()
    stored = b"".join(path.read_bytes() for path in daemon.state.iterdir() if path.is_file())
    (tmp_path / "url").write_text(f"json://{address}")
    receiver.status = 200
    daemon.start()
    until(lambda: daemon.metric("outbox_alerts", route="json-1") == 0, "the outbox to empty")
    (message,) = receiver.taken()
    assert message["title"] == "plant/room: 1 new warning, 1 alert closed"
    assert "https://watch.example.com/#asset=plant%2Froom&alert=" in message["message"]
    assert SECRET not in daemon.log + "".join(shown) and SECRET.encode() not in stored


def test_test_alert_tries_every_route_whatever_it_takes(mosquitto, receiver, tmp_path):
    (tmp_path / "a.toml").write_text(f"""
        mqtt.broker = "{mosquitto.url}"
        [[alerts.routes]]
        url = "json://127.0.0.1:{free_port()}/{SECRET}"
        [[alerts.routes]]
        url = "{route(receiver)["url"]}"
        assets = ["north*"]
    """)
    result = cli("test-alert", "--config", tmp_path / "a.toml", status=1)
    assert "json-2: sent" in result.stdout and told(receiver) == ["Test: test"]
    assert result.stderr == "rbmwatch: json-1: it cannot be reached ([Errno 111] Connection refused)\n"
