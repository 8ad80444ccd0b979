"""Finding programs, free ports, and waiting for conditions."""

import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request

import pytest

PATIENCE = 300  # seconds, which a first compilation can need on a busy machine
_HELD = []
_MOST_HELD = 100


def program(name):
    """The path of a program. Without it the test is skipped, which CI counts as a failure."""
    found = shutil.which(name, path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")
    if not found:
        pytest.skip(f"needs the program {name}")
    return found


def free_port():
    """The port stays bound, so that the system gives it to nobody else while its server starts or restarts."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # which lets that server bind it too
    holder.bind(("127.0.0.1", 0))
    _HELD.append(holder)
    if len(_HELD) > _MOST_HELD:
        _HELD.pop(0).close()
    return holder.getsockname()[1]


def until(condition, what="", timeout=PATIENCE):
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.02)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def fetch(url):
    """The status and text of a page, or (None, "") if nothing answers."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=20) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


class Server:
    """A process that logs to a file and is ready once its port is open."""

    def __init__(self, command, port, log, **options):
        self.command, self.port, self.log_file, self.options = [str(word) for word in command], port, log, options
        self.process = None

    def spawn(self):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        return self

    def start(self):
        self.spawn()
        until(lambda: self.process.poll() is not None or listening(self.port), f"{self.command[0]} to listen")
        assert self.process.poll() is None, self.log
        return self

    def stop(self):
        """Ask it to end. Returns its exit status."""
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
