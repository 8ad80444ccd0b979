"""One asset, out of its store and in a file."""

import zlib
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, msgpack

from rbmwatch.commands import Parcel
from rbmwatch.errors import UserError
from rbmwatch.store.format1 import upgraded_parcel
from rbmwatch.store.readings import pack
from rbmwatch.store.store import Store

_MAGIC = b"rbmwatch asset "
_FORMAT = b"2\n"
_LARGEST = 900_000_000  # a parcel passes through one cell of SQLite


def wrap(store: Store, name: str) -> Parcel:
    with store.snapshot():
        record = store.asset(name)
        return Parcel(
            record=record,
            history=[pack(page) for page in store.readings.pages(record.id)],
            models=[(model, store.model(record.id, model.version) or b"") for model in store.models(record.id)],
            alerts=store.alerts(record.id),
        )


def encode(parcel: Parcel) -> bytes:
    body = msgpack.encode(parcel)
    return _MAGIC + _FORMAT + zlib.crc32(body).to_bytes(4) + body


def read(path: Path) -> Parcel:
    if path.stat().st_size > _LARGEST:
        raise UserError(f"{path} is larger than the {_LARGEST // 10**6} MB that a packed asset may take")
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise UserError(f"{path} was not written by `rbmwatch pack`")
        if (version := file.read(len(_FORMAT))) not in (_FORMAT, b"1\n"):
            raise UserError(f"{path} comes from a newer rbmwatch; upgrade this one")
        checksum = int.from_bytes(file.read(4))
        body = file.read()
    if checksum == zlib.crc32(body):
        with suppress(DecodeError):
            return msgpack.decode(body, type=Parcel) if version == _FORMAT else upgraded_parcel(body)
    raise UserError(f"{path} is damaged; pack the asset again")
