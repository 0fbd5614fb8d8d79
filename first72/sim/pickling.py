"""Pickles user code by value, so that workers need no shared disk."""

import marshal
import sys
import sysconfig
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, cached_property, lru_cache
from importlib import import_module
from io import BytesIO
from operator import getitem
from pathlib import Path
from types import CodeType, LazyImportType, ModuleType
from typing import Any
from uuid import uuid4

import cloudpickle

from first72.errors import InputError

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
_CACHED_FUNCTION_TYPE = type(cache(len))
_PROCESS_TOKEN = uuid4().hex
_SENTINELS: dict[tuple[str, int], Any] = {}  # by the process that defined each, and its id there


@cache
def _list_install_directories() -> list[Path]:
    """Return the directories of first72, the standard library and installed packages."""
    site_directories = (Path(entry) for entry in sys.path if any(Path(entry).glob("*.dist-info")))
    return [
        directory.resolve() for directory in (PACKAGE_DIRECTORY, Path(sysconfig.get_path("stdlib")), *site_directories)
    ]


@cache
def is_installed(path: str) -> bool:
    """Return whether the file at `path` belongs to first72, the standard library or an installed package."""
    return not set(_list_install_directories()).isdisjoint(Path(path).resolve().parents)


def get_module_path(module: Any) -> str:
    """Return the path of `module`'s file, or "" for a notebook or a built-in module."""
    path = getattr(module, "__dict__", {}).get("__file__")
    return path if isinstance(path, str) else ""


def find_user_modules() -> dict[str, ModuleType]:
    """Return the imported modules whose source is not installed, and so may be missing on a worker, by name."""
    return {name: module for name, module in list(sys.modules.items()) if _is_user_source(get_module_path(module))}


def is_user_module(name: str) -> bool:
    """Return whether the module `name` is a script, a notebook, a dynamic module or uninstalled source."""
    return name not in sys.modules or name == "__main__" or _is_user_source(get_module_path(sys.modules[name]))


def _is_user_source(path: str) -> bool:
    return path.endswith(".py") and not is_installed(path)


class _Pickler(cloudpickle.Pickler):
    """With `by_value`, user modules are pickled by value until `cleanup` is closed."""

    def __init__(self, file: BytesIO, by_value: bool) -> None:
        super().__init__(file)
        self._by_value = by_value
        self.cleanup = ExitStack()

    def register_user_modules(self) -> None:
        """Register for pickling by value each user module that has been imported so far."""
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in find_user_modules().items():
            if self._by_value and module.__name__ == name and name not in registered:
                cloudpickle.register_pickle_by_value(module)
                self.cleanup.callback(cloudpickle.unregister_pickle_by_value, module)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LazyImportType):
            return self._reduce_lazy_import(value)
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            return self._reduce_module(value)
        if isinstance(value, sentinel) and is_user_module(value.__module__):  # the default is by name
            _SENTINELS[key := (_PROCESS_TOKEN, id(value))] = value
            return _load_sentinel, (key, value.__name__, repr(value))
        if isinstance(value, CodeType):  # cloudpickle drops the file's name, which a traceback needs
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, cached_property):  # cloudpickle has no reducer for it
            return cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, _CACHED_FUNCTION_TYPE) and is_user_module(value.__module__):  # the default is by name
            return _wrap_in_cache, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)

    def _reduce_lazy_import(self, lazy_import: Any) -> Any:
        """Reduce `lazy_import` to its target. If the import fails it stays lazy, so that it fails only when used."""
        try:
            target = lazy_import.resolve()
        except ImportError:
            return _load_lazy_import, (repr(lazy_import).split("'")[1],)
        self.register_user_modules()
        return getitem, ([target], 0)

    def _reduce_module(self, module: ModuleType) -> Any:
        """Reduce `module` together with its submodules, including those that `lazy import a.b` has left pending."""
        prefix = f"{module.__name__}."
        submodule_names = sorted(name for name in {*sys.modules, *sys.lazy_modules} if name.startswith(prefix))
        if not (self._by_value and _is_user_source(get_module_path(module))):
            return _load_module, (module.__name__, submodule_names)
        for name in submodule_names:
            with suppress(ImportError):  # `lazy from a import b` also lists a.b, which may not be a module
                import_module(name)
        self.register_user_modules()
        # As state, the globals are pickled after the module is memoized, so modules may import each other.
        state = {key: item for key, item in vars(module).items() if key != "__builtins__"}
        return ModuleType, (module.__name__,), state


def _load_module(name: str, submodule_names: list[str]) -> ModuleType:
    """Import and return the module `name`. Each of `submodule_names` is imported on first attribute access."""
    module = import_module(name)
    for submodule_name in submodule_names:
        if submodule_name not in sys.modules:
            exec("__lazy_import__(name)", {"name": submodule_name})  # allowed only at module level
    return module


def _load_lazy_import(dotted_name: str) -> Any:
    """Return an unresolved lazy import of `dotted_name`."""
    parent, _, name = dotted_name.rpartition(".")
    namespace: dict[str, Any] = {}
    exec(f"lazy from {parent} import {name}" if parent else f"lazy import {name}", namespace)
    return namespace[name]


def _load_sentinel(key: tuple[str, int], name: str, text: str) -> Any:
    """Return this process's only sentinel for `key`, so that `is` holds across pickles. `text` is its repr."""
    return _SENTINELS.setdefault(key, sentinel(name, repr=text))


def _wrap_in_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    """Return `function` wrapped in an empty `lru_cache` with `parameters`."""
    return lru_cache(**parameters)(function)


def pickle_value(value: Any, by_value: bool = False) -> bytes:
    """Return the pickle of `value`. Code in `__main__` is pickled by value, as are user modules if `by_value`."""
    pickler = _Pickler(buffer := BytesIO(), by_value)
    with pickler.cleanup:
        pickler.register_user_modules()
        pickler.dump(value)
    return buffer.getvalue()


def pickle_for_worker(value: Any) -> bytes:
    """Return a pickle of `value` that loads without the user's files. Raise InputError if it is unpicklable."""
    try:
        return pickle_value(value, by_value=True)
    except Exception as error:
        advice = "Create such objects inside a method, or use jobs=1."
        raise InputError(f"User code holds an object that cannot be sent to a worker: {error}. {advice}") from error
