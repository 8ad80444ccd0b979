"""CSV, TSV and their kin, as frames of a bounded size."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import islice
from typing import IO

import polars as pl

from rbmwatch.files.dates import is_date
from rbmwatch.files.header import HEAD_ROWS, LINE, distinct, find_header
from rbmwatch.files.numbers import is_value
from rbmwatch.files.options import FileError

FIRST_BLOCK = 1 << 19  # Characters. What each column is for is told from the first block.
BLOCK = 1 << 23
_INFLUX_TABLE = re.compile(r"^(?=,?result,table,)", re.MULTILINE)


class Delimited:
    """Owns the separator and the header that the first lines have shown."""

    def __init__(self, open_text: Callable[[], AbstractContextManager[IO[str]]]) -> None:
        self.open_text = open_text
        with open_text() as stream:
            lines = list(islice(stream, HEAD_ROWS))
        self.separator = _separator(lines)
        self.influx = any(map(_INFLUX_TABLE.match, lines[:5]))
        # polars reads neither runs of spaces nor a space before a quote as people mean them.
        self.irregular = self.separator == " " or any(self.separator + ' "' in line for line in lines)
        rows = list(_rows(lines, self.separator))
        header = find_header([cells for _, cells in rows])
        if header is None:
            remedy = "If it is text, give --encoding" if "\0" in "".join(lines) else "Export it again with data"
            raise FileError(f"no readings or dates were found in its first {HEAD_ROWS} lines. {remedy}")
        self.names = header.names
        self.heading = header.heading
        self.named = header.named
        self.skip = 0 if self.influx else rows[header.start][0]

    def frames(self) -> Iterator[pl.DataFrame]:
        names, line, size = self.names, self.skip + 1, FIRST_BLOCK
        with self.open_text() as stream:
            for _ in range(self.skip):
                stream.readline()
            while block := _block(stream, size):
                size = BLOCK
                if len(names) > 1 and self.separator not in block[(end := block.rfind("\n") + 1) :]:
                    block = block[:end]  # A logger that is still writing has got no further than the first cell.
                for part in _INFLUX_TABLE.split(block) if self.influx else [block]:
                    if self.influx:  # Each of its tables has annotations and names of its own.
                        if _INFLUX_TABLE.match(part):
                            first, _, part = part.partition("\n")
                            names, line = distinct(next(csv.reader([first]))), line + 1
                        part = re.sub(r"(?m)^#.*", "", part)
                    frame = self._parse(part, names, line)
                    line += part.count("\n") if '"' in part or self.irregular else len(frame)
                    yield frame

    def _parse(self, text: str, names: list[str], line: int) -> pl.DataFrame:
        # One column more than there are names takes the separator that many loggers end a row with.
        schema = dict.fromkeys([*names, LINE], pl.String)
        source = f"{self.separator * len(names)}\n{text}".encode()
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(source, has_header=False, separator=self.separator, schema=schema)[1:]
            if not self.irregular and not (frame[LINE].str.strip_chars() != "").any():
                return frame.drop(LINE).with_row_index(LINE, line)
        return self._parse_slowly(text, names, line)

    def _parse_slowly(self, text: str, names: list[str], line: int) -> pl.DataFrame:
        """Python's reader takes stray quotes, and can say which line is wrong."""
        if damage := re.search(r"[^\0\n]\0+[^\0\n\t ,;|\"]|\0{8,}\n[^\n]*\0", text):
            line += text.count("\n", 0, damage.start())
            raise FileError(f"line {line} holds bytes that are no text, as a power cut leaves. Remove such lines")
        rows = []
        for offset, cells in _rows(io.StringIO(text), self.separator, first_line=line):
            if any(cell.strip() for cell in cells[len(names) :]):
                if not any(is_value(cell.strip()) for cell in cells) or cells[0].startswith("#"):
                    continue
                raise FileError(
                    f"line {line + offset} has {len(cells)} cells under {len(names)} column names: "
                    f"{self.separator.join(cells)[:80]!r}. Mend the line, or export with another separator"
                )
            rows.append([line + offset, *(cell or None for cell in (cells + [""] * len(names))[: len(names)])])
        return pl.DataFrame(rows, schema={LINE: pl.UInt32} | dict.fromkeys(names, pl.String), orient="row")


def _block(stream: IO[str], size: int) -> str:
    """Whole lines, and whole quoted cells that span lines. A lone inch mark does not drag the whole file in."""
    text = stream.read(size) + stream.readline()
    more: list[str] = []
    unclosed = '"' in text and text.count('"') % 2 == 1
    while unclosed and len(more) < 1000 and (line := stream.readline()):
        more.append(line)
        unclosed = line.count('"') % 2 == 0
    return text + "".join(more)


def _rows(lines: IO[str] | list[str], separator: str, first_line: int | None = None) -> Iterator[tuple[int, list[str]]]:
    """Each row after the index of its first line. With `first_line`, broken quoting is an error."""
    trimmed = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=first_line is not None)
    offset = 0
    try:
        for cells in reader:
            yield offset, cells
            offset = reader.line_num
    except csv.Error as error:
        raise FileError(f"line {(first_line or 1) + offset} has a quote that is not closed ({error})") from None


def _separator(lines: list[str]) -> str:
    """The one that cuts the most numbers and dates out of the lines."""
    if stated := re.match(r'(?i)"?sep=([\t -~])', lines[0] if lines else ""):
        return stated[1]
    body = [line for line in lines if line.strip()]
    body = body[len(body) // 2 :][-30:]

    def values(separator: str) -> int:
        cells = (cell.strip().strip('"') for line in body for cell in next(_rows([line], separator))[1])
        return sum(is_value(cell) or is_date(cell) for cell in cells)

    present = [separator for separator in "\t;|," if sum(separator in line for line in body) * 2 >= len(body)]
    spaced = sum(" " in line.strip() and not is_date(line) for line in body) * 2 > len(body)
    return max(present, key=values, default=" " if spaced else ",")
