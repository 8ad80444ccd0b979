"""Each story through a backtest, with default settings and nobody attending."""

import numpy as np
import pandas as pd
import pytest

from rbmwatch.backtest.run import backtest
from rbmwatch.clock import DAY
from rbmwatch.config.load import validated
from rbmwatch.files import read
from tests.backtest.stories import START, STORIES, World

MOST_NOTES = 5


def alerts_of(story, path):
    world = World(story.minutes, story.days, seed=1)
    frame = pd.DataFrame(story.tell(world))
    days = np.asarray(frame.pop("time") if "time" in frame else world.day)
    frame.index = (START + pd.to_timedelta(days, "D")).round("s")
    frame.to_csv(path, index_label="time", float_format="%.3f", date_format="%Y-%m-%dT%H:%M:%SZ")
    return list(backtest(read([path]), path.stem, validated({})).alerts.values())


@pytest.mark.parametrize("name", STORIES)
def test_a_story_has_its_right_outcome(name, tmp_path):
    story = STORIES[name]
    alerts = alerts_of(story, tmp_path / f"{name}.csv")

    def day(time):
        return story.days if time is None else (time - START.timestamp()) / DAY

    warnings = [alert for alert in alerts if alert.severity == "warning"]
    wanted = []
    for n, (start, hours, sensors) in enumerate(story.faults):
        end, lasting = start + hours / 24, sensors in story.lasting
        may_be_old = lasting and any(sensors == earlier[2] for earlier in story.faults[:n])
        found = [
            alert
            for alert in warnings
            if alert.sensor in sensors.split()
            and day(alert.start) <= end
            and day(alert.end if may_be_old else alert.start) >= start - 0.01
        ]
        assert found, f"no warning on day {start}"
        assert lasting or day(found[0].end) <= end + 1
        wanted.append(found[0])
    if story.still_open:
        sensor, severities = story.still_open
        standing = [a for a in alerts if a.sensor == sensor and a.end is None and a.severity in severities]
        assert standing
        wanted.append(standing[0])
    needless = [alert for alert in warnings if alert not in wanted]
    assert len(needless) <= story.spare
    assert sum(day(alert.end) - day(alert.start) for alert in needless) <= story.spare_days
    assert len(alerts) - len(warnings) <= MOST_NOTES
    assert all((alert.end is None) == (alert.resolution is None) for alert in alerts)
