"""Posting each alert to a URL, as JSON or for ntfy."""

import base64
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes, urlsplit

from msgspec import json

from rbmwatch.background import in_background
from rbmwatch.config.connections import WebhookSettings
from rbmwatch.notify.notifier import HOPELESS, TIMEOUT, DeliveryError, Notifier, system_authorities, system_cause
from rbmwatch.records import Delivery
from rbmwatch.text import printable

if TYPE_CHECKING:
    from requests import PreparedRequest


class Webhook(Notifier[Delivery]):
    name = "webhook"

    def __init__(self, settings: WebhookSettings) -> None:
        self._settings = settings

    def send(self, batch: list[Delivery]) -> Future[None]:
        return in_background(post, self._settings, batch[0].payload)


def post(settings: WebhookSettings, payload: bytes) -> None:
    import requests  # here, since it takes 6 MB that a daemon without a webhook has no use for

    body, headers = _for_ntfy(payload) if settings.format == "ntfy" else (payload, {"Content-Type": "application/json"})
    url = settings.url.get_secret_value()
    host = urlsplit(url).hostname
    try:
        with requests.post(
            url,
            body,
            headers=headers | {"User-Agent": "rbmwatch"},
            auth=partial(_authorize, _authorization(settings)),  # or a login in ~/.netrc would replace ours
            verify=system_authorities(),
            allow_redirects=False,  # that would turn the POST into a GET, and lose the alert
            stream=True,  # the answer's body is of no interest, and may be endless
            timeout=TIMEOUT,
        ) as response:
            code = response.status_code
    except (OSError, ValueError) as error:
        raise DeliveryError(f"{host} cannot be reached ({system_cause(error)})") from None
    if not 200 <= code < 300:
        raise DeliveryError(f"{host} answered with HTTP {code}{_advice(code)}", code in HOPELESS)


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
        raise DeliveryError(f"the token cannot be read ({getattr(error, 'strerror', 'it is not UTF-8')})") from None
    if token:
        if not (token.isascii() and token.isprintable()):
            raise DeliveryError("the token must be one line of ASCII; check its file")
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
    return "; check alerts.webhook.format" if code in HOPELESS else ""
