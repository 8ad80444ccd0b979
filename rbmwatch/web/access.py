"""Who may ask."""

import base64
import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from werkzeug import Request
from werkzeug.exceptions import Forbidden, Unauthorized

from rbmwatch.config.connections import HttpSettings
from rbmwatch.errors import ConfigError


class Access:
    """Owns the viewer's login, and the host names that are answered without one."""

    def __init__(self, settings: HttpSettings, bound_to: str) -> None:
        self._login = b""
        self._own_names = {"localhost", settings.address[0].lower(), urlsplit(settings.public_url or "").hostname}
        # With TLS, the certificate already gives a false name away.
        self._checks_host = ip_address(bound_to).is_loopback and not settings.cert_file
        if settings.username:
            if not (password := settings.secret("http-password")):
                raise ConfigError("http.username is set but there is no password; set http.password_file")
            self._login = base64.b64encode(f"{settings.username}:{password}".encode())

    def check(self, request: Request) -> None:
        if self._login:
            # Not `request.authorization`, which raises on a token that is not ASCII.
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "basic" or not hmac.compare_digest(token.strip().encode(), self._login):
                raise Unauthorized("a username and password are needed")
        elif self._checks_host and self._foreign(request.headers.get("Host", "localhost").lower()):
            raise Forbidden("without a password, rbmwatch answers only to localhost, an IP address or http.public_url")

    def _foreign(self, host: str) -> bool:
        """A web site can point its own name at 127.0.0.1 and then read us from a browser. Its name gives it away."""
        name = (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).rstrip(".")
        try:
            ip_address(name)
        except ValueError:
            return name not in self._own_names and not name.endswith(".localhost")
        return False
