"""The notify protocol, as sd_notify(3) describes it."""

import os
import socket
import time
from contextlib import suppress

from rbmwatch.text import printable


class Supervisor:
    """Owns what systemd was last told. Without systemd it does nothing."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._period = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6 / 3 if ours else 0.0
        self._fed = 0.0
        self._status = ""

    def tell(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.settimeout(1.0)  # at boot the queue may be full for a moment, and READY=1 is said once
                channel.sendto(message.encode(), self._address)

    def reloading(self) -> None:
        self.tell(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def alive(self, status: str) -> None:
        """Called from the scoring loop, so that the watchdog bites when that stalls."""
        if status != self._status:
            self._status = status
            self.tell("STATUS=" + printable(status))
        if self._period and time.monotonic() - self._fed > self._period:
            self._fed = time.monotonic()
            self.tell("WATCHDOG=1")
