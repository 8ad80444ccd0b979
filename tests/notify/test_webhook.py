import base64
import json
import os
import ssl
from email.header import decode_header, make_header

import pytest
from msgspec.structs import replace

from rbmwatch.config.load import validated
from rbmwatch.notify.notifier import DeliveryError
from rbmwatch.notify.webhook import post
from tests.harness.daemon import START, cli
from tests.harness.mqtt import Mosquitto, Probe
from tests.harness.processes import free_port, until
from tests.harness.receiver import Receiver
from tests.notify.office import ALERT, SECRET
from tests.web.site import self_signed


def configured(url, **options):
    return {"alerts": {"webhook": {"url": url, **options}}}


def send(url, alert=ALERT, **options):
    post(validated(configured(url, **options)).alerts.webhook, json.dumps(alert.payload()).encode())


def test_json_is_the_alert_as_it_is_published(receiver):
    send(f"{receiver.url}/hooks/Kühl raum%2F?key=a%26b&to=é")
    (request,) = receiver.requests
    assert request.path == "/hooks/K%C3%BChl%20raum%2F?key=a%26b&to=%C3%A9"
    assert (request.headers["Content-Type"], request.headers["Authorization"]) == ("application/json", None)
    assert receiver.taken() == [ALERT.payload()]


def test_ntfy_is_loud_only_for_a_warning_that_opens(receiver):
    for alert in (ALERT, replace(ALERT, severity="info"), replace(ALERT, end=START + 60)):
        send(receiver.url, alert, format="ntfy")
    assert [request.headers["X-Priority"] for request in receiver.requests] == ["high", "low", "low"]
    opened, _, closed = receiver.requests
    assert opened.body.decode() == f"{ALERT.summary}\nAlert a1, since 2023-11-14T22:13:20Z"
    assert closed.headers["X-Title"] == "plant/pump1: anomaly resolved"
    assert closed.body.decode().startswith("Was: flow")


@pytest.mark.parametrize("asset", ["Kühlraum 冷蔵庫" * 20, "=?UTF-8?Q?other?=", "a\r\nX-Email: b", "a, b; c"])
def test_any_name_reaches_ntfy_as_text(receiver, asset):
    send(receiver.url, replace(ALERT, asset=asset), format="ntfy")
    title = str(make_header(decode_header(receiver.requests[0].headers["X-Title"])))
    assert title == asset.replace("\r\n", r"\r\n") + ": anomaly alert"


def test_https_trusts_what_the_system_trusts(tmp_path, monkeypatch):
    files, context = self_signed(tmp_path), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*files.values())
    receiver = Receiver()
    receiver.socket = context.wrap_socket(receiver.socket, server_side=True)
    with receiver:
        url = receiver.url.replace("http", "https")
        with pytest.raises(DeliveryError, match="certificate verify failed"):
            send(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(files["cert_file"]))
        send(url)
    assert receiver.taken() == [ALERT.payload()]


