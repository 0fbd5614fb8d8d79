"""The registry of built-in policies, and construction from specification strings."""

from first72 import plugins
from first72.errors import InputError
from first72.policies.adaptive.policy import Adaptive
from first72.policies.base import Policy
from first72.policies.early_stop import EarlyStop
from first72.policies.find_verify import FindVerify
from first72.policies.fixed_redundancy import BreadthFirst, DepthFirst, Locked, Random
from first72.policies.kshot import KShot
from first72.policies.machine import Machine
from first72.policies.oracle import Oracle
from first72.policies.spatial_kshot import SpatialKShot

POLICIES: dict[str, type[Policy]] = {
    "random": Random,
    "depth-first": DepthFirst,
    "breadth-first": BreadthFirst,
    "locked": Locked,
    "kshot": KShot,
    "spatial-kshot": SpatialKShot,
    "find-verify": FindVerify,
    "early-stop": EarlyStop,
    "adaptive": Adaptive,
    "machine": Machine,
}
SIMULATION_POLICIES = POLICIES | {"oracle": Oracle}


def make_policy(spec: str | Policy | type[Policy]) -> Policy:
    """Return a new policy from `spec`: a string, a class, or an instance, which is copied."""
    if isinstance(spec, type) and issubclass(spec, Policy):
        return plugins.create_agent(spec, {})
    if isinstance(spec, Policy):
        if type(spec) in SIMULATION_POLICIES.values():
            _check_parameters(spec)
        return plugins.copy_agent(spec)
    if not isinstance(spec, str):
        raise InputError(f"policy must be a name, FILE.py:Class or a subclass of first72.Policy, got {spec!r}.")
    name, parameters = plugins.parse_spec(spec)
    cls = plugins.find_class(name, Policy, SIMULATION_POLICIES)
    estimator = parameters.pop("estimator", None)  # any policy takes any estimator, whatever its constructor
    policy = plugins.create_agent(cls, parameters, name)
    if estimator is not None:
        object.__setattr__(policy, "estimator", estimator)  # it may be a frozen dataclass
    return policy


def format_policy_label(spec: str | Policy | type[Policy]) -> str:
    """Return `spec` if it is a string; otherwise its name followed by its non-default parameters."""
    if isinstance(spec, str):
        return spec
    cls = spec if isinstance(spec, type) else type(spec)
    name = next(
        (name for name, registered_class in SIMULATION_POLICIES.items() if registered_class is cls), cls.__name__
    )
    if isinstance(spec, type):  # an inherited class attribute is not the value of a parameter with its name
        return name
    overrides = [
        f"{key}={value if isinstance(value, str | int | float) else type(value).__name__}"
        for key, parameter in plugins.get_parameters(cls).items()
        if (value := getattr(spec, key, parameter.default)) is not parameter.default
        and not (isinstance(value, str | int | float) and value == parameter.default)
    ]
    return ",".join([name, *overrides])


def _check_parameters(policy: Policy) -> None:
    """Raise InputError if a parameter of the built-in `policy` violates its type annotation."""
    values = {key: getattr(policy, key) for key in plugins.get_parameters(type(policy))}
    plugins.validate_parameters(type(policy), values, type(policy).__name__)
