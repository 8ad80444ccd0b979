"""What the web server sees before there is a daemon."""

import time
from typing import Any

from rbmwatch.config.settings import Settings
from rbmwatch.errors import UserError
from rbmwatch.views import DaemonStatus, LinkStatus


class Starting:
    """Answers the probes, and refuses all else until `live` is set: an empty fleet would pass for a calm one."""

    def __init__(self, settings: Settings) -> None:
        self.live: Any = None
        self._status = DaemonStatus(
            instance=settings.mqtt.instance,
            started=time.time(),
            healthy=True,
            ready=False,
            broker=LinkStatus(settings.mqtt.address, False, None, "starting"),
            alert_broker=None,
            topics=settings.mqtt.topics,
        )

    def daemon(self) -> DaemonStatus:
        return self.live.daemon() if self.live else self._status

    def __getattr__(self, name: str) -> Any:
        if self.live is None:
            raise UserError("rbmwatch is starting; a first start compiles, which can take minutes, so try again")
        return getattr(self.live, name)
