"""Silences: while one lasts, an asset's new alerts are not published, and its readings are not learned."""

from rbmwatch.alerts.book import AlertBook
from rbmwatch.stream.fleet import Asset, Fleet

_MOST_KEPT = 200


class Silences:
    """Owns which assets are silenced, and the periods of maintenance that their silences leave behind."""

    def __init__(self, fleet: Fleet, book: AlertBook) -> None:
        self._fleet = fleet
        self._book = book
        self._silenced: set[Asset] = set()

    def resume(self, asset: Asset) -> None:
        if asset.record.silenced_until:
            self._silenced.add(asset)

    def begin(self, asset: Asset, until: float) -> None:
        """A silence that is under way gets the new end."""
        maintenance, latest = asset.record.maintenance, self._fleet.latest(asset)
        if not asset.record.silenced_until:
            maintenance = [*maintenance[-_MOST_KEPT:], (latest, latest)]
        self._fleet.update(asset, silenced_until=until, maintenance=maintenance)
        self._silenced.add(asset)
        self.tick()

    def tick(self) -> None:
        for asset in [asset for asset in self._silenced if self._book.now >= asset.record.silenced_until]:
            *earlier, (start, _) = asset.record.maintenance
            self._fleet.update(asset, silenced_until=0.0, maintenance=[*earlier, (start, self._fleet.latest(asset))])
            self._silenced.discard(asset)
            self._book.unsilence(asset)

    def forget(self, asset: Asset) -> None:
        self._silenced.discard(asset)
