"""What each path answers."""

import threading
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import NamedTuple

from msgspec import json
from prometheus_client import generate_latest

from rbmwatch.errors import UserError
from rbmwatch.web import api
from rbmwatch.web.metrics import registry
from rbmwatch.web.source import DaemonView

STATIC = files("rbmwatch.web") / "static"
PROBES = ("/-/healthy", "/-/ready")

_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml", "txt": "text/plain"}
_MOST_WAITING = 8  # on each path


class Response(NamedTuple):
    status: int
    body: bytes
    kind: str = "text/plain"


def plain(status: int, text: str) -> Response:
    return Response(status, f"{text}\n".encode())


class Routes:
    def __init__(self, source: DaemonView) -> None:
        self._source, self._registry = source, registry(source)
        self._files = {
            f"/static/{file.name}": Response(200, file.read_bytes(), kind)
            for file in STATIC.iterdir()
            if (kind := _KINDS.get(file.name.rpartition(".")[2]))
        }
        self._files["/"] = self._files.pop("/static/index.html")
        self._queues = {"/metrics": _Queue(self._metrics)} | {
            f"/api/{view.__name__}": _Queue(partial(self._json, view))
            for view in (api.fleet, api.asset, api.series, api.ignored)
        }

    def answer(self, path: str, query: api.Query) -> Response:
        if path == "/-/healthy":
            return plain(200, "healthy") if self._source.daemon().healthy else plain(503, "the loop has stalled")
        if path == "/-/ready":
            return plain(200, "ready") if self._source.daemon().ready else plain(503, "starting")
        if queue := self._queues.get(path):
            return queue.answer(query)
        return self._files.get(path) or plain(404, "not found; try /, /metrics, /-/healthy or /api/fleet")

    def _metrics(self, query: api.Query) -> Response:
        return Response(200, generate_latest(self._registry), "text/plain; version=0.0.4")

    def _json(self, view: Callable[[DaemonView, api.Query], api.Json], query: api.Query) -> Response:
        try:
            status, answer = 200, view(self._source, query)
        except api.BadQuery as error:
            status, answer = error.status, {"error": str(error)}
        except UserError as error:
            status, answer = 503, {"error": str(error)}
        return Response(status, json.encode(answer), "application/json")


class _Queue:
    """One answer at a time, and few waiting: a flood on one path takes bounded memory, and only some threads."""

    def __init__(self, work: Callable[[api.Query], Response]) -> None:
        self._work, self._turn, self._places = work, threading.Lock(), threading.Semaphore(_MOST_WAITING)

    def answer(self, query: api.Query) -> Response:
        if not self._places.acquire(blocking=False):
            return plain(503, "too many requests at once; try again")
        try:
            with self._turn:
                return self._work(query)
        finally:
            self._places.release()
