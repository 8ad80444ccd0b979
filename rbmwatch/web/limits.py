"""Cheroot, held to the limits of docs/http.md.

Its own timeout starts afresh with every byte, so by itself it would let a few slow clients take all its threads.
"""

import logging
import socket
import time
from contextlib import suppress
from typing import Any

from cheroot import wsgi
from cheroot.server import HTTPConnection, HTTPRequest
from cheroot.ssl.builtin import BuiltinSSLAdapter

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 64
DEADLINE = 20  # seconds for a client to send its whole request, and again to take the whole answer


class DeferredTls(BuiltinSSLAdapter):
    """Leaves the handshake to a worker's first read. Cheroot would do it in the one thread that accepts clients."""

    def wrap(self, sock: socket.socket) -> tuple[socket.socket, dict[str, str]]:
        return self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False), {}


class _Exchange(HTTPRequest):
    close_connection = True

    def respond(self) -> None:
        self.server.awaited.pop(self.conn, None)
        super().respond()

    def send_headers(self) -> None:
        self.server.awaited[self.conn] = time.monotonic()
        super().send_headers()

    def simple_response(self, status: str, msg: str = "") -> None:
        # Bodies are never read, so Cheroot's 413 can only be about headers, which have a status of their own.
        super().simple_response("431 Request Header Fields Too Large" if status.startswith("413") else status, msg)


class _Client(HTTPConnection):
    RequestHandlerClass = _Exchange

    def close(self) -> None:
        self.server.awaited.pop(self, None)
        self.server.clients.discard(self)
        self.wfile.raw.close()  # or what a lost client did not take is sent again when collected, and 3.13 prints that
        super().close()


class BoundedServer(wsgi.Server):
    """Owns the open connections, and knows which of them it is waiting for."""

    ConnectionClass = _Client
    max_request_header_size = 32_768
    expiration_interval = 0.1  # also how long it takes to notice that it should stop

    def __init__(self, address: tuple[str, int], app: Any) -> None:
        super().__init__(
            address,
            app,
            numthreads=2,
            max=MOST_CONNECTIONS,
            server_name="rbmwatch",
            request_queue_size=128,
            shutdown_timeout=1,
            timeout=DEADLINE,
        )
        self.clients: set[HTTPConnection] = set()
        self.awaited: dict[HTTPConnection, float] = {}  # whose turn it is, and since when; oldest first

    def process_conn(self, conn: HTTPConnection) -> None:
        if len(self.clients) >= MOST_CONNECTIONS and not self.cut_off(most=1):
            conn.close()
            return
        self.clients.add(conn)
        self.awaited[conn] = time.monotonic()
        if self.requests.idle <= self.requests.qsize + 1:  # one to spare: a worker counts as idle a moment too long
            self.requests.grow(1)
        super().process_conn(conn)

    def cut_off(self, slower_than: float = 0.0, most: int | None = None) -> int:
        """Hang up on the clients that have kept us waiting longest. Returns their number."""
        slow = [client for client, since in self.awaited.copy().items() if time.monotonic() - since >= slower_than]
        for client in slow[:most]:
            self.awaited.pop(client, None)
            with suppress(OSError):
                socket.socket.shutdown(client.socket, socket.SHUT_RDWR)  # under the TLS layer, which is in use
        return len(slow[:most])

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        log.debug("HTTP: %s", msg)  # any client can cause these, and must not be able to fill the log
