"""Tables of readings as people export them, and CSV out. Importing this loads polars."""

from rbmwatch.files.options import FileError, ReadOptions
from rbmwatch.files.sensors import Tag
from rbmwatch.files.table import Chunk, Table, read
from rbmwatch.files.write import write_csv

__all__ = ["Chunk", "FileError", "ReadOptions", "Table", "Tag", "read", "write_csv"]
