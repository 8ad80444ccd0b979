"""A relay on loopback that makes Mosquitto behave like a stricter or a lossier broker."""

import socket
import socketserver
import threading
from contextlib import suppress

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties


def _length(count):
    return bytes([count]) if count < 128 else bytes([count & 127 | 128]) + _length(count >> 7)


def _text(data):
    """The string that these bytes begin with, and the rest."""
    end = 2 + int.from_bytes(data[:2])
    return data[2:end].decode(), data[end:]


class Packet:
    def __init__(self, first, body):
        self.first, self.body, self.type = first, body, first >> 4
        self.qos, self.retain = first >> 1 & 3, bool(first & 1)

    def __bytes__(self):
        return bytes([self.first]) + _length(len(self.body)) + self.body

    def topic(self, version5):
        """Of a PUBLISH, or of a SUBSCRIBE with one filter."""
        if self.type == PacketTypes.PUBLISH:
            return _text(self.body)[0]
        return _text(self.body[3 + self.body[2] :] if version5 else self.body[2:])[0]


def packets(stream):
    while len(head := stream.read(2)) == 2:
        while head[-1] & 128:
            head += stream.read(1)
        yield Packet(head[0], stream.read(sum((byte & 127) << 7 * place for place, byte in enumerate(head[1:]))))


class Proxy(socketserver.ThreadingTCPServer):
    """The rules, which may be changed while it runs:

    `refuses(topic, packet)`: hang up on this PUBLISH or SUBSCRIBE.
    `denies(filter)`: answer that this subscription is denied; with `strict`, then hang up, as RabbitMQ does.
    `connack`: MQTT 5 properties to state. A client that exceeds ReceiveMaximum or MaximumPacketSize is cut off.
    `lost`: types of packet, each of which is kept from the client once and struck off.
    """

    daemon_threads = True

    def __init__(self, port, refuses=None, denies=None, strict=False, connack=None, lost=()):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.broker_port, self.url = port, f"mqtt://127.0.0.1:{self.server_address[1]}"
        self.refuses, self.denies = refuses or (lambda *_: False), denies or (lambda _: False)
        self.strict, self.connack, self.lost = strict, connack or {}, list(lost)
        self.relays, self.subscriptions = [], []

    def disconnect(self, reason=None, words=""):
        """End the newest connection, with a DISCONNECT if there is a reason."""
        relay = self.relays[-1]
        if reason:
            properties = Properties(PacketTypes.DISCONNECT)
            if words:
                properties.ReasonString = words
            relay.tell(Packet(0xE0, bytes([reason]) + (properties.pack() if words else b"")))
        with suppress(OSError):  # a client that has read the DISCONNECT may have hung up first
            relay.request.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.relays.append(self)
        self._lock, self._version5, self._sent, self._answered = threading.Lock(), False, 0, 0
        with socket.create_connection(("127.0.0.1", self.server.broker_port)) as broker, suppress(OSError):
            for end in (broker, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._downward, args=(broker,), daemon=True).start()
            try:
                self._upward(broker)
            finally:
                broker.shutdown(socket.SHUT_RDWR)

    def tell(self, packet):
        with self._lock:
            self.request.sendall(bytes(packet))

    def _upward(self, broker):
        rules = self.server
        for packet in packets(self.request.makefile("rb")):
            if packet.type == PacketTypes.CONNECT:
                self._version5 = packet.body[6] == 5
            elif packet.type == PacketTypes.PUBLISH:
                self._sent += packet.qos
                if (
                    rules.refuses(packet.topic(self._version5), packet)
                    or self._sent - self._answered > rules.connack.get("ReceiveMaximum", 65535)
                    or len(bytes(packet)) > rules.connack.get("MaximumPacketSize", 2**28)
                ):
                    return
            elif packet.type == PacketTypes.SUBSCRIBE:
                rules.subscriptions.append(wanted := packet.topic(self._version5))
                if rules.refuses(wanted, packet):
                    return
                if rules.denies(wanted):
                    self.tell(Packet(0x90, packet.body[:2] + (b"\x00\x87" if self._version5 else b"\x80")))
                    if rules.strict:
                        return
                    continue
            broker.sendall(bytes(packet))

    def _downward(self, broker):
        rules = self.server
        with suppress(OSError):
            for packet in packets(broker.makefile("rb")):
                if packet.type == PacketTypes.CONNACK and rules.connack:
                    properties = Properties(PacketTypes.CONNACK)
                    for name, value in rules.connack.items():
                        setattr(properties, name, value)
                    packet.body = packet.body[:2] + properties.pack()
                self._answered += packet.type == PacketTypes.PUBACK
                if packet.type in rules.lost:
                    rules.lost.remove(packet.type)
                else:
                    self.tell(packet)
            self.request.shutdown(socket.SHUT_RDWR)
