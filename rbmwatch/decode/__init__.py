"""Messages in, samples out. No I/O, no clock and no global state."""

from rbmwatch.decode.decoder import Decoder

__all__ = ["Decoder"]
