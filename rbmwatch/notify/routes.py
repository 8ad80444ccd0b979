"""Chat, mail and phones, through Apprise. This module is imported only when a route is configured."""

import hashlib
import logging
import re
import smtplib
import sys
from collections import Counter
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat
from msgspec import json

from rbmwatch.background import in_background
from rbmwatch.config.connections import RouteSettings
from rbmwatch.config.settings import Settings
from rbmwatch.credentials import Credentials
from rbmwatch.errors import ConfigError, UserError
from rbmwatch.events import Alert
from rbmwatch.notify.markup import MARKUPS, inert
from rbmwatch.notify.news import Audience, News
from rbmwatch.notify.notifier import HOPELESS, TIMEOUT, DeliveryError, Notifier, system_authorities, system_cause
from rbmwatch.notify.wording import Wording
from rbmwatch.records import Delivery

_LONGEST = 8000  # bytes in a message, where the service allows more
_MOST_PARTIAL = 9  # attempts, over four minutes, at a message that some recipients have and others do not
_STATUS = re.compile(r"error=(\d{3})\b")  # as Apprise logs the status of an answer


class _Failure(NamedTuple):
    text: str
    lasting: bool = False  # until somebody mends it
    hopeless: bool = False  # it is the message that is refused


_failures: ContextVar[list[_Failure] | None] = ContextVar("failures", default=None)  # of this thread's attempt


@dataclass
class _Progress:
    """Of one message, over its attempts."""

    first: int = 0  # its first delivery
    reached: set[str] = field(default_factory=set)  # recipients that have it
    partial: int = 0


class Route(Notifier[Delivery]):
    """Owns how far the present message has come."""

    batch_size = 5000

    def __init__(self, key: str, number: int, service: NotifyBase, audience: Audience, wording: Wording) -> None:
        self.key = key
        self.name = f"{_scheme(service)}-{number}"
        self.audience = audience
        self._service = service
        self._wording = wording
        self._progress = _Progress()

    def send(self, batch: list[Delivery]) -> Future[None]:
        if batch[0].id != self._progress.first:
            self._progress = _Progress(batch[0].id)
        return in_background(self._attempt, batch, self._progress)

    def _attempt(self, batch: list[Delivery], progress: _Progress) -> None:
        service = self._service
        # Apprise asks these about each recipient, so that no retry goes to one who has the message already.
        vars(service).update(
            is_delivered=lambda key, per_message=False: repr(key) in progress.reached,
            mark_delivered=lambda key, per_message=False: progress.reached.add(repr(key)),
        )
        failures: list[_Failure] = []
        _failures.set(failures)
        if service.notify(**self._message([json.decode(one.payload, type=News) for one in batch])):
            return
        first = failures[0] if failures else _Failure("it did not take the message; check the URL")
        if not progress.reached:
            raise DeliveryError(first.text, first.hopeless)
        progress.partial += 1
        final = progress.partial >= _MOST_PARTIAL or (bool(failures) and all(one.lasting for one in failures))
        raise DeliveryError(f"only some of its recipients were reached: {first.text}", final)

    def _message(self, batch: list[News]) -> dict[str, str]:
        """The fullest draft that the service has room for."""
        service = self._service
        form = service.resolve_format(NotifyFormat.TEXT).value
        # Whether a title is read as Markdown differs from service to service, so there it goes into the body.
        titled = form == "markdown" or service.title_maxlen <= 0
        for draft in self._wording.drafts(batch):
            title = "" if titled else inert(draft.title)
            body = MARKUPS[form].body(draft, titled)
            if len(f"{title}{body}".encode()) <= min(service.body_maxlen, _LONGEST):
                break
        return {"title": title, "body": body, "body_format": form, "notify_type": draft.tone, "overflow": "truncate"}


