"""Numbers written as text, and text that only looks like numbers."""

import pytest

from rbmwatch.events import Ignored
from rbmwatch.files import read
from tests.decode.reading import NOW, T, decoder, encoded, rows, settled
from tests.files.reading import values

WRAPS = pytest.mark.parametrize("wrap", [lambda text: text, lambda text: {"p": text, "other": 1}], ids=["bare", "json"])


def series(texts, wrap, reader=None):
    """Each text is sent often enough for a fast way to form."""
    reader = reader or decoder()
    found = []
    for text in texts:
        readings = [rows(reader.decode("plant/p", encoded(wrap(text)), NOW)) for _ in range(20)]
        (value,) = {one[0][2].get("p") if one else None for one in readings}
        found.append(value)
    return found


@WRAPS
@pytest.mark.parametrize(
    "texts",
    [
        ["0199", "01A0", "01E5", "1234"],
        ["12AB", "1234", "12E4"],
        ["1F", "20", "21"],
        ["A1B2", "1234"],
        ["11001010", "00000101", "10000000"],
        ["118,118,118", "118,118", "98,118,118"],
        [f"{code:04X}" for code in range(0x190, 0x1C0)],
    ],
    ids=lambda texts: texts[0],
)
def test_a_field_of_codes_is_never_a_number(texts, wrap):
    assert series(texts, wrap) == [None] * len(texts)


@WRAPS
def test_a_late_letter_ends_the_numbers_also_after_a_restart(wrap):
    reader, restarted = decoder(), decoder()
    assert series(["1299", "129A", "1300"], wrap, reader) == [1299, None, None]
    restarted.restore(reader.memory())
    assert series(["1301"], wrap, restarted) == [None]


@WRAPS
@pytest.mark.parametrize(
    ("texts", "wanted"),
    [
        (["412,7", "412", "1,234", "-0,5"], [412.7, 412, 1.234, -0.5]),
        (["1,234", "1,234.5", "1,234"], [None, 1234.5, 1234]),
        (["21.5", "E001", "22", "2a", "22.5"], [21.5, None, 22, None, 22.5]),
        (["ON", "12AB", "OFF"], [1, None, 0]),
        (["9999999", "10000000"], [9999999, 10000000]),
        (["9.5A", "12A", "5A"], [9.5, 12, 5]),
        (["900 W", "1.2 kW", "950 W"], [900, None, 950]),
        (["007", "05", "0001204.55"], [7, 5, 1204.55]),
        ([f"{volts:04}" for volts in range(225, 240)], [None] * 11 + [236, 237, 238, 239]),
        (["5", "4294967295", "-2147483648", "6"], [5, None, None, 6]),
    ],
    ids=lambda texts: str(texts[0]),
)
def test_a_field_of_numbers(texts, wanted, wrap):
    assert series(texts, wrap) == wanted


def test_the_ends_of_integers_are_missing_on_the_fast_way_too():
    assert series([5, 2**32 - 1, -(2**31), 2**32], lambda raw: {"p": raw}) == [5, None, None, 2**32]


def test_keep_vouches_for_a_padded_number():
    assert series(["0230"], str, decoder(families=[{"name": "mine", "keep": "*"}])) == [230]


@pytest.mark.parametrize(
    ("payload", "time", "sensors"),
    [
        (f"{T}.5:47.5", T + 0.5, {"p": 47.5}),
        (f"{T}:1:U:3e2\0", T, {"p.0": 1, "p.1": None, "p.2": 300}),
        ("1,5;2", None, {"p.0": 1.5, "p.1": 2}),
        ('"[412]"', None, {"p": 412}),
        ('"[1, 2.5]"', None, {"p.0": 1, "p.1": 2.5}),
    ],
)
def test_lists_written_as_text(payload, time, sensors):
    assert rows(settled(decoder(), "plant/p", payload)) == [("plant", time, sensors)]


def test_a_message_without_readings_names_its_fields():
    decoded = decoder().decode("meter", encoded({"reading": "12.5'", "raw": "01A0"}), NOW)
    said = {one.field: one.detail for one in decoded if isinstance(one, Ignored)}
    assert "not a number" in said["reading"] and "hexadecimal" in said["raw"]


@pytest.mark.parametrize(
    "texts", [["running", "Stopped"], ["opened", "close"], ["ein", "aus"], ["1.234,5", "ovf"], ["3 l/min", "-4 l/min"]]
)
def test_files_and_messages_agree(texts, tmp_path):
    (tmp_path / "p.csv").write_text("time;p\n" + "".join(f"{T + at};{text}\n" for at, text in enumerate(texts)))
    found = series(texts, str)
    assert values(read(tmp_path / "p.csv"))["p"] == found and found[0] is not None


@pytest.mark.parametrize("word", ["BAD", "suspect", "Comm Failure", "NotConnected", "ungültig", "{stale}"])
def test_files_and_messages_agree_on_quality(word, tmp_path):
    (tmp_path / "p.csv").write_text(f"time;p;quality\n{T};2;good\n{T + 1};2;{word}\n", encoding="utf-8")
    found = series(["good", word], lambda quality: {"value": 2, "quality": quality})
    assert values(read(tmp_path / "p.csv"))["p"] == found == [2, None]
