"""What every destination has in common."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)

TIMEOUT = 10.0
HOPELESS = (400, 413, 422)  # HTTP: the receiver will never take this message, and it must not block the next


class DeliveryError(Exception):
    """Its text never holds a URL, which is often the secret. After a `final` one the message is given up."""

    def __init__(self, text: str, final: bool = False) -> None:
        super().__init__(text)
        self.final = final


class Notifier(ABC, Generic[Item]):
    """One destination. Its items are alerts from the outbox, or the names of assets of which there is news."""

    name: str  # for logs and metrics
    batch_size = 1  # how many items one message can tell of
    window = 1  # how many messages may await their answers at once

    @abstractmethod
    def send(self, batch: list[Item]) -> Future[None]:
        """Start one attempt, without blocking. It fails with a `DeliveryError`."""

    def ready(self) -> bool:
        return True

    def lane(self, item: Item) -> str:
        """An item that has failed holds up those behind it in the same lane."""
        return ""


def failure(attempt: Future[None]) -> DeliveryError | None:
    """Waits for it to end."""
    error = attempt.exception()
    if error is None or isinstance(error, DeliveryError):
        return error
    return DeliveryError(f"sending failed with {type(error).__name__}")  # its text might hold the URL


def system_cause(error: BaseException) -> str:
    """Why a connection failed. A library's own errors repeat the URL; those of the system beneath them do not."""
    while beneath := error.__cause__ or error.__context__:
        error = beneath
    systems = isinstance(error, OSError) and type(error).__module__ in ("builtins", "socket", "ssl")
    return str(error) if systems else type(error).__name__


def system_authorities() -> str | bool:
    """What `requests` should trust. Unlike its own list, the system's may include the plant's authority."""
    trusted = ssl.get_default_verify_paths()
    return trusted.cafile or trusted.capath or True
