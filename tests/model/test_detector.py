"""The Python interface, the model file, and sampling."""

import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rbmwatch import Detector
from rbmwatch.demo.pump import Pump
from rbmwatch.detect import Model, sample, watch
from rbmwatch.errors import ModelError
from tests.model.plants import NAMES, START, clock, openings, pump


def frame(rows):
    return pd.DataFrame(rows, pd.to_datetime(clock(len(rows)), unit="s", utc=True).tz_convert("Asia/Tokyo"), NAMES)


def sealed(header, arrays, version=2):
    text = json.dumps(header).encode()
    return struct.pack("<8sIII", b"rbmwatch", version, zlib.crc32(text + arrays), len(text)) + text + arrays


def opened(model):
    data = model.to_bytes()
    end = 20 + struct.unpack_from("<I", data, 16)[0]
    return json.loads(data[20:end]), data[end:]


def test_frames_are_matched_by_name_and_survive_saving(tmp_path):
    detector, rows = Detector().fit(frame(pump(1000))), pump(300, 1)
    rows[100:, 2] += 0.6
    detector.save(tmp_path / "pump.model")
    result = Detector.load(tmp_path / "pump.model").detect(frame(rows)[NAMES[::-1]].assign(other=1).convert_dtypes())
    assert detector.model.first == START and result.alert[110:].all()
    assert np.nanargmax(result.contributions[150]) == 2 and np.isnan(result.expected[:, 5]).all()
    np.testing.assert_array_equal(result.score, detector.detect(frame(rows)).score)
    assert detector.detect(rows).alert[110:].all() and detector.detect(rows[:0]).score.shape == (0,)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Detector().detect(pump(9)), "no model yet"),
        (lambda: Detector().fit(pump(49)), "too few"),
        (lambda: Detector().fit(frame(pump(99)).assign(state="on")), "must be numbers"),
        (lambda: Detector().fit(frame(pump(99))[["flow", "flow"]]), "two sensors are named 'flow'"),
        (lambda: Detector().fit(np.zeros((99, 2001))), "1 to 2000 sensors"),
        (lambda: Detector(kind="gan").fit(pump(99)), "no model kind"),
        (lambda: Detector(kind="dbm", hidden_units=0).fit(pump(99)), "hidden_units"),
        (lambda: Detector().fit(pump(99)).detect(pump(9)[:, :3]), "5 columns"),
        (lambda: Detector().fit(pump(99)).detect(frame(pump(9))), "none of the model's sensors"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ModelError, match=message):
        action()


def test_the_model_needs_neither_pandas_nor_scipy():
    code = "import sys; sys.modules.update(pandas=None, scipy=None); import numpy, rbmwatch; x = numpy.eye(60)[:, :3]"
    subprocess.run([sys.executable, "-c", code + "; rbmwatch.Detector().fit(x).detect(x)"], check=True)


def test_a_version_1_file_still_works():
    """Made by train(clock(1000), pump(1000), NAMES, kind="dbn", hidden_units=8), the kind that has every part."""
    model, rows = Model.from_bytes((Path(__file__).parent / "version1.model").read_bytes()), pump(600, 1)
    rows[300:, 1] -= 4
    result = watch(model, clock(600), rows, NAMES)
    assert model.sensors == tuple(NAMES) and model.kind == "dbn" and model.rows == 1000
    assert openings(result.alert)[0] in range(300, 310) and result.contributions[400].argmax() == 1


def test_foreign_newer_and_oversized_files_are_refused(model):
    for data, message in [
        (b"time,flow\n" * 9, "not an rbmwatch model"),
        (sealed(*opened(model), version=3), "newer"),
        (model.to_bytes() + bytes(64 * 2**20), "too large"),
    ]:
        with pytest.raises(ModelError, match=message):
            Model.from_bytes(data)


def test_any_cut_or_flipped_byte_is_refused(model):
    data = model.to_bytes()
    for place in [*range(30), *range(30, len(data), 37)]:
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]):
            with pytest.raises(ModelError):
                Model.from_bytes(damaged)


def test_a_file_whose_checksum_is_right_must_still_make_sense(models):
    header, arrays = opened(models["dbm"])
    assert Model.from_bytes(sealed(header, arrays)).to_bytes() == models["dbm"].to_bytes()
    changes = [{"hidden_units": 65}, {"top_units": -1}, {"examples": 0}, {"kind": "dbn"}, {"kind": "x"}, {"rows": 0}]
    files = [sealed(header | change, arrays) for change in [*changes, {"sensors": []}, {"sensors": ["a"] * 5}]]
    files += [sealed(header, bytes(len(arrays))), sealed(header, struct.pack("<d", np.nan) + arrays[8:])]
    for data in files:
        with pytest.raises(ModelError, match="damaged"):
            Model.from_bytes(data)


@pytest.mark.parametrize("kind", ["rbm", "dbn", "dbm"])
def test_samples_show_the_demo_pump_at_a_given_speed(kind):
    source = Pump()
    history = pd.DataFrame([source.read() for _ in range(3000)])
    detector = Detector(kind=kind).fit(history)
    for speed in (900, 1200, 1450):
        real = history[abs(history.speed - speed) < 5].to_numpy()[:, 1:]
        drawn = detector.sample(1000, {"speed": speed})
        assert (drawn[:, 0] == speed).all()
        assert (abs(np.median(drawn[:, 1:], axis=0) - real.mean(axis=0)) < 0.15 * history.std().to_numpy()[1:]).all()
        ratio = drawn[:, 1:].std(axis=0) / real.std(axis=0)
        assert ((ratio > 0.5) & (ratio < [1.3, 4, 7, 1.3, 1.3])).all()  # pressure and current follow curves


def test_sampling_is_seeded_and_refuses_what_the_model_has_not_seen(model):
    np.testing.assert_array_equal(sample(model, 5000, {}, 1), sample(model, 5000, {}, 1))
    everything = dict(zip(NAMES, pump(1)[0], strict=True))
    np.testing.assert_array_equal(sample(model, 1, everything), pump(1))
    for count, given in [(0, {}), (10**7, {}), (1, {"rpm": 1}), (1, {"speed": 3000}), (1, {"speed": np.nan})]:
        with pytest.raises(ModelError):
            sample(model, count, given)
