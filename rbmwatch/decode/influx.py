"""InfluxDB line protocol, and the same points in Telegraf's JSON."""

import re

from rbmwatch.decode.collector import Collector
from rbmwatch.decode.fields import At, Fields
from rbmwatch.decode.places import Place, within
from rbmwatch.decode.scalars import Skip, label, moment
from rbmwatch.decode.vocabulary import Object, roles_in
from rbmwatch.events import Ignored

_WORD = r"(?:[^\\ ,=]++|\\.)++"
_VALUE = r'"(?:[^"\\]++|\\.)*+"|[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:e[-+]?+\d++|[iu])?+|true|false|t|f|nan|[-+]?inf'
_FIELD = re.compile(rf"({_WORD})=({_VALUE})", re.IGNORECASE | re.ASCII)
_TAG = re.compile(rf",({_WORD})=({_WORD})")
_LINE = re.compile(
    rf"(?P<name>{_WORD})(?P<tags>(?:,{_WORD}={_WORD})*+) ++"
    rf"(?P<fields>{_WORD}=(?:{_VALUE})(?:,{_WORD}=(?:{_VALUE}))*+)(?: ++(?P<time>-?\d{{1,20}}))?",
    re.IGNORECASE | re.ASCII,
)
_ESCAPE = re.compile(r"\\([ ,=])")


def _plain(word: str) -> str:
    return _ESCAPE.sub(r"\1", word) if "\\" in word else word


def _series(place: Place, measurement: str, tags: dict[str, str], fields: list[str]) -> tuple[str, list[str]]:
    """The asset and the sensors of one point. Its tags tell devices apart."""
    labels = [tags[key] for key in sorted(tags)]
    if fields == ["value"] and measurement:
        return within(place.asset, labels), [place.prefix + measurement]
    return within(place.asset, [measurement, *labels]), [place.prefix + field for field in fields]


def read(text: str, out: Collector) -> bool:
    """False if the text is not line protocol."""
    lines = [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#")]
    points = [point for point in map(_LINE.fullmatch, lines) if point]
    if points and len(points) < len(lines):
        detail = f"{len(lines) - len(points)} of {len(lines)} lines are not line protocol; check the publisher"
        out.notes.append(Ignored("malformed", detail, rejected=True))
    for point in points:
        tags = {key: _plain(value) for key, value in _TAG.findall(point["tags"])}
        fields = {_plain(key): value.lower() for key, value in _FIELD.findall(point["fields"])}
        asset, names = _series(out.place, _plain(point["name"]), tags, list(fields))
        time = moment(int(point["time"])) if point["time"] else None
        for name, value in zip(names, fields.values(), strict=True):
            if value[0] == '"':
                out.skip(name, Skip.TEXT)
            else:
                out.add(asset, time, name, value[0] == "t" if value[0] in "tf" else float(value.rstrip("iu")))
    return bool(points)


def read_json(body: Object, at: At, fields: Fields) -> None:
    tags = body["tags"] if isinstance(body.get("tags"), dict) else {}
    fields.trace.enter(tags)
    fields.trace.enter(body["fields"])
    name = next((fields.ask(body, key, label) for key in ("name", "measurement") if key in body), "")
    labels = {key: fields.ask(tags, key, label) for key in tags}
    asset, names = _series(fields.out.place, name, labels, list(body["fields"]))
    at = fields.described(body, at._replace(asset=asset), roles_in(body))
    for key, sensor in zip(body["fields"], names, strict=True):
        fields.leaf(body["fields"], key, at, sensor)
