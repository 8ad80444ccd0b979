"""A message from the broker."""

from msgspec import Struct


class Message(Struct, gc=False):
    """All that is needed of paho's message, which is too heavy to keep a batch of."""

    topic: str  # empty if it is only to be acknowledged
    payload: bytes
    retain: bool
    qos: int
    mid: int
