import socket
import ssl
import subprocess
from glob import glob

import pytest

from rbmwatch.background import in_background
from rbmwatch.config.connections import BrokerSettings
from rbmwatch.events import Publish
from rbmwatch.mqtt import Link, Session
from rbmwatch.mqtt.oneoff import visiting
from tests.harness.daemon import Daemon, cli
from tests.harness.mqtt import Mosquitto, Probe
from tests.harness.processes import fetch, free_port, program, until

SECRET = "hunter2"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "client"):
        request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2"]
        files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem"]
        subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([program("openssl"), *request, *files, *subject], check=True, capture_output=True)
    return folder


def tls(keys):
    return f"allow_anonymous true\ncertfile {keys}/server.pem\nkeyfile {keys}/server.key\ncafile {keys}/client.pem"


def outcome(**settings):
    link = Link(BrokerSettings(**settings), Session("test"), ["#"])

    def settled():
        link.flush()
        link.receive()
        return link.tried

    until(settled)
    status = link.status()
    link.close()
    return status


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.parametrize("scheme", ["mqtt", "mqtts", "ws", "wss"])
def test_every_transport_carries_a_burst_with_large_messages(tmp_path, keys, scheme, protocol):
    secure = scheme in ("mqtts", "wss")
    lines = (tls(keys) if secure else "allow_anonymous true") + ("\nprotocol websockets" if "ws" in scheme else "")
    with Mosquitto(tmp_path, f"{lines}\nlistener {free_port()} 127.0.0.1") as broker:
        settings = BrokerSettings(
            broker=f"{scheme}://127.0.0.1:{broker.port}",
            protocol=protocol,
            ca_file=keys / "server.pem" if secure else None,
        )
        payloads, heard = [b"%d" % n * (30_000 if n % 50 == 1 else 1) for n in range(200)], []
        with visiting(settings, ["t"]) as visit:
            for payload in payloads:
                visit.publish(Publish("t", payload))
            until(lambda: heard.extend(visit.turn(0.05)) or len(heard) == 200, timeout=15)
    assert [message.payload for message in heard] == payloads


def test_tls_is_verified_both_ways(tmp_path, keys):
    with Mosquitto(tmp_path, tls(keys) + "\nrequire_certificate true") as broker:
        url, trust = f"mqtts://127.0.0.1:{broker.port}", {"ca_file": keys / "server.pem"}
        own = {"cert_file": keys / "client.pem", "key_file": keys / "client.key"}
        assert outcome(broker=url, **trust, **own).connected
        for wrong, words in [
            ({"broker": url, **own}, "not trusted"),
            ({"broker": url.replace("127.0.0.1", "localhost"), **trust, **own}, "mismatch"),
            ({"broker": url, **trust}, "client certificate"),
        ]:
            status = outcome(**wrong)
            assert (status.problem, words in status.detail) == ("certificate", True), status


@pytest.fixture
def guarded(tmp_path):
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", tmp_path / "users", "me", SECRET], check=True)
    with Mosquitto(tmp_path, f"password_file {tmp_path}/users") as broker:
        yield broker


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_password_comes_from_the_url_a_file_or_a_credential(guarded, tmp_path, monkeypatch, protocol):
    (tmp_path / "mqtt-password").write_text(SECRET + "\r\n")
    login = {"broker": guarded.url, "username": "me", "protocol": protocol}
    assert outcome(**login).problem == "credentials"
    assert outcome(**login, password_file=tmp_path / "mqtt-password").connected
    assert outcome(broker=guarded.url.replace("//", f"//me:{SECRET}@")).connected
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert outcome(**login).connected


def test_a_wrong_password_is_said_in_words_and_never_shown(guarded, tmp_path):
    url = guarded.url.replace("//", f"//me:not-{SECRET}@")
    with Daemon(tmp_path / "daemon", url) as daemon:
        assert daemon.metric("mqtt_problem", reason="credentials") == 1
        assert "user name or password" in daemon.log
        shown = [fetch(daemon.url + path)[1] for path in ("/", "/metrics", "/api/status")]
        shown += [daemon.log, daemon.cli("status", "--json").stdout, cli("discover", "--broker", url, status=1).stderr]
    assert not any(SECRET in text for text in shown)


def test_a_denied_subscription_is_said_in_words(tmp_path):
    """Mosquitto's plain access list denies in silence, but its dynamic security plugin says so."""
    plugin = next((path for path in glob("/usr/lib/*/mosquitto_dynamic_security.so")), None)
    if not plugin:
        pytest.skip("needs Mosquitto's dynamic security plugin")
    rules = tmp_path / "rules.json"
    rules.write_text('{"defaultACLAccess": {"subscribe": false}}')
    with Mosquitto(tmp_path, f"allow_anonymous true\nplugin {plugin}\nplugin_opt_config_file {rules}") as broker:
        status = outcome(broker=broker.url)
    assert (status.problem, "denied the subscription to #" in status.detail) == ("subscription", True)


def test_an_alert_that_the_broker_denies_stays_in_the_outbox(tmp_path):
    (tmp_path / "acl").write_text("topic plant/#\n")
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl") as broker,
        Daemon(tmp_path / "daemon", broker.url, '[assets."*".limits]\nx = { max = 5 }') as daemon,
        Probe(broker.port) as probe,
    ):
        probe.publish("plant/a", {"x": 9, "y": 1})
        until(lambda: "denied an alert" in daemon.log)
        assert daemon.metric("outbox_alerts") == 1


def test_alpn_and_the_query_of_a_websocket_url_reach_the_broker(keys):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(keys / "server.pem", keys / "server.key")
    context.set_alpn_protocols(["x-amzn-mqtt-ca"])

    def listen():
        with context.wrap_socket(server.accept()[0], server_side=True) as client:
            return client.selected_alpn_protocol(), client.recv(4096).split()[1].decode()

    with socket.create_server(("127.0.0.1", 0)) as server:
        heard = in_background(listen)
        url = f"wss://127.0.0.1:{server.getsockname()[1]}/mqtt?token={SECRET}&to=a%2Fb"
        status = outcome(broker=url, ca_file=keys / "server.pem", alpn="x-amzn-mqtt-ca")
    assert heard.result(10) == ("x-amzn-mqtt-ca", f"/mqtt?token={SECRET}&to=a%2Fb")
    assert SECRET not in str(status)


def test_an_authority_that_python_3_13_refuses_works_as_ca_file_and_the_error_says_so(tmp_path, monkeypatch):
    new = [program("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    for name, more in (("ca", []), ("server", signed)):  # the authority has no keyUsage, as in most guides
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*new, *files, *more], cwd=tmp_path, check=True, capture_output=True)

    def as_in_3_13(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_3_13)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    lines = f"allow_anonymous true\ncertfile {tmp_path}/server.pem\nkeyfile {tmp_path}/server.key"
    with Mosquitto(tmp_path, lines) as broker:
        url = f"mqtts://127.0.0.1:{broker.port}"
        assert "name this one as ca_file" in outcome(broker=url).detail
        assert outcome(broker=url, ca_file=tmp_path / "ca.pem").connected
