"""The dispatcher on a real engine and store, without a broker."""

from types import SimpleNamespace

from rbmwatch.config.load import validated
from rbmwatch.events import Alert, Blame
from rbmwatch.notify.channels import open_channels
from rbmwatch.notify.dispatcher import Dispatcher
from rbmwatch.notify.rounds import Rounds
from tests.harness.daemon import START
from tests.harness.processes import until
from tests.harness.rig import Rig

ALERT = Alert(
    "a1",
    "plant/pump1",
    "anomaly",
    "warning",
    START,
    "flow is 24.1 m³/h, expected 31.8",
    sensors=(Blame("flow", 24.1, 31.8, 1.0),),
)
SECRET = "s3cret"


class Office(Rig):
    troubles = ()

    def restart(self):
        super().restart()
        runtime, link = self.runtime, SimpleNamespace(connected=False)
        self.dispatcher = Dispatcher(self.engine, self.store, runtime.committer, runtime.outbox, lambda: link)
        self.rounds = Rounds(self.engine, self.store, runtime.committer, self.dispatcher)
        runtime.watchers.append(self.dispatcher.take)
        self._configure()

    def reload(self, **settings):
        self.settings = validated(settings)
        self.runtime.reconfigure(self.settings)
        self._configure()

    def post(self, *alerts):
        for alert in alerts:
            self.runtime.outbox.post(alert)
        self.runtime.commit()

    def turn(self):
        self.rounds.tick(self.troubles)
        self.runtime.commit()
        self.dispatcher.send()

    def until(self, condition):
        until(lambda: self.turn() or condition(), "the dispatcher", 30)

    def drain(self):
        self.until(lambda: not any(count for name, count in self.dispatcher.waiting().items() if name != "mqtt"))

    def _configure(self):
        self.dispatcher.configure(open_channels(self.settings, self.folder))
        self.rounds.configure()
        self.runtime.commit()
