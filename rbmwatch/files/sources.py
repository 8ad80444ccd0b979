"""Any supported file as frames with clean column names and line numbers. The format is told by content."""

import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile

import ftfy
import polars as pl

from rbmwatch.files.delimited import Delimited
from rbmwatch.files.header import HEAD_ROWS, LINE, Header, distinct, find_header
from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.unpacking import check_gzip, check_workbook

FRAME_ROWS = 50_000
_HEAD = 1 << 20
_COMMENT = re.compile(r"^[ \t]*(#|//|```).*", re.MULTILINE)


class FileSource(NamedTuple):
    path: Path
    frames: Callable[[], Iterator[pl.DataFrame]]
    heading: str = ""
    usual_decimal: str | None = "."
    note: str | None = None


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Whatever goes wrong with a file becomes one message that starts with its name."""
    try:
        yield
    except FileError as error:
        raise FileError(f"{path}: {error}") from None
    except UnicodeError as error:
        raise FileError(f"{path}: it is no text ({error}). Give its --encoding, or export it again") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, BadZipFile, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise FileError(f"{path}: it is damaged or cut short ({cause}). Export or copy it again") from None
    except OSError as error:
        raise FileError(f"{path}: {error.strerror or error}") from None


def open_source(path: Path, options: ReadOptions) -> FileSource:
    if path.exists() and not path.is_file():
        raise FileError("it is a folder or a pipe. Name the files themselves")
    with _open(path) as stream:
        head = stream.read(_HEAD)
        if isinstance(stream, gzip.GzipFile):
            check_gzip(stream)
    if not head.strip(b"\0 \t\r\n"):
        raise FileError("it is empty. Export it again")
    if head.startswith(b"PAR1"):
        return FileSource(path, lambda: _parquet(path))
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return _workbook(path, options.sheet)
    if len(head) == _HEAD:  # The cut may have gone through a character. Pairs of bytes keep UTF-16 whole.
        head = re.sub(rb"(?s)(?:[\x80-\xff].|.[\x80-\xff]){1,8}\Z", b"", head)
    open_text = partial(_open_text, path, options.encoding or ftfy.guess_bytes(head)[1])
    with open_text() as text:
        first = [line.strip() for line in islice(text, 5) if line.strip() and not _COMMENT.match(line)]
    objects = any(line.startswith("{") and line.rstrip(",").endswith("}") for line in first[:2])
    opens = first and re.match(r'\[\s*([\[{]|$)|\{\s*("|$)', first[0])
    if opens and not (objects and first[1:] and first[0][0] == "{"):
        return FileSource(path, lambda: _records(_json_document(open_text)))
    if objects:
        return FileSource(path, lambda: _records(_json_lines(open_text)))
    table = Delimited(open_text)
    note = None if table.named else "There is no header, so columns are named by their position."
    return FileSource(path, table.frames, table.heading, None if table.separator == ";" else ".", note)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    with path.open("rb") as stream:
        yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream


@contextmanager
def _open_text(path: Path, encoding: str, errors: str = "strict") -> Iterator[IO[str]]:
    with _open(path) as stream:
        try:
            text = TextIOWrapper(stream, encoding, errors)
        except LookupError:
            raise FileError(f"--encoding {encoding!r} is not known. Give a name such as utf-8 or cp1251") from None
        try:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
        except UnicodeDecodeError:
            with _open_text(path, encoding, "replace") as again:
                line = next((number for number, line in enumerate(again, 1) if "\ufffd" in line), 1)
            raise FileError(
                f"line {line} is not {encoding} text. Remove it if it is damaged, or give another --encoding"
            ) from None


def _named(frame: pl.DataFrame, lines: Iterable[int]) -> pl.DataFrame:
    frame.columns = distinct(frame.columns)
    return frame.with_columns(pl.Series(LINE, lines, pl.UInt32))


def _parquet(path: Path) -> Iterator[pl.DataFrame]:
    line = 1
    with path.open("rb") as stream:
        for frame in pl.scan_parquet(stream).collect_batches(chunk_size=FRAME_ROWS):
            while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
                frame = frame.unnest(nested, separator=".")
            # Lists and bytes hold no reading; a word in their place gets them listed as ignored.
            odd = [name for name, dtype in frame.schema.items() if dtype.is_nested() or dtype == pl.Binary]
            frame = frame.with_columns(pl.lit(str(frame.schema[name].base_type())).alias(name) for name in odd)
            yield _named(frame, range(line, line + len(frame)))
            line += len(frame)


def _workbook(path: Path, wanted: str | None) -> FileSource:
    import fastexcel

    check_workbook(path)
    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheets = [name for name in book.sheet_names if wanted is None or name.casefold() == wanted.casefold()]
        if not sheets:
            raise FileError(f"it has no sheet {wanted!r}. Give --sheet one of: {', '.join(book.sheet_names)}")
        load = partial(book.load_sheet, header_row=None)
        tables: dict[str, list[tuple[str, Header]]] = {}  # By its first sheet, the sheets that a table runs over.
        sizes: Counter[str] = Counter()
        for name in sheets:
            sheet = load(name, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
            if header := find_header([list(row) for row in sheet.to_polars().fill_null("").rows()]):
                first, width = next(reversed(tables), name), len(header.names)
                nameless = sum(column.startswith("column ") for column in header.names) * 2 >= width
                if not (nameless and first in tables and len(tables[first][0][1].names) == width):
                    first = name
                tables.setdefault(first, []).append((name, header))
                sizes[first] += (sheet.total_height - header.start) * width
        if not tables:
            raise FileError(f"no readings were found in {', '.join(map(repr, sheets))}. Export it again with data")
        parts = tables.pop(max(sizes, key=sizes.__getitem__))
        frames: list[pl.DataFrame] = []
        for name, header in parts:
            frame = load(name, skip_rows=header.start, schema_sample_rows=None).to_polars()
            frame.columns = parts[0][1].names
            frames += frame.with_row_index(LINE, header.start + 1).iter_slices(FRAME_ROWS)
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise FileError(f"it cannot be read as a workbook ({cause}). If it is a zip archive, unpack it") from None
    note = f"Sheet {' continued on '.join(repr(name) for name, _ in parts)} was read."
    if tables:
        note += f" Give --sheet for another: {', '.join(map(repr, tables))}."
    return FileSource(path, lambda: iter(frames), parts[0][1].heading, note=note if tables or parts[1:] else None)


def _json_document(open_text: Callable[[], Any]) -> Iterator[tuple[int, Any]]:
    """A list of records, on its own or wrapped in an object as web services answer."""
    with open_text() as text:
        document = _loads(_COMMENT.sub("", text.read()), 1)
    lists = dict(_lists(document, "the top"))
    tables = [path for path, items in lists.items() if isinstance(items[0], dict)]
    if len(tables) > 1 or (not tables and any(len(items) > 1 for items in lists.values())):
        cause = "several lists of records" if tables else "lists of bare values, not records,"
        raise FileError(
            f"its JSON has {cause} at {', '.join(list(tables or lists)[:5])}. "
            'Save one list to a file, with a record such as {"time": ..., "flow": ...} for each reading'
        )
    yield from enumerate(lists[tables[0]] if tables else [document], 1)


def _lists(part: Any, path: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(part, dict):
        for key, inner in part.items():
            yield from _lists(inner, repr(key) if path == "the top" else f"{path}.{key!r}")
    elif isinstance(part, list) and part:
        yield path, part


def _json_lines(open_text: Callable[[], Any]) -> Iterator[tuple[int, Any]]:
    with open_text() as text:
        for number, line in enumerate(text, 1):
            if (line := line.strip()) and not _COMMENT.match(line):
                yield number, _loads(line.rstrip(","), number)


def _loads(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "too long or too deep")
        raise FileError(
            f"line {line} is not part of one JSON value ({cause}). Mend it, or write one object on each line"
        ) from None


def _records(records: Iterator[tuple[int, Any]]) -> Iterator[pl.DataFrame]:
    names: dict[str, None] = {}
    while batch := list(islice(records, FRAME_ROWS)):
        rows = []
        for line, record in batch:
            if not isinstance(record, dict):
                raise FileError(f"line {line} is not a JSON object: {str(record)[:40]!r}. Remove it")
            rows.append(dict(_flat(record.items(), "")))
        names |= dict.fromkeys(chain.from_iterable(rows))
        columns = {name: _column([row.get(name) for row in rows]) for name in names}
        yield _named(pl.DataFrame(columns), [line for line, _ in batch])


def _flat(items: Iterable[tuple[Any, Any]], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in items:
        if isinstance(value, (dict, list)):
            yield from _flat(value.items() if isinstance(value, dict) else enumerate(value), f"{prefix}{key}.")
        elif value is not None:
            yield prefix + (key if isinstance(key, str) and key.isascii() else _text(key)), value


def _column(values: list[Any]) -> pl.Series:
    if set(map(type, values)) <= {int, float, type(None)}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    return pl.Series([None if value is None else _text(value) for value in values], dtype=pl.String)


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.16e}"  # So that nothing takes its point for a thousands mark.
    return str(value).encode(errors="replace").decode()  # JSON can spell half a character.
