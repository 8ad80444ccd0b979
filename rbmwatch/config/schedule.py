"""When something is next due: a retraining, a reminder or the report."""

import zlib
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone

from rbmwatch.clock import MINUTE, parse_duration

_LONGEST_SPREAD = 30 * MINUTE


def local_zone() -> tzinfo:
    """The computer's. One that has no name, as with TZ=CET-1, is taken at its present offset."""
    try:
        return get_localzone()
    except ZoneInfoNotFoundError:
        return datetime.now().astimezone().tzinfo or UTC


class Schedule:
    """A cron expression or an interval. Each asset has its own offset, so a fleet does not train all at once."""

    def __init__(self, text: str, zone: tzinfo | None = None) -> None:
        self._interval: float | None = None
        if len(text.split()) < 5:
            self._interval = parse_duration(text)
            if self._interval < 1:
                raise ValueError(f"{text!r} is too short; the least is 1s")
            return
        self._text, self._zone = text, zone or local_zone()
        try:
            self._fire_after(0.0)
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"{text!r} is not a cron expression that ever fires ({error})") from None

    def after(self, now: float, asset: str = "") -> float:
        phase = zlib.crc32(asset.encode()) / 2**32
        if self._interval:
            return now + self._interval - (now - phase * self._interval) % self._interval
        fire = self._fire_after(now)
        return fire + phase * min(_LONGEST_SPREAD, (self._fire_after(fire) - fire) / 4)

    def _fire_after(self, now: float) -> float:
        fires = CronSim(self._text, datetime.fromtimestamp(now, self._zone))
        # In the repeated hour of autumn, the next match by the wall clock may already have passed.
        return next(fire.timestamp() for fire in fires if fire.timestamp() > now)
