"""One line for each event: for a terminal, for the journal, or as JSON."""

import json
import logging
import os
import sys

from rbmwatch.clock import rfc3339
from rbmwatch.config.settings import LogSettings
from rbmwatch.text import printable

_SYSLOG = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


class _Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._as_json = style == "json"
        stream = os.fstat(sys.stderr.fileno())
        self._journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"

    def format(self, record: logging.LogRecord) -> str:
        message = super().format(record)
        level = record.levelname.lower()
        time = rfc3339(int(record.created))
        priority = f"<{_SYSLOG.get(record.levelno, 3)}>" if self._journal else ""
        if self._as_json:
            return priority + json.dumps({"time": time, "level": level, "message": message})
        # Only a traceback keeps its lines, each with the prefix, so that no name can pass for an entry of its own.
        lines = [record.message, *(f"  {line}" for line in (record.exc_text or "").splitlines())]
        return "\n".join((priority or f"{time} {level:7} ") + printable(line) for line in lines)


def configure(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.format))
    logger = logging.getLogger("rbmwatch")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(settings.level.upper())
    # A crash is the event most worth finding, so it too has a priority and the chosen format.
    sys.excepthook = lambda _kind, error, _trace: logger.error("stopped by an unexpected error", exc_info=error)
