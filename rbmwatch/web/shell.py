"""Commands to be pasted into a shell. Names in them come from the network."""

import os
import pwd
import shlex
import sys
import sysconfig
from pathlib import Path


def command(verb: str, target: str | None, folder: Path, *options: str) -> str | None:
    """None if no shell could pass the target on."""
    if target and "\0" in target:
        return None
    flags = [*options, "--state-dir", str(folder)]
    words = flags if target is None else [*flags, "--", target] if target.startswith("-") else [target, *flags]
    return " ".join(map(_quote, [*_as_owner(), *_program(), verb, *words]))


def _program() -> list[str]:
    script = Path(sysconfig.get_path("scripts"), "rbmwatch")
    return [str(script)] if script.exists() else [sys.executable, "-m", "rbmwatch"]


def _as_owner() -> list[str]:
    """The state folder is private to a service's user. A login session has the first variable too, and the second."""
    if "INVOCATION_ID" not in os.environ or "XDG_RUNTIME_DIR" in os.environ:
        return []
    try:
        return ["sudo", "-u", pwd.getpwuid(os.geteuid()).pw_name]
    except KeyError:
        return ["sudo", "-u", f"#{os.geteuid()}"]


def _quote(word: str) -> str:
    # A terminal acts on pasted control characters even inside quotes, and shells differ on backslashes.
    if word.isprintable() and "\\" not in word:
        return f"'{word}'" if word.startswith("=") and shlex.quote(word) == word else shlex.quote(word)  # = is zsh's
    spelled = (
        chr(byte) if bytes([byte]).isalnum() or byte in b"/._-" else f"\\{byte:03o}" for byte in os.fsencode(word)
    )
    return f"$'{''.join(spelled)}'"
