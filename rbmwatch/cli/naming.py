"""Which asset each tag of an export belongs to, and which asset a log means by a name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rbmwatch.config.settings import Settings
from rbmwatch.errors import UserError
from rbmwatch.files import Tag
from rbmwatch.text import listed

_SEPARATOR = r"[_./:\\ -]"

Columns = dict[int, str]  # a tag's position in its table, and its name in its asset


def spelling(name: str) -> str:
    """What is left of a name without letter case and separators."""
    return re.sub(r"[\s_-]", "", name.casefold())


class TagPattern:
    """
    >>> TagPattern("{asset}_{sensor}").cut("P101_BEARING_TEMP"), TagPattern("*.{asset}.{asset}.{sensor}").cut("a.b.1.c")
    (('P101', 'BEARING_TEMP'), ('b.1', 'c'))
    """

    def __init__(self, text: str) -> None:
        parts = re.split(r"(\{.*?\}|\*)", text)
        fields = {"{asset}": "(.+?)", "{sensor}": "(?P<sensor>.+)", "*": ".*?"}
        if parts.count("{sensor}") != 1 or not fields.keys() >= set(parts[1::2]) or len(parts) > 13:
            raise UserError(
                f"--names {text!r}: write {{sensor}} once, with a few {{asset}} or *: '{{asset}}_{{sensor}}'"
            )
        self._regex = re.compile("".join(fields.get(part) or re.escape(part) for part in parts), re.IGNORECASE)
        self._groups = [i for i in range(1, self._regex.groups + 1) if i != self._regex.groupindex["sensor"]]

    def cut(self, tag: str) -> tuple[str, str] | None:
        """The asset and the sensor. The asset runs from its first field to its last."""
        if not (found := self._regex.fullmatch(tag)):
            return None
        asset = tag[found.start(self._groups[0]) : found.end(self._groups[-1])] if self._groups else ""
        return asset.strip(), found["sensor"].strip()


def suggestion(names: Sequence[str]) -> tuple[str, list[str]] | None:
    """A pattern by which most tags fall into assets that have sensors in common, and those assets.

    >>> suggestion(["PUMP_1_FLOW", "PUMP_1_AMPS", "PUMP_2_FLOW", "PUMP_2_AMPS"])
    ('{asset}_{asset}_{sensor}', ['PUMP_1', 'PUMP_2'])
    >>> suggestion(["temp_1", "temp_2", "flow"])
    """
    found = []
    for text in _patterns(names):
        cuts = list(filter(None, map(TagPattern(text).cut, names)))
        assets, sensors = Counter(asset for asset, _ in cuts), Counter(sensor for _, sensor in cuts)
        shared = sum(assets[asset] > 1 and sensors[sensor] > 1 for asset, sensor in cuts)
        if 2 * shared > len(names) and not any(map(str.isdigit, [*assets, *sensors])):
            # Machines are numbered more often than sensors are.
            numbered = [sum(bool(re.search(r"\d", name)) for name in side) / len(side) for side in (assets, sensors)]
            found.append(((numbered[0] - numbered[1], shared), text, list(assets)))
    return max(found, key=lambda entry: entry[0])[1:] if found else None


def _patterns(names: Sequence[str]) -> Iterator[str]:
    """Cuts at the separators of the commonest shape of name."""
    shapes = Counter(tuple(re.findall(_SEPARATOR, name)) for name in names)
    for marks, _ in shapes.most_common(3):
        for count in range(1, min(len(marks), 5) + 1):
            yield "".join(f"{{asset}}{mark}" for mark in marks[:count]) + "{sensor}"
        for mark in marks[-1:]:
            yield f"{{sensor}}{mark}{{asset}}"


def split(tags: Sequence[Tag], pattern: str | None, settings: Settings, default: str) -> dict[str, Columns]:
    """By asset, under the broker's name for it. `default` names a file that does not tell machines apart."""
    sections = {name: section for name, section in settings.assets.items() if "*" not in name}
    renamers: dict[str, list[str]] = defaultdict(list)
    for name, section in sections.items():
        for old in section.rename:
            renamers[old].append(name)
    groups = _groups(tags, pattern)
    assets: dict[str, Columns] = defaultdict(dict)
    for group, columns in groups.items():
        # Only a tag that holds its machine's name can say whose it is. Any machine may have a FLOW.
        claims = {n for c, sensor in columns.items() if tags[c].name != sensor for n in renamers[tags[c].name]}
        claimed = claims.pop() if len(claims) == 1 and group not in sections else group
        assets[aliased(group, settings) or claimed] |= columns

    loose, default = assets.pop("", {}), aliased(default, settings) or default
    owners = list(dict.fromkeys(renamers[tags[c].name][0] for c in loose if len(renamers[tags[c].name]) == 1))
    if not assets and (len(owners) < 2 or (default in sections and default not in owners)):
        return {default: _as_renamed(loose, tags, settings, default)}
    taken = {column for columns in assets.values() for column in columns}
    present = {*assets, *owners}
    for column, tag in enumerate(tags):
        for name in renamers[tag.name]:
            if column not in taken and name in present:
                assets[name][column] = tag.name
    if groups.keys() - {""} and (rest := {c: name for c, name in loose.items() if not renamers[tags[c].name]}):
        assets[default] |= rest  # rows whose device is blank
    return {name: _as_renamed(columns, tags, settings, name) for name, columns in assets.items()}


