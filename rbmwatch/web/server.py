"""The HTTP server: who may ask, and how the answer is sent."""

import base64
import errno
import gzip
import hmac
import io
import ipaddress
import logging
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from rbmwatch.config.connections import HttpSettings
from rbmwatch.errors import ConfigError, UserError
from rbmwatch.web.listener import Listener
from rbmwatch.web.routes import PROBES, Response, Routes, plain
from rbmwatch.web.source import DaemonView

log = logging.getLogger(__name__)

_LONGEST_REQUEST = 32_768
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Vary": "Accept-Encoding",
}
_WITH_STATUS = {401: {"WWW-Authenticate": 'Basic realm="rbmwatch", charset="UTF-8"'}, 405: {"Allow": "GET, HEAD"}}


@contextmanager
def serving(settings: HttpSettings, source: DaemonView) -> Iterator[str]:
    """Yields the address of the status page."""
    handler = partial(_Handler, Routes(source), _login(settings), settings.address[0].lower())
    tls = _tls(settings)
    try:
        listener = Listener(settings.address, handler, tls)
    except (OSError, UnicodeError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UserError(f"{settings.listen} is in use; stop what listens there, or give another --listen") from None
        reason = getattr(error, "strerror", "that is no host name")
        raise UserError(f"cannot listen on {settings.listen}: {reason}; change http.listen or --listen") from None
    with listener:
        threading.Thread(target=listener.serve_forever, args=(0.25,), name="http", daemon=True).start()
        try:
            host, port = listener.socket.getsockname()[:2]
            host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, settings.address[0])
            yield f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"
        finally:
            listener.shutdown()


def _login(settings: HttpSettings) -> bytes | None:
    if not settings.username:
        return None
    if not (password := settings.secret("http-password")):
        raise ConfigError("http.username is set but there is no password; set http.password_file")
    return f"{settings.username}:{password}".encode()


def _tls(settings: HttpSettings) -> ssl.SSLContext | None:
    if not settings.cert_file:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")  # never prompts
    except ssl.SSLError:
        raise ConfigError(
            f"http.cert_file: {settings.cert_file} and {settings.key_file or 'the key in it'} are not a certificate "
            "and its key; both must be PEM, and the key must have no passphrase"
        ) from None
    except OSError as error:
        raise ConfigError(f"cannot read http.cert_file or http.key_file: {error.strerror}") from None
    return context


class _Handler(BaseHTTPRequestHandler):
    server: Listener

    def __init__(self, routes: Routes, login: bytes | None, own_name: str, *arguments: Any) -> None:
        self._routes, self._login, self._own_name = routes, login, own_name
        super().__init__(*arguments)

    def handle(self) -> None:
        head = bytearray()
        with self.server.awaiting(self.connection):
            while (line := self.rfile.readline(_LONGEST_REQUEST - len(head))).strip():
                head += line
        self.rfile.close()
        self.rfile = io.BytesIO(head + line)
        if not line and len(head) < _LONGEST_REQUEST:
            return
        self.raw_requestline = self.rfile.readline()
        if not self.raw_requestline.endswith(b"\n"):
            self.command, self.request_version, self.requestline = "GET", "HTTP/1.0", ""
            self.send_error(414)
        elif self.parse_request():
            self._send(self._answer() if line else plain(431, "the request is too long"))

    def version_string(self) -> str:
        return "rbmwatch"

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self) -> Response:
        path, _, query = self.path.partition("?")
        if self.command not in ("GET", "HEAD"):
            return plain(405, "rbmwatch is read-only over HTTP; use the command line")
        if path not in PROBES and (refusal := self._refusal()):
            return refusal
        try:
            return self._routes.answer(path, dict(parse_qsl(query)))
        except Exception:
            log.exception("could not answer the request for %r", path[:100])
            return plain(500, "this failed; the daemon's log says why")

    def _refusal(self) -> Response | None:
        if self._login:
            scheme, _, token = self.headers.get("Authorization", "").partition(" ")
            right = hmac.compare_digest(token.strip().encode(errors="replace"), base64.b64encode(self._login))
            return None if right and scheme.lower() == "basic" else plain(401, "a username and password are needed")
        if self._rebound():
            return plain(403, "on loopback, rbmwatch answers only to localhost or an IP address, or with a password")
        return None

    def _rebound(self) -> bool:
        """A web site can point its own name at 127.0.0.1 and then read us from a browser. Its name gives it away."""
        if isinstance(self.connection, ssl.SSLSocket):
            return False  # the certificate does not fit that name
        if not ipaddress.ip_address(self.server.socket.getsockname()[0]).is_loopback:
            return False
        host = self.headers.get("Host", "localhost").lower()
        name = (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).rstrip(".")
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name not in ("localhost", self._own_name) and not name.endswith(".localhost")
        return False

    def _send(self, response: Response) -> None:
        body, headers = response.body, _HEADERS | _WITH_STATUS.get(response.status, {})
        if len(body) > 1000 and "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"  # zlib lets go of the GIL
        self.send_response(response.status)
        for name, value in (
            headers | {"Content-Type": f"{response.kind}; charset=utf-8", "Content-Length": str(len(body))}
        ).items():
            self.send_header(name, value)
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self.server.awaiting(self.connection):
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)
