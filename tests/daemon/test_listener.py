import gc
import sys
from types import SimpleNamespace

import pytest

from rbmwatch.commands import Forget
from rbmwatch.daemon.listener import Listener
from rbmwatch.mqtt import Message
from rbmwatch.rows import BACKLOG


def test_memory_follows_the_assets_that_are_left_even_if_nothing_can_be_published(make_rig):
    rig, link = make_rig(), SimpleNamespace(connections=1, resumed=False, subscribed=True)
    listener, blocks, layouts = Listener(rig.runtime), [], []
    for turn in range(12):
        passing = [f"plant/{turn}-{n}" for n in range(200)]
        rig.advance(1)
        listener.take(link, [Message(topic, b'{"a": 1, "b": 2}', False, 0, 0) for topic in ["stays", *passing]], 0)
        rig.runtime.commit()
        for name in passing:
            rig.command(Forget(name))
        gc.collect()
        blocks.append(sys.getallocatedblocks())
        layouts.append(len(rig.engine._intake._layouts))
    assert blocks[-1] - blocks[3] < 1000
    assert max(layouts) < 100
    assert len(rig.history("stays").times) == 12


@pytest.mark.parametrize(("behind", "batches"), [(True, 100), (False, 15)], ids=["long", "few in flight"])
def test_a_backlog_outlasts_slow_turns_and_ends_with_a_lull(make_rig, monkeypatch, behind, batches):
    rig, link = make_rig(), SimpleNamespace(connections=1, resumed=True, subscribed=True, behind=behind)
    monkeypatch.setattr(
        "rbmwatch.daemon.listener.time", SimpleNamespace(monotonic=lambda: rig.now, time=lambda: rig.now)
    )
    listener, batch = Listener(rig.runtime), [Message("a", b'{"x": 1, "y": 2}', False, 0, 0)]
    for messages in [[], *[batch] * batches, [], [], batch]:
        listener.take(link, messages, 0.5)
        rig.wait(0.5)
    assert (rig.history().flags & BACKLOG != 0).tolist() == [True] * batches + [False]
