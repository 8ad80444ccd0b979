"""What a connection asks of the broker, and what the broker allows it (MQTT 5, section 3.2.2)."""

from typing import NamedTuple

from paho.mqtt.properties import Properties

IN_FLIGHT = 100
_UNACKNOWLEDGED = 1000  # in flight at QoS 0, which Receive Maximum does not limit
_LARGEST_PACKET = 2**28
_HEADERS = 10  # the most bytes that a PUBLISH without properties adds to its topic and payload


class Will(NamedTuple):
    qos: int
    retain: bool


class Offer(NamedTuple):
    """One way to ask for a connection."""

    version5: bool
    will: Will | None


# A broker refuses the whole connection for a will that it does not allow, and it tells its limits only afterwards.
WILLS = (Will(1, True), Will(0, True), Will(1, False), Will(0, False), None)


def offers(protocol: str, with_will: bool) -> list[Offer]:
    """The best first."""
    versions = {"auto": (True, False), "5": (True,), "3.1.1": (False,)}[protocol]
    return [Offer(version5, will) for will in (WILLS if with_will else (None,)) for version5 in versions]


class Terms(NamedTuple):
    window: int = IN_FLIGHT
    qos: int = 1
    retain: bool = True
    packet_bytes: int = _LARGEST_PACKET
    identifiers: bool = False
    wildcards: bool = True
    sharing: bool = True

    def fits(self, topic: str, payload: bytes) -> bool:
        return len(topic.encode()) + len(payload) + _HEADERS <= self.packet_bytes


def agreed(offer: Offer, connack: Properties | None) -> Terms:
    """MQTT 3.1.1 has no way to state limits, so the will that was accepted stands in for them."""
    will = offer.will or Will(1, True)
    qos = min(getattr(connack, "MaximumQoS", 1), 1) if offer.version5 else will.qos
    return Terms(
        window=min(getattr(connack, "ReceiveMaximum", IN_FLIGHT), IN_FLIGHT) if qos else _UNACKNOWLEDGED,
        qos=qos,
        retain=will.retain and bool(getattr(connack, "RetainAvailable", True)),
        packet_bytes=getattr(connack, "MaximumPacketSize", _LARGEST_PACKET),
        identifiers=offer.version5 and bool(getattr(connack, "SubscriptionIdentifierAvailable", True)),
        wildcards=bool(getattr(connack, "WildcardSubscriptionAvailable", True)),
        sharing=bool(getattr(connack, "SharedSubscriptionAvailable", True)),
    )