def aliased(name: str, settings: Settings) -> str | None:
    sections = settings.assets.items()
    found = [asset for asset, own in sections if "*" not in asset and spelling(name) in map(spelling, own.aliases)]
    if len(found) > 1:
        raise UserError(f"{name} is among the aliases of both {found[0]} and {found[1]}; remove one")
    return next(iter(found), None)


def by_file(files: Sequence[Path], pattern: str) -> dict[str, list[Path]]:
    """The files of each machine, by the part of their names that the pattern calls {file}."""
    cutter = TagPattern(pattern.replace("{file}", "{asset}") + "/{sensor}")
    groups = defaultdict[str, list[Path]](list)
    for file in files:
        if not (cut := cutter.cut(f"{stem(file)}/any")):
            raise UserError(f"--names {pattern!r} does not fit the name of {file}")
        groups[cut[0]].append(file)
    return groups


def stem(file: Path) -> str:
    return Path(file.name.removesuffix(".gz")).stem


def _groups(tags: Sequence[Tag], text: str | None) -> dict[str, Columns]:
    if text == "{sensor}":
        return {"": {column: tag.name for column, tag in enumerate(tags)}}
    pattern = TagPattern(text or "{sensor}")
    groups = defaultdict[str, Columns](dict)
    spelled = dict[str, str]()
    for column, tag in enumerate(tags):
        if cut := pattern.cut(tag.sensor) if text else ("", tag.sensor):
            name = "/".join(filter(None, [tag.device, cut[0]]))
            groups[spelled.setdefault(name.casefold(), name)][column] = cut[1]
    if not groups:
        raise UserError(f"--names {text!r} fits none of the tags: {listed([tag.sensor for tag in tags])}")
    return groups


def _as_renamed(columns: Columns, tags: Sequence[Tag], settings: Settings, asset: str) -> Columns:
    """Each under the name that `rename` knows it by. Tags that it gives one name are joined."""
    own = settings.of(asset)
    first = dict[str, str]()
    names = {column: tags[column].name if tags[column].name in own.rename else name for column, name in columns.items()}
    return {column: first.setdefault(own.renamed(name), name) for column, name in names.items()}


class Directory:
    """Finds the asset that a person means: by its name, an alias, the end of its topic, or its renamed tags."""

    def __init__(self, assets: Iterable[str], settings: Settings) -> None:
        self._ranks: list[dict[str, set[str]]] = [defaultdict(set) for _ in range(3)]
        self._assets = set(assets)
        for asset in self._assets:
            own = settings.of(asset)
            ends = [asset[cut.end() :] for cut in re.finditer(r"[/.]", asset)]
            for tag in own.rename:
                ends += [end for cut in re.finditer(_SEPARATOR, tag) for end in (tag[: cut.start()], tag[cut.end() :])]
            for rank, names in zip(self._ranks, (own.aliases, [asset], ends), strict=True):
                for name in names:
                    rank[spelling(name)].add(asset)

    def find(self, name: str) -> str | None:
        if name in self._assets:
            return name
        found = next(filter(None, (rank.get(spelling(name)) for rank in self._ranks)), set())
        if len(found) > 1:
            raise UserError(f"{name!r} may be any of {listed(sorted(found))}; write the asset's whole name")
        return next(iter(found), None)
