"""What was ignored or rejected, and why, in bounded memory and without flooding the log."""

import logging
import time
from collections import Counter, OrderedDict

from rbmwatch.events import Ignored
from rbmwatch.views import IgnoredTopic

log = logging.getLogger(__name__)

_MOST_TOPICS = 1000
_LOG_PERIOD = 60.0
_SAMPLE_BYTES = 160


class Tally:
    """Owns the count of each rejection, and the latest topics that gave no reading."""

    def __init__(self) -> None:
        self.rejected: Counter[str] = Counter()
        self.topics: OrderedDict[tuple[str, str | None, str], IgnoredTopic] = OrderedDict()
        self.own_output = 0  # messages that rbmwatch itself published
        self._logged: dict[str, float] = {}

    def add(self, topic: str, ignored: Ignored, payload: bytes = b"") -> None:
        topic, reason = topic[:300], ignored.reason
        key = (topic, ignored.field, reason)
        if reason == "own_output":  # one entry for all, or a fleet's states would push the user's topics out
            self.own_output += 1
            key = ("", None, reason)
        entry = self.topics.pop(key, None) or IgnoredTopic(topic, ignored.field, reason, ignored.detail)
        entry.count += 1
        entry.topic, entry.last = topic, time.time()
        start = max(payload.find(f'"{ignored.field}"'.encode(errors="replace")), 0) if ignored.field else 0
        entry.sample = payload[start : start + _SAMPLE_BYTES].decode(errors="replace")
        self.topics[key] = entry
        if len(self.topics) > _MOST_TOPICS:
            self.topics.popitem(last=False)
        if ignored.rejected:
            self.rejected[reason] += 1
            if time.monotonic() >= self._logged.get(reason, 0.0):
                self._logged[reason] = time.monotonic() + _LOG_PERIOD
                log.warning("%s: message rejected (%d so far): %s", topic, self.rejected[reason], ignored.detail)
