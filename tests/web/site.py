"""The real server, source and store around an engine that the test feeds by hand, and a browser to look with."""

import base64
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from rbmwatch.config.connections import HttpSettings
from rbmwatch.daemon.source import LiveView
from rbmwatch.daemon.tally import Tally
from rbmwatch.rows import History
from rbmwatch.views import DaemonStatus, LinkStatus
from rbmwatch.web.server import serving
from tests.harness.daemon import START, Recording
from tests.harness.processes import program, until

CONNECTED = LinkStatus("mqtt://broker.example", True, None, "connected")
WELL = DaemonStatus(
    instance=None,
    started=START,
    healthy=True,
    ready=True,
    broker=CONNECTED,
    alert_broker=None,
    topics=("plant/#",),
    received=0,
    scored=0,
    rejected={},
    trainings={},
    outbox={"mqtt": 0, "webhook": 0},
    undelivered=0,
    store_problem=None,
    unstored=0,
    reload_problem=None,
)
MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;#?%20 <!--"


class Site:
    def __init__(self, rig):
        self.rig, self.status, self.tally, self.working = rig, WELL, Tally(), threading.Lock()
        rig.advance(int(time.time()) - 2000 - rig.now)
        listener = SimpleNamespace(tally=self.tally)
        self.source = LiveView(
            SimpleNamespace(runtime=rig.runtime, working=self.working, listener=listener, status=lambda: self.status)
        )

    @contextmanager
    def served(self, listen="127.0.0.1:0", **settings):
        with serving(HttpSettings(listen=listen, **settings), self.source) as self.url:
            self.address = ("127.0.0.1", urlsplit(self.url).port)
            yield self

    def report(self, **changes):
        self.status = replace(self.status, **changes)

    def learn(self, name="a", rename=None, **extra):
        """A pump with a model, whose readings end about now. Returns what feeds it more."""
        recording = Recording(start=int(time.time()) - 900)

        def feed(count, clogged=False):
            readings = [
                {(rename or {}).get(key, key): value for key, value in reading.items()}
                | {key: rule(reading) for key, rule in extra.items()}
                for reading in recording.take(count, clogged)
            ]
            self.rig.live(readings, batch=100, asset=name)
            return readings

        feed(800)
        return feed

    def backfill(self, days, name="a", step=1):
        """Scored readings of one sensor, stored for the days before now. They are 0, but for a spike early on."""
        self.rig.live([{"time": self.rig.now + i, "x": 0.0} for i in range(3)], asset=name)
        times = np.arange(self.rig.now - days * 86400, self.rig.now - 2, step)
        history = History.plain(times, np.zeros((len(times), 1)))
        history.scores[:] = 0.5
        history.values[1000], history.scores[1000] = 99, 7
        with self.rig.store.transaction():
            self.rig.store.readings.add(self.rig.asset(name).record.id, history)
        return times

    def ask(self, path, method="GET", **headers):
        connection = HTTPConnection(*self.address, timeout=30)
        try:
            connection.request(method, path, headers={key.replace("_", "-"): text for key, text in headers.items()})
            response = connection.getresponse()
            return SimpleNamespace(status=response.status, headers=response.headers, body=response.read())
        finally:
            connection.close()

    def post(self, path, **headers):
        """The engine answers meanwhile, as the daemon's loop would."""
        with ThreadPoolExecutor() as pool:
            asked = pool.submit(self.ask, path, "POST", **headers)
            until(lambda: self.rig.wait(0) or asked.done(), "the answer")
            return asked.result()

    def carry_out(self):
        """The command that a page has just sent."""
        until(self.rig.store.requests, "a command")
        self.rig.wait(0)

    def amend(self, page, view, change):
        """Let `change` edit the server's answers on their way to the page."""

        def answer(route):
            body = self.api(view, **dict(parse_qsl(urlsplit(route.request.url).query)))
            change(body)
            route.fulfill(json=body)

        page.route(f"**/api/{view}?*", answer)

    def api(self, view, status=200, **query):
        response = self.ask(f"/api/{view}?{urlencode(query)}")
        assert response.status == status, response.body
        return json.loads(response.body)


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def self_signed(folder):
    """A certificate for 127.0.0.1, as the settings of [http] name it."""
    files = {"cert_file": folder / "cert.pem", "key_file": folder / "key.pem"}
    flags = (
        "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    command = [program("openssl"), *flags.split(), "-out", files["cert_file"], "-keyout", files["key_file"]]
    subprocess.run(command, check=True, capture_output=True)
    return files


@contextmanager
def chromium():
    executable = program("chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
        yield browser


@contextmanager
def tab(browser, **options):
    """A page that fails the test on a script's error, a breach of its policy, or a dialog."""
    with browser.new_context(**options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "console", lambda line: line.text.startswith(("Failed to load", "Canvas2D")) or faults.append(line.text)
        )
        yield page
        assert not faults, faults


def wake(page):
    """As when the tab is shown again: the page asks at once."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def painted(canvas, colour):
    """How many of a chart's pixels have one of the page's colours."""
    return canvas.evaluate(
        """(canvas, name) => {
            const rgb = getComputedStyle(document.body).getPropertyValue(`--${name}`).match(/\\w\\w/g);
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            const near = (i) => rgb.every((part, k) => Math.abs(data[i + k] - parseInt(part, 16)) < 12);
            return data.filter((_, i) => i % 4 === 0 && data[i + 3] > 30 && near(i)).length;
        }""",
        colour,
    )
