"""All that the web server knows of the daemon. It calls from its own threads."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from rbmwatch.commands import Answer, Order
from rbmwatch.credentials import Credentials
from rbmwatch.events import Alert
from rbmwatch.rows import Floats, History
from rbmwatch.views import AssetDetail, AssetStatus, DaemonStatus, Explanation, IgnoredTopic


class Replay(NamedTuple):
    """Stored readings, piece by piece, each piece with its expected values."""

    partial: bool  # there were too many, and these are spread over the span
    pieces: Iterator[tuple[History, Floats]]


class DaemonView(Protocol):
    @property
    def folder(self) -> Path:
        """The state folder."""

    @property
    def credentials(self) -> Credentials: ...

    def give_way(self) -> None:
        """Let the scoring loop finish its batch. Long work calls this often; it is cheap and its wait is bounded."""

    def daemon(self) -> DaemonStatus: ...

    def assets(self) -> Iterable[AssetStatus]: ...

    def sparkline(self, name: str) -> list[float]: ...

    def ignored(self) -> list[IgnoredTopic]: ...

    def heard(self) -> int:
        """Messages received, less those that rbmwatch published itself."""

    def detail(self, name: str, closed: int) -> AssetDetail | None:
        """With every open alert, and the newest `closed` of the others."""

    def alert(self, alert_id: str) -> Alert | None: ...

    def explain(self, name: str, at: float) -> Explanation: ...

    def execute(self, command: Order) -> Answer:
        """Hand it to the loop, and wait for the answer."""

    def replay(self, name: str, start: float, end: float) -> AbstractContextManager[Replay]: ...
