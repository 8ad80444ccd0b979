"""The loop: drain the socket, decode, score, commit, acknowledge, publish."""

import logging
import threading
import time
from collections.abc import Callable

from rbmwatch.config.settings import Settings
from rbmwatch.daemon import logs
from rbmwatch.daemon.announcer import Announcer
from rbmwatch.daemon.brokers import Brokers
from rbmwatch.daemon.listener import Listener
from rbmwatch.daemon.systemd import Supervisor
from rbmwatch.daemon.trainer import Trainer
from rbmwatch.daemon.webhook import Webhook
from rbmwatch.errors import UserError
from rbmwatch.events import Alert
from rbmwatch.monitor.monitor import Monitor
from rbmwatch.monitor.steering import Steering
from rbmwatch.monitor.upkeep import Upkeep
from rbmwatch.mqtt import Link
from rbmwatch.mqtt.connect import check_certificates
from rbmwatch.views import DaemonStatus

log = logging.getLogger(__name__)

_TICK = 0.25
_STALLED = 30.0
_BEHIND, _RESPITE = 3.0, 1.5  # seconds of full batches, and the longest break in them that does not count


class Daemon:
    def __init__(self, monitor: Monitor, load: Callable[[], Settings], supervisor: Supervisor) -> None:
        self.monitor, self._load, self._supervisor = monitor, load, supervisor
        self.listener, self.brokers = Listener(monitor), Brokers(monitor)
        self.trainer = Trainer(monitor.store.folder)
        self._announcer, self._webhook = Announcer(monitor), Webhook(monitor.outbox)
        self._steering, self._upkeep = Steering(monitor, self.status), Upkeep(monitor)
        self.stopping = self.reload_wanted = False
        self.working = threading.Lock()  # held while there is work, so that other threads can give way
        self._started, self._reload_problem = time.time(), ""
        self._turned = self._caught_up = time.monotonic()
        self._ticked = self._full_at = 0.0
        monitor.on_alert = _log_alert
        monitor.engine.settle()  # here and not at every opening, since a command may run with other settings

    @property
    def settings(self) -> Settings:
        return self.monitor.fleet.settings

    def run(self) -> None:
        try:
            while not self.stopping:
                with self.working:
                    pause, patience = self._turn()
                if pause > 0:
                    time.sleep(pause)
                Link.wait(self.brokers.links, patience)
            self._supervisor.tell("STOPPING=1")
            self.monitor.checkpoint()
            self._announcer.pump(self.brokers.sink)
            self.brokers.close()
            self.monitor.commit()
        finally:
            self.trainer.stop()

    def status(self) -> DaemonStatus:
        monitor, source, sink = self.monitor, self.brokers.source, self.brokers.sink
        return DaemonStatus(
            instance=self.settings.mqtt.instance,
            started=self._started,
            healthy=time.monotonic() - self._turned < _STALLED,
            ready=source.tried,
            broker=source.status(),
            alert_broker=None if sink is source else sink.status(),
            topics=self.settings.mqtt.topics,
            received=self.listener.received,
            scored=monitor.engine.scored,
            rejected=dict(self.listener.tally.rejected),
            trainings=dict(monitor.engine.lifecycle.outcomes),
            outbox={route: len(waiting) for route, waiting in monitor.outbox.routes.items()},
            undelivered=monitor.outbox.dropped,
            store_problem=monitor.problem,
            unstored=monitor.unstored,
            reload_problem=self._reload_problem or None,
            behind=self._turned - self._caught_up > _BEHIND,
            broker_dropped=self.brokers.drops.total,
            troubles={cause: alert.summary for cause, alert in self.brokers.troubles.open.copy().items()},
        )

    def _turn(self) -> tuple[float, float]:
        """One batch. Returns how long to let the next gather, and then how long to wait for it."""
        monitor, engine, source, sink = self.monitor, self.monitor.engine, self.brokers.source, self.brokers.sink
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
        monitor.commit()
        source.acknowledge(messages)
        if sink is not source:
            sink.receive()
        self._announcer.pump(sink)
        for link in self.brokers.links:
            link.flush()
        self._webhook.pump(self.settings.alerts.webhook)
        ticked = began - self._ticked >= _TICK
        if ticked:
            self._ticked = began
            self._tick()
        if (ticked or self.trainer.job) and self._train():
            return 0.0, 0.0
        # Upkeep gets as long as the batch took, so that it keeps pace under any load.
        until = 2 * time.monotonic() - began
        while (tidying := self._upkeep.step()) and time.monotonic() < until:
            pass
        if tidying or ticked:
            return 0.0, 0.0
        pause = self.listener.pause(source, messages) - (time.monotonic() - began)
        return pause, 0.01 if self.trainer.job or self._webhook.busy else _TICK

    def _tick(self) -> None:
        if self.reload_wanted:
            self.reload_wanted = False
            self._reload()
        self.monitor.engine.tick()
        self.brokers.tick()
        self.monitor.commit()
        self._steering.tick()
        source = self.brokers.source
        self._supervisor.alive(f"{len(self.monitor.fleet.assets)} assets; {source.settings.address}: {source.detail}")

    def _train(self) -> bool:
        if done := self.trainer.poll():
            self.monitor.finish(*done)
            self.monitor.commit()
        if not (self.trainer.job or self.monitor.problem) and (job := self.monitor.engine.lifecycle.next_job()):
            self.trainer.submit(job)
        return bool(done)

    def _reload(self) -> None:
        self._supervisor.reloading()
        try:
            settings = self._load()
            if (settings.http, settings.state.dir) != (self.settings.http, self.settings.state.dir):
                raise UserError("[http] and state.dir change only at a restart")
            check_certificates(settings.mqtt, settings.alerts.mqtt)
        except UserError as error:
            self._reload_problem = str(error)
            log.error("the configuration was not reloaded, and nothing has changed: %s", error)
        else:
            self._reload_problem = ""
            logs.configure(settings.log)
            self.brokers.reconfigure(settings)
            self.monitor.reconfigure(settings)
            self.listener.configure(settings)
            self._announcer.restart()
            log.info("the configuration was reloaded")
        self._supervisor.tell("READY=1")


def _log_alert(alert: Alert) -> None:
    level = logging.WARNING if alert.end is None and alert.severity == "warning" else logging.INFO
    log.log(level, "%s: %s %s %s: %s", alert.asset, alert.kind, alert.id, alert.status, alert.summary)
