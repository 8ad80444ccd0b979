"""Alerts for assets and sensors that have stopped sending, and a notice for a clock that has stopped."""

from difflib import SequenceMatcher

from rbmwatch.alerts.book import AlertBook, Condition
from rbmwatch.clock import rfc3339, spoken
from rbmwatch.events import Blame, Latest, Resolution
from rbmwatch.stream.fleet import Asset, Fleet

_MOST_COMPARED = 200


def judge_staleness(fleet: Fleet, book: AlertBook, asset: Asset, listened: float) -> None:
    if asset.settings.ignore:
        return
    stream, latest = fleet.stream(asset), fleet.latest(asset)
    if stream["quiet"]:
        gap = float(listened - stream["heard"])
        book.hold(asset, Condition("stale"), Latest(latest + gap, None, f"no readings for {spoken(gap)}", ()))
    else:
        book.clear(asset, Condition("stale"), latest, "recovered")
    if stream["clock_untold"]:
        stream["clock_untold"] = False
        fault = (
            f"is stuck at {rfc3339(stream['stuck_at'])}" if stream["stuck_at"] else f"is {spoken(stream['lag'])} slow"
        )
        summary = f"the time in its messages {fault}, so their arrival is used; check the device's clock"
        book.notice(asset, Latest(book.now, None, summary, ()))
    absent, strangers = fleet.unmatched(asset)
    for sensor, cell in zip(asset.columns, fleet.cells_of(asset), strict=True):
        condition = Condition("stale", sensor)
        if cell["quiet"]:
            summary = f"{sensor} has given no value for {spoken(stream['heard'] - cell['heard'])}"
            if sensor in absent:
                summary = mismatch(sensor, strangers, len(absent) - 1)
            book.hold(asset, condition, Latest(latest, None, summary, (Blame(sensor, None, None, 1.0),)))
        elif asset.alerts or asset.record.excuses:
            ending: Resolution = "stopped" if stream["off"] else "recovered"
            book.clear(asset, condition, latest, ending if asset.settings.takes(sensor) else "removed")


def mismatch(sensor: str, strangers: list[str], others: int = 0) -> str:
    """Of a sensor that is known only from a file, while others arrive that the model does not know.

    >>> print(mismatch("P104_FLOW", ["rpm", "flow"]))  # doctest: +ELLIPSIS
    P104_FLOW is in the model but does not arrive; if flow is the same sensor, set rename = { "P104_FLOW" = "flow" }...
    """

    def likeness(name: str) -> float:
        return SequenceMatcher(None, sensor.casefold(), name.casefold()).ratio()

    likeliest = max(strangers[:_MOST_COMPARED], key=likeness)
    more = f", likewise for {others} more" if others else ""
    return (
        f"{sensor} is in the model but does not arrive; if {likeliest} is the same sensor, "
        f'set rename = {{ "{sensor}" = "{likeliest}" }} for this asset{more}, and load its history again'
    )
