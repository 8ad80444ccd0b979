import numpy as np
import pytest

from rbmwatch.backtest.judging import EventOutcome, Judge
from rbmwatch.backtest.run import Backtest, Training
from rbmwatch.backtest.summary import shortfall, summarise
from rbmwatch.clock import DAY, HOUR
from rbmwatch.config.load import validated
from rbmwatch.events import Alert
from rbmwatch.records import Marked

EVENT = Marked(10 * DAY, 11 * DAY, "fault")


def result(*alerts, hours=range(20 * 24 + 1), trained=2 * DAY):
    times = HOUR * np.array(hours, float)
    trainings = [Training(trained, "first", "accepted", "", 1, b"")] if trained else []
    return Backtest("pump", validated({}), [], {alert.id: alert for alert in alerts}, trainings, times, times * 0)


def alert(start, end, kind="anomaly", severity="warning"):
    return Alert(f"{kind} {start}", "pump", kind, severity, start * DAY, "", end * DAY)


@pytest.mark.parametrize(
    ("one", "delay", "needless"),
    [
        (alert(9, 9.1), -DAY, False),
        (alert(11, 12), DAY, False),
        (alert(8.9, 9.5), None, True),
        (alert(11.1, 12), None, True),
        (alert(5, 10.5), None, False),
        (alert(10.5, 11, severity="info"), None, False),
        (alert(10.5, 11, "stale"), None, False),
    ],
)
def test_an_event_is_caught_by_a_warning_that_opens_from_the_lead_to_its_end(one, delay, needless):
    judge = Judge(result(one), DAY)
    found = judge.judge(EVENT).json("pump")
    assert (found["caught"], found["delay"], found["alert"]) == (delay is not None, delay, delay and one.id)
    assert (one.id in judge.needless([EVENT])) == needless


def test_what_could_not_be_caught_is_not_called_missed():
    judge = Judge(result(), DAY)
    findings = [judge.judge(Marked(day * DAY, day * DAY + HOUR, "fault")).finding for day in (-9, 1, 5, 30)]
    assert findings == [
        EventOutcome.NO_READINGS,
        EventOutcome.BEFORE_MODEL,
        EventOutcome.MISSED,
        EventOutcome.NO_READINGS,
    ]


def test_a_gap_is_counted_apart():
    hours = [*range(10 * 24 + 1), *range(13 * 24, 20 * 24 + 1)]
    run = result(alert(5, 5.125), alert(10.1, 13, "stale"), hours=hours)
    figures = summarise(run, Judge(run, DAY), []).json(False)
    assert (figures["gaps"], figures["gap_time"], figures["watched"]) == (1, 3 * DAY, 15 * DAY)
    assert (figures["time_in_alert"], figures["alerts_per_week"]) == pytest.approx((0.125 / 15, 7 / 15))


def test_too_short_a_history_says_how_much_more_it_takes():
    run = result(hours=range(161), trained=None)
    assert "at least 240 more, about 10d" in shortfall(run)
    assert "no all-clear" in summarise(run, Judge(run, DAY), []).sentences(False, 0)[1]
    assert shortfall(result()) is None
