import gzip
import random

import pytest

from rbmwatch.files import FileError, read, sources
from tests.files.reading import times, values, whole

HEADER = "time,Wärme,temp °C\n"
ROWS = "2024-03-14 09:00:00,12.5,-3\n2024-03-14 09:30:00,1234.75,4.5\n2024-03-14 10:00:00,0.125,\n"
CLEAN = HEADER + ROWS
TIMES = ["2024-03-14 09:00:00", "2024-03-14 09:30:00", "2024-03-14 10:00:00"]
VALUES = {"Wärme": [12.5, 1234.75, 0.125], "temp °C": [-3, 4.5, None]}


def quoted(text, separator):
    return "".join(separator.join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in text.splitlines())


SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": quoted(CLEAN, ",").replace(".", ","),
    "spaces before quotes": quoted(CLEAN, ", "),
    "padded": CLEAN.replace(",", " , "),
    "separator ends each data row": HEADER + ROWS.replace("\n", ",\n"),
    "separators end each row": CLEAN.replace("\n", ",,,\n"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "combining accents": CLEAN.replace("ä", "a\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Boiler house, March\n\n" + CLEAN,
    "export details": "Site,North,\nExported,2024-03-15 08:00,\nSerial,12345,\n2024-03-15 08:00,60,\n" + CLEAN,
    "comments": "# logger 2, firmware 1.4, a, b\n#" + CLEAN + "# end, of, the, file, here\n",
    "sections": "[Device],,\nInterval = 00:30:00,,\n,,\n" + HEADER + ",,\n[Data],,\n" + ROWS,
    "units": HEADER + ",kWh,°C\n" + ROWS,
    "groups": ",Boiler,\n" + CLEAN,
    "campbell": "TOA5,site,CR1000,77,Std.22,CPU:a.CR1,123,t\n" + HEADER + "TS,Joules,Deg C\n,Tot,Avg\n" + ROWS,
    "inverter": "Version 3|Tool UI\n\n,SN 1,SN 1\n" + CLEAN.replace("time", "").replace("C\n", "C\n,Analog,Analog\n"),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "total": CLEAN + "Total,1247.375,1.5\n",
    "header again": CLEAN.replace("-3\n", "-3\n" + HEADER),
    "newest first": HEADER + "".join(reversed(ROWS.splitlines(keepends=True))),
    "stray quote": CLEAN.replace("C\n", "C,note\n").replace("-3", '-3,2" pipe'),
    "line break in a cell": CLEAN.replace("C\n", "C,note\n").replace("-3", '-3,"a,\nb"'),
    "cut off in the last time": CLEAN + "2024-03-1",
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, kind):
    table = load(SAVED[kind])
    assert values(table) == VALUES
    assert times(table) == TIMES


@pytest.mark.parametrize("name", ["Außen", "débit µS", "m³/h", "°", "Rücklauf [ °C]", "año"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_one_accent_in_a_file_of_digits(load, name, encoding):
    assert load(f"time,a,{name}\n{ROWS * 50}".encode(encoding)).sensors == ("a", name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("size", range(36, 48, 2))
def test_a_character_across_the_end_of_the_sample(load, monkeypatch, encoding, size):
    monkeypatch.setattr(sources, "_HEAD", size)
    name = "ä" + "x" * 9 + "😀€" * 2 + "x" * 14 + "😀€"
    assert load(f"time,a,{name}\n{ROWS}".encode(encoding)).sensors == ("a", name)


def test_numbers_in_the_details_above_a_table_without_times(load):
    details = "Channels\t2\t\nUnit\tbar\tK\nX0\t0.0\t0.0\nDelta\t1.0\t1.0\n***\nx\tp\ttemp\n"
    table = load(details + "".join(f"{i / 2}\t4.5\t{50 + i % 2}\n" for i in range(12)))
    assert values(table)["p"] == [4.5] * 12


def test_another_code_page_takes_the_option(load):
    assert load(f"time,расход,b\n{ROWS}".encode("cp1251"), encoding="cp1251").sensors == ("расход", "b")


def test_no_header_loses_no_row(load):
    table = load(ROWS)
    assert list(values(table).values()) == list(VALUES.values())
    assert table.sensors == ("column 2", "column 3")


def test_runs_of_spaces(load):
    assert values(load("  a    b\n  1.5  2\n 10.5  3\n")) == {"a": [1.5, 10.5], "b": [2, 3]}


def test_names_that_are_numbers(load):
    assert load("time,101,102\n" + ROWS).sensors == ("101", "102")
    assert values(load("0,1,2\n.5,.6,.7\n")) == {"0": [0.5], "1": [0.6], "2": [0.7]}


def test_names_that_repeat(load):
    assert load("time,flow,flow\n" + ROWS).sensors == ("flow", "flow (2)")
    assert load("time,*,^a$\n" + ROWS).sensors == ("(*)", "(^a$)")
    assert load(",in,out\ntime,flow,flow\n" + ROWS).sensors == ("in/flow", "out/flow")


def test_first_rows_without_numbers_are_data(load):
    table = load("time,a,b\n2024-03-14 08:00:00,Bad,Bad\n2024-03-14 08:30:00,,\n" + ROWS)
    assert values(table)["a"] == [None, None, 12.5, 1234.75, 0.125]


def test_cells_with_line_breaks_across_blocks(load, small_blocks):
    table = load("a,note\n" + "".join(f'{i}.5,"x\n7,y\nz"\n' for i in range(300)))
    assert values(table) == {"a": [i + 0.5 for i in range(300)]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (HEADER, {}, "no readings"),
        (CLEAN + "2024-03-14 11:00:00,1,5,2,5\n", {}, "line 5 has 5 cells under 3"),
        (CLEAN + '2024-03-14 11:00:00,"1,5\n' + ROWS, {}, "line 5 has a quote"),
        (gzip.compress(CLEAN.encode())[:-12], {}, "cut short"),
        (b"PK\3\4 no workbook", {}, "workbook"),
        (b"PAR1 no table", {}, "damaged"),
        (bytes(range(256)) * 4, {}, "export0.csv"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "line 1 is not utf-8 text.*--encoding"),
        (CLEAN.encode() + b"2024-03-1\x8f\x90" + bytes(40) + b'\n"\xab' + bytes(9) + b"\n", {}, "line 5 holds bytes"),
        (bytes(5000), {}, "empty"),
        (CLEAN, {"encoding": "klingon"}, "--encoding"),
    ],
    ids=lambda value: repr(value)[-25:],
)
def test_a_broken_file_is_named_with_its_cause(load, content, options, message):
    with pytest.raises(FileError, match=message) as error:
        load(content, **options)
    assert "export0.csv: " in str(error.value)


def test_no_such_file(tmp_path):
    with pytest.raises(FileError, match=r"gone\.csv: No such file"):
        read(tmp_path / "gone.csv")
    with pytest.raises(FileError, match="folder"):
        read(tmp_path)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damage_gives_a_table_or_a_plain_error(load):
    rng, outcomes = random.Random(0), set()
    samples = [content for content in SAVED.values() if isinstance(content, str)]
    for _ in range(150):
        text = rng.choice(samples)
        for _ in range(3):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice([*',;"\n\0 .-:{', "1e999", "on", "value"]) + text[at + rng.randrange(5) :]
        try:
            moments = whole(load(text)).times.tolist()
        except FileError as error:
            assert "damaged" not in str(error)
            outcomes.add("refused")
        else:
            assert moments == sorted(moments)
            outcomes.add("read")
    assert outcomes == {"read", "refused"}
