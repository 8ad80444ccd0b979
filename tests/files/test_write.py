import io

import numpy as np

from rbmwatch.files import write_csv
from tests.files.reading import whole


def test_every_kind_of_column():
    stream = io.BytesIO()
    columns = [np.array([-1.5, np.nan]), np.array([True, False]), np.array(["=cmd()", None], object), ["a,b", ""]]
    write_csv(stream, ["score", "alert", "sensor", "@x"], np.array([1710406800, 1710406800.25]), columns, True)
    write_csv(stream, ["a", "b"], None, [np.array([2.0]), [None]], False)
    assert stream.getvalue().decode().splitlines() == [
        "time,score,alert,sensor,'@x",
        '2024-03-14T09:00:00Z,-1.5,1,\'=cmd(),"a,b"',
        "2024-03-14T09:00:00.250Z,,0,,",
        "2.0,",
    ]


def test_what_is_written_reads_back_the_same(load):
    rng = np.random.default_rng(0)
    names = ["=1+1", "-dp", "+5V", "@home", "'=quoted", "'plain", 'a "b", c; d', "温度"]
    times = 1.7e9 + np.arange(200) / 8
    numbers = rng.normal(size=(200, len(names))) * 10.0 ** rng.integers(-30, 30, (200, len(names)))
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    stream = io.BytesIO()
    for start in (0, 100):
        write_csv(stream, names, times[start : start + 100], numbers[start : start + 100].T, start == 0)
    table = load(stream.getvalue())
    assert table.sensors == tuple(names)
    np.testing.assert_array_equal(whole(table).times, times)
    np.testing.assert_array_equal(whole(table).values, numbers)
