import gzip
import io
import json
import zipfile
from datetime import UTC, date, datetime, time

import polars as pl
import pytest
import xlsxwriter

from rbmwatch.files import FileError
from tests.files.reading import times, values

MOMENTS = [datetime(2024, 3, 14, 9), datetime(2024, 3, 14, 9, 30)]
TIMES = [str(moment) for moment in MOMENTS]
RECORDS = [
    {"meta": {"ts": 1710406800000}, "env": {"temp": 1.234, "rh": "40"}, "phase": [1, 2], "on": True},
    {"meta": {"ts": 1710408600000}, "env": {"temp": float("nan"), "rh": 41}, "phase": None, "on": "OFF"},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        gzip.compress(LINES.encode()),
        f"// from the portal\n```json\n{json.dumps(RECORDS, indent=1)}\n```\n",
        *(
            json.dumps(document, indent=indent)
            for document in (RECORDS, {"data": RECORDS}, {"ok": True, "units": ["C", "%"], "result": {"rows": RECORDS}})
            for indent in (None, 1)
        ),
    ],
    ids=range(9),
)
def test_json(load, content):
    table = load(content)
    assert times(table) == TIMES
    assert values(table) == {
        "env.temp": [1.234, None],
        "env.rh": [40, 41],
        "phase.0": [1, None],
        "phase.1": [2, None],
        "on": [1, 0],
    }


def test_json_key_that_comes_late(load, small_blocks):
    records = [{"time": 1_700_000_000 + i, "a": 2} | ({"b": 3} if i >= 90 else {}) for i in range(100)]
    assert values(load("\n".join(map(json.dumps, records)))) == {"a": [2] * 100, "b": [None] * 90 + [3] * 10}


def test_json_numbers_are_not_read_by_the_decimal_mark_of_its_text(load):
    lines = '{"a": 1.234, "b": "2,5"}\n{"a": "n/a", "b": "3,5"}\n'
    assert values(load(lines)) == {"a": [1.234, None], "b": [2.5, 3.5]}


@pytest.mark.parametrize("line", ['{"a": ', "[1]", "[" * 100_000], ids=range(3))
def test_a_bad_json_line_is_named(load, line):
    with pytest.raises(FileError, match="line 3 is not"):
        load(LINES + line)


def test_parquet(load):
    frame = pl.DataFrame(
        {
            "time": pl.Series([moment.replace(tzinfo=UTC) for moment in MOMENTS]).dt.convert_time_zone("Asia/Tokyo"),
            "env": [{"temp": 1.5}, {"temp": None}],
            "on": [True, False],
            "device": pl.Series(["p1", "p1"], dtype=pl.Categorical),
            "price": pl.Series(["1.25", "2.50"]).cast(pl.Decimal(5, 2)),
            "spectrum": [[1, 2], [3]],
            "raw": [b"\xff", b"\0"],
            "age": [MOMENTS[1] - MOMENTS[0]] * 2,
        }
    )
    frame.write_parquet(stream := io.BytesIO())
    table = load(stream.getvalue(), timezone="Europe/Berlin")
    assert times(table) == TIMES
    assert values(table) == {"env.temp": [1.5, None], "on": [1, 0], "price": [1.25, 2.5]}
    assert dict(table.ignored).keys() == {"spectrum", "raw", "age"}


def workbook(**sheets):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        formats = {datetime: "yyyy-mm-dd hh:mm", date: "dd/mm/yyyy", time: "hh:mm"}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for r, row in enumerate(rows):
                for c, cell in enumerate(row):
                    style = book.add_format({"num_format": formats[type(cell)]}) if type(cell) in formats else None
                    sheet.write(r + 1, c + 1, cell, style)
    return stream.getvalue()


def test_workbook_with_notes_a_title_units_and_a_total(load):
    rows = [["Plant"], [], ["time", "flow", "leak"], [None, "l/h", "bar"], [MOMENTS[0], 1.234, 1e-12]]
    rows += [[MOMENTS[1], "Bad", "n/a"], ["Total", 1.234, 0]]
    table = load(workbook(notes=[["Read me"]], data=rows))
    assert (times(table), values(table)) == (TIMES, {"flow": [1.234, None], "leak": [1e-12, None]})


def test_workbook_with_date_and_time_apart(load):
    rows = [["Date", "Time", "flow"], *([moment.date(), moment.time(), 2.5] for moment in MOMENTS)]
    assert times(load(workbook(data=rows))) == TIMES


def test_sheets(load):
    content = workbook(one=[["a"], [2], [3]], two=[["b"], [4]])
    assert load(content).notes == ["export0.csv: Sheet 'one' was read. Give --sheet for another: 'two'."]
    assert values(load(content, sheet="Two")) == {"b": [4]}
    with pytest.raises(FileError, match="--sheet one of: one, two"):
        load(content, sheet="three")


@pytest.mark.parametrize("title", [[], [["Rig 4"]]])
def test_a_table_that_runs_over_onto_the_next_sheet(load, title):
    table = load(workbook(one=[["a", "b", "c"], [2, 3, 4], [5, 6, 7]], two=[*title, *[[8, 9, 10]] * 3]))
    assert values(table)["a"] == [2, 5, 8, 8, 8]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"inlet": RECORDS, "outlet": RECORDS}, "several lists of records at 'inlet', 'outlet'"),
        ({"hourly": {"time": TIMES, "temp": [2, 3]}}, "not records, at 'hourly'.'time'"),
        ([[TIMES[0], 2], [TIMES[1], 3]], "not records"),
    ],
)
def test_valid_json_of_another_shape_is_refused_for_its_shape(load, document, cause, indent):
    with pytest.raises(FileError, match=cause):
        load(json.dumps(document, indent=indent))


@pytest.mark.parametrize("cell", ["XFD1048576", "Z1048576", "XFD500"])
def test_a_stray_cell_far_away_is_refused(load, cell):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["flow", 2, 3])
        sheet.write(cell, 1)
    with pytest.raises(FileError, match=f"reaches to {cell} but fills only 4 cells"):
        load(stream.getvalue())


def test_an_empty_cell_far_away_is_harmless(load):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["flow", 2, 3])
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    assert values(load(stream.getvalue())) == {"flow": [2, 3]}


@pytest.mark.parametrize(("start", "padding"), [(b"", b"\0"), (b"a,b\n2,3\n", b"\n"), (b"[", b" ")])
def test_padding_that_unpacks_to_gigabytes_is_refused(load, start, padding):
    with pytest.raises(FileError, match="more than 200 times its size"):
        load(gzip.compress(start) + gzip.compress(padding * (1 << 22)) * 1000)


def test_padding_in_a_workbook_is_refused(load):
    stream = io.BytesIO(workbook(data=[["a"], [2]]))
    with zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/padding.xml", bytes(40 << 20))
    with pytest.raises(FileError, match="more than 200 times its size"):
        load(stream.getvalue())
