"""What a user can say about a file, and the error that asks them to."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from rbmwatch.errors import UserError


class FileError(UserError):
    """A file cannot be read for certain. The message names it, the cause, and the option that settles it."""


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name. What is left out is taken from the file."""

    timezone: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    time_column: str | None = None
    device_column: str | None = None
    label: str | None = None
    exclude: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise FileError(f"--date-order is dmy, mdy or ymd, not {self.date_order!r}")
        if self.decimal not in (None, ".", ","):
            raise FileError(f"--decimal is '.' or ',', not {self.decimal!r}")

    def names(self, column: str) -> bool:
        """Whether `exclude` has the column's very name. A glob such as t* is not meant to take the time away."""
        return column.casefold() in (pattern.strip().casefold() for pattern in self.exclude)

    def excludes(self, name: str) -> list[str]:
        """The patterns that take it. Its very name does too: read as a glob, "flow [l/h]" does not match itself."""
        name, globs = name.casefold(), {pattern: pattern.strip().casefold() for pattern in self.exclude}
        return [pattern for pattern, glob in globs.items() if name == glob or fnmatchcase(name, glob)]
