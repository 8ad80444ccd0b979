"""From the broker's messages to the engine's batch: the hot path."""

import time

from rbmwatch.config.settings import Settings
from rbmwatch.daemon.tally import Tally
from rbmwatch.decode import Decoder
from rbmwatch.events import Ignored, Liveness, Publish, Refused, Samples
from rbmwatch.mqtt import Link, Message
from rbmwatch.notify.home_assistant import Echoes
from rbmwatch.runtime import Runtime

_STALL = 2.0
_BACKLOG, _LONGEST_BACKLOG = 10.0, 600.0  # without a lull; and while every batch is full
_MOST_SAMPLES = 2048
_LULL = 0.1
_GATHER, _LONG_GATHER = 0.005, 0.015
_LARGE_BATCH = 40  # more than brokers allow in flight by default, and 8,000 a second at the short wait
_SMALL_BATCH = 10  # half of the 20 messages that a broker commonly allows in flight
_ECHO = (Ignored("own_output", "Home Assistant repeats one of rbmwatch's own entities"),)


class Listener:
    """Owns the decoder, the count of what was ignored, and whether a backlog is being read."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._engine = runtime, runtime.engine
        self.tally = Tally()
        self.received = 0
        self._echoes = Echoes(runtime.engine)
        self._connection: tuple[Link, int] | None = None
        self._backlog_began = self._backlog_until = 0.0
        self._lull_began: float | None = 0.0  # None while messages flow
        self._last_size = self._gone = 0
        self.configure(runtime.settings)

    def configure(self, settings: Settings) -> None:
        self._decoder = Decoder(settings.mqtt.topics, settings.decode, settings.mqtt.prefix, self._sensors_of)
        self._decoder.restore(self._runtime.committer.decoder_memory())

    def _sensors_of(self, name: str) -> list[str]:
        profile = self._engine.overview.profile(name)
        return profile.record.sensors if profile else []

    def take(self, link: Link, messages: list[Message], stalled: float) -> None:
        """Decode and score one batch, which may be empty. `stalled` is the time since the last."""
        backlog = self._is_backlog(link, stalled, bool(messages))
        if not messages:
            return
        engine, decode, add, clock = self._engine, self._decoder.decode, self._engine.add, time.time
        messages = [message for message in messages if message.topic]
        self.received, room = self.received + len(messages), _MOST_SAMPLES
        for message in messages:
            now, topic = clock(), message.topic
            try:
                echo = "sensor/" in topic and self._echoes.match(topic)
                for event in _ECHO if echo else decode(topic, message.payload, now):
                    if type(event) is Samples:
                        try:
                            add(event, now, message.retain)
                        except Refused as refusal:
                            self.tally.add(topic, refusal.ignored, message.payload)
                        if not (room := room - 1):  # a few large messages can make very many wide readings
                            engine.flush(backlog)
                            self._runtime.commit()
                            room = _MOST_SAMPLES
                    elif type(event) is Ignored:
                        self.tally.add(topic, event, message.payload)
                    elif type(event) is Liveness and not (event.online and message.retain):
                        engine.liveness(event, backlog)
                    elif type(event) is Publish and link.room > 0:
                        link.publish(event, qos=0, kind="commands")
            except Exception as error:  # a message that stopped the loop would be redelivered, and stop it again
                self.tally.add(topic, Ignored("error", f"it could not be handled: {error!r}"[:300], rejected=True))
        engine.flush(backlog)
        self._runtime.committer.remember(self._decoder.memory())
        gone = engine.overview.ever - len(engine.overview)
        if gone - self._gone > len(engine.overview):  # most of the known topics are those of forgotten assets
            self._gone = gone
            self._decoder.age()

    def pause(self, link: Link, messages: list[Message]) -> float:
        """How long to let the next batch gather, so that a busy loop pays for a batch less often."""
        size, before = len(messages), self._last_size
        self._last_size = size
        gather = _LONG_GATHER if size >= _LARGE_BATCH else _GATHER
        if not size or not messages[-1].qos:
            return gather if size else 0.0
        # A broker that limits messages in flight sends no more until it has our answers, so waiting only slows it.
        if link.version5:
            return 0.0 if size == before >= _SMALL_BATCH else gather
        return 0.0 if size >= _SMALL_BATCH else _GATHER / 10

    def _is_backlog(self, link: Link, stalled: float, flowing: bool) -> bool:
        """Whether these messages have waited at the broker, as they do after a resumed session or a stall.

        A dry socket does not end a backlog, since the broker may only be slower than we are. A lull does. That lies
        between two empty batches, since time in which we were busy is none.
        """
        now, fresh = time.monotonic(), self._connection != (link, link.connections)
        self._connection = (link, link.connections)
        if (fresh and link.resumed) or stalled > _STALL:
            self._backlog_began = self._lull_began = now
            self._backlog_until = now + _BACKLOG
        if flowing:
            self._lull_began = None
        elif self._lull_began is None:
            self._lull_began = now
        lull = link.subscribed and self._lull_began is not None and now - self._lull_began > _LULL
        if lull or now > self._backlog_until:
            self._backlog_until = 0.0
            return False
        if link.behind:
            self._backlog_until = min(now + _BACKLOG, self._backlog_began + _LONGEST_BACKLOG)
        return True
