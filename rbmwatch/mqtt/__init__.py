"""The broker, through paho driven from outside."""

from rbmwatch.mqtt.connect import Session
from rbmwatch.mqtt.link import Link
from rbmwatch.mqtt.message import Message

__all__ = ["Link", "Message", "Session"]
