"""The daemon's end of the training process. No call here waits for a training."""

import os
import subprocess
import sys
import time
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from rbmwatch.clock import spoken
from rbmwatch.learn.jobs import Job, Outcome

_IDLE = 30.0  # then the process ends, and gives its memory back


class _Worker(NamedTuple):
    process: subprocess.Popen[bytes]
    connection: Connection


class Trainer:
    """Owns the process, and the one job that it works on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._worker: _Worker | None = None
        self._since = 0.0  # when the job began, or the last one ended
        self.job: Job | None = None

    def submit(self, job: Job) -> None:
        self.job = job
        self._since = time.monotonic()
        try:
            if self._worker is None or self._worker.process.poll() is not None:
                self.stop()
                self._worker = self._spawn()
            self._worker.connection.send(job)
        except OSError:
            self.stop()  # `poll` reports the failure

    def poll(self) -> tuple[Job, Outcome] | None:
        job = self.job
        waited = time.monotonic() - self._since
        if job is None:
            if waited > _IDLE:
                self.stop()
            return None
        if (outcome := self._outcome(job, waited)) is None:
            return None
        self.job = None
        self._since = time.monotonic()
        return job, outcome

    def stop(self) -> None:
        if self._worker:
            self._worker.process.kill()
            self._worker.process.wait()
            self._worker.connection.close()
            self._worker = None

    def _outcome(self, job: Job, waited: float) -> Outcome | None:
        if self._worker is None:
            return self._fail("the training process could not be started")
        try:
            if self._worker.connection.poll():
                outcome: Outcome = self._worker.connection.recv()
                return outcome
        except (EOFError, OSError):
            return self._fail("the training process died; it may have run out of memory")
        if waited < job.training.timeout:
            return None
        return self._fail(f"training was stopped after {spoken(waited)} (training.timeout)")

    def _fail(self, detail: str) -> Outcome:
        self.stop()
        return Outcome("failed", detail)

    def _spawn(self) -> _Worker:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rbmwatch.daemon.worker", str(theirs.fileno()), self._folder],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for the daemon
            )
        return _Worker(process, ours)
