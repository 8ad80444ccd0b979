"""Opening one connection."""

import secrets
import socket
import ssl
from dataclasses import dataclass

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from rbmwatch import limits
from rbmwatch.config.connections import BrokerSettings
from rbmwatch.errors import ConfigError
from rbmwatch.mqtt.terms import IN_FLIGHT, Offer

# What the broker may send without an acknowledgement. It is what carries readings over a stall.
RECEIVE_MAXIMUM = 30_000


@dataclass(frozen=True)
class Session:
    client_id: str
    expiry: float = 0.0  # none: a clean session
    status_topic: str | None = None
    credential: str = "mqtt-password"


def new_client_id() -> str:
    """Within the 23 letters and digits that every broker must accept."""
    return "rbmwatch" + secrets.token_hex(7)


def tls_context(settings: BrokerSettings) -> ssl.SSLContext | None:
    if settings.url.scheme not in ("mqtts", "wss"):
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise ConfigError(
            f"ca_file, cert_file or key_file of {settings.address} is not unencrypted PEM: {error}"
        ) from None
    if settings.ca_file:
        # From 3.13 Python refuses the many private authorities that lack an extension which RFC 5280 asks for.
        # One that the user has named is trusted alike on every Python. Chain, dates and host name are still verified.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.alpn:
        context.set_alpn_protocols(settings.alpn)
    return context


def check_certificates(*brokers: BrokerSettings | None) -> None:
    for broker in filter(None, brokers):
        tls_context(broker)


def dial(settings: BrokerSettings, session: Session, offer: Offer) -> Client:
    """Blocks until the socket is open. The request to connect is left for the caller's loop to send."""
    url = settings.url
    websocket = url.scheme in ("ws", "wss")
    client = Client(
        CallbackAPIVersion.VERSION2,
        session.client_id,
        clean_session=None if offer.version5 else not session.expiry,
        protocol=MQTTv5 if offer.version5 else MQTTv311,
        transport="websockets" if websocket else "tcp",
        reconnect_on_failure=False,
        manual_ack=True,
    )
    client.max_inflight_messages = IN_FLIGHT
    client.on_socket_register_write = lambda *_: None  # having one makes paho queue its writes for `loop_write`
    if websocket:
        client.ws_set_options((url.path or "/mqtt") + (f"?{url.query}" if url.query else ""))
    if context := tls_context(settings):
        client.tls_set_context(context)
    username, password = settings.credentials(session.credential)
    if username is not None:
        client.username_pw_set(username, password)
    if session.status_topic and offer.will:
        client.will_set(session.status_topic, b"offline", offer.will.qos, offer.will.retain)
    host = url.hostname or ""
    keepalive = int(settings.keepalive)
    if offer.version5:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = int(session.expiry)
        properties.ReceiveMaximum = RECEIVE_MAXIMUM
        properties.MaximumPacketSize = limits.PACKET_BYTES
        client.connect(host, settings.port, keepalive, clean_start=not session.expiry, properties=properties)
    else:
        client.connect(host, settings.port, keepalive)
    if stream := client.socket():
        with socket.fromfd(stream.fileno(), socket.AF_INET, socket.SOCK_STREAM) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def write_together(client: Client) -> None:
    """paho sends each acknowledgement by itself. Corked, a batch's worth leaves as one TCP segment."""
    stream = client.socket()
    if not (isinstance(stream, socket.socket) and hasattr(socket, "TCP_CORK")):
        client.loop_write()
        return
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    if not client.loop_write() and client.socket():
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
