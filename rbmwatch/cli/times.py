"""A time as people type it. Every command asks here, so that the same words mean the same moment."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo

from rbmwatch.cli.output import remark
from rbmwatch.clock import AHEAD, parse_duration
from rbmwatch.config.settings import Settings
from rbmwatch.errors import UserError
from rbmwatch.values import EPOCH_END

_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?")


class WallClock:
    """Owns the present and the zone of one command: that of `--timezone`, or else that of the times in messages."""

    def __init__(
        self, settings: Settings, now: float, timezone: str | None = None, date_order: str | None = None
    ) -> None:
        self.now = now
        self.zone: tzinfo = settings.message_zone
        self._timezone = timezone
        self._date_order = date_order
        if timezone:
            from rbmwatch.files.clock import zone_of

            self.zone = zone_of(timezone)

    def read(self, text: str, option: str, *, end: bool = False) -> float:
        """A span back from now, the last time that the clock showed so, or a date in any spelling that a file may have.

        As an `end`, a date alone stands for the end of that day.
        """
        with suppress(ValueError):
            return max(self.now - parse_duration(text.removesuffix(" ago")), 0.0)
        if found := _TIME_OF_DAY.fullmatch(text.strip()):
            hour, minute, second = map(int, found.groups("0"))
            today = datetime.fromtimestamp(self.now, self.zone).date()
            shown = datetime.combine(today, time(hour, minute, second), self.zone)
            return (shown if shown.timestamp() <= self.now else shown - timedelta(days=1)).timestamp()
        return self._date(text, option, end)

    def past(self, text: str, option: str) -> float:
        moment = self.read(text, option)
        if moment > self.now + AHEAD:
            raise UserError(f"{option} {text!r} is yet to come, in {self.zone}")
        return max(moment, 0.0)

    def _date(self, text: str, option: str, end: bool) -> float:
        from rbmwatch.files import ReadOptions
        from rbmwatch.files.clock import read_cell, through_its_day

        options = ReadOptions(timezone=self._timezone, date_order=self._date_order)
        cell = through_its_day(text.strip()) if end else text.strip()
        seconds, local = read_cell(cell, options, lambda note: remark(f"note: {note}"))
        if not seconds < EPOCH_END:  # or NaN
            raise UserError(
                f"{option} {text!r} is no time that can be read for certain; "
                "write 2027-01-05 03:10, 03:10, or 2h for two hours ago"
            )
        if not local:
            return seconds
        shown = datetime.fromtimestamp(seconds, UTC).replace(tzinfo=self.zone)
        if shown.astimezone(UTC).astimezone(self.zone) != shown:
            raise UserError(f"{option} {text!r}: clocks in {self.zone} skipped that time; write one before or after it")
        return shown.timestamp()
