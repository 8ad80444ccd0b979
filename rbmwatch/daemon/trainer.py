"""The daemon's end of the training process. No call here waits for a training."""

import os
import subprocess
import sys
import time
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from rbmwatch.clock import spoken
from rbmwatch.learn.jobs import Job, Outcome

_IDLE = 30.0  # then the process ends, and gives its memory back


class Trainer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._worker: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._since = 0.0
        self.job: Job | None = None

    def submit(self, job: Job) -> None:
        self.job, self._since = job, time.monotonic()
        try:
            if self._worker is None or self._worker[0].poll() is not None:
                self.stop()
                self._worker = self._spawn()
            self._worker[1].send(job)
        except OSError:
            self.stop()  # `poll` reports the failure

    def poll(self) -> tuple[Job, Outcome] | None:
        job, waited = self.job, time.monotonic() - self._since
        if job is None:
            if waited > _IDLE:
                self.stop()
            return None
        outcome = Outcome("failed", "the training process could not be started")
        if self._worker:
            try:
                if self._worker[1].poll():
                    outcome = self._worker[1].recv()
                elif waited < job.training.timeout:
                    return None
                else:
                    outcome = Outcome("failed", f"training was stopped after {spoken(waited)} (training.timeout)")
                    self.stop()
            except (EOFError, OSError):
                outcome = Outcome("failed", "the training process died; it may have run out of memory")
                self.stop()
        self.job, self._since = None, time.monotonic()
        return job, outcome

    def stop(self) -> None:
        if self._worker:
            process, connection = self._worker
            process.kill()
            process.wait()
            connection.close()
            self._worker = None

    def _spawn(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rbmwatch.daemon.worker", str(theirs.fileno()), self._folder],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for the daemon
            )
        return process, ours
