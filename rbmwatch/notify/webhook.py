"""Delivering the outbox to a URL, one alert at a time and in order."""

import base64
import logging
import ssl
import time
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes, urlsplit

from msgspec import json

from rbmwatch.background import in_background
from rbmwatch.config.connections import WebhookSettings
from rbmwatch.records import Delivery
from rbmwatch.text import printable

if TYPE_CHECKING:
    from requests import PreparedRequest

    from rbmwatch.notify.outbox import Outbox

log = logging.getLogger(__name__)

_TIMEOUT = 10.0
_FIRST_WAIT, _LONGEST_WAIT = 1.0, 300.0
_HOPELESS = (400, 413, 422)  # the receiver will never take this alert, and it must not block the next


class WebhookError(Exception):
    """Its text never holds the URL, which is often the secret."""

    def __init__(self, text: str, final: bool = False) -> None:
        super().__init__(text)
        self.final = final


def post(settings: WebhookSettings, payload: bytes) -> None:
    import requests  # here, since it takes 6 MB that a daemon without a webhook has no use for

    body, headers = _for_ntfy(payload) if settings.format == "ntfy" else (payload, {"Content-Type": "application/json"})
    url = settings.url.get_secret_value()
    host, trusted = urlsplit(url).hostname, ssl.get_default_verify_paths()
    try:
        with requests.post(
            url,
            body,
            headers=headers | {"User-Agent": "rbmwatch"},
            auth=partial(_authorize, _authorization(settings)),  # or a login in ~/.netrc would replace ours
            verify=trusted.cafile or trusted.capath or True,  # the system's authorities, which may include the plant's
            allow_redirects=False,  # that would turn the POST into a GET, and lose the alert
            stream=True,  # the answer's body is of no interest, and may be endless
            timeout=_TIMEOUT,
        ) as response:
            code = response.status_code
    except (OSError, ValueError) as error:
        raise WebhookError(f"{host} cannot be reached ({_cause(error)})") from None
    if not 200 <= code < 300:
        raise WebhookError(f"{host} answered with HTTP {code}{_advice(code)}", code in _HOPELESS)


def _cause(error: BaseException) -> str:
    """The library's own errors repeat the URL. Those of the system beneath them do not."""
    while beneath := error.__cause__ or error.__context__:
        error = beneath
    systems = isinstance(error, OSError) and not type(error).__module__.startswith("requests")
    return str(error) if systems else type(error).__name__


def _authorize(header: dict[str, str], request: "PreparedRequest") -> "PreparedRequest":
    request.headers.update(header)
    return request


def _for_ntfy(payload: bytes) -> tuple[bytes, dict[str, str]]:
    alert = json.decode(payload)
    firing = alert["status"] == "firing"
    ending = "resolved" if alert.get("resolution") in (None, "recovered") else f"closed ({alert['resolution']})"
    title = printable(f"{alert['asset']}: {alert['kind']} {'alert' if firing else ending}")
    if not title.isascii() or "=?" in title:  # ntfy reads headers as RFC 2047, which is also how a literal =? survives
        title = f"=?UTF-8?B?{base64.b64encode(title.encode()).decode()}?="
    # With its times, since a message that waited out an outage is not news of this minute.
    span = f"since {alert['start']}" if firing else f"from {alert['start']} to {alert['end']}"
    return f"{'' if firing else 'Was: '}{alert['summary']}\nAlert {alert['id']}, {span}".encode(), {
        "Content-Type": "text/plain; charset=utf-8",
        "X-Title": title,
        "X-Priority": "high" if firing and alert["severity"] == "warning" else "low",
        "X-Tags": "warning" if firing else "white_check_mark",
    }


def _authorization(settings: WebhookSettings) -> dict[str, str]:
    try:
        token = settings.token
    except (OSError, ValueError) as error:
        raise WebhookError(f"the token cannot be read ({getattr(error, 'strerror', 'it is not UTF-8')})") from None
    if token:
        if not (token.isascii() and token.isprintable()):
            raise WebhookError("the token must be one line of ASCII; check its file")
        return {"Authorization": f"Bearer {token}"}
    login = urlsplit(settings.url.get_secret_value()).netloc.rpartition("@")[0]
    user, _, password = login.partition(":")
    basic = base64.b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
    return {"Authorization": f"Basic {basic}"} if login else {}


def _advice(code: int) -> str:
    if 300 <= code < 400:
        return "; set alerts.webhook.url to where it redirects"
    if code in (401, 403):
        return "; check the token or login"
    if code in (404, 405):
        return "; check alerts.webhook.url"
    return "; check alerts.webhook.format" if code in _HOPELESS else ""


class Webhook:
    def __init__(self, outbox: "Outbox") -> None:
        self._outbox = outbox
        self._sending: tuple[Delivery, Future[None]] | None = None
        self._settings: WebhookSettings | None = None
        self._wait, self._retry = _FIRST_WAIT, 0.0

    @property
    def busy(self) -> bool:
        """Whether a request is under way, so that `pump` should be called again soon."""
        return self._sending is not None

    def pump(self, settings: WebhookSettings | None) -> None:
        if self._sending and self._sending[1].done():
            self._settle(*self._sending)
            self._sending = None
        if settings is not self._settings:  # a reload may have mended the URL, so the waiting starts afresh
            self._settings, self._wait, self._retry = settings, _FIRST_WAIT, 0.0
        waiting = self._outbox.routes["webhook"]
        if waiting and settings is None:
            log.warning("webhook: none is configured any more; %d alerts that waited for it are dropped", len(waiting))
            while waiting:
                self._outbox.finish(waiting[0])
        elif waiting and settings and not self._sending and time.monotonic() >= self._retry:
            self._sending = waiting[0], in_background(post, settings, waiting[0].payload)

    def _settle(self, delivery: Delivery, result: Future[None]) -> None:
        error = result.exception()
        if error is None or (isinstance(error, WebhookError) and error.final):
            if error:
                log.error("webhook: %s; the alert for %s is dropped", error, delivery.asset)
                self._outbox.dropped += 1
            self._outbox.finish(delivery)
            self._wait = _FIRST_WAIT
        else:
            log.warning("webhook: %s; trying again in %.0fs", error, self._wait)
            self._retry, self._wait = time.monotonic() + self._wait, min(2 * self._wait, _LONGEST_WAIT)
