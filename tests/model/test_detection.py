"""Quality on small simulated cases: what must be caught and named, and what must pass in silence."""

import numpy as np
import pytest

from rbmwatch.detect import Label, Period, train, watch
from rbmwatch.errors import ModelError
from tests.model.plants import NAMES, clock, openings, pump

FAULT = slice(200, 400)


def judged(model, rows, **options):
    return watch(model, clock(len(rows)), rows, model.sensors, **options)


def learned(rows, step=60.0, **options):
    return train(clock(len(rows), step), rows, [str(i) for i in range(rows.shape[1])], **options)


def faulty(kind, seed=1):
    rows = pump(600, seed)
    flow = rows[FAULT, 1]
    flow[:] = {
        "offset": flow - 3,
        "drift": flow - np.linspace(0, 6, 200),
        "noise": flow + np.random.default_rng(0).normal(0, 6, 200),
        "frozen": flow[0],
        "open circuit": 888.8,
    }[kind]
    return rows


def assert_caught(result, sensor=1, within=15):
    (opened,) = openings(result.alert)
    assert FAULT.start <= opened <= FAULT.start + within
    assert result.alert[opened : FAULT.stop].all() and not result.alert[FAULT.stop + 60 :].any()
    assert result.contributions[opened : FAULT.stop, sensor].mean() > 0.75


@pytest.mark.parametrize("kind", ["rbm", "dbn", "dbm"])
def test_every_kind_is_quiet_then_names_an_offset_and_what_it_expected(models, kind):
    assert not judged(models[kind], pump(10_000, 2)).alert.any()
    result = judged(models[kind], faulty("offset"))
    assert_caught(result, within=10)
    error = np.abs(result.expected - pump(600, 1))[210:400].mean(axis=0)
    assert (error < 0.15 * pump(600, 1).std(axis=0) + [0, 0, 0, 0, 0.2]).all()


@pytest.mark.parametrize(("fault", "within"), [("drift", 100), ("noise", 20), ("frozen", 45), ("open circuit", 2)])
def test_each_kind_of_fault_is_one_alert(model, fault, within):
    assert_caught(judged(model, faulty(fault)), within=within)


def test_a_sensor_that_freezes_where_nothing_contradicts_it_is_caught():
    rows = np.random.default_rng(0).normal(size=(1600, 3))
    rows[1200:1400, 1] = 0.1
    assert_caught(judged(learned(rows[:1000]), rows[1000:]), within=45)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("step", [0.01, 1.0, 900.0])
def test_a_first_model_catches_a_clog(seed, step):
    model, rows = learned(pump(400, 10 + seed), step), pump(600, seed)
    rows[FAULT, 1] -= 4
    assert_caught(watch(model, clock(600, step), rows, model.sensors), within=20)


def test_an_offset_within_the_noise_builds_up():
    shares = []
    for seed in range(8):
        rows = np.random.default_rng(seed).normal(size=(5600, 3))
        rows[5200:5400, 1] += 2
        shares.append(judged(learned(rows[:5000]), rows[5000:]).alert[FAULT].mean())
    assert np.mean(shares) > 0.57


def test_noise_is_caught_in_a_sensor_that_often_moves_faster():
    wave = np.tanh(5 * np.sin(np.arange(3600) / 40))[:, None] + np.random.default_rng(0).normal(0, 0.002, (3600, 1))
    wave[3200:3400, 0] += np.random.default_rng(1).normal(0, 0.15, 200)
    assert_caught(judged(learned(wave[:3000]), wave[3000:]), sensor=0, within=70)


def test_one_glitch_is_no_alert(model):
    for sensor in range(5):
        rows = pump(300, 1)
        rows[105, sensor] = -9999
        result = judged(model, rows)
        assert result.reconstruction_error[105] > 100 and not result.alert.any()


def test_a_sensor_that_wandered_in_training_may_go_on():
    rows = np.random.default_rng(0).normal(size=(1000, 3))
    rows[:, 0] = np.arange(1000) / 100 + rows[:, 0] / 20
    model = learned(rows[:400], 1.0)
    assert not watch(model, clock(600, 1.0), rows[400:], model.sensors).alert.any()


def test_missing_sensors_are_inferred_and_raise_nothing(model):
    rows = pump(5000, 3)
    gappy = np.where(np.random.default_rng(0).random(rows.shape) < 0.3, np.nan, rows)
    assert not judged(model, gappy).alert.any()
    rows = faulty("offset")
    rows[:, 3] = np.nan
    assert_caught(judged(model, rows))
    rows[:, 1] = np.nan
    result = judged(model, rows)
    assert not result.alert.any() and np.abs(result.expected - pump(600, 1))[:, 1].mean() < 0.5


