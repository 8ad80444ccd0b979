"""The one way in which this package compiles a kernel."""

import contextlib
import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fastmath but `nnan` and `ninf`, which would remove the checks for missing values.
FAST = {"contract", "reassoc", "arcp", "nsz", "afn"}


@functools.cache
def _digest(folder: Path) -> int:
    """Of all that a kernel in this folder may compile in: its neighbours, their constants, and the machines."""
    paths = sorted({*folder.glob("*.py"), *(folder.parent / "rbm").glob("*.py")})
    sources = {path: path.read_bytes() for path in paths}
    return zlib.crc32(b"".join(text for path, text in sources.items() if b"@kernel" in text or path.stem == "tuning"))


@functools.cache
def _discard_empty(cache: Path) -> None:
    """Numba does not flush its cache, so a power cut can leave empty files, which it then fails to read."""
    for path in cache.glob("*.nb[ic]"):
        with contextlib.suppress(OSError):
            if not path.stat().st_size:
                path.unlink()


def kernel(*, fast: bool = False, inline: bool = False, allocates: bool = True) -> Callable[[Function], Function]:
    """Compile on first call and cache on disk.

    `fast` lets sums be reordered, which vectorises them. `allocates=False` is for a kernel that makes and returns
    no array: it drops reference counting, which otherwise costs more than the arithmetic on short slices.
    """
    compile_lazily = numba.njit(
        nogil=True,
        error_model="numpy",
        fastmath=fast and FAST,
        inline="always" if inline else "never",
        no_cfunc_wrapper=True,
        _nrt=allocates,
    )

    def decorate(function: Function) -> Function:
        # Numba's cache notices edits to a kernel's own file only. The name picks the cache file, so with
        # this suffix an edit to a kernel that it calls is noticed too.
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent):08x}"
        compiled = compile_lazily(function)
        with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
            compiled.enable_caching()
            _discard_empty(Path(compiled.stats.cache_path))
        return cast(Function, compiled)

    return decorate
