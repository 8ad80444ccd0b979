"""The loop: drain the socket, decode, score, commit, acknowledge, publish."""

import logging
import threading
import time
from collections.abc import Callable

from rbmwatch.changes import Changes
from rbmwatch.config.settings import Settings
from rbmwatch.daemon import logs
from rbmwatch.daemon.answers import Answerer
from rbmwatch.daemon.brokers import Brokers
from rbmwatch.daemon.listener import Listener
from rbmwatch.daemon.systemd import Supervisor
from rbmwatch.daemon.trainer import Trainer
from rbmwatch.daemon.troubles import log_alert
from rbmwatch.errors import UserError
from rbmwatch.mqtt import Link
from rbmwatch.mqtt.connect import check_certificates
from rbmwatch.notify.channels import open_channels
from rbmwatch.notify.dispatcher import Dispatcher
from rbmwatch.notify.rounds import Rounds
from rbmwatch.runtime import Runtime
from rbmwatch.store.retention import Retention
from rbmwatch.views import DaemonStatus

log = logging.getLogger(__name__)

_TICK = 0.25
_STALLED = 30.0
_BEHIND, _RESPITE = 3.0, 1.5  # seconds of full batches, and the longest break in them that does not count


class Daemon:
    """Owns the loop and its timers. Each part that it turns owns its own state."""

    def __init__(self, runtime: Runtime, load: Callable[[], Settings], supervisor: Supervisor) -> None:
        engine, store, committer = runtime.engine, runtime.store, runtime.committer
        self.runtime = runtime
        self._load = load
        self._supervisor = supervisor
        self._dispatcher = Dispatcher(engine, store, committer, runtime.outbox, lambda: self.brokers.sink)
        self._dispatcher.configure(open_channels(runtime.settings, store.folder))
        self._rounds = Rounds(engine, store, committer, self._dispatcher)
        self._rounds.configure()
        runtime.watchers += [self._dispatcher.take, _log_alerts]
        self.listener = Listener(runtime)
        self.brokers = Brokers(runtime)
        self.trainer = Trainer(store.folder)
        self._answerer = Answerer(runtime, self.status)
        self._retention = Retention(store, committer, engine)
        self.stopping = self.reload_wanted = False
        self.working = threading.Lock()  # held while there is work, so that other threads can give way
        self._started = time.time()
        self._reload_problem: str | None = None
        self._turned = self._caught_up = time.monotonic()
        self._ticked = self._full_at = 0.0
        runtime.reconfigure(runtime.settings)  # not at every opening, since a command may run with other settings

    @property
    def settings(self) -> Settings:
        return self.runtime.settings

    def run(self) -> None:
        try:
            while not self.stopping:
                with self.working:
                    pause, patience = self._turn()
                if pause > 0:
                    time.sleep(pause)
                Link.wait(self.brokers.links, patience)
            self._supervisor.tell("STOPPING=1")
            self.runtime.commit(checkpoint=True)
            self._dispatcher.publish()
            self.brokers.close()
            self.runtime.commit()
        finally:
            self.trainer.stop()

    def status(self) -> DaemonStatus:
        runtime, source, sink = self.runtime, self.brokers.source, self.brokers.sink
        return DaemonStatus(
            instance=self.settings.mqtt.instance,
            started=self._started,
            healthy=time.monotonic() - self._turned < _STALLED,
            ready=source.tried,
            broker=source.status(),
            alert_broker=None if sink is source else sink.status(),
            topics=self.settings.mqtt.topics,
            received=self.listener.received,
            scored=runtime.engine.overview.scored,
            rejected=dict(self.listener.tally.rejected),
            trainings=runtime.engine.trainings,
            outbox=self._dispatcher.waiting(),
            undelivered=self._dispatcher.dropped,
            store_problem=runtime.committer.problem,
            unstored=runtime.committer.unstored,
            reload_problem=self._reload_problem,
            behind=self._turned - self._caught_up > _BEHIND,
            thinned_at=self._retention.thinned.time,
            thinned_bytes=self._retention.thinned.freed,
            broker_dropped=self.brokers.drops.total,
            troubles={cause: alert.summary for cause, alert in self.brokers.troubles.open.copy().items()},
        )

    def _turn(self) -> tuple[float, float]:
        """One batch. Returns how long to let the next gather, and then how long to wait for it."""
        runtime, engine, source, sink = self.runtime, self.runtime.engine, self.brokers.source, self.brokers.sink
        began = time.monotonic()
        elapsed, self._turned = began - self._turned, began
        messages = source.receive()
        if source.behind:
            self._full_at = began
        elif began - self._full_at > _RESPITE:
            self._caught_up = began
        # Only time in which a reading could have been heard counts towards an asset's silence.
        engine.set_clocks(time.time(), engine.listened + (min(elapsed, 1.0) if source.hearing else 0.0))
        self.listener.take(source, messages, elapsed)
        runtime.commit()
        source.acknowledge(messages)
        if sink is not source:
            sink.receive()
        self._dispatcher.publish()
        for link in self.brokers.links:
            link.flush()
        self._dispatcher.send()
        ticked = began - self._ticked >= _TICK
        if ticked:
            self._ticked = began
            self._tick()
        if (ticked or self.trainer.job) and self._train():
            return 0.0, 0.0
        # Retention gets as long as the batch took, so that it keeps pace under any load.
        until = 2 * time.monotonic() - began
        while (tidying := self._retention.step()) and time.monotonic() < until:
            pass
        if tidying or ticked:
            return 0.0, 0.0
        pause = self.listener.pause(source, messages) - (time.monotonic() - began)
        return pause, 0.01 if self.trainer.job or self._dispatcher.busy else _TICK

    def _tick(self) -> None:
        if self.reload_wanted:
            self.reload_wanted = False
            self._reload()
        self.runtime.engine.tick()
        self.brokers.tick()
        self._rounds.tick(self.brokers.troubles.open.values())
        self.runtime.commit()
        self._answerer.answer()
        source = self.brokers.source
        self._supervisor.alive(
            f"{len(self.runtime.engine.overview)} assets; {source.settings.address}: {source.detail}"
        )

    def _train(self) -> bool:
        if done := self.trainer.poll():
            self.runtime.engine.finish(*done)
            self.runtime.commit()
        if not (self.trainer.job or self.runtime.committer.problem) and (job := self.runtime.engine.next_job()):
            self.trainer.submit(job)
        return bool(done)

    def _reload(self) -> None:
        self._supervisor.reloading()
        try:
            settings = self._load()
            if (settings.http, settings.state.dir) != (self.settings.http, self.settings.state.dir):
                raise UserError("[http] and state.dir change only at a restart")
            check_certificates(settings.mqtt, settings.alerts.mqtt)
            channels = open_channels(settings, self.runtime.store.folder)
        except UserError as error:
            self._reload_problem = str(error)
            log.error("the configuration was not reloaded, and nothing has changed: %s", error)
        else:
            self._reload_problem = None
            logs.configure(settings.log)
            self.brokers.reconfigure(settings)
            self.runtime.reconfigure(settings)
            self.listener.configure(settings)
            self._dispatcher.configure(channels)
            self._rounds.configure()
            log.info("the configuration was reloaded")
        self._supervisor.tell("READY=1")


def _log_alerts(changes: Changes) -> None:
    for alert in changes.published:
        log_alert(alert)
