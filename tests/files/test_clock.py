from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rbmwatch.files import FileError
from tests.files.reading import times, values, whole


def file(*cells, header="time"):
    return f"{header};flow\n" + "".join(f"{cell};{i}.5\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14T15:30:00Z",
        "2024-03-14t15:30:00.000000000z",
        "2024-03-14 16:30:00+01",
        "2024-03-14T21:00:00+05:30",
        "2024-03-14 10:30:00 -0500",
        "2024-03-14T16:30:00+01:00[Europe/Berlin]",
        "2024-03-14 15:30:00 UTC",
        "2024-03-14 15:30:00,000",
        "2024-03-14_15-30-00",
        "2024/3/14 15:30",
        "20240314T153000Z",
        "20240314153000",
        "202403141530",
        "14.03.2024 15:30",
        "14.03.2024, 15:30:00",
        "14.03.24 15.30.00",
        "14/03/2024  15:30:00",
        "3/14/2024 3:30:00 PM",
        "3/14/24 3:30\u202fp.m.",
        "03/14/24 03:30PM",
        "14-Mar-24 11:30:00 AM EDT",
        "15:30:00 14/Mar/2024",
        "3:30 PM 3/14/2024",
        "March 14th, 2024 @ 15:30:00.000",
        "2024年3月14日 15:30",
        "14.03.2024 15:30 - 14.03.2024 15:45",
        "14 March 2024 15:30",
        "14. März 2024 15:30",
        "Mar 14, 2024 3:30 pm",
        "Thu, 14 Mar 2024 15:30:00 GMT",
        "Thu Mar 14 15:30:00 2024",
        "Thu Mar 14 2024 16:30:00 GMT+0100 (Central European Standard Time)",
        "1710430200",
        "1710430200000",
        "1710430200000000",
        "1710430200000000000",
        "45365,6458333333",
    ],
)
def test_spellings_of_one_instant(load, cell):
    assert times(load(file(cell))) == ["2024-03-14 15:30:00"]


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.integers(10**9, 2 * 10**9), min_size=1, max_size=8),
    st.sampled_from(["%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d-%b-%y %I:%M:%S %p", "%B %d, %Y %H:%M:%S"]),
)
def test_times_are_right_or_refused(load, seconds, spelling):
    moments = [datetime.fromtimestamp(second, UTC) for second in seconds]
    try:
        table = load(file(*(moment.strftime(spelling) for moment in moments)))
    except FileError as error:
        assert "--date-order" in str(error)
        assert "%m" in spelling
        assert all(moment.day <= 12 for moment in moments)
    else:
        assert whole(table).times.tolist() == sorted(seconds)


def test_spellings_mixed_in_one_column(load):
    table = load(file("3/13/2024 11:59:59.25 PM", "3/14/2024", "3/14/2024 12:01 AM", "2024-03-14T02:00:00+01:00"))
    assert times(table) == [
        "2024-03-13 23:59:59.250000",
        "2024-03-14 00:00:00",
        "2024-03-14 00:01:00",
        "2024-03-14 01:00:00",
    ]


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Date;Time", "14.03.2024;15:30"),
        ("Time;Date", "3:30 PM;3/14/2024"),
        ("Datum;Uhrzeit", "2024-03-14 00:00:00;15:30:00"),
        ("date;time", "20240314;15:30:00"),
        ("date;time", "20240314;153000"),
        ("date;hour", "2024-03-14;15:30"),
        ("Date;Time", "3/14/24;3:30p"),
        ("from day;from;day to;at to", "14.03.2024;15:30;14.03.2024;15:45"),
        ("Year;Month;Day;Hour;Minute", "2024;3;14;15;30"),
        ("Date Time, GMT+01:00", "14.03.2024 16:30"),
        ("start;time", "2024-01-01 10:00;2024-03-14 15:30"),
        ("unix_timestamp", "1710430200"),
    ],
)
def test_time_columns(load, header, cell):
    table = load(file(cell, header=header))
    assert times(table) == ["2024-03-14 15:30:00"]
    assert table.sensors == ("flow",)


def test_the_day_may_end_at_24(load):
    assert times(load(file("14.03.2024 23:45", "14.03.2024 24:00"))) == ["2024-03-14 23:45:00", "2024-03-15 00:00:00"]


@pytest.mark.parametrize("mark", "/.-")
def test_day_and_month_are_not_guessed(load, mark):
    content = file("09/01/2016 23:50", "10/01/2016 00:00").replace("/", mark)
    with pytest.raises(FileError, match=r"line 2: .*2016 23:50.*--date-order"):
        load(content)
    assert times(load(content, date_order="dmy"))[0] == "2016-01-09 23:50:00"
    assert times(load(content, date_order="mdy"))[0] == "2016-09-01 23:50:00"


def test_what_settles_day_and_month(load, small_blocks):
    unsure = ["02/03/2024 10:00"] * 400
    march, february = "2024-03-02 10:00:00", "2024-02-03 10:00:00"
    assert times(load(file(*unsure, "13/03/2024 10:00")))[0] == march
    assert times(load(file(*unsure, "02/13/2024 10:00")))[0] == february
    assert times(load(file(*unsure), file("13/03/2024 10:00")))[0] == march
    assert times(load(file(*unsure, header="DD/MM/YYYY hh:mm")))[0] == march
    assert times(load(file("02/03/2024 10:00;45325416666.67", header="TimeString;Time_ms")))[0] == february


