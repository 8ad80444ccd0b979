"""A table in plain Python values, for comparing."""

import math
from datetime import UTC, datetime

import numpy as np

from rbmwatch.files import Chunk


def whole(table):
    chunks = list(table.chunks())
    labels = np.concatenate([chunk.labels for chunk in chunks]) if table.label else None
    return Chunk(np.concatenate([c.times for c in chunks]), np.concatenate([c.values for c in chunks]), labels)


def values(table):
    columns = whole(table).values.T.tolist()
    return {
        name: [None if math.isnan(value) else value for value in column]
        for name, column in zip(table.sensors, columns, strict=True)
    }


def times(table):
    return [datetime.fromtimestamp(time, UTC).replace(tzinfo=None).isoformat(" ") for time in whole(table).times]
