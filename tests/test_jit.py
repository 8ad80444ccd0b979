import os
import subprocess
import sys

import pytest

CODE = "from rbmwatch.rbm.units import HALF, sigmoid; assert 0.62 < sigmoid(HALF) < 0.63"


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_cache_that_a_power_cut_has_emptied_is_made_again(tmp_path, pattern):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", CODE], env=environment, check=True)
    for path in tmp_path.rglob(pattern):
        path.write_bytes(b"")
    subprocess.run([sys.executable, "-c", CODE], env=environment, check=True)
    assert {bool(path.stat().st_size) for path in tmp_path.rglob(pattern)} == {True}
