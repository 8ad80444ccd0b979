from datetime import UTC, date, datetime

import pytest

from rbmwatch.cli.logbook import read_log
from rbmwatch.cli.naming import Directory
from rbmwatch.config.load import validated
from rbmwatch.errors import UserError
from rbmwatch.files import ReadOptions
from tests.files.test_sources import workbook


@pytest.fixture
def log(tmp_path):
    def log(content, sole=None, **options):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        assets, log.notes = Directory(["P101", "P102"], validated({})), []
        events = read_log(tmp_path / "log", ReadOptions(**options), assets, sole, log.notes.append)
        return [(name, shown(e.start), shown(e.end), e.description) for name, own in events.items() for e in own]

    return log


def shown(time):
    return datetime.fromtimestamp(time, UTC).strftime("%m-%d %H:%M")


@pytest.mark.parametrize(
    "content",
    [
        "asset,start,end,description\nP101,2024-03-04T09:30:00Z,2024-03-14T11:00:00Z,seal\n",
        "Log 2024\n\nAnlage;Von;Bis;Bemerkung\n\nP-101;04.03.2024 09:30;14.03.2024 11:00;seal\n;;;\n",
        "WO,Reported,Equipment ID,Failure start,Back in service,Cost,Notes\n"
        "7,3/1/2024,p101,3/4/2024 9:30 AM,3/14/2024 11:00 AM,120.5,seal\nTotal,,,,,120.5,\n",
        "Machine\tStart date\tStart time\tEnd date\tEnd time\tProblem\n"
        "P101\t4 Mar 2024\t09:30\t14 March 2024\t11:00\tseal\n",
        "WO,asset,start,end,text\n45001,P101,45355.3958333,45365.4583333,seal\n",
        "asset,start,end,text\nP101,1709544600,1710414000,seal\n",
        '[{"asset": "P101", "start": "2024-03-04 09:30", "end": "2024-03-14 11:00", "description": "seal"}]',
        workbook(
            log=[
                ["Pump", "To", "From", "Work"],
                ["P101", datetime(2024, 3, 14, 11), datetime(2024, 3, 4, 9, 30), "seal"],
            ]
        ),
    ],
    ids=range(8),
)
def test_a_log_as_people_keep_it(log, content):
    assert log(content) == [("P101", "03-04 09:30", "03-14 11:00", "seal")]


@pytest.mark.parametrize(
    "content",
    [
        "asset,start,end\nP101,2024-03-31,2024-03-31\n",
        "asset,start,end\nP101,31.03.2024,\n",
        "asset,date\nP101,31 Mar 2024\n",
        workbook(log=[["asset", "start", "end"], ["P101", date(2024, 3, 31), date(2024, 3, 31)]]),
    ],
    ids=range(4),
)
def test_a_date_alone_is_the_whole_local_day(log, content):
    assert log(content, timezone="Europe/Berlin") == [("P101", "03-30 23:00", "03-31 22:00", "")]


def test_one_date_with_two_times_and_several_machines_in_a_cell(log):
    found = log("Date,From,To,Unit\n2024-03-14,09:00,11:00,P101 + P102\n2024-03-15,09:00,11:00,Fan\n")
    assert found == [(name, "03-14 09:00", "03-14 11:00", "") for name in ("P101", "P102")]
    assert "events of Fan were left out" in log.notes[-1]


@pytest.mark.parametrize(
    ("column", "cell"),
    [("Duration (h)", "36"), ("Downtime", "1.5 days"), ("Dauer [Tage]", "1,5"), ("Down time", "36:00")],
)
def test_an_event_lasts_as_long_as_the_log_says(log, column, cell):
    rows = f"P101;2024-03-14 09:00;;{cell}\nP102;2024-03-14 09:00;2024-03-14 10:00;{cell}\n"
    found = log(f"asset;start;end;{column}\n{rows}")
    assert [event[2] for event in found] == ["03-15 21:00", "03-14 10:00"]
    assert not any("without an end" in note for note in log.notes)


def test_some_hours_on_a_date_are_the_whole_day_and_a_length_needs_a_unit(log):
    assert log("asset,date,duration\nP101,2024-03-14,2 h\n") == [("P101", "03-14 00:00", "03-15 00:00", "")]
    with pytest.raises(UserError, match="line 2: '2' under 'duration'"):
        log("asset,date,duration\nP101,2024-03-14,2\n")


def test_a_log_of_one_machine_needs_no_column_for_it(log):
    assert log("start,end\n2024-03-14 09:00,2024-03-14 11:00\n", "P102")[0][0] == "P102"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("P101,01/02/2024,03/02/2024", "--date-order"),
        ("P101,2024-03-14,2024-03-12", "line 2 ends .* before it starts"),
        ("P101,2024-03-14,2024-03-15\n" * 2 + "P101,2024-02-30,2024-03-15", "line 4: '2024-02-30'"),
        ("P101,2024-03-14,15 March 2024 about 5", "line 2: '15 March 2024 about 5'"),
        ("P9,2024-03-14,2024-03-15", "none of the assets, but P9"),
    ],
)
def test_what_is_wrong_or_unsure_is_refused(log, rows, cause):
    with pytest.raises(UserError, match=cause):
        log(f"asset,start,end\n{rows}\n")
