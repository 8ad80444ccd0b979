import gzip
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPSConnection

import pytest

from rbmwatch.errors import ConfigError, UserError
from rbmwatch.views import IgnoredTopic
from rbmwatch.web import limits
from tests.harness.processes import until
from tests.web.site import basic, self_signed


@pytest.fixture
def certificate(tmp_path):
    return self_signed(tmp_path)


def test_health_and_readiness_follow_the_daemon(site):
    def probes():
        return site.ask("/-/healthy").status, site.ask("/-/ready").status

    assert probes() == (200, 200)
    site.report(ready=False)
    assert probes() == (200, 503)
    site.report(ready=True, healthy=False)
    assert probes() == (503, 200)


def test_other_paths_and_methods_are_refused(site):
    for path in ("/health", "/api/", "/static/", "/static/../server.py", "/static/%2e%2e/server.py", "/metrics/x"):
        assert site.ask(path).status == 404, path
    for method in ("POST", "PUT", "DELETE", "OPTIONS", "BREW"):
        response = site.ask("/metrics", method)
        assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD")


def test_head_gzip_and_the_policy(site):
    page = site.ask("/")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    with socket.create_connection(site.address) as client:
        client.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
        head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    assert b"Content-Length: %d" % len(page.body) in head.splitlines()
    assert not body
    assert gzip.decompress(site.ask("/metrics", Accept_Encoding="gzip").body).startswith(b"# HELP")


def test_on_loopback_a_foreign_host_name_is_refused(site):
    for host in ("localhost", "LOCALHOST:9", "pump.localhost", "127.0.0.1:80", "[::1]:80"):
        assert site.ask("/api/fleet", Host=host).status == 200, host
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", "evillocalhost"):
        assert site.ask("/api/fleet", Host=host).status == 403, host


def test_the_public_name_is_no_foreign_one(unserved):
    with unserved.served(public_url="https://Watch.example.com/plant/") as site:
        assert [site.ask("/", Host=host).status for host in ("watch.example.com", "example.com")] == [200, 403]


def test_a_password_guards_all_but_the_probes(unserved, tmp_path):
    (tmp_path / "password").write_text("sésame:1\n", encoding="utf-8")
    with unserved.served(username="ops", password_file=tmp_path / "password") as site:
        for path in ("/", "/metrics", "/api/fleet", "/api/ignored", "/static/app.js"):
            assert "Basic" in site.ask(path).headers["WWW-Authenticate"]
            for wrong in (basic("ops:"), basic("other:sésame:1"), basic("ops:sésame"), "Basic é", "Bearer x"):
                assert site.ask(path, Authorization=wrong).status == 401
            right = site.ask(path, Authorization=basic("ops:sésame:1"), Host="proxy.example")
            assert right.status == 200
            assert "sésame".encode() not in right.body
        assert site.ask("/-/healthy").status == 200


def test_tls_is_not_held_up_by_a_client_that_never_shakes_hands(unserved, certificate):
    with unserved.served(**certificate) as site, socket.create_connection(site.address):
        assert site.url.startswith("https://127.0.0.1:")
        with pytest.raises(OSError):
            site.ask("/metrics")
        trust = ssl.create_default_context(cafile=certificate["cert_file"])
        connection = HTTPSConnection(*site.address, context=trust, timeout=limits.DEADLINE / 2)
        connection.request("GET", "/metrics")
        assert b"rbmwatch_mqtt_connected 1" in connection.getresponse().read()


def test_what_keeps_it_from_starting_is_said_in_words(site, certificate):
    with pytest.raises(UserError, match="is in use"), site.served(listen=f"127.0.0.1:{site.address[1]}"):
        pass
    with pytest.raises(ConfigError, match="no password"), site.served(username="ops"):
        pass
    certificate["key_file"].write_text("no key")
    with pytest.raises(ConfigError, match="not a certificate and its key"), site.served(**certificate):
        pass


