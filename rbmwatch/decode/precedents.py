"""What earlier messages have settled, so that later ones are read in the same way, also after a restart."""

import re
from collections.abc import Callable, Collection
from enum import StrEnum

from rbmwatch.decode.caches import Memory
from rbmwatch.decode.places import within
from rbmwatch.decode.scalars import HEX, PADDED, Skip, checked
from rbmwatch.limits import NAME_LENGTH
from rbmwatch.text import printable
from rbmwatch.values import may_be_list, number, numeral

_BITS = re.compile(r"(?:[01]{8})+|0[01]{3,}")
_LETTER_FIRST = re.compile(r"(?=.*\d)[a-f][\da-f](?:[\da-f]{2})+", re.IGNORECASE)  # or an error code, such as E001
_PROOF = 12  # different values. Hexadecimal would have shown a letter by then, 99 times in 100


class _Form(StrEnum):
    CODE = "code"
    DECIMAL = "decimal"
    OPEN = "open"  # it has yet to prove itself


def _weight(key: str, value: str) -> int:
    return 1 + (len(key) + len(value)) // 256


class Precedents:
    """Owns who had a name first, and how each field writes its numbers. Keys are `kind/subject`."""

    def __init__(self, capacity: int, sensors_of: Callable[[str], Collection[str]]) -> None:
        self.sensors_of = sensors_of
        # Apart, so that a flood of odd fields cannot make a device lose its name.
        self._names: Memory[str] = Memory(capacity, _weight)
        self._fields: Memory[str] = Memory(capacity, _weight)

    def changes(self) -> dict[str, bytes]:
        changed = self._names.changes() | self._fields.changes()
        return {key: (value or "").encode() for key, value in changed.items()}

    def restore(self, key: str, entry: bytes) -> None:
        self._memory(key).put(key, entry.decode(errors="replace"), stored=True)

    def _memory(self, key: str) -> Memory[str]:
        return self._fields if key.startswith(("form/", "proof/", "unit/", "mark/")) else self._names

    def first(self, kind: str, subject: str, value: str = "") -> str:
        """The first value that was given for this subject, or nothing."""
        key = printable(f"{kind}/{subject}")
        if (found := self._memory(key).get(key)) is None and (found := printable(value[: 4 * NAME_LENGTH])):
            self._memory(key).put(key, found)
        return found or ""

    def turns(self, topic: str, path: str = "", first: str = "") -> tuple[str, str] | None:
        """The field by which devices take turns on a topic, and its first value. What is given first stands."""
        path = self.first("turns", topic, path)
        return (path, self.first("first", topic, first)) if path else None

    def share(self, name: str, claimant: str, kind: str = "owner") -> str:
        """The first to claim a name keeps it. Any other is told apart by its own."""
        if not claimant or (own := within(name, [claimant])) == name:
            return name
        checked(own)
        return name if self.first(kind, name, claimant) == printable(claimant) else own

    def read(self, field: str, text: str, known: bool, trusted: bool) -> float | Skip:
        """The number, or else why there is none. `known` says that the field's last message had a number."""
        value = number(text)
        written = numeral(text) if value is None else None
        is_word = value is not None and not any(map(str.isdigit, text))
        if not (trusted or is_word) and self._is_code(field, text, known, written.unit if written else ""):
            return Skip.CODE
        if value is not None or written is None:
            return Skip.TEXT if value is None else value
        if written.unit and not trusted and self.first("unit", field, written.unit) != written.unit:
            return Skip.UNIT
        shown = "," if written.point is None else "." if written.comma is None else ""
        mark = self.first("mark", field, shown) or ("" if "," in text else ".")
        return Skip.AMBIGUOUS if written.ambiguous and not mark else written.read(mark)

    def _is_code(self, field: str, text: str, known: bool, unit: str) -> bool:
        """A field is a number always or never, so one that may be hexadecimal, bits or a list must prove itself."""
        key = printable(f"form/{field}")
        form = before = self._fields.get(key) or ""
        if len(text) > NAME_LENGTH:
            return False
        if HEX.fullmatch(text) and not (unit and self.first("unit", field) == unit):
            form = _Form.CODE
        elif form and re.fullmatch(r"-\d+|-?\d*\.\d+", text):
            form = _Form.DECIMAL
        elif not form:
            listed = may_be_list(text) and ("," in text or numeral(text))
            doubtful = not known and (listed or _BITS.fullmatch(text) or _LETTER_FIRST.fullmatch(text))
            form = _Form.OPEN if doubtful or PADDED.fullmatch(text) else ""
        if form == _Form.OPEN and text.isdigit() and not _BITS.fullmatch(text) and self._proves(field, text):
            form = _Form.DECIMAL
        if form != before:
            self._fields.put(key, form)
        return form in (_Form.CODE, _Form.OPEN)

    def _proves(self, field: str, digits: str) -> bool:
        key = printable(f"proof/{field}")
        seen = (self._fields.get(key) or "").split()
        if digits not in seen:
            seen.append(digits)
            self._fields.put(key, " ".join(seen))
        return len(seen) >= _PROOF
