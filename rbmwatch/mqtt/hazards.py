"""What some brokers refuse in a message, and rbmwatch can do without."""

from enum import Enum

PUNCTUATION = " .*>"  # which NATS refuses
# In a topic, on AWS IoT Core.
MOST_SLASHES = 7
MOST_BYTES = 256


class Hazard(Enum):
    """Each value says how it is avoided."""

    DEPTH = f"asset names are written as one level where a topic would have over {MOST_SLASHES} slashes"
    LENGTH = f"asset names are shortened where a topic would have over {MOST_BYTES} bytes"
    PUNCTUATION = "dots and spaces in asset names are percent-encoded"
    RETAIN = "nothing is retained"


def hazards(topic: str, retain: bool) -> tuple[Hazard, ...]:
    present = {
        Hazard.DEPTH: topic.count("/") > MOST_SLASHES,
        Hazard.LENGTH: len(topic.encode()) > MOST_BYTES,
        Hazard.PUNCTUATION: any(letter in topic for letter in PUNCTUATION),
        Hazard.RETAIN: retain,
    }
    return tuple(hazard for hazard, found in present.items() if found)
