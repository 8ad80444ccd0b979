"""The training process: jobs in, outcomes out, until the daemon hangs up."""

import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path


def main() -> None:
    os.nice(15)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with suppress(OSError):  # when memory runs out, the kernel should take this process and not the daemon
        Path("/proc/self/oom_score_adj").write_text("1000")
    # After `nice`, since loading these is itself heavy.
    from rbmwatch.learn.jobs import Outcome
    from rbmwatch.learn.material import run_job
    from rbmwatch.store import Store

    daemon = Connection(int(sys.argv[1]))
    folder = Path(sys.argv[2])
    with suppress(EOFError, ConnectionError):
        while True:
            job = daemon.recv()
            try:
                with Store(folder) as store:
                    outcome = run_job(store, job)
            except Exception as error:
                outcome = Outcome("failed", f"training failed: {error!r}")
            daemon.send(outcome)


if __name__ == "__main__":
    main()
