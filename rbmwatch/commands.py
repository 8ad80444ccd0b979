"""What an operator can ask of the owner of a store. Requests travel through the store itself."""

from typing import Any

from msgspec import Struct

from rbmwatch.events import Alert
from rbmwatch.records import AssetRecord, ModelRecord


class Request(Struct, tag=True):
    pass


class Status(Request):
    pass


class Accept(Request):
    target: str  # an alert's id, or an asset for its open or else latest alert


class Confirm(Request):
    target: str


class Silence(Request):
    asset: str
    duration: float


class Retrain(Request):
    asset: str


class Rollback(Request):
    asset: str
    version: int | None


class Forget(Request):
    asset: str


class Parcel(Request):
    """An asset, or what a file gives for one, on its way into a store. It is also the format of `rbmwatch pack`."""

    record: AssetRecord
    history: list[bytes]
    models: list[tuple[ModelRecord, bytes]]
    alerts: list[Alert] = []


Command = Status | Accept | Confirm | Silence | Retrain | Rollback | Forget | Parcel


class Answer(Struct):
    message: str = ""
    failed: bool = False
    data: Any = None
