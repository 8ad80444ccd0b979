"""What comes out of the engine: the store commits it, and the notifiers send it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rbmwatch.events import Alert, State
from rbmwatch.records import AssetRecord, ModelRecord
from rbmwatch.rows import History, Rows


class Snapshot(NamedTuple):
    """All that a restart needs of one asset, besides its alerts and its model."""

    record: AssetRecord
    stream: bytes  # its held values, rhythm and latest scores
    scoring: bytes | None  # the running state of its model


class AlertChange(NamedTuple):
    asset_id: int
    alert: Alert
    publish: bool  # it has opened or closed; otherwise only more is known of it


class NewModel(NamedTuple):
    asset: AssetRecord
    record: ModelRecord
    data: bytes


@dataclass(slots=True)
class Changes:
    """All that has happened since the engine was last asked."""

    now: float
    listened: float
    last_id: int  # of the assets ever made
    rows: list[Rows] = field(default_factory=list)
    histories: list[tuple[int, History]] = field(default_factory=list)  # from files, by asset id
    snapshots: list[Snapshot] = field(default_factory=list)
    alerts: list[AlertChange] = field(default_factory=list)
    models: list[NewModel] = field(default_factory=list)
    states: dict[str, State] = field(default_factory=dict)  # those that are new, by asset name
    created: list[str] = field(default_factory=list)
    forgotten: list[AssetRecord] = field(default_factory=list)

    @property
    def published(self) -> list[Alert]:
        return [change.alert for change in self.alerts if change.publish]
