import numpy as np
import pytest

from rbmwatch.detect import Bank, Excursion, charts, inputs, train, watch
from rbmwatch.errors import ModelError
from rbmwatch.terms import Chart
from tests.model.plants import NAMES, clock, pump


def feed(bank, rows, slot=0, first=0):
    count, width = rows.shape
    times = clock(first + count)[first:]
    return bank.score(np.full(count, slot, np.int32), times, np.arange(count + 1) * width, rows.ravel())


def loaded(model, **options):
    bank = Bank()
    bank.load(0, model, range(len(model.sensors)), **options)
    return bank


def clogged(count=300):
    rows = pump(count, 1)
    rows[100:200, 1] -= 4
    return rows


def test_results_do_not_depend_on_batches_or_on_other_assets(models):
    rng, bank = np.random.default_rng(0), Bank()
    narrow = train(clock(400), pump(400)[:, :2], NAMES[:2])
    assets = [(model, clogged()) for model in models.values()] + [(narrow, clogged()[:, :2])]
    for slot, (model, rows) in enumerate(assets):
        rows[rng.random(rows.shape) < 0.05] = np.nan
        bank.load(slot, narrow, [1, 0])
        bank.load(slot, model, range(rows.shape[1]))
    slots = rng.permutation(np.repeat(np.arange(4, dtype=np.int32), 300))
    places = np.array([(slots[:n] == slot).sum() for n, slot in enumerate(slots)])
    results = []
    for batch in np.split(np.arange(len(slots)), np.sort(rng.integers(len(slots), size=80))):
        rows = [assets[slots[n]][1][places[n]] for n in batch]
        starts = np.cumsum([0, *map(len, rows)])
        results.append(bank.score(slots[batch], clock(300)[places[batch]], starts, np.concatenate([[], *rows])))
    score, firing, *_, share, _ = map(np.concatenate, zip(*results, strict=True))
    owners = np.repeat(slots, [len(assets[slot][0].sensors) for slot in slots])
    for slot, (model, rows) in enumerate(assets):
        alone = watch(model, clock(300), rows, model.sensors)
        assert alone.alert.any()
        np.testing.assert_array_equal(score[slots == slot], alone.score)
        np.testing.assert_array_equal(firing[slots == slot], alone.alert)
        np.testing.assert_array_equal(share[owners == slot], alone.contributions.ravel())


