import random
from collections import defaultdict

import numpy as np
import pytest

from rbmwatch.files import FileError
from tests.files.reading import values, whole

START = 1_700_000_000


def wide(header, rows):
    return f"time,{header}\n" + "".join(",".join(map(str, (START + time, *rest))) + "\n" for time, *rest in rows)


@pytest.mark.parametrize("arrange", [sorted, reversed, list])
def test_rows_come_in_time_order_and_equal_times_in_file_order(load, small_blocks, arrange):
    rng = random.Random(1)
    rows = list(arrange([(rng.randrange(150), i + 0.5, i % 2) for i in range(500)]))
    table = load(wide("a,fault", rows))
    for _ in range(2):
        found = [row for c in table.chunks() for row in zip(c.times - START, c.values[:, 0], c.labels, strict=True)]
        assert found == sorted(rows, key=lambda row: row[0])
    assert table.rows == 500


@pytest.mark.parametrize("direction", [1, -1])
def test_an_ordered_file_comes_in_bounded_chunks(load, small_blocks, direction):
    chunks = list(load(wide("a,b", [(i, 1.5, 2.5) for i in range(1000)][::direction])).chunks())
    assert max(len(chunk.times) for chunk in chunks) < 100
    assert all(chunk.values.flags.c_contiguous and chunk.values.flags.writeable for chunk in chunks)


@pytest.mark.parametrize("seed", range(3))
def test_long_form_agrees_with_a_plain_pivot(load, small_blocks, monkeypatch, seed):
    monkeypatch.setattr("rbmwatch.files.table._CHUNK_CELLS", 20)
    rng = random.Random(seed)
    samples = [(rng.randrange(100), rng.choice("abc"), i + 0.5) for i in range(400)]
    table = load(wide("sensor,value", samples))
    by_time = defaultdict(lambda: {name: [] for name in table.sensors})
    for time, name, value in samples:
        by_time[time][name].append(value)
    expected = [
        [START + time, *(found[i] if i < len(found) else np.nan for found in by_time[time].values())]
        for time in sorted(by_time)
        for i in range(max(map(len, by_time[time].values())))
    ]
    found = whole(table)
    np.testing.assert_array_equal(np.column_stack([found.times, found.values]), expected)


def test_files_in_any_order_with_columns_in_any_order_and_case(load):
    table = load(wide("a,b", [(2, 4, 40), (3, 5, 50)]), wide("B,c,A", [(0, 20, 7, 2), (1, 30, 8, 3)]))
    assert values(table) == {"a": [2, 3, 4, 5], "b": [20, 30, 40, 50], "c": [7, 8, None, None]}


def test_exports_that_overlap_give_each_reading_once(load):
    table = load(wide("a", [(0, 2), (1, 3), (2, 4)]), wide("a", [(1, 3), (2, 9), (3, 5)]))
    assert values(table) == {"a": [2, 3, 4, 9, 5]}


def test_one_file_for_each_sensor(load):
    table = load(wide("a", [(0, 2), (1, 3)]), wide("b", [(0, 20), (1, 30), (2, 40)]))
    assert values(table) == {"a": [2, 3, None], "b": [20, 30, 40]}
    assert table.sparse


def test_sparse_rows(load):
    assert load(wide("a,b", [(0, 2, ""), (1, "", 3), (2, 4, "")])).sparse
    assert not load(wide("a,b", [(0, 2, 3), (1, "", 3), (2, 4, 3)])).sparse


def test_untimed_files_follow_each_other(load):
    table = load("a,b\n2,3\n\n4,5\nTotal,8\n", "a,b\n6,7\n")
    assert (table.timed, whole(table).times.tolist(), values(table)["b"]) == (False, [0, 1, 2], [3, 5, 7])
    with pytest.raises(FileError, match="only some of the files have a time column"):
        load("a\n2\n", wide("a", [(0, 2)]))
