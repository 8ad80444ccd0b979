"""The engine on a real store, with clocks that the test turns by hand."""

from rbmwatch.config.load import validated
from rbmwatch.daemon.answers import Answerer
from rbmwatch.events import Samples
from rbmwatch.runtime import Runtime
from rbmwatch.store import Store
from rbmwatch.store.retention import Retention
from tests.harness.daemon import START


class Rig:
    def __init__(self, folder, **settings):
        self.folder, self.settings = folder, validated(settings)
        self.now, self.alerts = float(START), []
        self.restart()

    def restart(self):
        """As after a crash: only what was committed is there."""
        self.store = Store(self.folder, create=True, check=True)
        self.runtime = Runtime(self.settings, self.store, self.now)
        self.runtime.watchers.append(lambda changes: self.alerts.extend(changes.published))
        self.engine, self.answerer = self.runtime.engine, Answerer(self.runtime)
        self.compact_after(20_000)

    def compact_after(self, entries):
        self.retention = Retention(self.store, self.runtime.committer, self.engine, entries=entries)

    def advance(self, seconds):
        self.now += seconds
        self.engine.set_clocks(self.now, self.engine.listened + seconds)

    def wait(self, seconds):
        self.advance(seconds)
        self.engine.tick()
        self.answerer.answer()
        self.runtime.commit()

    def send(self, *readings, asset="a", retained=False, backlog=False, historical=False):
        """One batch. A reading is a dict, with `time` if the device gives one."""
        for reading in readings:
            values = {name: value for name, value in reading.items() if name != "time"}
            samples = Samples(asset, reading.get("time"), tuple(values), tuple(values.values()), historical)
            self.engine.add(samples, self.now, retained)
        self.engine.flush(backlog)
        self.runtime.commit()

    def live(self, readings, batch=10, train=True, asset="a"):
        """Timed readings, arriving when they were taken, with retention and training in between."""
        for start in range(0, len(readings), batch):
            part = readings[start : start + batch]
            self.advance(max(part[-1]["time"] - self.now, 0.0))
            self.send(*part, asset=asset)
            self.wait(0)
            self.tidy_up()
            if train:
                self.train()

    def train(self):
        outcomes = []
        while job := self.engine.next_job():
            outcomes.append(self.runtime.train(job))
        return outcomes

    def tidy_up(self):
        while self.retention.step():
            pass
        self.runtime.commit()

    def command(self, command):
        answer = self.runtime.execute(command)
        self.runtime.commit()
        return answer

    def asset(self, name="a"):
        return self.engine._fleet.assets[name]

    def stream(self, name="a"):
        return self.engine._fleet.stream(self.asset(name))

    def history(self, name="a"):
        return self.store.readings.recent(self.asset(name).record.id)

    def rows(self, name="a"):
        """Stored readings as (seconds since START, values...), with None for missing."""
        history = self.history(name)
        return [
            (round(time - START, 3), *(None if value != value else value for value in values))
            for time, values in zip(history.times.tolist(), history.values.tolist(), strict=True)
        ]

    def opened(self, kind=None):
        return [alert for alert in self.alerts if alert.end is None and kind in (None, alert.kind)]
