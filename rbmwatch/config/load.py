"""Finding the configuration and the state folder, the same way for every command."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import EnvSettingsSource, SettingsError

from rbmwatch.config.settings import Settings
from rbmwatch.errors import ConfigError

SYSTEM_CONFIG = Path("/etc/rbmwatch/rbmwatch.toml")
SYSTEM_STATE = Path("/var/lib/rbmwatch")


def find_config(flag: Path | None) -> Path | None:
    if chosen := flag or os.environ.get("RBMWATCH_CONFIG"):
        return Path(chosen)
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "rbmwatch/rbmwatch.toml"
    return next((path for path in (own, SYSTEM_CONFIG) if os.access(path, os.R_OK)), None)


def state_folder(settings: Settings) -> Path:
    if settings.state.dir:
        return settings.state.dir.expanduser().absolute()
    own = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "rbmwatch"
    return SYSTEM_STATE if not os.access(own, os.F_OK) and os.access(SYSTEM_STATE, os.W_OK) else own


def load(config: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """The file, then the environment, then flags, which are given as {"section.key": value or None}."""
    path = find_config(config)
    from_flags: dict[str, Any] = {}
    for name, value in (flags or {}).items():
        if value is not None:
            section, key = name.split(".")
            from_flags.setdefault(section, {})[key] = value
    for variable in os.environ:
        section, nested, _ = variable.removeprefix("RBMWATCH_").partition("__")
        if variable.startswith("RBMWATCH_") and nested and section.lower() not in Settings.model_fields:
            raise ConfigError(f"{variable}: there is no section {section.lower()!r}")

    try:
        from_environment = EnvSettingsSource(Settings)()
    except SettingsError as error:
        raise ConfigError(f'{error}; in a RBMWATCH_ variable a list is written as JSON: ["a", "b"]') from None
    return validated(_merged(_merged(_read(path) if path else {}, from_environment), from_flags))


def validated(values: Mapping[str, Any]) -> Settings:
    """These values over the defaults, and nothing else."""
    for key in values.keys() - Settings.model_fields:  # `Settings` would take one like _env_file as an option
        raise ConfigError(_describe({"loc": [key], "type": "extra_forbidden"}))
    try:
        return Settings(**values)
    except ValidationError as error:
        raise ConfigError("\n".join(_describe(problem) for problem in error.errors())) from None
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename}: {error.strerror}") from None


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read the configuration {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8, which TOML requires; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"{key}: unknown key; configs/full.toml lists them all"
    if problem["type"] == "tuple_type":
        sections = isinstance(problem["input"], dict)
        return f"{key}: must be a list; " + (f"write [[{key}]] above each entry" if sections else "put it in [ ]")
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}"
