"""The sections that say how to reach others, and how to be reached."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import AfterValidator, Field, FilePath, SecretStr, field_validator, model_validator

from rbmwatch.clock import WEEK
from rbmwatch.config.decoding import Texts, subscription
from rbmwatch.config.section import Duration, Section
from rbmwatch.events import Severity

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


def _url(secret: SecretStr, schemes: tuple[str, ...]) -> SecretStr:
    # The URL may hold a password, so no message repeats any of it.
    try:
        url = urlsplit(secret.get_secret_value())
        valid = (
            url.scheme in schemes and url.hostname and url.port != 0 and "@" not in url.path + url.fragment + url.query
        )
    except ValueError:
        valid = False
    if not valid:
        starts = ", ".join(f"{scheme}://" for scheme in schemes)
        raise ValueError(f"must be one of {starts} then HOST[:PORT], with special characters percent-encoded")
    return secret


BrokerUrl = Annotated[SecretStr, AfterValidator(lambda url: _url(url, tuple(_PORTS)))]


def _secret(given: SecretStr | None, file: Path | None, credential: str) -> str | None:
    """A secret from the settings, a file, or the systemd credential of that name."""
    if given:
        return given.get_secret_value()
    if file is None and (folder := os.environ.get("CREDENTIALS_DIRECTORY")) and Path(folder, credential).exists():
        file = Path(folder, credential)
    return (file.read_text(encoding="utf-8-sig").strip("\r\n") or None) if file else None


class Login(Section):
    username: str | None = None
    password: SecretStr | None = None
    password_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None

    def secret(self, credential: str) -> str | None:
        return _secret(self.password, self.password_file, credential)


class BrokerSettings(Login):
    broker: BrokerUrl = SecretStr("mqtt://localhost")
    fallbacks: tuple[BrokerUrl, ...] = ()
    client_id: str | None = Field(None, pattern=r"^[^\p{C}]+$", max_length=256)
    ca_file: FilePath | None = None
    alpn: Texts = ()
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    keepalive: Duration = Field(15.0, ge=1, le=65535)

    @field_validator("protocol", mode="before")
    @classmethod
    def _as_text(cls, protocol: object) -> str:
        return str(protocol)

    @field_validator("alpn")
    @classmethod
    def _protocol_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(name.isascii() and 0 < len(name) < 256 for name in names):
            raise ValueError("a protocol name has 1 to 255 ASCII characters, as in x-amzn-mqtt-ca")
        return names

    @model_validator(mode="after")
    def _tls_needs_its_scheme(self) -> Self:
        if any(node.url.scheme in ("mqtt", "ws") for node in self.nodes()):
            if self.ca_file or self.cert_file:
                raise ValueError("certificates are set but a broker URL is unencrypted; use mqtts:// or wss://")
            if self.alpn:
                raise ValueError("alpn is set but a broker URL is unencrypted; use mqtts:// or wss://")
        return self

    def nodes(self) -> list[Self]:
        """These settings for the broker, and then for each fallback."""
        return [self.model_copy(update={"broker": url}) for url in (self.broker, *self.fallbacks)]

    @property
    def url(self) -> SplitResult:
        return urlsplit(self.broker.get_secret_value())

    @property
    def port(self) -> int:
        return self.url.port or _PORTS[self.url.scheme]

    @property
    def address(self) -> str:
        """The broker, fit to be shown."""
        return f"{self.url.scheme}://{self.url.netloc.rpartition('@')[2]}"

    def credentials(self, credential: str) -> tuple[str | None, str | None]:
        url = self.url
        username = unquote(url.username) if url.username else self.username
        return username, unquote(url.password) if url.password else self.secret(credential)


class MqttSettings(BrokerSettings):
    topics: tuple[str, ...] = Field(("#",), min_length=1)
    qos: int = Field(1, ge=0, le=1)
    session_expiry: Duration = Field(WEEK, lt=2**32)
    prefix: str = Field("rbmwatch", pattern=r"^[\w-]+(/[\w-]+)*$")
    instance: str | None = Field(None, pattern=r"^[\w-]+$")

    @field_validator("topics")
    @classmethod
    def _patterns(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        for topic in topics:
            subscription(topic)
        return topics

    @property
    def filters(self) -> list[str]:
        return list(dict.fromkeys(map(subscription, self.topics)))

    @property
    def status_topic(self) -> str:
        return f"{self.prefix}/status" + (f"/{self.instance}" if self.instance else "")


class HttpSettings(Login):
    listen: str = "127.0.0.1:18726"
    public_url: str | None = None

    @field_validator("public_url")
    @classmethod
    def _page_address(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?", url):
            raise ValueError("must be the status page's address, with no login or query: https://watch.example.com/")
        return url and url.rstrip("/") + "/"

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65536):
            raise ValueError(f"{listen!r} is not HOST:PORT; write 127.0.0.1:18726, or 0.0.0.0:18726 for all interfaces")
        return listen

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password is set but no username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file is set but no cert_file")
        return self

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


class WebhookSettings(Section):
    url: Annotated[SecretStr, AfterValidator(lambda url: _url(url, ("http", "https")))]
    format: Literal["json", "ntfy"] = "json"
    min_severity: Severity = "warning"
    token_file: FilePath | None = None

    @property
    def token(self) -> str | None:
        return _secret(None, self.token_file, "webhook-token")


class RouteSettings(Section):
    url: SecretStr | None = None
    url_file: Path | None = None  # read only by those who send, since other users of the command line may not
    assets: Texts = Field(("*",), min_length=1)
    min_severity: Severity = "warning"
    alerts: bool = True
    reminders: bool = True
    report: bool = False

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if (self.url is None) == (self.url_file is None):
            raise ValueError("needs either url or url_file")
        return self