def open_routes(settings: Settings, folder: Path | None) -> list[Route]:
    """Raises ConfigError. Without the state folder, links lead to the status page and give no right to act."""
    wording = Wording(settings.message_zone, settings.http.public_url, partial(_link, settings, folder))
    routes = []
    seen: Counter[str] = Counter()
    for number, own in enumerate(settings.alerts.routes, 1):
        try:
            url = _url(own)
            service = _service(url)
        except ValueError as error:
            raise ConfigError(f"route {number} in [[alerts.routes]]: {error}") from None
        # A route keeps its queue when others are added or moved. The digest is slow, as a URL may hold a password.
        digest = hashlib.scrypt(url.encode(), salt=b"rbmwatch route", n=2**12, r=8, p=1, dklen=4).hex()
        seen[digest] += 1
        audience = Audience(own.assets, own.min_severity, own.alerts, own.reminders, own.report, people=True)
        routes.append(Route(f"route-{digest}-{seen[digest]}", number, service, audience, wording))
    return routes


def _url(settings: RouteSettings) -> str:
    if settings.url_file is None:
        return settings.url.get_secret_value().strip() if settings.url else ""
    try:
        return settings.url_file.read_text(encoding="utf-8-sig").strip()
    except (OSError, ValueError) as error:  # the path is not shown, in case the URL itself was put there
        raise ValueError(f"url_file cannot be read ({getattr(error, 'strerror', 'it is not UTF-8')})") from None


def _service(url: str) -> NotifyBase:
    if "\n" in url:
        raise ValueError("it has several lines; give each URL a route of its own")
    # A redirect would turn the POST into a GET, and lose the message. Images would be fetched from Apprise's site.
    asset = AppriseAsset(
        app_id="rbmwatch", app_desc="rbmwatch", app_url="", image_url_mask="", image_url_logo="", http_redirects=False
    )
    service = Apprise.instantiate(url, asset)
    if service is None and url.startswith(("http://", "https://")):
        raise ValueError("this web address is of no known service; write json:// or jsons://, or use [alerts.webhook]")
    if service is None:
        raise ValueError(
            "Apprise cannot use this URL; percent-encode special characters, "
            "and see https://appriseit.com/services/ for each service's form and the packages that it needs"
        )
    own = vars(service)
    if service.verify_certificate:
        own["verify_certificate"] = system_authorities()
    for timeout in ("socket_connect_timeout", "socket_read_timeout"):  # Apprise gives up after 4 s
        own.setdefault(timeout, TIMEOUT)
    if _scheme(service) == "workflow":
        own["body_maxlen"] = _LONGEST  # Teams takes 28 kB, and Apprise would stop at 1,000 characters
    return service


def _scheme(service: NotifyBase) -> str:
    url: str = service.url(privacy=True)  # type: ignore[no-untyped-call]
    return url.partition(":")[0]


def _link(settings: Settings, folder: Path | None, alert: Alert) -> str | None:
    page = settings.http.public_url
    if not (page and folder) or alert.asset == settings.daemon_name:
        return page
    try:
        return Credentials(folder).alert_link(page, alert.asset, alert.id)
    except UserError:
        return page


def _overhear(record: logging.LogRecord) -> bool:
    """Apprise tells why it failed only in its log, whose words may hold the URL. None of them is passed on."""
    failures = _failures.get()
    if failures is not None and (failure := _understood(record, sys.exception())):  # it logs while it handles one
        failures.append(failure)
    return False


def _understood(record: logging.LogRecord, error: BaseException | None) -> _Failure | None:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code = min(code for code, _ in error.recipients.values())
        return _Failure(f"the mail server refused a recipient with {code}", lasting=code >= 500)
    if isinstance(error, smtplib.SMTPResponseException):
        what = "the login" if isinstance(error, smtplib.SMTPAuthenticationError) else "the mail"
        lasting = error.smtp_code >= 500
        hopeless = lasting and isinstance(error, smtplib.SMTPDataError)
        return _Failure(f"the mail server refused {what} with {error.smtp_code}", lasting, hopeless)
    if isinstance(error, OSError):
        return _Failure(f"it cannot be reached ({system_cause(error)})")
    if record.levelno >= logging.WARNING and (status := _STATUS.search(record.getMessage())):
        code = int(status[1])
        lasting = code < 500 and code not in (408, 429)
        return _Failure(f"it answered with HTTP {code}{'; check the URL' * lasting}", lasting, code in HOPELESS)
    return None


_log = logging.getLogger("apprise")
_log.setLevel(logging.DEBUG)
_log.addFilter(_overhear)
_log.propagate = False
