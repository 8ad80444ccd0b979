"""Refuses a small file that would unpack to more than memory holds, before anything is built from it."""

import os
import re
import zipfile
from gzip import GzipFile
from pathlib import Path

from rbmwatch.files.options import FileError

MOST_GROWTH = 200  # Readings pack to a twentieth or so; only padding gets near deflate's best, a thousandth.
FREE_BYTES = 32 << 20  # Below these sizes, any growth is harmless.
FREE_CELLS = 2_000_000
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,4})(\d{1,9})["'][^<>]*(?<!/)>""")


def _check_growth(unpacked: int, packed: int, remedy: str) -> None:
    if unpacked > max(FREE_BYTES, MOST_GROWTH * packed):
        raise FileError(f"it unpacks to more than {MOST_GROWTH} times its size, which is the limit. {remedy}")


def check_gzip(stream: GzipFile) -> None:
    """Against the part of the file read so far, so that the refusal comes early."""
    while stream.read(1 << 20):
        _check_growth(stream.tell(), os.lseek(stream.fileno(), 0, os.SEEK_CUR), "If it holds readings, unpack it")


def check_workbook(path: Path) -> None:
    """The reader makes room for every cell up to the furthest one, and aborts the process if it cannot."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        _check_growth(sum(part.file_size for part in book.infolist()), path.stat().st_size, "Save the sheet as CSV")
        for name in book.namelist():
            filled, last_row, last_column = 0, 0, b"A"
            with book.open(name) as part:
                block = b""
                while more := part.read(1 << 22):
                    block = block[-512:].rpartition(b">")[2] + more  # With the tag that the last block cut through.
                    if cells := _FILLED_CELL.findall(block):
                        columns, rows = zip(*cells, strict=True)
                        filled += len(cells)
                        last_row = max(last_row, *map(int, set(rows)))
                        last_column = max({last_column, *columns}, key=lambda letters: (len(letters), letters))
            width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last_column)))
            if last_row * width > max(FREE_CELLS, MOST_GROWTH * filled):
                raise FileError(
                    f"a sheet reaches to {last_column.decode()}{last_row} but fills only {filled} cells, and the limit "
                    f"is {MOST_GROWTH} empty cells for each. Delete the stray cells, or save the sheet as CSV"
                )
