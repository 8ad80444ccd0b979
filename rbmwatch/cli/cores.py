"""One job for each asset, on all cores."""

import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context, parent_process
from typing import TypeVar

from rbmwatch.cli.output import progress
from rbmwatch.errors import UserError

Result = TypeVar("Result")
Progress = Callable[[float], None]


def on_all_cores(title: str, jobs: Mapping[str, Callable[[Progress], Result]]) -> Iterator[tuple[str, Result]]:
    """The results, in order. Each job is called with a function that takes the fraction of it that is done."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with progress(title) as advance, tempfile.TemporaryDirectory(prefix="rbmwatch-") as scratch:
        if (workers := min(cores, len(jobs))) < 2:
            for done, (name, job) in enumerate(jobs.items()):
                yield name, job(lambda fraction: advance((done + fraction) / len(jobs)))  # noqa: B023
            return
        pool = ProcessPoolExecutor(workers, get_context("spawn"), _follow_parent, (scratch,))
        try:
            for done, entry in enumerate(zip(jobs, pool.map(_run, jobs.values()), strict=True), 1):
                advance(done / len(jobs))
                yield entry
        except BrokenExecutor:
            raise UserError("a worker was killed, perhaps for want of memory; take one asset at a time") from None
        finally:
            pool.shutdown(cancel_futures=True)


def _run(job: Callable[[Progress], Result]) -> Result:
    try:
        return job(lambda _: None)
    except UserError as error:  # not every kind of it can be sent back
        raise UserError(str(error)) from None


def _follow_parent(scratch: str) -> None:
    """Ctrl-C ends a worker without a word, and so does the end of the command, which clears up after it."""
    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def wait() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
