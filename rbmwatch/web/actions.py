"""What a POST under /api/ can do: the operator's commands, for those who hold a key."""

import re

from werkzeug import Request
from werkzeug.exceptions import BadRequest, Conflict, Forbidden, NotFound

from rbmwatch.clock import parse_duration
from rbmwatch.commands import Accept, Ack, Confirm, Order, Silence, Undo
from rbmwatch.credentials import Pass, Refusal
from rbmwatch.web.api import Json
from rbmwatch.web.source import DaemonView

_ON_ALERTS: dict[str, type[Ack | Accept | Confirm | Undo]] = {
    "ack": Ack,
    "accept": Accept,
    "confirm": Confirm,
    "undo": Undo,
}
PATH = re.compile(f"/api/(?:silence|alerts/(?P<id>[^/]+)/(?P<deed>{'|'.join(_ON_ALERTS)}))")


def act(source: DaemonView, request: Request) -> Json:
    path = PATH.fullmatch(request.path)
    assert path
    answer = source.execute(_on_alert(source, request, *path.groups()) if path["id"] else _silence(source, request))
    if answer.failed:
        raise Conflict(answer.message)
    return {"message": answer.message}


def key(source: DaemonView, request: Request) -> Json:
    """What the request's key allows. It changes nothing."""
    return {"alert": _pass(source, request).alert}


def _on_alert(source: DaemonView, request: Request, alert_id: str, deed: str) -> Order:
    origin = _origin(source, request, alert_id)
    if source.alert(alert_id) is None:
        raise NotFound("there is no such alert; /api/asset lists an asset's")
    return _ON_ALERTS[deed](alert_id, origin)


def _silence(source: DaemonView, request: Request) -> Order:
    origin = _origin(source, request, None)
    try:
        name, duration = request.args["name"], parse_duration(request.args["for"])
    except (KeyError, ValueError):
        raise BadRequest("say which asset, and for how long: ?name=plant/pump1&for=2h; 0s ends a silence") from None
    if source.detail(name, 0) is None:
        raise NotFound("there is no such asset; /api/fleet lists them")
    return Silence(name, duration, origin)


def _pass(source: DaemonView, request: Request) -> Pass:
    """The key is in a header, which a browser never adds by itself and which another site's page cannot set.

    The page uses a header of its own, since `Authorization` may carry the viewer's password, or a proxy's.
    """
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    given = request.headers.get("X-Rbmwatch-Key") or (token.strip() if scheme.lower() == "bearer" else "")
    if not given:
        raise Forbidden("this needs the operator's key; `rbmwatch link` prints it")
    try:
        return source.credentials.read(given)
    except Refusal as refusal:
        raise Forbidden(str(refusal)) from None


def _origin(source: DaemonView, request: Request, alert_id: str | None) -> str:
    held = _pass(source, request)
    if held.alert not in (None, alert_id):
        raise Forbidden("this link works for one alert alone; `rbmwatch link` prints one that works for all")
    holder = "the operator's link" if held.alert is None else "a notification's link"
    return f"{holder} at {request.remote_addr}"
