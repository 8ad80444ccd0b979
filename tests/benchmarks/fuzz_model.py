"""Fuzzes the model loader with atheris: `python -m tests.benchmarks.fuzz_model -max_total_time=300`.

An input is given a right checksum, so that it reaches the checks behind that. It must be refused, or score.
"""

import sys
import tempfile
import zlib
from pathlib import Path

import atheris
import numpy as np

from rbmwatch.detect import Model, train, watch
from rbmwatch.detect.model import _MAGIC, _PREFIX, FORMAT_VERSION
from rbmwatch.errors import ModelError

# Only these, since Numba cannot compile instrumented kernels.
atheris.instrument_func(Model.from_bytes.__func__)
atheris.instrument_func(Model._decode.__func__)

TIMES, ROWS = np.arange(200.0), np.random.default_rng(0).normal(size=(200, 2))


def one_input(data):
    length, body = int.from_bytes(data[:2]), data[2:]
    try:
        model = Model.from_bytes(_PREFIX.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body), length) + body)
    except ModelError:
        return
    values = np.resize(ROWS, (40, len(model.sensors)))
    assert not np.isinf(watch(model, TIMES[:40], values, model.sensors).score).any()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for kind in ("rbm", "dbn", "dbm"):
            data = train(TIMES, ROWS, ["a", "b"], kind=kind, hidden_units=2).to_bytes()
            seed = _PREFIX.unpack_from(data)[3].to_bytes(2) + data[_PREFIX.size :]
            one_input(seed)
            Path(corpus, kind).write_bytes(seed)
        atheris.Setup([*sys.argv, f"-artifact_prefix={tempfile.gettempdir()}/", corpus], one_input)
        atheris.Fuzz()
