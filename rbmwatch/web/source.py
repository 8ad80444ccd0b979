"""All that the web server knows of the daemon. It calls from its own threads."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from rbmwatch.rows import Floats, History
from rbmwatch.views import AssetDetail, AssetStatus, DaemonStatus, IgnoredTopic


class Replay(NamedTuple):
    """Stored readings, piece by piece, each piece with its expected values."""

    first: float | None  # the time of the oldest reading
    partial: bool  # there were too many, and these are the newest
    pieces: Iterator[tuple[History, Floats]]


class DaemonView(Protocol):
    @property
    def folder(self) -> Path:
        """The state folder."""

    def give_way(self) -> None:
        """Let the scoring loop finish its batch. Long work calls this often; it is cheap and its wait is bounded."""

    def daemon(self) -> DaemonStatus: ...

    def assets(self) -> Iterable[AssetStatus]: ...

    def sparkline(self, name: str) -> list[float]: ...

    def ignored(self) -> list[IgnoredTopic]: ...

    def detail(self, name: str) -> AssetDetail | None: ...

    def replay(self, name: str, start: float, end: float) -> Replay: ...
