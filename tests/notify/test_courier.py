from concurrent.futures import Future

from hypothesis import given
from hypothesis import strategies as st

from rbmwatch.notify.courier import Courier
from rbmwatch.notify.notifier import DeliveryError, Notifier


class Manual(Notifier):
    """The test answers each attempt. An item is a lane and a number."""

    name = "manual"

    def __init__(self, window=1, batch_size=1):
        self.window, self.batch_size, self.attempts = window, batch_size, []

    def lane(self, item):
        return item[0]

    def send(self, batch):
        self.attempts.append((batch, Future()))
        return self.attempts[-1][1]

    def answer(self, taken):
        batch, attempt = self.attempts.pop(0)
        attempt.set_result(None) if taken else attempt.set_exception(DeliveryError("no"))
        return batch if taken else []


@given(st.lists(st.sampled_from(["add", "take", "refuse", "wait", "reconnect"])), st.integers(1, 3))
def test_whatever_happens_each_item_is_delivered_once_and_in_order(steps, batch_size):
    notifier, finished, added, delivered, now = Manual(1, batch_size), [], [], [], 0
    carrier = Courier(notifier, lambda item, _: finished.append(item))
    for step in [*steps, *["wait", "take"] * (len(steps) + 1), "wait"]:
        if step == "add":
            added.append(("", len(added)))
            carrier.add(added[-1])
        elif step == "reconnect":
            notifier.attempts.clear()
            carrier.reconnected(now)
        elif step == "wait":
            now += 300
        elif notifier.attempts:
            delivered += notifier.answer(step == "take")
        carrier.pump(now)
    assert added == delivered == finished and not len(carrier)


def test_a_denied_lane_waits_ever_longer_and_holds_up_no_other():
    notifier, tried, delivered = Manual(window=20), [], []
    carrier = Courier(notifier)
    carrier.add(("denied", 0))
    for now in range(1200):
        carrier.add(("allowed", now))
        carrier.pump(now)
        while notifier.attempts:
            denied = notifier.attempts[0][0][0][0] == "denied"
            tried += [now] * denied
            delivered += notifier.answer(not denied)
        carrier.settle(now)
    assert tried == [0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 811, 1111]
    assert len(delivered) == 1200


def test_news_of_an_item_in_flight_is_not_lost_when_only_the_older_gets_through():
    notifier = Manual(window=20)
    carrier = Courier(notifier)
    for _ in range(2):
        carrier.add("a")
        carrier.pump(0)
    notifier.answer(True), notifier.answer(False)
    carrier.pump(0), carrier.pump(1)
    assert [batch for batch, _ in notifier.attempts] == [["a"]]


def test_a_full_queue_gives_up_its_oldest():
    finished = []
    carrier = Courier(Manual(), lambda *outcome: finished.append(outcome), most=2)
    for item in "abc":
        carrier.add(item)
    assert (finished, list(carrier)) == ([("a", False)], ["b", "c"])