def test_short_years(load):
    assert times(load(file("24-03-14 10:00", "24-03-15 10:00")))[0] == "2024-03-14 10:00:00"
    assert times(load(file("24-03-14 10:00", "25-03-14 10:00")))[0] == "2014-03-24 10:00:00"
    assert times(load(file("31.12.23 10:00", "01.01.24 10:00")))[0] == "2023-12-31 10:00:00"
    assert times(load(file("01.04.98 12:00;35886500000", header="time;Time_ms"))) == ["1998-04-01 12:00:00"]
    for unsure in (["24-03-14 10:00"], ["24/03/31", "24/04/01"], ["01.11.23", "01.12.23", "01.01.24"]):
        with pytest.raises(FileError, match="--date-order ymd"):
            load(file(*unsure))


@pytest.mark.parametrize("bad", ["03/14/2024 10:00", "31/02/2024 10:00", "14/03/2024 25:00", "1#/03/2024"])
def test_a_reading_with_a_garbled_time_is_not_dropped(load, bad):
    with pytest.raises(FileError, match=f"line 4: '{bad}'"):
        load(file("13/03/2024 10:00", "14/03/2024 10:00", bad, "15/03/2024 10:00"))


def test_a_time_column_that_cannot_be_read_is_not_passed_over(load):
    with pytest.raises(FileError, match=r"week 11 day 4.*--time-column"):
        load(file("week 11 day 4"))


def test_an_assumed_zone_is_stated(load):
    content = file("2024-07-01 12:00")
    assert "--timezone" in load(content).notes[0]
    assert load(file("2024-07-01T12:00Z")).notes == load(content, timezone="UTC").notes == []
    assert times(load(content, timezone="Europe/Berlin")) == ["2024-07-01 10:00:00"]
    assert times(load(content, timezone="-03:30")) == ["2024-07-01 15:30:00"]
    assert times(load(file("2024-07-01T12:00Z"), timezone="Europe/Berlin")) == ["2024-07-01 12:00:00"]
    with pytest.raises(FileError, match="--timezone 'Mars'"):
        load(content, timezone="Mars")
    with pytest.raises(FileError, match=r"line 2: .*skipped"):
        load(file("2024-03-31 02:30"), timezone="Europe/Berlin")


@pytest.mark.parametrize("minutes", [1, 15, 60])
@pytest.mark.parametrize("direction", [1, -1])
def test_the_hour_that_autumn_repeats(load, small_blocks, minutes, direction):
    start = datetime(2024, 10, 26, 22, tzinfo=UTC)
    moments = [start + timedelta(minutes=i) for i in range(0, 360, minutes)]
    local = [f"{moment.astimezone(ZoneInfo('Europe/Berlin')):%F %T}" for moment in moments]
    table = load(file(*local[::direction]), timezone="Europe/Berlin")
    assert whole(table).times.tolist() == [moment.timestamp() for moment in moments]
    assert values(table)["flow"] == [i + 0.5 for i in range(len(moments))][::direction]


@pytest.mark.parametrize("cells", [("0.0", "0.5"), ("09:00:00", "09:00:01")])
def test_times_without_a_date_leave_the_table_untimed(load, cells):
    table = load(file(*cells))
    assert (table.timed, table.sensors, whole(table).times.tolist()) == (False, ("flow",), [0, 1])


def test_date_and_hour(load):
    assert times(load(file("2024-03-14;1", "2024-03-14;24", header="Date;Hour"))) == [
        "2024-03-14 01:00:00",
        "2024-03-15 00:00:00",
    ]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("a Time,a,b Time,b", "{0},2,{1},3"),
        ("time 1,a,time 2,b", "{0},2,{1},3"),
        ("time,a,time,b", "1710406800,2,1710410400,3"),
        ("a,time_a,b,time_b", "2,{0},3,{1}"),
        ("Date,Time,a,Date,Time,b", "2024-03-14,09:00,2,2024-03-14,10:00,3"),
        ("time,a,Quality,time,b,Quality", "{0},2,Good,{1},3,Good"),
    ],
)
def test_sensors_with_times_of_their_own_keep_them(load, header, row):
    table = load(f"{header}\n{row.format('2024-03-14 09:00', '2024-03-14 10:00')}\n")
    assert times(table) == ["2024-03-14 09:00:00", "2024-03-14 10:00:00"]
    assert values(table) == {"a": [2, None], "b": [None, 3]}


def test_times_of_their_own_may_coincide_and_end_early(load):
    table = load("time,a,time,b\n2024-03-14 09:00,2,2024-03-14 09:00,3\n2024-03-14 10:00,4,,\n")
    assert values(table) == {"a": [2, 4], "b": [3, None]}


def test_a_second_time_that_may_mean_something_else_is_refused(load):
    content = "time,a,service time,b\n2024-03-14 09:00,2,2023-01-20 10:00,3\n"
    with pytest.raises(FileError, match="after 'service time' seem to have their own times"):
        load(content)
    assert values(load(content, exclude=("service time",))) == {"a": [2], "b": [3]}


def test_seconds_since_a_start_are_never_dates(load, small_blocks):
    content = file(*range(0, 80_000, 100))
    assert whole(load(content, time_column="time")).times.tolist() == list(range(0, 80_000, 100))
    assert not load(content).timed
    assert not load(file(0, 20_000, 40_000, 60_000, 80_000)).timed
