import os
import subprocess
import sys
from datetime import datetime

import pytest

from rbmwatch.cli.times import WallClock
from rbmwatch.config.load import validated
from rbmwatch.config.settings import Settings
from rbmwatch.errors import UserError

NOW = datetime.fromisoformat("2027-01-05T08:00Z").timestamp()
MINUTES_AGO = {
    "3:10": 350,
    "23:00:30": 599.5,
    "2h": 120,
    "2h ago": 120,
    "2027-01-05 03:10": 350,
    "5 Jan 2027 03:10": 350,
    "31.12.2026 09:00": 5 * 1440,
    "2027-01-05": 540,
    "2027-01-05T03:10Z": 290,
    "2027-01-05T03:10:30.000+02:00": 409.5,
    str(int(NOW - 60)): 1,
}


@pytest.mark.parametrize("given_by", ["option", "offset", "settings", "computer"])
def test_times_as_people_type_them(given_by, monkeypatch):
    own = validated({"alerts": {"timezone": "Europe/Berlin"}}).message_zone
    monkeypatch.setattr("rbmwatch.config.schedule.get_localzone", lambda: own if given_by == "computer" else None)
    zone = {"settings": "Europe/Berlin", "computer": None}.get(given_by, "Asia/Tokyo")
    option = {"option": "Europe/Berlin", "offset": "+01:00"}.get(given_by)
    clock = WallClock(validated({"alerts": {"timezone": zone}}), NOW, option)
    assert {text: (NOW - clock.past(text, "--at")) / 60 for text in MINUTES_AGO} == MINUTES_AGO
    assert clock.read("2027-01-05", "--to", end=True) == NOW + 15 * 3600


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "for certain") for text in ("25:00", "yesterday", "", "-2h", "01/02/2024", "2024-02-30")),
        ("2027-01-05 09:30", "yet to come, in Europe/Berlin"),
        ("9999-12-31 23:59", "--at"),
        ("2026-03-29 02:30", "skipped"),
    ],
)
def test_what_is_no_past_time_is_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        WallClock(Settings(), NOW, "Europe/Berlin").past(text, "--at")


def test_a_computer_whose_zone_has_no_name():
    code = "from rbmwatch.config.settings import Settings; print(Settings().message_zone.utcoffset(None))"
    said = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"TZ": "XYZ-3"}, capture_output=True, text=True
    )
    assert said.stdout == "3:00:00\n", said.stderr