def test_the_proxy_variables_are_honoured(receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", receiver.url)
    monkeypatch.setenv("no_proxy", "other.invalid")
    send(url := f"http://127.0.0.1:{free_port()}/hook")
    assert receiver.requests[0].path == url


def test_a_login_or_a_token_is_sent(receiver, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login other password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    (tmp_path / "token").write_text("tk_abc\r\n")
    send(receiver.url.replace("//", "//me:p%40ss@"))
    send(receiver.url.replace("//", "//me@"))
    send(receiver.url, token_file=tmp_path / "token")
    basic = [f"Basic {base64.b64encode(login).decode()}" for login in (b"me:p@ss", b"me:")]
    assert [request.headers["Authorization"] for request in receiver.requests] == [*basic, "Bearer tk_abc"]


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (302, "redirects"),
        (401, "token"),
        (404, "url"),
        (500, "HTTP 500"),
        (None, "cannot be reached"),
        ("closed", "refused"),
        ("https", "cannot be reached"),
        (b"s3cret\nmore", "one line"),
        (b"s3cret\xff", "UTF-8"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(receiver, tmp_path, trouble, words):
    (tmp_path / "token").write_bytes(trouble if isinstance(trouble, bytes) else SECRET.encode())
    receiver.status = trouble if isinstance(trouble, int) else None
    port = free_port() if trouble == "closed" else receiver.server_port
    url = f"{'https' if trouble == 'https' else 'http'}://me:{SECRET}@127.0.0.1:{port}/{SECRET}?key={SECRET}"
    with pytest.raises(DeliveryError, match=words) as caught:
        send(url, token_file=tmp_path / "token")
    assert SECRET not in str(caught.value)
    assert not caught.value.final
    assert len(receiver.requests) <= 1  # a redirect is not followed


def test_alerts_keep_their_order_over_retries_and_a_hopeless_one_blocks_nothing(make_office, receiver, quick_retries):
    office = make_office(**configured(receiver.url))
    office.post(*(replace(ALERT, id=key) for key in "abcd"))
    receiver.script = [503, None, 429, 200, 400, 401]
    office.drain()
    assert "".join(json.loads(request.body)["id"] for request in receiver.requests) == "aaaabccd"
    assert office.dispatcher.dropped == 1


def test_a_failure_is_waited_out_unless_a_reload_mends_it(make_office, receiver, no_retries):
    office, receiver.script = make_office(**configured(receiver.url)), [404]
    office.post(ALERT)
    office.until(lambda: not office.dispatcher.busy)
    assert (len(receiver.requests), office.dispatcher.waiting()["webhook"]) == (1, 1)
    office.reload(**configured(f"{receiver.url}/right"))
    office.drain()
    assert receiver.requests[-1].path == "/right"


@pytest.mark.parametrize(("options", "sent"), [({}, ["warning"]), ({"min_severity": "info"}, ["info", "warning"])])
def test_the_minimum_severity(make_office, receiver, options, sent):
    office = make_office(**configured(receiver.url, **options))
    office.post(replace(ALERT, severity="info"), ALERT)
    office.drain()
    assert [alert["severity"] for alert in receiver.taken()] == sent


def test_removing_the_webhook_empties_its_outbox_alone(make_office, receiver):
    office = make_office(**configured(receiver.url))
    office.post(ALERT, ALERT)
    office.reload()
    assert [delivery.route for delivery in office.store.outbox()] == ["mqtt", "mqtt"]


def test_alerts_wait_over_a_crash_and_the_log_holds_no_secret(start_daemon, probe, receiver, tmp_path):
    (tmp_path / "webhook-token").write_text(f"{SECRET}\n")
    config = f"""
        log.level = "debug"
        alerts.webhook.url = "{receiver.url}/{SECRET}"
        assets."*".limits.temperature.max = 8
    """
    daemon, receiver.status = start_daemon(config, env=os.environ | {"CREDENTIALS_DIRECTORY": str(tmp_path)}), 503
    probe.publish("plant/room", *({"time": START + i, "temperature": 12 if i < 20 else 4} for i in range(60)))
    until(lambda: len(probe.alerts()) == 2 and "trying again" in daemon.log, "MQTT to deliver, and the webhook to fail")
    assert daemon.metric("outbox_alerts", route="webhook") == 2
    daemon.kill()
    receiver.status = 200
    daemon.start()
    until(lambda: daemon.metric("outbox_alerts", route="webhook") == 0, "the outbox to empty")
    assert receiver.taken() == probe.alerts()[:2]
    assert receiver.requests[-1].headers["Authorization"] == f"Bearer {SECRET}"
    assert SECRET not in daemon.log


def test_test_alert_tries_every_route_and_says_which_failed(mosquitto, probe, receiver, tmp_path):
    config = tmp_path / "rbmwatch.toml"
    with Mosquitto(tmp_path) as separate, Probe(separate.port) as listener:
        config.write_text(
            f'mqtt.broker = "{mosquitto.url}"\n[alerts]\n'
            f'mqtt.broker = "{separate.url}"\nwebhook.url = "{receiver.url}/{SECRET}"'
        )
        assert "webhook: sent" in cli("test-alert", "--config", config).stdout
        until(lambda: listener.alerts() == receiver.taken(), "both routes to carry the same")
        assert [alert["status"] for alert in receiver.taken()] == ["firing", "resolved"]
        assert not probe.alerts()
    receiver.status = 401
    said = cli("test-alert", "--config", config, status=1).stderr
    assert "mqtt: broker" in said and "webhook: 127.0.0.1 answered with HTTP 401" in said
    assert SECRET not in said
