"""Creates policies, estimators and other agents from `name,key=value` and `file.py:Class,key=value` specifications."""

import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from first72.error_attribution import attribute_errors
from first72.errors import AgentError, InputError, make_unknown_name_error


def parse_spec(spec: str) -> tuple[str, dict[str, str]]:
    """Return the name in `spec` and its parameters as unconverted text."""
    name, *pairs = (part.strip() for part in spec.split(","))
    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"In '{spec}', '{pair}' should be KEY=VALUE: commas separate parameters, not names.")
    return name, {key.strip(): value.strip() for key, value in (pair.split("=", 1) for pair in pairs)}


def import_file(path: Path) -> ModuleType:
    """Execute the Python file at `path` and return its module. Each version of its source executes once."""
    path = path.expanduser()
    if not path.is_file() or path.suffix != ".py":
        raise InputError(f"{path}: no such Python file.")
    source = path.read_bytes()
    name = f"first72_user_{sha256(source).hexdigest()[:16]}"
    if name not in sys.modules or Path(str(sys.modules[name].__file__)) != path.resolve():
        spec = importlib.util.spec_from_file_location(name, path.resolve())
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        # As with a script, the file may import its neighbours; last in line, so that they shadow nothing.
        sys.path.append(str(path.resolve().parent))
        try:
            # Compiled from the text, as cached bytecode misses an edit made within the same second.
            exec(compile(source, path.resolve(), "exec"), module.__dict__)
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise InputError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    return sys.modules[name]


def find_imported_module(path: Path) -> ModuleType:
    """Return the module of `path` without executing it; raise InputError unless the user has imported it."""
    expected_path = path.resolve()
    for module in reversed(list(sys.modules.values())):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.endswith(expected_path.name) and Path(file).resolve() == expected_path:
            return module
    raise InputError(
        f"The scenario names code in {path}, which runs only if you say so. "
        f"Read the file, then add `--allow {path}` or, in Python, import it first."
    )


def find_class[Agent](name: str, base: type[Agent], built_in: Mapping[str, type[Agent]]) -> type[Agent]:
    """Return the subclass of `base` that `name` selects: a key of `built_in`, or `FILE.py:Class`."""
    agent_kind = base.__name__.lower()
    file, colon, class_name = name.rpartition(":")
    if not colon:
        if name.lower() not in built_in:
            raise make_unknown_name_error(agent_kind, name, [*built_in, "FILE.py:Class"])
        return built_in[name.lower()]
    module = import_file(Path(file))
    classes = {key: value for key, value in vars(module).items() if inspect.isclass(value) and issubclass(value, base)}
    if class_name not in classes:
        subclass_names = [key for key, value in classes.items() if value is not base]
        raise make_unknown_name_error(f"subclass of first72.{base.__name__} in {file}:", class_name, subclass_names)
    return classes[class_name]


def load_functions(specs: Any, kind: str) -> list[tuple[str, Callable[..., Any]]]:
    """Return (name, function) for `specs`: one, several, or a mapping from names to them. Errors name `kind`."""
    if isinstance(specs, Mapping):
        return [(str(name), _load_function(spec, kind)) for name, spec in specs.items()]
    spec_list = specs if isinstance(specs, Iterable) and not isinstance(specs, str) else [specs]
    functions = (_load_function(spec, kind) for spec in spec_list)
    return [(getattr(function, "__name__", ""), function) for function in functions]


def _load_function(spec: object, kind: str) -> Callable[..., Any]:
    """Return `spec` if it is callable, or else the function that it names as `FILE.py:function`. Errors name `kind`."""
    if callable(spec):
        return spec
    file, _, name = str(spec).rpartition(":")
    if not file:
        raise InputError(f"A custom {kind} must be a function or FILE.py:function, not {spec!r}.")
    functions: dict[str, Callable[..., Any]] = {
        key: value for key, value in vars(import_file(Path(file))).items() if callable(value)
    }
    if name not in functions:
        raise make_unknown_name_error(f"function in {file}:", name, functions)
    return functions[name]


def get_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """Return the parameters that the constructor of `cls` accepts by keyword."""
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return {name: value for name, value in inspect.signature(cls).parameters.items() if value.kind in named}


def validate_parameters(cls: type, values: Mapping[str, Any], label: str) -> dict[str, Any]:
    """Return `values` converted to the constructor annotations of `cls`; errors name `label`."""
    declared = get_parameters(cls)
    hints = _get_annotations(cls) if values else {}
    validated = {}
    for key, value in values.items():
        if key not in declared:
            raise make_unknown_name_error(f"parameter of {label}:", key, declared)
        default = declared[key].default
        inferred_type: Any = type(default) if isinstance(default, bool | str) else int | float | str
        config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
        adapter = TypeAdapter(hints.get(key, inferred_type), config=config)
        try:
            validated[key] = adapter.validate_python(
                value if key in hints or inferred_type is str else parse_number(value)
            )
        except ValidationError as error:
            raise InputError(f"{label}: {key}={value}: {error.errors()[0]['msg']}.") from None
    missing = [key for key, value in declared.items() if value.default is value.empty and key not in validated]
    if missing:
        raise InputError(f"{label} needs {', '.join(f'{key}=VALUE' for key in missing)} after a comma.")
    return validated


def _get_annotations(cls: type) -> dict[str, Any]:
    """Return the resolved constructor annotations of `cls`, or none if they cannot be resolved."""
    try:
        return get_type_hints(inspect.getattr_static(cls, "__init__"), include_extras=True)
    except NameError:  # a name that only a type checker imports
        return {}


def parse_number(value: Any) -> Any:
    """Return `value` as an int or a float if it parses as one, and unchanged otherwise."""
    for number_type in (int, float):
        try:
            return number_type(str(value))
        except ValueError:
            continue
    return value


def create_agent[Agent](cls: type[Agent], values: Mapping[str, Any], label: str | None = None) -> Agent:
    """Return an instance of `cls` with the validated parameters `values`; errors name `label`."""
    validated = validate_parameters(cls, values, label or cls.__name__)
    with attribute_errors(cls):
        return cls(**validated)


def copy_agent[Agent](agent: Agent) -> Agent:
    """Return a deep copy of `agent`, so that a run does not modify the caller's object."""
    try:
        return deepcopy(agent)
    except Exception as error:
        rule = f"cannot be copied for a run or sent to a worker: {error}. Make such things after __init__."
        raise AgentError(rule, agent) from error


def transform_spec_paths(spec: str, transform: Callable[[Path], object]) -> str:
    """Return the policy `spec` with `transform` applied to its file path and to its estimator's."""

    def transform_name(name: str) -> str:
        file, colon, class_name = name.rpartition(":")
        if colon and "," in (file := str(transform(Path(file)))):
            raise InputError(f"{file}: the path of a policy or an estimator may not hold a comma.")
        return f"{file}{colon}{class_name}"

    name, values = parse_spec(spec)
    pairs = (f"{key}={transform_name(value) if key == 'estimator' else value}" for key, value in values.items())
    return ",".join([transform_name(name), *pairs])
