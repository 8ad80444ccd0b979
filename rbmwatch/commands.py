"""What an operator can ask of the owner of a store. Requests travel through the store itself."""

from msgspec import Struct

from rbmwatch.events import Alert
from rbmwatch.records import AssetRecord, Marked, ModelRecord
from rbmwatch.views import SiteStatus


class Tagged(Struct, tag=True):
    pass


class Status(Tagged):
    pass


class OnAlert(Tagged):
    target: str  # an alert's id, or an asset for its open or else latest alert
    origin: str = "the command line"


class Ack(OnAlert):
    pass


class Accept(OnAlert):
    dry_run: bool = False  # only say what would be learned


class Confirm(OnAlert):
    pass


class Undo(OnAlert):
    """Takes back the alert's last acknowledgement or verdict."""


class Silence(Tagged):
    asset: str
    duration: float
    origin: str = "the command line"


class Mark(Tagged):
    asset: str
    periods: list[Marked]


class Relearn(Tagged):
    asset: str
    sensor: str | None = None
    since: float | None = None  # now, unless given


class Retrain(Tagged):
    asset: str


class Rollback(Tagged):
    asset: str
    version: int | None


class Forget(Tagged):
    asset: str


class Parcel(Tagged):
    """An asset, or what a file gives for one, on its way into a store. It is also the format of `rbmwatch pack`."""

    record: AssetRecord
    history: list[bytes]
    models: list[tuple[ModelRecord, bytes]]
    alerts: list[Alert] = []


Order = Ack | Accept | Confirm | Undo | Silence | Mark | Relearn | Retrain | Rollback | Forget | Parcel
Command = Status | Order


class Answer(Struct):
    message: str = ""
    failed: bool = False
    status: SiteStatus | None = None
