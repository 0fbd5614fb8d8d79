"""Resolution of the custom classes and policies that a scenario references."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from first72 import plugins
from first72.error_attribution import attribute_errors
from first72.errors import InputError, make_unknown_name_error
from first72.geo import Extent


@dataclass(frozen=True)
class PhotoSetting:
    """The input of a photo source: the run's length in hours, `photos.count` and the affected area."""

    hours: float
    count: int
    extent: Extent
    towns: pd.DataFrame  # town, district, lat, lon, population
    footprint: Any  # a shapely geometry in (lon, lat)


class PhotoSource:
    """Base class of custom photo generators. Name the subclass in `photos.source`."""

    def photos(self, rng: np.random.Generator, setting: PhotoSetting) -> pd.DataFrame:
        """Generate the photos of one run.

        Args:
            rng: The generator for all random draws, so that a seed determines the run.
            setting: The run's `hours`, `count`, `extent`, `towns` and `footprint`.

        Returns:
            A table like `photos.file`: photo, hour, lat, lon and any optional columns.

        Raises:
            NotImplementedError: If the subclass does not override this method.
        """
        raise NotImplementedError("it must define photos(self, rng, setting)")


@dataclass(frozen=True)
class CustomClass:
    """A user's class with its constructor arguments and, optionally, a prototype instance."""

    cls: type
    values: Mapping[str, Any]
    file: Path | None
    file_hash: str
    instance: Any = field(default=None, compare=False)

    def create_instance(self) -> Any:
        """Return a new instance of the class, or a copy of the prototype instance."""
        with attribute_errors(self.cls):
            return self.cls(**self.values) if self.instance is None else plugins.copy_agent(self.instance)

    def __str__(self) -> str:
        name = f"{self.file}:{self.cls.__name__}" if self.file else self.cls.__name__
        return ",".join([name, *(f"{key}={value}" for key, value in self.values.items())])


def resolve_code(key: str, reference: Any, base_directory: Path | None) -> CustomClass:
    """Resolve `reference`, the value of `key`: text, a class or an instance.

    `base_directory` is that of the scenario file, whose code must already be imported; None for an override.
    """
    if isinstance(reference, CustomClass):
        return reference
    if isinstance(reference, int | float | list | tuple | dict) or (
        isinstance(reference, str) and ":" not in reference
    ):
        raise InputError(f'{key} = {reference}: should be "FILE.py:Class", with any parameters after commas.')
    if isinstance(reference, str):
        cls, values = _parse_class_spec(reference, base_directory)
    elif inspect.isclass(reference):
        cls, values = reference, plugins.validate_parameters(reference, {}, reference.__name__)
    else:
        cls, values = type(reference), _get_stored_parameters(reference)
    if key == "photos.source" and not issubclass(cls, PhotoSource):
        raise InputError(f"{key}: {cls.__name__} must be a subclass of first72.PhotoSource.")
    file = _get_source_file(cls)
    instance = None if isinstance(reference, str | type) else plugins.copy_agent(reference)
    return CustomClass(cls, values, file, sha256(file.read_bytes()).hexdigest() if file else "", instance)


def resolve_policy(spec: str, base_directory: Path | None) -> str:
    """Return the policy `spec` with its file paths resolved against `base_directory`."""
    return plugins.transform_spec_paths(
        spec, lambda file: Path(str(_get_module(file, base_directory).__file__)).resolve()
    )


def _get_module(file: Path, base_directory: Path | None) -> ModuleType:
    """Import `file` if `base_directory` is None; otherwise return the module that the user has already imported."""
    return plugins.import_file(file) if base_directory is None else plugins.find_imported_module(base_directory / file)


def _parse_class_spec(spec: str, base_directory: Path | None) -> tuple[type, dict[str, Any]]:
    """Return the class and typed arguments of `spec`, which is "FILE.py:Class,key=value"."""
    name, values = plugins.parse_spec(spec)
    file, _, class_name = name.rpartition(":")
    module = _get_module(Path(file), base_directory)
    # Only the file's own classes: one that it merely imports was never offered to scenarios.
    defined_classes = {
        key: cls for key, cls in vars(module).items() if inspect.isclass(cls) and cls.__module__ == module.__name__
    }
    if class_name not in defined_classes:
        raise make_unknown_name_error(f"class in {file}:", class_name, defined_classes)
    return defined_classes[class_name], plugins.validate_parameters(defined_classes[class_name], values, class_name)


def _get_stored_parameters(instance: Any) -> dict[str, Any]:
    """Return the constructor parameters that `instance` stores as attributes, by name."""
    return {name: getattr(instance, name) for name in plugins.get_parameters(type(instance)) if hasattr(instance, name)}


def _get_source_file(cls: type) -> Path | None:
    """Return the source file of `cls`, or None if it has none."""
    file = getattr(inspect.getmodule(cls), "__file__", None)
    return Path(file).resolve() if file and Path(file).is_file() else None
