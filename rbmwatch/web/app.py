"""The WSGI application: what each path answers."""

import gzip
import logging
import threading
from collections.abc import Callable, Iterable
from functools import partial
from importlib.resources import files
from wsgiref.types import StartResponse, WSGIEnvironment

from msgspec import json
from prometheus_client import generate_latest
from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException, NotFound, ServiceUnavailable

from rbmwatch.errors import UserError
from rbmwatch.web import actions, api
from rbmwatch.web.access import Access
from rbmwatch.web.metrics import registry
from rbmwatch.web.source import DaemonView

log = logging.getLogger(__name__)

View = Callable[[Request], Response]
JsonView = Callable[[DaemonView, Request], api.Json]

_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml", "txt": "text/plain"}
_MOST_WAITING = 8  # on each path
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Vary": "Accept-Encoding",
}
_WITH_STATUS = {401: {"WWW-Authenticate": 'Basic realm="rbmwatch", charset="UTF-8"'}}


class WebApp:
    """Owns the static files and each path's queue. All else is asked of the daemon's view."""

    def __init__(self, source: DaemonView, access: Access) -> None:
        self._source = source
        self._access = access
        self._registry = registry(source)
        self._files = {
            f"/static/{file.name}": (file.read_bytes(), kind)
            for file in (files("rbmwatch.web") / "static").iterdir()
            if (kind := _KINDS.get(file.name.rpartition(".")[2]))
        }
        self._files["/"] = self._files.pop("/static/index.html")
        self._views = {"/metrics": _queued(self._metrics), "/api/key": _queued(partial(self._json, actions.key))}
        for view in (api.fleet, api.asset, api.series, api.explain, api.ignored):
            self._views[f"/api/{view.__name__}"] = _queued(partial(self._json, _of_query(view)))
        self._act = _queued(partial(self._json, actions.act))

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        try:
            response = self._answer(request)
        except HTTPException as refusal:
            response = Response(f"{refusal.description}\n", refusal.code)
        except Exception:
            log.exception("could not answer the request for %r", request.path[:100])
            response = Response("this failed; the daemon's log says why\n", 500)
        response.headers.update(_HEADERS | _WITH_STATUS.get(response.status_code, {}))
        if len(response.data) > 1000 and request.accept_encodings["gzip"]:
            response.data = gzip.compress(response.data, 1)  # zlib lets go of the GIL
            response.content_encoding = "gzip"
        return response(environ, start_response)

    def _answer(self, request: Request) -> Response:
        allowed = ("POST",) if actions.PATH.fullmatch(request.path) else ("GET", "HEAD")
        if request.method not in allowed:
            return Response(f"this path takes {' or '.join(allowed)}\n", 405, {"Allow": ", ".join(allowed)})
        if request.method == "POST":
            return self._act(request)  # its key decides; the viewer's password has no part in that
        if request.path == "/-/healthy":
            return Response("healthy\n") if self._source.daemon().healthy else Response("the loop has stalled\n", 503)
        if request.path == "/-/ready":
            return Response("ready\n") if self._source.daemon().ready else Response("starting\n", 503)
        self._access.check(request)
        if view := self._views.get(request.path):
            return view(request)
        if request.path not in self._files:
            raise NotFound("not found; try /, /metrics, /-/healthy or /api/fleet")
        body, kind = self._files[request.path]
        return Response(body, mimetype=kind)

    def _metrics(self, request: Request) -> Response:
        try:
            return Response(generate_latest(self._registry), mimetype="text/plain; version=0.0.4")
        except UserError as error:
            raise ServiceUnavailable(str(error)) from None

    def _json(self, view: JsonView, request: Request) -> Response:
        try:
            status = 200
            answer = view(self._source, request)
        except HTTPException as error:
            status, answer = error.code or 400, {"error": error.description}
        except UserError as error:
            status, answer = 503, {"error": str(error)}
        return Response(json.encode(answer), status, content_type="application/json; charset=utf-8")


def _of_query(view: Callable[[DaemonView, api.Query], api.Json]) -> JsonView:
    """An empty field is no filter."""
    return lambda source, request: view(source, {key: text for key, text in request.args.items(multi=True) if text})


def _queued(view: View) -> View:
    """One answer at a time, and few waiting: a flood on one path takes bounded memory, and only some threads."""
    turn, places = threading.Lock(), threading.Semaphore(_MOST_WAITING)

    def answer(request: Request) -> Response:
        if not places.acquire(blocking=False):
            raise ServiceUnavailable("too many requests at once; try again")
        try:
            with turn:
                return view(request)
        finally:
            places.release()

    return answer
