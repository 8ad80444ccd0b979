import pytest

from rbmwatch.files import FileError
from tests.files.reading import values


def file(*columns, separator=";"):
    rows = zip(range(1_700_000_000, 1_800_000_000), *columns, strict=False)
    header = ["time", *"abc"[: len(columns)]]
    return "".join(separator.join(map(str, row)) + "\n" for row in (header, *rows))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1.234,5", "1 234,5", "1\u00a0234,5", "1.234", "-,5"], [1.5, 1234.5, 1234.5, 1234.5, 1234, -0.5]),
        (["1.5", "1,234.5", "1'234.5", "1,234", "1,234,567", "+1E-3"], [1.5, 1234.5, 1234.5, 1234, 1234567, 0.001]),
        (["\u22121.5", "(2.5)", "3.5-", "\uff14"], [-1.5, -2.5, -3.5, 4]),
        (["21.5 °C", "22°C", "23 ℃"], [21.5, 22, 23]),
        (["45%", "46,5 %"], [45, 46.5]),
        (["1.125", "2.250"], [1.125, 2.25]),
        (["ON", "off", "True", "FALSE", "1", "unavailable"], [1, 0, 1, 0, 1, None]),
        (["21.5", "OFF", "22.5", "ON"], [21.5, None, 22.5, None]),
        (["2", "NaN", "inf", "-Infinity", "null", "", "---", "1e999"], [2] + [None] * 7),
        (["2", "3", "4", "5", "I/O Timeout", "#DIV/0!", "ca. 4", "1.2.3"], [2, 3, 4, 5] + [None] * 4),
        (["running", "stopped", "opened"], [1, 0, 1]),
        (["2", "-2147483648", "4294967295", "2147483647"], [2, None, None, None]),
        (["118,118,118", "987"], [118118118, 987]),
        (["-999.9", "888.8", "-9999"], [-999.9, 888.8, -9999]),
    ],
)
def test_spellings(load, cells, expected):
    assert values(load(file(cells)))["a"] == expected


@pytest.mark.parametrize(("cell", "as_point", "as_comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_a_mark_that_could_be_either_takes_the_option(load, cell, as_point, as_comma):
    content = file(["987", cell])
    with pytest.raises(FileError, match=f"line 3: '{cell}' in column 'a'.*--decimal"):
        load(content)
    assert values(load(content, decimal="."))["a"] == [987, as_point]
    assert values(load(content, decimal=","))["a"] == [987, as_comma]


def test_the_mark_may_show_late_and_in_another_column(load, small_blocks):
    table = load(file(["987", "1.234"] * 200, ["7"] * 399 + ["7,5"]))
    assert values(table)["a"] == [987, 1234] * 200


def test_thousands_may_start_late(load, small_blocks):
    table = load(file(["987"] * 399 + ["1.234"], ["7,5"] * 400))
    assert values(table) == {"a": [987] * 399 + [1234], "b": [7.5] * 400}


def test_text_that_starts_or_stops_late(load, small_blocks):
    table = load(file(["1.5"] * 300 + ["Comm Fail"] * 100, ["Scan Off"] * 300 + ["2.5"] * 100, [""] * 399 + ["3"]))
    assert values(table) == {"a": [1.5] * 300 + [None] * 100, "b": [None] * 300 + [2.5] * 100, "c": [None] * 399 + [3]}
    assert any("100, such as 'Comm Fail' on line 302" in note for note in table.notes)


def test_off_is_no_zero_when_numbers_come_late(load, small_blocks):
    assert values(load(file(["off"] * 380 + ["21.5"] * 20)))["a"] == [None] * 380 + [21.5] * 20


def test_a_column_of_text_is_ignored_with_an_example(load):
    table = load(file("2345", ["Ok", "Warning", "Ok", "42"], ["heat", "off", "cool", "heat"]))
    assert table.sensors == ("a",)
    assert dict(table.ignored) == {"b": "text, such as 'Ok' on line 2", "c": "text, such as 'heat' on line 2"}


def test_a_unit_that_changes_is_refused(load):
    content = file(["900 W", "1.2 kW"], "23")
    with pytest.raises(FileError, match="line 3: 'a' changes its unit from W to kW"):
        load(content)
    assert load(content, exclude=("a",)).sensors == ("b",)


@pytest.mark.parametrize(
    "cells",
    [
        ["118,118,118", "119,118,120,118"],
        ["98,118,118", "118,98,118"],
        ["192.168.100.200", "192.168.100.201"],
        ["118 118 118", "119 118 120"],
    ],
)
@pytest.mark.parametrize("other", [["2.5", "3.5"], ["2,5", "3,5"], "23"])
def test_lists_are_not_thousands(load, cells, other):
    table = load(file(cells, other))
    assert table.sensors == ("b",)
    assert dict(table.ignored)["a"].startswith("text")


def test_the_decimal_option_says_that_groups_are_thousands(load):
    assert values(load(file(["118,118,118", "118,118,119"]), decimal="."))["a"] == [118118118, 118118119]
