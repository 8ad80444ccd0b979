from types import SimpleNamespace

from rbmwatch.daemon import drops
from rbmwatch.mqtt import Message


def test_a_rise_is_counted_and_is_taken_for_a_loss_only_after_an_absence_or_a_flood(monkeypatch):
    clock, stored = [0.0], {}
    monkeypatch.setattr(drops, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    store = SimpleNamespace(get=stored.get, put=stored.__setitem__)
    watch = drops.Drops(SimpleNamespace(store=store, committer=store))
    link = SimpleNamespace(connections=1, received=0, overheard={}, settings=SimpleNamespace(address="mqtt://b"))

    def report(count, received=0, connections=0, retained=False):
        clock[0] += 100
        link.received += received
        link.connections += connections
        link.overheard[drops.TOPIC] = Message(drops.TOPIC, count, retained, 0, 0)
        return bool(watch.check(link)), watch.total

    assert report(b"n/a") == (False, None)
    assert report(b"500", retained=True) == (False, 0)  # from before rbmwatch knew this broker
    assert report(b"510") == (False, 10)
    assert report(b"530", received=1000) == (True, 30)
    assert report(b"530", connections=1) == (False, 30)
    assert report(b"5", connections=1) == (True, 35)  # the broker has restarted