def test_slow_clients_take_bounded_threads_and_shut_nobody_out(site, monkeypatch):
    monkeypatch.setattr(limits, "DEADLINE", 3600)
    before = threading.active_count()
    with ExitStack() as stack:
        for _ in range(limits.MOST_CONNECTIONS + 20):
            stack.enter_context(socket.create_connection(site.address)).sendall(b"GET / HTTP/1.1\r\n")
        assert site.ask("/metrics").status == 200
        until(lambda: threading.active_count() <= before + limits.MOST_CONNECTIONS, "threads to end", 10)


@pytest.mark.parametrize("tls", [False, True])
def test_a_trickling_client_is_cut_off(unserved, certificate, monkeypatch, tls):
    monkeypatch.setattr(limits, "DEADLINE", 0.3)
    with unserved.served(**certificate if tls else {}) as site, socket.create_connection(site.address) as client:
        client.sendall(b"\x16\x03\x01\x10\x00" if tls else b"GET /")  # the start of a long handshake, or request
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                client.sendall(b"a")
                time.sleep(0.02)


def test_the_deadline_spares_a_slow_answer_but_not_a_slow_reader(unserved, monkeypatch):
    monkeypatch.setattr(limits, "DEADLINE", 0.5)
    asked, hung_up = threading.Event(), threading.Event()
    long = [IgnoredTopic("t", None, "log", "x" * 30_000_000)]  # more than the sockets' buffers hold
    monkeypatch.setattr(unserved.source, "ignored", lambda: asked.set() or (hung_up.wait(60) and long))
    with unserved.served() as site, socket.create_connection(site.address, 30) as client:
        client.sendall(b"GET /api/ignored HTTP/1.0\r\n\r\n")
        assert asked.wait(30)
        with socket.create_connection(site.address, 30) as later:
            later.makefile("rb").read()  # ends once its deadline has passed, and so the first client's too
        hung_up.set()
        answer = client.makefile("rb")
        assert b"200 OK" in answer.readline()
        taken = 0
        while piece := answer.read(100_000):
            taken += len(piece)
            time.sleep(0.01)
        assert taken < 30_000_000


def test_stopping_frees_the_port_and_the_threads_whoever_is_connected(unserved, monkeypatch):
    monkeypatch.setenv("LISTEN_PID", "1")
    before = set(threading.enumerate())
    with socket.socket() as idle:
        with unserved.served(listen="localhost:0") as site:
            idle.connect(site.address)
            assert site.ask("/").status == 200
        until(lambda: set(threading.enumerate()) <= before, "threads to end", 10)
        with pytest.raises(ConnectionRefusedError):
            site.ask("/")


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        (b"GET /" + b"a" * 32768 + b" HTTP/1.0\r\n\r\n", b"414"),
        (b"GET / HTTP/1.0\r\nA: " + b"a" * 32768 + b"\r\n\r\n", b"431"),
        (b"GET / HTTP/1.0\r\nA: " + b"a" * 32700 + b"\r\n\r\n", b"200"),
        (b"\xff\0 a b\r\n\r\n", b"400"),
    ],
    ids=["path", "header", "within", "noise"],
)
def test_a_bad_request_is_refused_quietly(site, request_, answer, capfd):
    with socket.create_connection(site.address, 10) as client:
        client.sendall(request_)
        assert answer in client.makefile("rb").readline()
    assert site.ask("/").status == 200
    assert not capfd.readouterr().err


def test_a_flood_on_one_path_leaves_the_others_answering(site, monkeypatch):
    stuck = threading.Event()
    monkeypatch.setattr(site.source, "ignored", lambda: stuck.wait(60) and [])
    with ThreadPoolExecutor(20) as pool:
        flood = [pool.submit(site.ask, "/api/ignored") for _ in range(20)]
        until(lambda: sum(answer.done() for answer in flood) == 12, "the surplus to be refused")
        assert (site.ask("/metrics").status, site.ask("/-/healthy").status) == (200, 200)
        stuck.set()
    assert sorted(answer.result().status for answer in flood) == [200] * 8 + [503] * 12
