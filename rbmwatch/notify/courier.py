"""The one retry loop."""

import logging
import math
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Generic

from rbmwatch.notify.notifier import Item, Notifier, failure

log = logging.getLogger(__name__)

_FIRST_WAIT, _LONGEST_WAIT = 1.0, 300.0


class Courier(Generic[Item]):
    """Owns what waits for one notifier, and when to try again. `finished` learns whether an item was delivered."""

    def __init__(
        self, notifier: Notifier[Item], finished: Callable[[Item, bool], None] = lambda *_: None, most: float = math.inf
    ) -> None:
        self.notifier = notifier
        self._finished = finished
        self._most = most  # beyond this, the oldest is given up
        self._waiting: OrderedDict[Item, None] = OrderedDict()  # all that is unfinished, oldest first
        self._due: OrderedDict[Item, None] = OrderedDict()  # those of them that this round has yet to try
        self._flying: deque[tuple[list[Item], Future[None]]] = deque()
        self._held: set[str] = set()  # lanes in which something has failed in this round
        self._failed_size = 0  # a message that has failed is tried again as it was
        self._retry_at = 0.0  # of those lanes
        self._wait = _FIRST_WAIT
        self._problem: str | None = None  # the last that was logged

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._waiting)

    @property
    def busy(self) -> bool:
        return bool(self._flying)

    def add(self, item: Item) -> None:
        """An item that waits already keeps its place."""
        self._waiting[item] = self._due[item] = None
        if len(self._waiting) > self._most:
            oldest = next(iter(self._waiting))
            self.discard(oldest)
            self._finished(oldest, False)

    def discard(self, item: Item) -> None:
        self._waiting.pop(item, None)
        self._due.pop(item, None)

    def hurry(self) -> None:
        """The cause of a failure may have been mended."""
        self._wait = _FIRST_WAIT
        self._problem = None
        self._retry_at = 0.0

    def reconnected(self, now: float) -> None:
        """No more answers will come to what was sent on the last connection."""
        self._flying = deque(flight for flight in self._flying if flight[1].done())
        self.settle(now)
        self._wait = _FIRST_WAIT
        self._start_round()

    def settle(self, now: float) -> None:
        """Take note of the answers that have come."""
        while self._flying and self._flying[0][1].done():
            self._settle(*self._flying.popleft(), now)

    def pump(self, now: float) -> None:
        self.settle(now)
        if self._held and now >= self._retry_at and not self._flying:  # or what is in flight would be sent twice
            self._start_round()
        notifier = self.notifier
        while self._due and len(self._flying) < notifier.window and notifier.ready():
            if batch := self._next_batch():
                self._flying.append((batch, notifier.send(batch)))

    def _start_round(self) -> None:
        self._due = self._waiting.copy()
        self._held.clear()

    def _next_batch(self) -> list[Item]:
        batch: list[Item] = []
        while self._due and len(batch) < (self._failed_size or self.notifier.batch_size):
            item, _ = self._due.popitem(last=False)
            if self.notifier.lane(item) not in self._held:
                batch.append(item)
        return batch

    def _settle(self, batch: list[Item], attempt: Future[None], now: float) -> None:
        error = failure(attempt)
        if error and not error.final:
            self._hold(batch, str(error), now)
            return
        if error:
            log.error("%s: %s; the message is dropped", self.notifier.name, error)
        for item in batch:
            added_again = item in self._due or any(item in later for later, _ in self._flying)
            if item in self._waiting and not added_again:
                del self._waiting[item]
                self._finished(item, error is None)
        self._failed_size = 0
        if not self._waiting or self.notifier.window == 1:
            self._recover()

    def _hold(self, batch: list[Item], problem: str, now: float) -> None:
        self._failed_size = len(batch)
        if not self._held:
            self._retry_at = now + self._wait
            self._wait = min(2 * self._wait, _LONGEST_WAIT)
        self._held.update(map(self.notifier.lane, batch))
        if problem != self._problem:
            self._problem = problem
            log.warning("%s: %s; trying again until it works", self.notifier.name, problem)

    def _recover(self) -> None:
        if self._problem:
            log.info("%s: messages get through again", self.notifier.name)
        self._wait = _FIRST_WAIT
        self._problem = None