def test_a_history_with_gaps_in_most_rows_serves_complete_readings():
    rows = pump(3000)
    rows[np.random.default_rng(0).random(rows.shape) < 0.3] = np.nan
    model = learned(rows)
    assert judged(model, pump(5000, 2)).alert.mean() < 0.002
    assert judged(model, faulty("offset")).alert[225:400].all()


def test_units_do_not_matter():
    factors, offsets = np.array([1e-6, 1e9, 1, -1, 1e3]), np.array([0, 0, 1e9, 0, 273])
    assert_caught(judged(learned(pump(3000) * factors + offsets), faulty("offset") * factors + offsets))


def test_awkward_sensors_do_no_harm():
    def with_awkward(rows):
        heavy = np.random.default_rng(len(rows)).standard_t(3, len(rows))
        constants = np.tile([0, 888.8], (len(rows), 1))
        return np.c_[rows, constants, rows[:, 0] > 1400, rows[:, 4].round(), rows[:, 2], heavy]

    model = learned(with_awkward(pump(3000)))
    assert_caught(judged(model, with_awkward(faulty("offset"))))
    rows = with_awkward(pump(600, 1))
    rows[:, 6] += 1
    rows[FAULT, 5] = 1
    assert_caught(judged(model, rows), sensor=5)


@pytest.mark.parametrize(("count", "width"), [(1000, 1), (150, 3), (1000, 500), (150, 300)])
def test_any_shape(count, width):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(count + 600, 2)) @ rng.normal(size=(2, width)) + rng.normal(0, 0.2, (count + 600, width))
    rows[count:][FAULT, 0] += 20 * rows[:, 0].std()
    assert_caught(judged(learned(rows[:count]), rows[count:]), sensor=0)


@pytest.mark.parametrize("dirt", ["spikes", "episode", "absurd"])
def test_faults_inside_the_history_are_left_out(dirt):
    rows, rng = pump(3000), np.random.default_rng(0)
    if dirt == "spikes":
        rows[rng.integers(3000, size=90), 1] += rng.choice([-30, 30], 90)
    else:
        rows[1500:1620, 1] += -6 if dirt == "episode" else 1e300
    model = learned(rows)
    assert model.rows > 2500 and any("Left out" in note for note in model.notes) == (dirt == "episode")
    assert_caught(judged(model, faulty("offset")), within=45)


def test_a_rare_mode_is_normal_if_it_recurs_or_is_trusted():
    def with_idling(rows, *starts):
        for start in starts:
            rows[start : start + 30] = np.random.default_rng(start).normal(
                [300, 0, 0.2, 2, 30], [4, 0.2, 0.03, 0.08, 0.3], (30, 5)
            )
        return rows

    once, later = with_idling(pump(15_000), 7000), with_idling(pump(600, 1), 100)
    assert judged(learned(once), later).alert.any()
    assert not judged(learned(once, periods=[Period(*clock(7030)[[7000, -1]], Label.NORMAL)]), later).alert.any()
    assert not judged(learned(with_idling(pump(3000), 300, 1400, 2550)), later).alert.any()


