"""Cache keys of runs. Unlike a pickle, a fingerprint is the same in every process.

A run of built-in code is a pure function of the software, the scenario, the policy and the seed, so it is cacheable.
User code can read any file or global, so a value that contains some is never cacheable. Its digest serves only to
tell one study from another.
"""

import platform
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path, PurePath
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from first72.scenarios.custom_code import CustomClass
from first72.scenarios.scenario import Scenario
from first72.sim.pickling import PACKAGE_DIRECTORY, get_module_path, is_user_module

_PRESENTATION_PACKAGES = ("cli", "live", "report")  # no run imports these


class Fingerprint(NamedTuple):
    digest: str
    is_cacheable: bool
    """Whether `digest` covers everything that the value contributes to a run."""


@cache
def hash_source() -> str:
    """Return the digest of the first72 source that can affect a run's result."""
    paths = sorted(PACKAGE_DIRECTORY.rglob("*.py"), key=Path.as_posix)
    paths = [path for path in paths if path.relative_to(PACKAGE_DIRECTORY).parts[0] not in _PRESENTATION_PACKAGES]
    return hash_value([path.read_text(encoding="utf-8") for path in paths])


@cache
def hash_software() -> str:
    """Return the digest of the first72 source, the Python version and all dependency versions."""
    return hash_value([hash_source(), platform.python_version(), sorted(read_dependency_versions().items())])


@cache
def read_dependency_versions() -> frozendict[str, str]:
    """Return the installed version of first72 and of each direct or transitive dependency, by name."""
    versions, pending = {}, ["first72"]
    while pending:
        if (name := pending.pop()) not in versions:
            with suppress(PackageNotFoundError):  # required only on another platform
                package = distribution(name)
                versions[name] = package.version
                requirements = (text for text in package.requires or () if not re.search(r"extra\s*==", text))
                pending += [re.split(r"[^\w.-]", text)[0].lower() for text in requirements]
    return frozendict(versions)


def hash_value(value: Any) -> str:
    """Return the SHA-256 digest of `value`, in hexadecimal."""
    return compute_fingerprint(value).digest


def compute_fingerprint(value: Any) -> Fingerprint:
    """Return the digest of `value`, and whether it is sufficient as a cache key."""
    encoder = _Encoder()
    return Fingerprint(sha256(repr(encoder.encode_value(value)).encode()).hexdigest(), encoder.is_cacheable)


class _Encoder:
    """Converts a value to nested lists. Anything but plain data and first72's own objects clears `is_cacheable`."""

    def __init__(self) -> None:
        self.is_cacheable = True

    def encode_value(self, value: Any, ancestor_ids: tuple[int, ...] = ()) -> Any:
        """Return the canonical form of `value`. `ancestor_ids` are the ids of its containers, to detect cycles."""
        if value is None or type(value) in (bool, int, float, str, bytes):
            return value
        if id(value) in ancestor_ids:
            return ["cycle", ancestor_ids.index(id(value))]
        parts = [self.encode_value(part, (*ancestor_ids, id(value))) for part in self._list_parts(value)]
        return [type(value).__name__, sorted(parts, key=repr) if isinstance(value, set | frozenset) else parts]

    def _list_parts(self, value: Any) -> list[Any]:
        """Return the values that identify `value`."""
        if is_user_module(type(value).__module__):  # including a subclass of a container
            self.is_cacheable = False
        match value:
            case list() | tuple() | set() | frozenset():
                return list(value)
            case Mapping():
                return list(value.items())
            case np.ndarray() | np.generic():
                return [value.tolist()]
            case partial():
                return [value.func, value.args, value.keywords]
            case Scenario():
                code = {
                    key: (c.cls, c.values, c.instance)
                    for key, c in value.explicit_values.items()
                    if isinstance(c, CustomClass)
                }
                return sorted((value.values() | value.get_input_hashes() | code).items())
            case type() | FunctionType() if _is_built_in(value):
                return [value.__module__, value.__qualname__]
        if _is_built_in(type(value)) and hasattr(value, "__dict__"):
            return [type(value), vars(value)]
        self.is_cacheable = False
        return _list_user_code_parts(value)


def _is_built_in(definition: type | FunctionType) -> bool:
    """Return whether `definition` is a class or function of first72 that closes over no variables."""
    return str(definition.__module__).startswith("first72.") and "<locals>" not in definition.__qualname__


def _list_user_code_parts(value: Any) -> list[Any]:
    """Return the values that distinguish user code `value` from an edited version. Globals are not followed."""
    match value:
        case PurePath():
            return [str(value)]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case FunctionType():
            return [_read_module_source(value.__module__), value.__code__, value.__defaults__]
        case type() if is_user_module(value.__module__):
            members = {name: member for name, member in vars(value).items() if name == "__init__" or name[:2] != "__"}
            return [value.__qualname__, _read_module_source(value.__module__), value.__bases__, members]
        case type():
            return [value.__module__, value.__qualname__]
    return [type(value), getattr(value, "__dict__", None) if is_user_module(type(value).__module__) else None]


def _read_module_source(module_name: str) -> bytes:
    """Return the source of a module. `__main__` gives none, because it also contains the call that starts the study."""
    path = Path(get_module_path(sys.modules.get(module_name)))
    return path.read_bytes() if module_name != "__main__" and path.is_file() else b""
