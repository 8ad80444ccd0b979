"""The client id under which the broker keeps this store's session, which a copy of the store must not use."""

import logging

from rbmwatch.mqtt.connect import new_client_id
from rbmwatch.runtime import Runtime
from rbmwatch.store.backup import CLIENT_ID, HOME, home_of

log = logging.getLogger(__name__)


class Identity:
    """Owns the random id, which applies unless `mqtt.client_id` is set."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        store = runtime.store
        self.client_id: str = store.get(CLIENT_ID, "")
        home = home_of(store.folder)
        if not self.client_id:
            self.renew()
        elif store.get(HOME, home) != home:
            original = self.client_id
            self.renew()
            if not runtime.settings.mqtt.client_id:
                log.warning(
                    "%s is a backup or a copy, so it starts a session of its own at the broker; if it replaces the "
                    'original, set mqtt.client_id = "%s" and reload, to get the messages that waited for that',
                    store.folder,
                    original,
                )
        runtime.committer.put(HOME, home)

    def renew(self) -> None:
        self.client_id = new_client_id()
        self._runtime.committer.put(CLIENT_ID, self.client_id)
