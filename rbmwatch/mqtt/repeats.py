"""Messages that a broker sends twice. Without a device time, nothing later could tell them from new readings."""

from collections import deque
from collections.abc import Iterable

from rbmwatch.mqtt.message import Message

_MOST_TOPICS = 1000  # copies come close together
_MOST_RECENT = 2000  # messages
_LARGE = 4000  # bytes in each


class Copies:
    """On MQTT 5 a broker may send a message once for each filter that matches, with that filter's identifier.

    Whichever copy comes first is kept. Preferring one filter would lose the message while that one is denied or new.
    """

    def __init__(self) -> None:
        self._last: dict[str, tuple[int, set[int]]] = {}  # for each topic, its content's hash and who brought it

    def is_copy(self, message: Message, identifiers: Iterable[int]) -> bool:
        digest = hash((message.payload, message.retain))
        own = set(identifiers)
        before, seen = self._last.pop(message.topic, (None, own))
        copy = digest == before and own.isdisjoint(seen)
        self._last[message.topic] = digest, (own | seen if copy else own)
        if len(self._last) > _MOST_TOPICS:
            del self._last[next(iter(self._last))]
        return copy

    def clear(self) -> None:
        self._last.clear()


class Redeliveries:
    """The last acknowledgements are lost with a connection, and the next one brings their messages again."""

    def __init__(self) -> None:
        self.handled: dict[int, Message] = {}  # on earlier connections, by packet id
        self._recent: deque[Message] = deque(maxlen=_MOST_RECENT)

    def note(self, batch: list[Message], size: int) -> None:
        if size <= _LARGE * len(batch):  # which bounds the memory
            self._recent.extend(batch)

    def connected(self, resumed: bool) -> None:
        if not resumed:
            self._recent.clear()
        self.handled = {message.mid: message for message in self._recent if message.qos and message.topic}

    def is_repeat(self, message: Message, duplicate: bool) -> bool:
        if message.qos and not duplicate:  # repeats come first, so there are no more
            self.handled = {}
        return self.handled.get(message.mid) == message
