import numpy as np
from threadpoolctl import threadpool_limits

from rbmwatch.detect import train


def test_the_model_does_not_depend_on_how_many_threads_blas_has():
    dice = np.random.default_rng(0)
    values = dice.normal(size=(3000, 5)) @ dice.normal(size=(5, 43)) + dice.normal(size=(3000, 43))
    models = set()
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            models.add(train(np.arange(3000.0), values, list(map(str, range(43))), hidden_units=64).to_bytes())
    assert len(models) == 1