@pytest.mark.parametrize("cut", [50, 102, 150, 203])
def test_saved_state_carries_on_exactly(model, cut):
    rows, bank = clogged(), loaded(model)
    feed(bank, rows[:cut])
    restarted = loaded(model, state=bank.state(0))
    for ours, theirs in zip(feed(restarted, rows[cut:], 0, cut), feed(bank, rows[cut:], 0, cut), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_an_open_alert_survives_a_cold_start_until_readings_are_normal(model):
    def firing(rows, **options):
        bank = loaded(model, **options)
        bank.set_firing(0, {1: Chart.SHIFT}, clock(1)[0])
        return feed(bank, rows).firing

    assert firing(clogged()[100:200]).all()
    assert firing(np.full((500, 5), np.nan)).all()
    calm = firing(pump(100, 1))
    assert calm[:30].all() and not calm[60:].any()


def test_an_excursion_outlasts_a_new_model_whose_sensors_come_in_another_order(model):
    rows, bank = clogged(), loaded(model)
    feed(bank, rows[:150])
    bank.load(0, train(clock(3000), pump(3000)[:, ::-1], NAMES[::-1]), range(4, -1, -1), state=bank.state(0))
    scores = feed(bank, rows[150:], 0, 150)
    ending = Excursion.of(scores.reports[-1])
    assert scores.firing[:50].all() and (NAMES[::-1][ending.sensor], ending.ending) == ("flow", "recovered")
    assert clock(300)[90] < ending.onset <= clock(300)[101]


def test_a_batch_with_more_news_than_one_call_holds_loses_none(model):
    rows = np.tile(clogged(), (40, 1))
    bank = loaded(model)
    parts = [feed(bank, rows[first : first + 100], 0, first).reports for first in range(0, len(rows), 100)]
    whole = feed(loaded(model), rows).reports
    assert len(whole) > 200
    np.testing.assert_array_equal(whole["time"], np.concatenate(parts)["time"])


def test_closing_an_alert_drains_its_charts(model):
    rows, bank = clogged(), loaded(model)
    assert feed(bank, rows[:200]).firing[-1]
    bank.set_firing(0, {}, 0.0)
    assert not feed(bank, rows[200:], 0, 200).firing.any()


def test_slots_without_a_model_and_columns_beyond_the_row(model):
    bank, rows = loaded(model), pump(3, 1)
    bank.load(2, model, [0, 1, -1, 99, 4])
    bank.unload(0)
    for slot in (-1, 0, 1, 1000):
        scores = feed(bank, rows, slot)
        assert np.isnan(scores.score).all() and np.isnan(scores.share).all() and not scores.firing.any()
    assert np.isfinite(feed(bank, rows, 2).observed[:5]).tolist() == [True, True, False, False, True]
    with pytest.raises(ModelError, match="sensitivity"):
        loaded(model, sensitivity=0)


@pytest.mark.parametrize("kind", ["rbm", "dbn", "dbm"])
def test_any_floats_leave_scores_finite_and_the_asset_recovers(kind):
    rng, names = np.random.default_rng(0), [*NAMES, "total", "zero"]

    def plant(count, seed):
        rows = pump(count, seed)
        return np.c_[rows, rows[:, 1].cumsum(), np.zeros(count)]

    bank = loaded(train(clock(600), plant(600, 0), names, kind=kind), sensitivity=1)
    wild = [np.nan, np.inf, -np.inf, 1e308, -1e308, 1e-320, 0, 1, 1e30, 1.7e9]
    scores = bank.score(np.zeros(3000, np.int32), rng.choice(wild, 3000), np.arange(3001) * 7, rng.choice(wild, 21000))
    for part in (scores.free_energy, scores.reconstruction_error, scores.expected, scores.share):
        assert np.isfinite(part).all()
    assert np.isfinite(scores.score[np.isfinite(scores.observed).reshape(-1, 7).any(axis=1)]).all()
    assert not feed(bank, plant(600, 1)).firing[300:].any()


def test_the_quick_chart_matches_its_plain_twin():
    rng, control, cell = np.random.default_rng(0), np.zeros(1, charts.CONTROL), np.zeros(1, inputs.CELL)
    control["threshold"], cell["inputs"], ewma = 2.0, np.nan, 0.0
    for x in rng.normal(0, 6, 300):
        cell["inputs"][0, Chart.SHIFT] = x
        charts.update(control[0], cell[0], 1.0)
        kept = np.clip(ewma, min(x, -2), max(x, 2))
        ewma = kept + (x - kept) / 4
        assert cell["score"][0] == pytest.approx(abs(ewma) / 2, abs=1e-4)


def test_a_sensors_past_matches_its_plain_twin():
    profile = np.zeros(1, inputs.PROFILE)
    profile[["scale", "change_scale", "low", "high", "gap"]] = 1, 1, -9, 9, 600
    z = np.random.default_rng(0).normal(size=200)
    _, change, jitter = inputs.observed(clock(200), z[:, None], profile)[:, 5:, 0]
    np.testing.assert_allclose(change, [z[n] - np.median(z[n - 5 : n]) for n in range(5, 200)], atol=1e-6)
    np.testing.assert_allclose(jitter, [abs(z[n - 1] - np.median(z[n - 2 : n + 1])) for n in range(5, 200)], atol=1e-6)
    some = np.array([7, 8, 30, 34, 199])
    np.testing.assert_array_equal(inputs.observed(clock(200), z[:, None], profile, some)[1, :, 0], change[some - 5])


def test_residuals_match_their_plain_twin():
    model = train(clock(3000), pump(3000), NAMES, hidden_units=0)
    visible = model.machine.parts()["visible"].astype(float)
    precision, mean = visible[:-1], np.linalg.solve(visible[:-1], visible[-1])
    rows = pump(50, 1)
    values, changes, _ = inputs.observed(clock(50), rows, model.profiles)
    centre, scale = model.profiles["centre"], model.profiles["scale"]
    units = np.c_[(values - centre) / scale, np.nan_to_num(changes) / model.profiles["change_scale"]]
    gradient = (units - mean) @ precision
    result = watch(model, clock(50), rows, NAMES)
    expected, covariance = np.empty_like(values), np.linalg.inv(precision)
    for i in range(5):
        others = [j for j in range(10) if j % 5 != i]  # neither its level nor its change
        weights = np.linalg.solve(covariance[np.ix_(others, others)], covariance[others, i])
        expected[:, i] = centre[i] + scale[i] * (mean[i] + (units - mean)[:, others] @ weights)
    expected = expected.clip(model.profiles["low"], model.profiles["high"])
    np.testing.assert_allclose(result.expected[5:], expected[5:], rtol=1e-3)
    np.testing.assert_allclose(
        result.reconstruction_error[5:], (gradient * (units - mean))[5:].sum(axis=1) / 5, rtol=1e-2
    )
