"""The engine joined to a store, as the daemon, the command line and the backtest all run it."""

from collections.abc import Callable

from rbmwatch.changes import Changes
from rbmwatch.commands import Answer, Command, Status
from rbmwatch.config.settings import Settings
from rbmwatch.engine import Engine
from rbmwatch.errors import ModelError, UserError
from rbmwatch.learn.jobs import Job, Outcome
from rbmwatch.learn.material import run_job
from rbmwatch.notify.outbox import Outbox
from rbmwatch.store import Store
from rbmwatch.store.commits import Committer
from rbmwatch.views import DaemonStatus, SiteStatus


class Runtime:
    """Owns no state. It hands the engine's changes to the outbox and to `watchers`, and has them committed."""

    def __init__(self, settings: Settings, store: Store, now: float) -> None:
        self.store = store
        self.committer = Committer(store, settings.state.keep_models)
        self.outbox = Outbox(store.outbox(), self.committer)
        self.engine = Engine(settings, store)
        self.engine.restore(now)
        self.watchers: list[Callable[[Changes], None]] = []  # what they ask to be stored joins the same transaction

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    def commit(self, checkpoint: bool = False) -> Changes:
        changes = self.engine.changes(checkpoint)
        for record in changes.forgotten:
            self.committer.mark_departed(record.name, True)
        for alert in changes.published:
            self.outbox.post(alert)
        for watcher in self.watchers:
            watcher(changes)
        self.committer.commit(changes)
        return changes

    def reconfigure(self, settings: Settings) -> None:
        self.committer.keep_models = settings.state.keep_models
        self.engine.reconfigure(settings)

    def execute(self, command: Command, daemon: DaemonStatus | None = None) -> Answer:
        """`daemon` is what a status tells of it, if one is running."""
        if isinstance(command, Status):
            return Answer(status=SiteStatus(daemon, list(self.engine.overview.statuses(self.engine.now))))
        try:
            return Answer(self.engine.execute(command))
        except (UserError, ModelError) as error:
            return Answer(str(error), failed=True)

    def train(self, job: Job) -> Outcome:
        """Here and now. The daemon leaves this to its worker."""
        self.commit()
        outcome = run_job(self.store, job)
        self.engine.finish(job, outcome)
        self.commit()
        return outcome
