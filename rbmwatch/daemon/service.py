"""Starting and stopping: everything that the loop needs, torn down in reverse order."""

import gc
import logging
import signal
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from rbmwatch.config.load import state_folder
from rbmwatch.config.settings import Settings
from rbmwatch.daemon import logs
from rbmwatch.daemon.starting import Starting
from rbmwatch.daemon.systemd import Supervisor
from rbmwatch.errors import UserError
from rbmwatch.events import Liveness, Samples
from rbmwatch.store import Store, damaged, ownership
from rbmwatch.web.server import serving

if TYPE_CHECKING:
    from rbmwatch.daemon.daemon import Daemon

log = logging.getLogger(__name__)


@contextmanager
def started(load: Callable[[], Settings]) -> Iterator[tuple["Daemon", str]]:
    """A daemon that is ready to `run`, and the address of its status page."""
    settings = load()
    folder = state_folder(settings)
    supervisor = Supervisor()
    logs.configure(settings.log)
    daemon: Daemon | None = None

    def on_signal(number: int, _frame: object) -> None:
        if daemon and number == signal.SIGHUP:
            daemon.reload_wanted = True
        elif daemon:
            daemon.stopping = True
        elif number != signal.SIGHUP:
            raise SystemExit(0)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, on_signal)
    with ExitStack() as stack:
        if not stack.enter_context(ownership(folder, wait=0.3)):
            raise UserError(f"another rbmwatch is using {folder}; stop it, or give this one its own --state-dir")
        view: Any = Starting(settings)
        url = stack.enter_context(serving(settings.http, view))
        store = stack.enter_context(Store(folder, create=True, check=True))
        try:
            daemon, view.live = _build(settings, store, load, supervisor)
            gc.freeze()  # a full collection over Numba's objects would stall the loop
            daemon.runtime.committer.put("page", settings.http.public_url or url)  # for `rbmwatch link`
            topics = ", ".join(settings.mqtt.topics)
            log.info(
                "watching %s; state in %s; status page at %s; `rbmwatch link` gives its buttons", topics, folder, url
            )
            supervisor.tell("READY=1")
            yield daemon, url
        except sqlite3.DatabaseError as error:
            raise damaged(folder, error) from None


def _build(
    settings: Settings, store: Store, load: Callable[[], Settings], supervisor: Supervisor
) -> tuple["Daemon", object]:
    """The daemon, and the web server's view of it. Numba is imported only here, when probes are already answered."""
    from rbmwatch.daemon.daemon import Daemon
    from rbmwatch.daemon.source import LiveView
    from rbmwatch.runtime import Runtime

    _rehearse(store)
    daemon = Daemon(Runtime(settings, store, time.time()), load, supervisor)
    return daemon, LiveView(daemon)


def _rehearse(store: Store) -> None:
    """Compile or load the kernels now, rather than while the broker waits."""
    from rbmwatch.engine import Engine

    engine = Engine(Settings(), store)
    engine.add(Samples("asset", None, ("a", "b"), (0.0, 0.0)), time.time())
    engine.liveness(Liveness("asset", True))
    engine.tick()
