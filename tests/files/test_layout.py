import pytest

from rbmwatch.files import FileError
from tests.files.reading import times, values, whole

A, B, C = (f"2024-03-14 09:0{minute}:00" for minute in range(3))


@pytest.mark.parametrize(
    "header", ["time,sensor,value", "last_changed,entity_id,state", "Time,Series,Value", "Zeit,Bezeichnung,Wert [l]"]
)
def test_long_form(load, header):
    table = load(
        f"{header}\n{A},flow,1.5\n{B},flow,unavailable\n{C},flow,2.5\n{A},pump,on\n{B},pump,off\n{C},pump,on\n"
    )
    assert values(table) == {"flow": [1.5, None, 2.5], "pump": [1, 0, 1]}
    assert times(table) == [A, B, C]
    assert table.sparse


def test_long_form_keeps_two_values_at_one_time_and_ignores_sensors_of_text(load):
    table = load(f"tag,time,value,unit\na,{A},2,l\nb,{A},5,m\na,{A},3,l\nmode,{A},heat,\n")
    assert values(table) == {"a": [2, 3], "b": [5, None]}
    assert dict(table.ignored).keys() == {"unit", "mode"}


def test_scada_archive(load):
    table = load(
        '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"\n'
        '"a";"14.03.2024 09:00:00";1,5;1;45365375000\n'
        '"b";"14.03.2024 09:00:00";7;1;45365375000\n'
        '"a";"14.03.2024 09:01:00";0;0;45365375694,4\n'
        '"b";"14.03.2024 09:01:00";8;1;45365375694,4\n'
        '"$RT_OFF$";"14.03.2024 09:02:00";0;2;45365376388,9\n'
        '"$RT_COUNT$";6;;;;\n'
    )
    assert values(table) == {"a": [1.5, None], "b": [7, 8]}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", "Good", "Bad: Comm Failure"),
        ("quality", "192", "0"),
        ("StatusCode", "0", "2147483648"),
        ("Status", "Good", "Uncertain"),
        ("valid", "true", "false"),
        ("Quality", "0", "1"),
        ("Status", "{ok}", "{stale}"),
        ("Questionable", "False", "True"),
    ],
)
def test_bad_quality_is_missing(load, name, good, bad):
    table = load(f"time,flow,{name}\n{A},2,{good}\n{B},0,{bad}\n{C},3,{good}\n")
    assert values(table) == {"flow": [2, None, 3]}


def test_quality_codes_that_show_their_kind_late(load, small_blocks):
    rows = "".join(f"{1_700_000_000 + i},5,{192 * (i >= 300)}\n" for i in range(400))
    assert values(load("time,flow,quality\n" + rows)) == {"flow": [None] * 300 + [5] * 100}


@pytest.mark.parametrize("header", ["time,a,a_quality,b,b_quality", "time,a,Quality,b,Quality"])
def test_quality_for_each_column(load, header):
    table = load(f"{header}\n{A},2,Good,5,Bad\n{B},3,Bad,6,Good\n")
    assert values(table) == {"a": [2, None], "b": [None, 6]}


def test_measurements_with_misleading_names_stay(load):
    names = "air quality,quality,NO,Id,humid,run time,T,status,machine,fault current,value"
    table = load(f"time,{names}\n{A},1,97.5,14,1.5,40,40000,21,1,1,3,4\n{B},2,98,12.5,2,41,40060,22,0,0,4,5\n")
    assert table.sensors == tuple(names.split(","))


def test_row_numbers_identifiers_and_labels_are_not_sensors(load):
    table = load(
        f",RECORD,LoggerID,time,flow,changepoint,Anomaly\n0,7,55,{A},2,0,0\n1,8,55,{B},3,1,1\n2,9,55,{C},4,0,\n"
    )
    assert (table.sensors, table.label) == (("flow",), "Anomaly")
    assert whole(table).labels.tolist() == [False, True, False]
    assert dict(table.ignored).keys() == {"column 1", "RECORD", "LoggerID", "changepoint"}


def test_options_name_columns(load):
    content = f"sent,taken,flow [l/h],aux1,aux2,temp,Verdict\n{C},{A},1,2,3,4,Normal\n{C},{B},1,2,3,5,leak\n"
    table = load(content, time_column="TAKEN", label="verdict", exclude=("flow [l/h]", "AUX*", "typo"))
    assert (values(table), times(table)) == ({"temp": [4, 5]}, [A, B])
    assert whole(table).labels.tolist() == [False, True]
    assert "--exclude 'typo' matches nothing." in table.notes
    with pytest.raises(FileError, match=r"no column 'when'\. Give --time-column one of: sent, taken"):
        load(content, time_column="when")


@pytest.mark.parametrize(("column", "one", "two"), [("device", "p1", "p2"), ("room", "x", "y"), ("machineID", 1, 2)])
def test_machines_are_not_interleaved(load, column, one, two):
    table = load(f"time,{column},flow\n{A},{one},2\n{A},{two},20\n{B},{one},3\n{B},{two},30\n")
    assert values(table) == {f"{one}/flow": [2, 3], f"{two}/flow": [20, 30]}


def test_a_second_machine_late_in_the_file(load, small_blocks):
    def rows(name, value):
        return "".join(f"{1_700_000_000 + i},{name},{value}\n" for i in range(300))

    assert load("time,asset,flow\n" + rows("p1", 2)).sensors == ("flow",)
    table = load("time,asset,flow\n" + rows("p1", 2) + rows("p2", 3))
    assert values(table) == {"p1/flow": [2] * 300, "p2/flow": [3] * 300}


