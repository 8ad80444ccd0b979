import pytest

from rbmwatch.clock import DAY
from tests.engine.chiller import Chiller


@pytest.fixture
def chiller(make_rig):
    chiller = Chiller(make_rig())
    chiller.run(10 * DAY)
    assert not chiller.rig.alerts
    return chiller
