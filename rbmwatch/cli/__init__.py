"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import logging
import os
import sys

from rbmwatch.errors import UserError
from rbmwatch.text import printable


def main() -> None:
    # The matrices here are small: BLAS threads would only spin, and take the core that scores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("rbmwatch").addHandler(logging.NullHandler())  # only the daemon logs
    from rbmwatch.cli import broker, copying, history, marking, notify, operating, review  # noqa: F401  (importing them adds their commands)
    from rbmwatch.cli.options import app

    try:
        app(prog_name="rbmwatch")
    except UserError as error:
        for line in str(error).splitlines():
            print(f"rbmwatch: {printable(line)}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        sys.exit(f"rbmwatch: {error.filename or 'error'}: {error.strerror or error}")
