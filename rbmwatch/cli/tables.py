"""The files of a command, as one table for each asset."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from rbmwatch.cli.logbook import read_log
from rbmwatch.cli.naming import Directory, aliased, by_file, split, stem, suggestion
from rbmwatch.cli.output import progress, remark
from rbmwatch.config.settings import Settings
from rbmwatch.errors import UserError
from rbmwatch.files import ReadOptions, Table, read
from rbmwatch.records import Marked
from rbmwatch.text import listed


class Export:
    """Owns what was read. `parameters` are those of a command that `reads_files`."""

    def __init__(self, parameters: Mapping[str, Any], settings: Settings, *, needs_time: bool = False) -> None:
        self._settings = settings
        self.files = list(map(Path, parameters["files"]))
        self.options = _read_options(parameters)
        said = {name: parameters.get(name) for name in ("names", "asset", *asdict(self.options))}
        self.given = {f"--{name.replace('_', '-')}": _typed(value) for name, value in said.items() if value}
        self.notes: list[str] = []
        self.ignored: list[tuple[str, str]] = []
        pattern, asset = parameters["names"], parameters["asset"]
        if pattern and "{file}" in pattern:
            groups = by_file(self.files, pattern)
            tag_pattern = "{sensor}"
        else:
            groups, tag_pattern = {asset or stem(self.files[0]): self.files}, pattern
        tables: dict[str, Table] = {}
        for name, files in groups.items():
            with progress("Reading"):
                self.whole = read(files, self.options)  # with {file}, that of the last machine
            if needs_time and not self.whole.timed:
                raise UserError(f"{files[0]} has no column of times, which this needs; name it with --time-column")
            parts = self._split(self.whole, tag_pattern, name)
            if twice := tables.keys() & parts.keys():
                raise UserError(f"--names {pattern!r} gives two names for {listed(twice)}; name its files alike")
            tables |= parts
        self.is_named = len(tables) > 1 or bool(pattern or self.whole.tags[0].device)
        if len(self.files) > 1 and not self.is_named:
            _refuse_several_machines(self.whole)
        configured = asset and Directory(tables.keys() & settings.assets.keys(), settings).find(asset)
        if asset and len(tables) == 1 and not configured:
            tables = {aliased(asset, settings) or asset: tables.popitem()[1]}
        self._directory = Directory(tables, settings)
        if asset and not self._directory.find(asset):
            raise UserError(f"the file holds no asset {asset!r}; it has {listed(sorted(tables))}")
        self.assets = {
            name: tables[name] for name in sorted(tables) if not asset or name == self._directory.find(asset)
        }

    def watched(self) -> dict[str, Table]:
        """Without the assets that the settings ignore."""
        tables = {name: table for name, table in self.assets.items() if self._settings.of(name).watched(table.sensors)}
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

    def _split(self, table: Table, pattern: str | None, default: str) -> dict[str, Table]:
        assets = split(table.tags, pattern, self._settings, default)
        self.ignored = list(dict.fromkeys(self.ignored + table.ignored))
        for note in table.notes:
            self._note(note)
        taken = {column for columns in assets.values() for column in columns}
        if left := [name for column, name in enumerate(table.sensors) if column not in taken]:
            reason = "--names does not fit it" if pattern else "no asset's rename names it"
            self.ignored += [(name, reason) for name in left]
            self._note(f"Tags that belong to no asset were left out: {listed(left)}.")
        if len(assets) == 1 and not pattern and (found := suggestion([tag.sensor for tag in table.tags])):
            self._note(f"If {listed(found[1])} are machines, give --names '{found[0]}' to make each an asset.")
        return {name: table.part(columns) for name, columns in assets.items()}


def _refuse_several_machines(table: Table) -> None:
    """Files of one machine may overlap, but then they agree."""
    if table.timed and 3 * sum(np.count_nonzero(np.diff(chunk.times) == 0) for chunk in table.chunks()) > table.rows:
        raise UserError(
            "the files give the same sensors different values at the same times. "
            "If each is a machine, give --names '{file}'; if they are one, --names '{sensor}'"
        )


def _typed(value: str | list[str]) -> str:
    return value if isinstance(value, str) else ", ".join(value)


def _read_options(parameters: Mapping[str, Any]) -> ReadOptions:
    given = {field.name: parameters[field.name] for field in fields(ReadOptions) if parameters.get(field.name)}
    return ReadOptions(**{**given, "exclude": tuple(given.get("exclude", ()))})
