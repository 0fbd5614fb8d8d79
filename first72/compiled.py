"""Decorators that compile inner loops with numba and cache the machine code on disk."""

import multiprocessing
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event

# Reordering sums lets loops vectorise; NaN and infinity keep their meaning.
_njit: Any = partial(numba.njit, fastmath={"reassoc", "contract", "arcp", "nsz"}, error_model="numpy")
_PACKAGE_IMPORT_PATTERN = re.compile(rb"^(?:lazy )?from (first72[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@cache
def _find_imported_files(file: Path) -> list[Path]:
    """Return the package's source files that `file` imports with `from` or `lazy from`."""
    package_root, candidates = Path(__file__).parents[1], []
    for module, names in _PACKAGE_IMPORT_PATTERN.findall(file.read_bytes()):
        path = package_root.joinpath(*module.decode().split("."))
        candidates += [path, *(path / name for name in re.findall(r"\w+", names.decode()))]
    return [source for path in candidates if (source := path.with_suffix(".py")).is_file()]


@cache
def _hash_sources(file: Path) -> str:
    """Return the SHA-256 digest of `file` and its transitive imports, which cover all that its kernels can read."""
    sources = [file]
    for source in sources:
        sources += [imported for imported in dict.fromkeys(_find_imported_files(source)) if imported not in sources]
    return sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` compiled on first call, and cached beside its source or in the user's cache directory.

    numba freezes globals at compile time, so `function` must not read a name that is bound by a lazy import.
    """
    compiled = _njit(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # No cache directory is writable, as in some containers.
        _CompileNotice.hint = "set NUMBA_CACHE_DIR to a writable directory, and later runs skip this"
    else:
        # numba's stamp is the mtime of one file, which misses changes to imported kernels and constants.
        cache_file = compiled._cache._cache_file
        cache_file._source_stamp = _hash_sources(Path(function.__code__.co_filename))
    return cast(Function, compiled)


def specialize_kernel[Function: Callable[..., Any]](function: Function, *example_arguments: Any) -> Function:
    """Return kernel `function` compiled for the types of `example_arguments`, bypassing numba's type dispatch."""
    return cast(Any, function).compile(tuple(map(numba.typeof, example_arguments)))


class _CompileNotice(event.Listener):
    """Prints one message to stderr when the main process first compiles a kernel."""

    shown = False
    hint = "later runs skip this"

    def on_start(self, compilation: event.Event) -> None:
        is_package_kernel = compilation.data["dispatcher"].py_func.__module__.startswith("first72.")
        if is_package_kernel and not self.shown and multiprocessing.parent_process() is None:
            self.shown = True
            print(f"first72: compiling for this machine; {self.hint}.", file=sys.stderr)

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` compiled for calls from kernels only; without a Python wrapper it compiles in half the time."""
    return cast(Function, _njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))
