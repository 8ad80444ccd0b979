"""The outside of a JSON message, as its family describes it: whose it is, its time, and where the readings are."""

from collections.abc import Iterable
from typing import Any

from rbmwatch.decode import senml
from rbmwatch.decode.documents import Document
from rbmwatch.decode.fields import At, Fields
from rbmwatch.decode.places import join, within
from rbmwatch.decode.scalars import checked, label
from rbmwatch.decode.syntax import parse
from rbmwatch.decode.vocabulary import Object, roles_in
from rbmwatch.events import Ignored


def read(body: Object | list[Any], fields: Fields, document: Document, now: float) -> None:
    family, place = fields.out.rules.family, fields.out.place
    at, wraps = At(place.asset, place.prefix, None), family.envelope or family.device or family.label
    if isinstance(body, dict):
        if wraps or family.time or family.failed:
            _message(body, fields, document)
        else:
            document.record(body, at)
    elif senml.fits(body):
        senml.read(body, fields.out, now)
    elif wraps:
        for part in body:
            if isinstance(part, dict):
                _message(part, fields, document)
    else:
        document.array(body, at)


def _asset(body: Object, fields: Fields) -> str:
    out, family = fields.out, fields.out.rules.family
    names = [fields.ask(*spot, label) for spot in fields.find(body, family.label)]
    asset = join(family.prefix or "", *names) if any(names) and not out.place.chosen else out.place.asset
    own = within(asset, [fields.ask(*spot, label) for spot in fields.find(body, family.device)])
    if out.rules.built_in and own != asset and out.precedents.sensors_of(asset) and not out.precedents.sensors_of(own):
        return out.precedents.share(asset, own[len(asset) + 1 :])  # It was stored before its family was known.
    return own


def _message(body: Object, fields: Fields, document: Document) -> None:
    out, family, roles = fields.out, fields.out.rules.family, roles_in(body)
    fields.trace.enter(body)
    beside = family.envelope and not family.time and "*" not in family.envelope
    time = fields.time(fields.times(body, roles) if beside else fields.find(body, family.time))
    at = At(checked(_asset(body, fields)), out.place.prefix, time)
    if family.envelope:
        for asset, inside in _contents(body, at.asset, fields):
            checked(asset)  # before it is copied for every record
            if isinstance(inside, dict):
                document.object(inside, at._replace(asset=asset), roles_in(inside))
            elif isinstance(inside, list):
                document.array(inside, at._replace(asset=asset))
    else:
        document.object(body, at, roles, [*family.time, *family.device, *family.label])
    for part, key in fields.find(body, [family.failed] if family.failed else []):
        if fields.ask(part, key, bool) and isinstance(part[key], (dict, list)):
            fields.trace.repeatable = False
            for name in filter(None, map(label, part[key])):
                out.add(at.asset, time, at.prefix + name, None)


def _contents(body: Object, asset: str, fields: Fields) -> Iterable[tuple[str, object]]:
    """What the first envelope that exists holds for each asset."""
    paths = fields.out.rules.family.envelope
    for path in paths:
        for part, key in [({"*": body}, "*")] if path == "*" else fields.find(body, [path.removesuffix(".*")]):
            raw: object = part[key]
            inside = parse(raw.encode(errors="replace")) if isinstance(raw, str) else raw
            if isinstance(inside, dict) and path.endswith("*"):
                fields.trace.repeatable = False
                return ((join(asset, device), readings) for device, readings in inside.items())
            if inside and isinstance(inside, (dict, list)):
                return [(asset, inside)]
            fields.trace.repeatable = False
    detail = f"the message has nothing under {paths[0]}; a LoRaWAN device needs a payload formatter"
    fields.out.notes.append(Ignored("not_decoded", detail))
    return []
