"""OPC UA PubSub in JSON (part 14, section 7.2.5)."""

from collections.abc import Callable
from typing import Any

from rbmwatch.decode.fields import At, Fields
from rbmwatch.decode.places import join
from rbmwatch.decode.scalars import label
from rbmwatch.decode.vocabulary import Object, roles_in
from rbmwatch.events import Ignored

_PUBLISHER = ("PublisherId", "WriterGroupName", "DataSetWriterGroup")


def fits(body: Object) -> bool:
    return "MessageType" in body or "DataSetWriterId" in body or ("Messages" in body and "MessageId" in body)


def read(body: Object, at: At, fields: Fields, value: Callable[[Any, At, str], None], publisher: str = "") -> bool:
    """Reads a network or data set message, if this is one, and hands each of its fields to `value`."""
    out, fields.trace.repeatable = fields.out, False
    kind, inside = label(body.get("MessageType")), body.get("Messages")
    # A writer's id is unique only within its publisher and group.
    publisher = publisher or join(*(label(body.get(key)) for key in _PUBLISHER))
    if not isinstance(inside, (dict, list)):
        writer = out.precedents.share(at.asset, label(body.get("DataSetWriterId")))
        at = at._replace(asset=out.precedents.share(writer, publisher, "publisher"))
    if kind == "ua-keepalive":
        out.alive(at.asset, True)
    elif kind.startswith("ua-") and kind not in ("ua-data", "ua-keyframe", "ua-deltaframe"):
        out.notes.append(Ignored("metadata", "this OPC UA message is no data set of readings"))
    elif isinstance(inside, (dict, list)):
        for part in inside if isinstance(inside, list) else [inside]:
            if isinstance(part, dict) and not read(part, at.under(at.prefix), fields, value, publisher):
                for name, raw in part.items():
                    value(raw, at, name)
    elif isinstance(body.get("Payload"), dict):
        at = fields.described(body, at, roles_in(body))
        for name, raw in body["Payload"].items():
            value(raw, at, name)
    else:
        return False
    return True
