"""The application, and the options that several commands share."""

import functools
import inspect
import math
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbmwatch.clock import parse_duration, spoken
from rbmwatch.errors import UserError

if TYPE_CHECKING:
    from rbmwatch.config.settings import Settings

app = typer.Typer(
    help="Learns what is normal for each machine on an MQTT broker, and says which sensor is not.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("rbmwatch", version("rbmwatch"))
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="TOML configuration.")]
StateDir = Annotated[Path | None, typer.Option("--state-dir", metavar="DIR", help="Folder of history and models.")]
Broker = Annotated[str | None, typer.Option("--broker", metavar="URL", help="mqtt://, mqtts://, ws:// or wss://.")]
Topics = Annotated[
    list[str] | None, typer.Option("--topic", metavar="FILTER", help="May hold {asset} and {sensor}; repeatable.")
]
Listen = Annotated[str | None, typer.Option("--listen", metavar="HOST:PORT", help="Status page and metrics.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AssetName = Annotated[str, typer.Argument(metavar="ASSET")]

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="CSV, TSV, JSON Lines, Parquet or xlsx.")]
Asset = Annotated[str | None, typer.Option("--asset", metavar="NAME", help="Pick one machine, or name the only one.")]
Events = Annotated[Path | None, typer.Option("--events", metavar="FILE", help="A log of asset, start and end.")]
Timezone = Annotated[
    str | None, typer.Option("--timezone", metavar="ZONE", help="Of a typed time; else as in alerts' messages.")
]
_READING = {
    "names": ("PATTERN", "Split tags into assets, as in '{asset}_{sensor}'; '{file}' for one each file."),
    "timezone": ("ZONE", "Zone of times that have none, such as Europe/Berlin."),
    "date_order": ("dmy|mdy|ymd", "Order of dates, where the file does not settle it."),
    "decimal": (".|,", "Decimal mark, where the file does not settle it."),
    "time_column": ("NAME", "The column of times."),
    "device_column": ("NAME", "The column that names each row's machine."),
    "label": ("NAME", "The column that marks known faults."),
    "exclude": ("NAME", "Leave a column out; takes *; repeatable."),
    "encoding": ("NAME", "Text encoding, such as cp1252."),
    "sheet": ("NAME", "The sheet of a workbook."),
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading files. `Export` finds their values in its context."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary files are removed
        command(**{name: value for name, value in arguments.items() if name not in _READING})

    signature = inspect.signature(command)
    parameters = list(signature.parameters.values())
    for name, (metavar, text) in _READING.items():
        kind = list[str] | None if name == "exclude" else str | None
        option = typer.Option(None, "--" + name.replace("_", "-"), metavar=metavar, help=text)
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind))
    wrapper.__dict__["__signature__"] = signature.replace(parameters=parameters)
    return wrapper


def settings_from(
    config: Path | None,
    state_dir: Path | None = None,
    broker: str | None = None,
    topics: list[str] | None = None,
    listen: str | None = None,
) -> "Settings":
    from rbmwatch.config.load import load

    return load(
        config, {"state.dir": state_dir, "mqtt.broker": broker, "mqtt.topics": topics or None, "http.listen": listen}
    )


def retention_warning(settings: "Settings", history: float = math.inf) -> str | None:
    """If the store would drop some of this much history while training still wants it."""
    kept, window = settings.state.retention, settings.training.window
    if min(history, window) <= kept:
        return None
    return (
        f"state.retention drops readings after {spoken(kept)}, but training uses the last {spoken(window)}; "
        "raise state.retention, or shorten training.window"
    )


def seconds(text: str, option: str = "--for") -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UserError(f"{option}: {error}") from None


def write_whole(path: Path, data: bytes) -> None:
    """What the file held stays until all of the new content is there."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise UserError(f"cannot write {path}: {error.strerror}") from None
