"""The files of a command, as one table for each asset."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from rbmwatch.cli.logbook import read_log
from rbmwatch.cli.naming import Directory, listed, split, suggestion
from rbmwatch.cli.output import progress, remark
from rbmwatch.config.settings import Settings
from rbmwatch.errors import UserError
from rbmwatch.files import ReadOptions, Table, read
from rbmwatch.records import Marked


class Export:
    """Owns what was read. `parameters` are those of a command that `reads_files`."""

    def __init__(self, parameters: Mapping[str, Any], settings: Settings, *, needs_time: bool = False) -> None:
        self._settings = settings
        self.files = files = list(map(Path, parameters["files"]))
        pattern, asset = parameters["names"], parameters["asset"]
        self.stem = Path(files[0].name.removesuffix(".gz")).stem
        self.options = read_options(parameters)
        said = {name: parameters.get(name) for name in ("names", "asset", *asdict(self.options))}
        self.given = {f"--{name.replace('_', '-')}": _typed(value) for name, value in said.items() if value}
        with progress("Reading"):
            self.whole = read(files, self.options)
        if needs_time and not self.whole.timed:
            raise UserError(f"{files[0]} has no column of times, which this needs; name it with --time-column")
        self.notes, self.ignored = list(self.whole.notes), list(self.whole.ignored)
        self._columns = split(self.whole.tags, pattern, settings, asset or self.stem)
        self.is_named = len(self._columns) > 1 or bool(pattern or self.whole.tags[0].device)
        self._note_the_split(pattern)
        if asset and len(self._columns) == 1 and asset not in self._columns:
            self._columns = {asset: self._columns.popitem()[1]}
        self._directory = Directory(self._columns, settings)
        self.assets: dict[str, Table] = {name: self.whole.part(self._columns[name]) for name in self._picked(asset)}
        for note in self.notes:
            remark(f"note: {note}")

    def watched(self) -> dict[str, Table]:
        """Without the assets that the settings ignore."""
        tables = {}
        for name, table in self.assets.items():
            own = self._settings.of(name)
            if not own.ignore and any(own.takes(own.renamed(sensor)) for sensor in table.sensors):
                tables[name] = table
        if not tables:
            raise UserError(f"the [assets] settings leave no sensor of {listed(self.assets)}")
        return tables

    def only(self, reason: str) -> tuple[str, Table]:
        if len(self.assets) > 1:
            raise UserError(f"{reason}, and the file holds {listed(self.assets)}; pick one with --asset")
        return next(iter(self.assets.items()))

    def events(self, path: Path | None) -> dict[str, list[Marked]]:
        if path is None:
            return {}
        sole = next(iter(self.assets)) if len(self.assets) == 1 else None
        return read_log(path, self.options, self._directory, sole, self._note)

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            remark(f"note: {text}")

    def _picked(self, asset: str | None) -> list[str]:
        if asset is None:
            return sorted(self._columns)
        if found := self._directory.find(asset):
            return [found]
        raise UserError(f"the file holds no asset {asset!r}; it has {listed(sorted(self._columns))}")

    def _note_the_split(self, pattern: str | None) -> None:
        taken = {column for columns in self._columns.values() for column in columns}
        if left := [name for column, name in enumerate(self.whole.sensors) if column not in taken]:
            reason = "--names does not fit it" if pattern else "no asset's rename names it"
            self.ignored += [(name, reason) for name in left]
            self.notes.append(f"Tags that belong to no asset were left out: {listed(left)}.")
        if len(self._columns) == 1 and not pattern and (found := suggestion([tag.sensor for tag in self.whole.tags])):
            self.notes.append(f"If {listed(found[1])} are machines, give --names '{found[0]}' to make each an asset.")


def _typed(value: str | list[str]) -> str:
    return value if isinstance(value, str) else ", ".join(value)


def read_options(parameters: Mapping[str, Any]) -> ReadOptions:
    given = {field.name: parameters[field.name] for field in fields(ReadOptions) if parameters.get(field.name)}
    return ReadOptions(**{**given, "exclude": tuple(given.get("exclude", ()))})
