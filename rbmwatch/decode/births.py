"""What Sparkplug nodes and devices declared when they were born."""

import msgspec

from rbmwatch.decode.caches import Memory
from rbmwatch.decode.columns import Columns

PREFIX = "birth/"  # before their keys, among all that the decoder remembers
_FORMAT = 1
_MOST_METRICS = 1_200_000  # enough for 100,000 devices of 8


class Metric(msgspec.Struct, array_like=True, gc=False):
    name: str
    alias: int | None
    datatype: int
    field: int  # of the protobuf message, in which its value came; 0 if it had none


class _StoredBirth(msgspec.Struct):
    format: int
    sequence: int | None
    metrics: list[Metric]
    time: float = 0.0


class Birth:
    """One without metrics stands for a birth that was missed."""

    __slots__ = ("columns", "declared", "metrics", "sequence", "time")

    def __init__(self, metrics: list[Metric], sequence: int | None, time: float) -> None:
        self.metrics, self.sequence, self.time = metrics, sequence, time
        self.declared: dict[int | str, Metric] = {metric.name: metric for metric in metrics}
        self.declared.update({metric.alias: metric for metric in metrics if metric.alias is not None})
        self.columns: Columns | None = None  # made when the first data comes


def _weight(key: str, birth: Birth) -> int:
    return 4 + len(key) // 128 + sum(1 + len(metric.name) // 128 for metric in birth.metrics)


def _node(key: str) -> str:
    return key.rpartition("/")[0]


class Births:
    """Owns every known birth. Keys are `node/device`, and `node/` for the node itself."""

    def __init__(self) -> None:
        self.memory: Memory[Birth] = Memory(_MOST_METRICS, _weight)
        self._members: dict[str, set[str]] = {}

    def put(self, key: str, birth: Birth, stored: bool = False) -> None:
        self._members.setdefault(_node(key), set()).add(key)
        for evicted in self.memory.put(key, birth, stored):
            self._members[_node(evicted)].discard(evicted)
            if not self._members[_node(evicted)]:
                del self._members[_node(evicted)]

    def devices(self, node: str) -> list[str]:
        return sorted(key.rpartition("/")[2] for key in self._members.get(node, ()))

    def forget(self, node: str) -> None:
        for key in self._members.pop(node, ()):
            self.memory.drop(key)

    def changes(self) -> dict[str, bytes]:
        return {
            PREFIX + key: msgspec.json.encode(_StoredBirth(_FORMAT, one.sequence, one.metrics, one.time))
            if one
            else b""
            for key, one in self.memory.changes().items()
        }

    def restore(self, key: str, entry: bytes) -> None:
        """An entry that cannot be read is left out: its device then waits for a birth, like any new one."""
        try:
            stored = msgspec.json.decode(entry, type=_StoredBirth)
        except ValueError:
            return
        if stored.format == _FORMAT:
            self.put(key.removeprefix(PREFIX), Birth(stored.metrics, stored.sequence, stored.time), stored=True)
