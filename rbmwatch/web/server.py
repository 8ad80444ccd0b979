"""Starting and stopping the HTTP server."""

import errno
import os
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rbmwatch.config.connections import HttpSettings
from rbmwatch.errors import ConfigError, UserError
from rbmwatch.web import limits
from rbmwatch.web.access import Access
from rbmwatch.web.app import WebApp
from rbmwatch.web.source import DaemonView


@contextmanager
def serving(settings: HttpSettings, source: DaemonView) -> Iterator[str]:
    """Yields the address of the status page."""
    address = _free_address(settings)
    server = limits.BoundedServer(address, WebApp(source, Access(settings, address[0])))
    server.ssl_adapter = _tls(settings)
    os.environ.pop("LISTEN_PID", None)  # Cheroot would take it for socket activation, whoever it was meant for
    server.prepare()
    stopped = threading.Event()

    def enforce_deadline() -> None:
        while not stopped.wait(limits.DEADLINE / 40):
            server.cut_off(slower_than=limits.DEADLINE)

    try:
        for work in (server.serve, enforce_deadline):
            threading.Thread(target=work, name="http", daemon=True).start()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], settings.address[0])
        scheme = "https" if server.ssl_adapter else "http"
        yield f"{scheme}://{f'[{host}]' if ':' in host else host}:{address[1]}/"
    finally:
        stopped.set()
        server.cut_off()
        server.stop()


def _free_address(settings: HttpSettings) -> tuple[str, int]:
    """Tried beforehand, because Cheroot's own error loses the cause."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in settings.address[0] else socket.AF_INET) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind(settings.address)
            host, port = trial.getsockname()[:2]
            return host, port
    except (OSError, UnicodeError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UserError(f"{settings.listen} is in use; stop what listens there, or give another --listen") from None
        reason = getattr(error, "strerror", "that is no host name")
        raise UserError(f"cannot listen on {settings.listen}: {reason}; change http.listen or --listen") from None


def _tls(settings: HttpSettings) -> limits.DeferredTls | None:
    if not settings.cert_file:
        return None
    try:
        return limits.DeferredTls(settings.cert_file, settings.key_file, private_key_password="")  # never prompts
    except ssl.SSLError:
        raise ConfigError(
            f"http.cert_file: {settings.cert_file} and {settings.key_file or 'the key in it'} are not a certificate "
            "and its key; both must be PEM, and the key must have no passphrase"
        ) from None
    except OSError as error:
        raise ConfigError(f"cannot read http.cert_file or http.key_file: {error.strerror}") from None
