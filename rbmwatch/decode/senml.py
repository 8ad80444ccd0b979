"""SenML packs (RFC 8428)."""

from typing import Any

from rbmwatch.decode.collector import Collector
from rbmwatch.decode.scalars import Skip, label, moment
from rbmwatch.limits import NAME_LENGTH
from rbmwatch.text import printable
from rbmwatch.values import number

_LABELS = frozenset(("bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"))
_ABSOLUTE = 2**28  # smaller times count from now


def fits(pack: list[Any]) -> bool:
    if not all(isinstance(record, dict) for record in pack):
        return False
    keys = {key for record in pack for key in record}
    return "bn" in keys or "bt" in keys or ("n" in keys and (keys <= _LABELS or "vb" in keys or "vs" in keys))


def _sum(*parts: object) -> float | None:
    total = 0.0
    for part in map(number, parts):
        if part is None:
            return None
        total += part
    return total


def read(pack: list[dict[str, Any]], out: Collector, now: float) -> None:
    base: dict[str, Any] = {"bn": "", "bt": 0, "bv": 0, "bs": 0, "bu": ""}
    timed = []
    for record in pack:
        base.update({key: record[key] for key in base if key in record})
        name = label(base["bn"])[: NAME_LENGTH + 1] + label(record.get("n"))
        timed.append((name, _sum(base["bt"], record.get("t", 0)) or 0.0, base | record))
    # Relative times are the device's word only on spacing, so they are used only to keep a history apart.
    spread = len({time for _, time, *_ in timed}) > 1
    for name, offset, record in timed:
        time = moment(offset) if not abs(offset) < _ABSOLUTE else now + offset if spread else None
        asset, name = (
            (out.place.asset, out.place.prefix + name) if name else (out.place.bare_asset, out.place.bare_sensor)
        )
        # Records of one name and different units are different sensors (section 5.1.3).
        unit = label(record.get("u", record["bu"]))[:NAME_LENGTH]
        if unit and "v" in record and out.precedents.first("senml", f"{asset}/{name}", unit) != printable(unit):
            name = f"{name}.{unit}"
        if "v" in record:
            out.add(asset, time, name, _sum(record["bv"], record["v"]))
        elif "vb" in record:
            out.add(asset, time, name, record["vb"])
        elif "vs" in record or "vd" in record:
            out.skip(name, Skip.TEXT)
        if "s" in record:
            out.add(asset, time, name + ".sum" if "v" in record else name, _sum(record["bs"], record["s"]))
