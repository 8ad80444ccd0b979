import pytest

from rbmwatch.detect import train
from tests.model.plants import NAMES, clock, pump


@pytest.fixture(scope="session")
def models():
    return {kind: train(clock(3000), pump(3000), NAMES, kind=kind) for kind in ("rbm", "dbn", "dbm")}


@pytest.fixture(scope="session")
def model(models):
    return models["rbm"]
