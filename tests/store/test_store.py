import sqlite3
import stat
from contextlib import closing

import numpy as np
import pytest

from rbmwatch.clock import DAY, HOUR
from rbmwatch.commands import Forget
from rbmwatch.errors import ConfigError, UserError
from rbmwatch.store import Store, ownership
from tests.harness.daemon import START


def pour(rig, rows, step=1.0, start=START, asset="a", width=8):
    """Readings that do not compress."""
    times, noise = start + step * np.arange(rows), np.random.default_rng(0)
    for part in np.array_split(times, rows // 500):
        values = noise.normal(size=(len(part), width))
        rig.engine._process(
            rig.engine._intake.table(asset, tuple("abcdefgh"[:width]), part, values, sparse=False, live=True)
        )
        rig.runtime.commit()
        rig.tidy_up()
    return times


def test_readings_come_back_exactly_through_journal_chunks_and_pages(make_rig, monkeypatch):
    monkeypatch.setattr("rbmwatch.store.readings._PAGE", 1000)
    rig = make_rig(state={"max_disk": 2 * 10**6})
    times = pour(rig, 6000)
    rig.advance(DAY)
    rig.send({"time": times[100] + 0.5, "a": 2.0**53 + 2, "new": 1e-300})
    pages = list(rig.store.readings.pages(1))
    assert len(pages) > 3
    assert np.concatenate([page.times for page in pages]).tolist() == sorted([*times, times[100] + 0.5])
    assert rig.rows()[101] == (100.5, 2.0**53 + 2, *[None] * 7, 1e-300)


def test_the_disk_cap_thins_old_history_first_and_spares_small_assets(make_rig, caplog):
    rig = make_rig(state={"max_disk": 3 * 10**6})
    pour(rig, 2000, asset="small")
    times = pour(rig, 150_000)
    assert rig.store.used() < 3 * 10**6
    kept = rig.history().times
    assert np.isin(times[-1024:], kept).all()
    older, newer = (kept < times[75_000]).sum(), (kept >= times[75_000]).sum()
    assert 0 < older < newer / 2
    assert len(rig.history("small").times) == 2000
    assert "near state.max_disk (3 MB)" in caplog.text
    thinned = rig.retention.thinned
    rig.restart()
    assert rig.retention.thinned == thinned and thinned.freed > 10**6 and START <= thinned.time <= rig.now


def test_retention_counts_back_from_the_newest_reading_and_a_stray_time_costs_nothing(make_rig):
    rig = make_rig(state={"retention": "10d", "max_disk": 10**6})
    times = pour(rig, 3000, step=HOUR / 4, start=START - 3650 * DAY)
    pour(rig, 1000, start=START)
    rig.wait(HOUR)
    rig.tidy_up()
    kept = rig.history().times
    assert times[-1] - 16 * DAY < kept[0] < times[-1] - 9 * DAY


def test_a_training_reads_a_bounded_sample_of_the_whole_window(make_rig):
    rig = make_rig(state={"max_disk": 30 * 10**6})
    times = pour(rig, 400_000, step=0.01, width=1)
    sample = rig.store.readings.recent(1, most=20_000).times
    assert len(sample) < 25_000
    assert (sample[0], sample[-1]) == (times[0], times[-1])
    assert np.median(np.diff(sample)) == pytest.approx(0.01, rel=1e-3)


def test_a_forgotten_asset_does_not_come_back_under_its_name(make_rig):
    rig = make_rig()
    pour(rig, 1000)
    rig.command(Forget("a"))
    rig.restart()
    assert not rig.engine.overview.names()
    rig.send({"x": 1, "y": 2})
    assert rig.rows() == [(0, 1, 2)]


def test_at_the_limit_silent_assets_without_a_model_make_room(make_rig):
    rig = make_rig(state={"max_assets": 2})
    rig.send({"x": 1, "y": 2}, asset="gone")
    rig.wait(2 * HOUR)
    rig.send({"x": 1, "y": 2})
    rig.tidy_up()
    assert list(rig.engine.overview.names()) == ["a"]


def test_the_folder_is_private_and_has_one_owner(make_rig):
    folder = make_rig().folder
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder, *folder.iterdir())} == {0}
    with ownership(folder) as first, ownership(folder) as second:
        assert (first, second) == (True, False)


def test_looking_creates_no_store(tmp_path):
    with pytest.raises(UserError, match="no store"):
        Store(tmp_path / "state")
    assert not list(tmp_path.iterdir())


def scribble(offset):
    def spoil(path):
        data = bytearray(path.read_bytes())
        data[offset : offset + 12_000] = b"\xa5" * 12_000
        path.write_bytes(data)

    return spoil


def statement(text):
    def spoil(path):
        with closing(sqlite3.connect(path)) as database:
            database.execute(text)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (scribble(0), "damaged"),
        (scribble(100), "damaged"),
        (scribble(20_000), "damaged"),
        (scribble(120_000), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "damaged"),
        (statement("PRAGMA user_version = 999"), "newer rbmwatch"),
        (statement("PRAGMA application_id = 1"), "another program"),
    ],
)
def test_a_damaged_newer_or_foreign_store_is_refused_untouched(make_rig, spoil, message):
    rig = make_rig()
    pour(rig, 2000)
    rig.store.__exit__()
    path = rig.folder / "rbmwatch.db"
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(ConfigError, match=message):
        Store(rig.folder, create=True, check=True)
    assert path.read_bytes() == before


def test_a_sample_for_training_holds_the_spans_that_are_asked_for(make_rig):
    rig = make_rig(state={"max_disk": 30 * 10**6})
    pour(rig, 200_000, width=1)
    spans = [(START + first, START + first + 300) for first in range(1000, 199_000, 9000)]
    sample = rig.store.readings.recent(1, most=5000, dense=[(*span, 2048) for span in spans]).times
    assert {int(((sample >= start) & (sample <= end)).sum()) for start, end in spans} == {301}
    assert len(sample) < 30_000


def test_a_long_stop_does_not_age_out_what_is_normal(make_rig):
    rig = make_rig(state={"retention": "10d", "max_disk": 10**6}, assets={"a": {"off_when": "b > 100"}})
    times = pour(rig, 1000, step=300, width=2)
    off = times[-1] + 300 * np.arange(1, 20_000)
    rig.engine._process(
        rig.engine._intake.table("a", ("a", "b"), off, np.full((len(off), 2), 200.0), sparse=False, live=True)
    )
    rig.wait(HOUR)
    rig.tidy_up()
    kept = rig.history().times
    assert np.isin(times, kept).all()
    assert len(kept) < 6000
