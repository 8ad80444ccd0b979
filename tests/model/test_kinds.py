"""The habits of real sensors: what each is taken for, and values that are not measurements."""

import numpy as np
import pytest

from rbmwatch import Detector
from rbmwatch.alerts.sentences import Subject, describe
from rbmwatch.detect import Label, Period, train, watch
from rbmwatch.errors import ModelError
from rbmwatch.terms import Chart, SensorKind
from tests.model.plants import NAMES, clock, openings, pump

ROWS = 4000


def column(name, rng):
    row, rises = np.arange(ROWS), rng.uniform(1, 2, ROWS)
    return {
        "meter": rises.cumsum(),
        "rain": 0.2 * np.cumsum((row % 900 < 40) * rng.poisson(1, ROWS)),
        "wrapping": (40 * rises).cumsum() // 1 % 65536,
        "daily": rises.cumsum() - rises.cumsum()[row // 288 * 288],
        "slipping": rises.cumsum() - 3 * (rng.random(ROWS) < 0.02),
        "vane": (rng.normal(0, 8, ROWS).cumsum() / 3 + rng.normal(0, 10, ROWS)) % 360,
        "relay": 1.0 * (row % 37 < 12),
        "heater of 350 W": (row % 37 < 12) * rng.normal(350, 2, ROWS),
        "mode": np.repeat(rng.choice([10.0, 20.0, 40.0], ROWS // 100), 100),
        "tank": np.abs(row % 400 - 300.0) + rng.normal(0, 0.01, ROWS),
        "mains": rng.normal(230, 0.7, ROWS).round(),
    }[name]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("total", ["meter", "rain", "wrapping", "daily", "slipping"]),
        ("direction", ["vane"]),
        ("switch", ["relay", "heater of 350 W"]),
        ("state", ["mode"]),
        ("level", ["tank", "mains"]),
    ],
)
def test_kinds_are_told_from_values_alone(kind, names, seed):
    rng = np.random.default_rng(seed)
    rows = np.column_stack([column(name, rng) for name in names])
    model = train(clock(ROWS, 300), rows, list("abcde")[: len(names)], hidden_units=0)
    assert [found.word for found in model.kinds.values()] == [kind] * len(names)


def test_a_given_kind_overrides_the_values():
    rows = np.column_stack([column(name, np.random.default_rng(0)) for name in ("meter", "relay", "mains")])
    detector = Detector(kinds={"0": "level", "1": "level", "2": "state"}).fit(rows)
    assert [kind.word for kind in detector.model.kinds.values()] == ["level", "level", "state"]
    with pytest.raises(ModelError, match="no kind of sensor 'dial'"):
        Detector(kinds={"0": "dial"}).fit(rows)


@pytest.mark.parametrize("accepted", [False, True])
@pytest.mark.parametrize("wild", [65535, -3276.8, 4294967.295, 9999, -1e30])
def test_no_handful_of_wild_values_blunts_a_model(wild, accepted):
    rows, times, starts = pump(6000), clock(6000), (300, 2900, 5100)
    for start in starts:
        rows[start : start + 5, 1] = wild
    periods = [Period(times[start], times[start + 20], Label.NORMAL) for start in starts if accepted]
    later = pump(600, 1)
    later[200:400, 1] -= 4
    alert = watch(train(times, rows, NAMES, periods=periods), clock(600), later, NAMES).alert
    assert alert[230:400].all() and not alert[:200].any()


@pytest.mark.parametrize("code", [32767, -32768, 65535, 6553.5, -(2**31), 2**32 - 1, 3.4028235e38])
def test_an_error_code_is_a_missing_value_until_it_stays(model, code):
    rows = pump(600, 1)
    rows[100:108, 1] = rows[300:, 1] = code
    result = watch(model, clock(600), rows, NAMES)
    assert np.isnan(result.observed[100:108, 1]).all()
    assert [310 < row < 400 for row in openings(result.alert)] == [True] and result.alert[-1]


def test_no_sentence_says_that_a_value_is_what_was_expected():
    rng = np.random.default_rng(0)
    for _ in range(500):
        kind = SensorKind(rng.integers(5))
        observed = rng.choice([0, 1, 360, 1e-9, 0.96, 231.00001])
        expected = observed + rng.choice([0, 1e-12, -0.04, 360])
        words = describe(Subject("x", "", kind, (0, 1) * (kind >= 3)), Chart.SHIFT, observed, observed, expected)
        now, _, before = words.partition(", expected ")
        assert not before or before.split()[-1] not in now.split(), words


@pytest.mark.parametrize(
    ("subject", "observed", "expected", "sentence"),
    [
        (Subject("rain", "mm", SensorKind.TOTAL), 1.67e-5, 0, "rain rises by 0.0601 mm an hour, expected 0 mm"),
        (Subject("fan", "", SensorKind.SWITCH, (0, 1)), 1, 0.04, "fan is on, expected off"),
        (Subject("mode", "", SensorKind.STATE, (0, 10, 20)), 20, 8.7, "mode is in state 20, expected state 10"),
        (Subject("wind", "°", SensorKind.DIRECTION), 375, -20, "wind is 15 °, expected 340 °"),
    ],
)
def test_each_kind_is_said_in_its_own_terms(subject, observed, expected, sentence):
    assert describe(subject, Chart.SHIFT, observed, observed, expected) == sentence