@pytest.mark.parametrize(("column", "one", "two"), [("pump", "p1", "p2"), ("machine", 1, 2)])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_late_change_of_any_column_is_another_machine_if_the_times_start_again(
    load, small_blocks, column, one, two, direction
):
    def rows(name, first):
        return "".join(f"{1_700_000_000 + direction * i},{name},2.5\n" for i in range(first, first + 300))

    assert load(f"time,{column},flow\n" + rows(one, 0) + rows(two, 20)).sensors == (f"{one}/flow", f"{two}/flow")
    in_turn = f"time,{column},flow\n" + rows(one, 0) + rows(two, 300)
    assert "flow" in load(in_turn).sensors
    assert load(in_turn, device_column=column).sensors == (f"{one}/flow", f"{two}/flow")


def test_machines_without_times_are_refused(load):
    with pytest.raises(FileError, match="--time-column"):
        load("device,flow\np1,2\np2,30\n")


def test_influxdb_annotated_csv(load):
    def table(kind, extra=""):
        return (
            "#group,false,false,true,true,false,false,true,true,true\n"
            f"#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,{kind},string,string,string\n"
            "#default,_result,,,,,,,,\n"
            f",result,table,_start,_stop,_time,_value,_field,_measurement,line{extra}\n"
        )

    def row(number, minute, rest):
        return f",,{number},2024-03-01T00:00:00Z,2024-04-01T00:00:00Z,2024-03-14T09:0{minute}:00Z,{rest}\n"

    first = table("double") + row(0, 0, "1.5,flow,m,a") + row(0, 1, "2.5,flow,m,a") + row(1, 0, "9,flow,m,b")
    second = table("boolean", ",site") + row(2, 1, "true,on,m,a,north")
    result = load((first + "\n" + second).replace("\n", "\r\n"))
    assert values(result) == {"a/flow": [1.5, 2.5], "b/flow": [9, None], "a/on": [None, 1]}
    assert times(result) == [A, B]


def test_machines_that_take_turns_are_told_from_a_column_that_only_varies(load):
    def rows(gap):
        return "".join(f"{1_700_000_000 + i},{'xy'[i % 2]},{5 + i / 100 + gap * (i % 2)}\n" for i in range(40))

    assert load("time,where,flow\n" + rows(10)).sensors == ("x/flow", "y/flow")
    assert load("time,where,flow\n" + rows(0)).sensors == ("flow",)


def test_names_in_the_last_of_several_rows_beside_a_row_number(load):
    rows = "".join(f"{i},2024-03-14 09:0{i},20.5,50.5\n" for i in range(1, 7))
    table = load(",Time,1,2\nModel,,X-45,X-45\nPlace,,Cellar,Cellar\nQuantity,,Warmth,Damp\n" + rows)
    assert table.sensors == ("Warmth", "Damp")


def test_long_form_with_one_sensor_after_another_under_an_unknown_name(load, small_blocks):
    rows = "".join(f"{1_700_000_000 + i},{name},{value}\n" for name, value in ("a2", "b3") for i in range(200))
    assert values(load("time,Bezeichnung,Wert\n" + rows)) == {"a": [2] * 200, "b": [3] * 200}


def test_a_glob_takes_sensors_and_leaves_the_columns_that_give_the_file_its_shape(load):
    table = load(f"time,tag,value\n{A},temp,2\n{A},flow,3\n{A},volts,4\n", exclude=("t*", "v*"))
    assert (times(table), values(table)) == ([A], {"flow": [3]})


def test_times_that_repeat_for_no_visible_reason_are_stated(load):
    table = load(f"time,flow\n{A},2\n{A},20\n{B},3\n{B},30\n", timezone="UTC")
    assert values(table) == {"flow": [2, 20, 3, 30]}
    assert "share a time" in table.notes[0]


@pytest.mark.parametrize("column", ["Description", "Ereignis"])
def test_notes_between_readings_are_not_machines(load, column):
    notes = "".join(f"{1_700_000_000 + i // 3},7,,note {i % 3}\n" for i in range(30))
    readings = "".join(f"{1_700_000_100 + i},7,{i}.5,\n" for i in range(10))
    assert load(f"time,Device Type,flow,{column}\n" + notes + readings).sensors == ("flow",)


@pytest.mark.parametrize(
    ("column", "short", "long"), [("PERIOD_ID", 1, 2), ("resolution", "15min", "1h"), ("Interval", "Hourly", "Daily")]
)
def test_totals_of_different_periods_stay_apart(load, column, short, long):
    table = load(f"time,{column},use\n{A},{long},300\n{B},{short},2\n{C},{short},3\n")
    assert values(table) == {f"{long}/use": [300, None, None], f"{short}/use": [None, 2, 3]}


@pytest.mark.parametrize("hour", ["{0:02}:00-{1:02}:00", "{0}:30", "H{1}", "Hour {1}"])
def test_a_row_for_each_day_is_refused(load, hour):
    header = ",".join(hour.format(i, i + 1) for i in range(24))
    with pytest.raises(FileError, match="each row is a day"):
        load(f"day,{header}\n2024-03-14{',1.5' * 24}\n2024-03-15{',2.5' * 24}\n")


def test_numbered_channels_are_not_hours(load):
    assert len(load(f"time,{','.join(map(str, range(1, 25)))}\n{B}{',1.5' * 24}\n").sensors) == 24


@pytest.mark.parametrize("footer", ["\n", ",,\n", "Total,,9\n", "time,device,flow\n"])
def test_a_row_that_is_no_reading_names_no_machine(load, footer):
    rows = "".join(f"2024-03-14 09:{minute:02},{device},{minute}.5\n" for minute in range(9) for device in ("p1", "p2"))
    table = load(f"time,device,flow\n{rows}{footer}")
    assert (table.sensors, table.ignored) == (("p1/flow", "p2/flow"), [])
