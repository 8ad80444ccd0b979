"""Maps that stay bounded however many topics come and go."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

V = TypeVar("V")


class Cache(Generic[V]):
    """Two generations, so that a hit costs one look-up in `recent` and no bookkeeping."""

    def __init__(self, capacity: int) -> None:
        self.recent: dict[str, V] = {}
        self._older: dict[str, V] = {}
        self._capacity = self._room = capacity

    def get(self, key: str) -> V | None:
        found = self.recent.get(key)
        if found is None and (found := self._older.pop(key, None)) is not None:
            self.put(key, found)
        return found

    def put(self, key: str, value: V) -> V:
        if self._room <= 0:
            self.age()
        self._room -= 1 + len(key) // 256
        self.recent[key] = value
        return value

    def age(self) -> None:
        """Drop what has not been used since the last time."""
        self._older, self.recent, self._room = self.recent, {}, self._capacity


class Memory(Generic[V]):
    """Entries that outlive a restart. The least recently used go first, and changes are listed for the store."""

    def __init__(self, capacity: int, weigh: Callable[[str, V], int]) -> None:
        self._entries: OrderedDict[str, V] = OrderedDict()
        self._room, self._weigh = capacity, weigh
        self._changes: dict[str, V | None] = {}

    def get(self, key: str) -> V | None:
        found = self._entries.get(key)
        if found is not None:
            self._entries.move_to_end(key)
        return found

    def put(self, key: str, value: V, stored: bool = False) -> list[str]:
        """Returns the keys that had to make room."""
        self.drop(key)
        self._entries[key] = value
        self._room -= self._weigh(key, value)
        if not stored:
            self._changes[key] = value
        evicted = []
        while self._room < 0:
            evicted.append(next(iter(self._entries)))
            self.drop(evicted[-1])
        return evicted

    def drop(self, key: str) -> None:
        if key in self._entries:
            self._room += self._weigh(key, self._entries.pop(key))
            self._changes[key] = None

    def changes(self) -> dict[str, V | None]:
        """Since the last call."""
        changes, self._changes = self._changes, {}
        return changes
