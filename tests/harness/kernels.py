"""Fills Numba's cache. Without this, each worker of the tests and its daemons compile the same kernels side by side."""

import tempfile
from pathlib import Path

from tests.harness.daemon import Recording
from tests.harness.faults import dry
from tests.harness.rig import Rig

if __name__ == "__main__":
    recording = Recording()
    with tempfile.TemporaryDirectory() as folder:
        Rig(Path(folder)).live(recording.take(510) + dry(recording.take(40)) + recording.take(100))