def test_running_totals_are_judged_by_their_rate_through_resets():
    def with_total(rows):
        total = 1e12 + 60 * rows[:, 1].cumsum()
        total[len(rows) // 6 :] -= total[len(rows) // 6]
        return np.c_[rows[:, :1], total, rows[:, 2:]]

    model = train(clock(3000), with_total(pump(3000)), NAMES)
    result = judged(model, with_total(faulty("offset")))
    assert model.rates == ("flow",)
    assert_caught(result)
    np.testing.assert_allclose(result.observed[FAULT, 1], faulty("offset")[FAULT, 1], atol=1e-3)


def test_gaps_and_clock_steps_are_not_jumps():
    times = clock(6000)
    rows = np.c_[np.sin(times / 5000), np.cos(times / 7100)] + np.random.default_rng(0).normal(0, 0.003, (6000, 2))
    model, pieces = learned(rows[:5000]), np.r_[5000:5100, 5240:5340, 5100:5200]
    assert not watch(model, times[pieces], rows[pieces], model.sensors).alert.any()
    assert judged(model, np.c_[rows[pieces, 0], rows[5000:5300, 1]]).alert.any()


def test_a_long_history_is_sampled_at_every_time_of_day():
    times = clock(64 * 8640, 10.0)
    rows = np.sin(2 * np.pi * times[:, None] / 86400) + np.random.default_rng(0).normal(0, 0.02, (len(times), 2))
    model = train(times, rows, ["a", "b"])
    assert model.rows < 201_000 and (model.first, model.last) == (times[0], times[-1])
    assert not watch(model, times[:8640], rows[:8640], model.sensors).alert.any()


def test_an_open_alert_leaves_the_free_energy_and_the_error_those_of_the_row(model):
    alerting, deaf = (judged(model, faulty("offset"), sensitivity=each) for each in (1, 1e-3))
    assert alerting.alert.any() and not deaf.alert.any()
    np.testing.assert_array_equal(alerting.free_energy, deaf.free_energy)
    np.testing.assert_array_equal(alerting.reconstruction_error, deaf.reconstruction_error)


@pytest.mark.parametrize("rest", [0.0, 7.0])
def test_what_an_earlier_model_fills_in_stays_within_the_range_that_a_sensor_has_now(rest):
    rows = pump(3000)
    earlier = learned(rows[:1000])
    rows[:, 4] = rest
    rows[2000:2200, 4] = np.nan
    later = train(clock(3000)[1000:], rows[1000:], earlier.sensors, previous=earlier)
    assert later.machine.precisions()[4] > 1 and not judged(later, rows[2500:]).alert.any()


def test_sensitivity_scales_the_score(model):
    rows = pump(300, 1)
    np.testing.assert_allclose(judged(model, rows, sensitivity=0.5).score, judged(model, rows).score / 2, atol=0.01)
    assert not judged(model, faulty("offset"), sensitivity=0.1).alert.any()


def test_hidden_units_follow_a_curve_and_do_not_explain_a_fault_away(model):
    rows = pump(500, 1)
    plain, full = (judged(each, rows) for each in (learned(pump(3000), hidden_units=0), model))
    misses = [np.nanstd((result.observed - result.expected)[:, 3]) for result in (plain, full)]
    assert misses[1] < 0.9 * misses[0]
    shifted = judged(model, rows + np.array([0, 0, 0, 1.5, 0]))
    assert np.nanmedian((shifted.observed - shifted.expected)[:, 3]) == pytest.approx(1.5, rel=0.2)


def test_training_is_repeatable_and_says_what_it_left_out():
    times = clock(3000)
    date = np.strings.replace(times.astype("datetime64[s]").astype("datetime64[D]").astype(str), "-", "").astype(float)
    extra = {"date": date, "stamp": times * 1000, "dead": np.full(3000, np.nan)}
    extra["new"] = np.where(np.arange(3000) > 2990, 1.0, np.nan)
    rows, names, progress = np.c_[pump(3000), *extra.values()], [*NAMES, *extra], []
    model = train(times, rows, names, progress=progress.append)
    assert model.sensors == tuple(NAMES) and list(model.left_out) == list(extra)
    assert (model.first, model.last, model.rows) == (times[0], times[-1], 3000)
    assert progress == sorted(progress) and progress[-1] == 1
    assert model.to_bytes() == train(times, rows, names).to_bytes() != train(times, rows, names, seed=1).to_bytes()


@pytest.mark.parametrize("seed", range(25))
def test_any_history_gives_a_model_that_loads_or_a_plain_refusal(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(50, 200))
    columns = [
        rng.choice([np.nan, np.inf, 1e308, -1e308, 0, 1e-320], count),
        rng.normal(size=count) * 10.0 ** rng.integers(-300, 300),
        np.where(rng.random(count) < rng.random(), np.nan, rng.integers(2, size=count)),
        rng.random(count).cumsum(),
        np.where(np.arange(count) == rng.integers(count), 1e200, 5),
    ]
    rows = np.column_stack([columns[i] for i in rng.integers(5, size=rng.integers(1, 5))])
    times = rng.choice([0, 1, 1e6] if seed % 5 else [0], count).cumsum().astype(float)
    try:
        model = train(
            times, rows, list("abcd")[: rows.shape[1]], periods=[Period(0, times[seed], Label.NORMAL)] * (seed % 2)
        )
    except ModelError as error:
        assert "too few" in str(error) or "no sensor" in str(error)
    else:
        assert np.isfinite(
            watch(model.from_bytes(model.to_bytes()), times, rows, list("abcd")[: rows.shape[1]]).score
        ).all()


@pytest.mark.parametrize("seed", range(3))
def test_missing_values_do_not_show_as_faults_of_closely_related_sensors(seed):
    rng = np.random.default_rng(seed)
    causes = np.tanh(rng.normal(size=(1300, 8)) @ rng.normal(size=(8, 20)))
    rows = causes @ rng.normal(size=(20, 50)) + rng.normal(0, 0.02, (1300, 50))
    model, later = learned(rows[:1000], seed=seed), rows[1000:].copy()
    later[rng.random(later.shape) < 0.1] = np.nan
    result = judged(model, later)
    assert not result.alert.any() and result.reconstruction_error.max() < 10
    units = rng.normal(size=(20, model.machine.shape.width))
    units[:, ::2] = np.nan
    gradient = model.machine.infer(units).gradient
    assert np.abs(gradient[:, ::2]).max() < 1e-4 * np.abs(gradient).max()
