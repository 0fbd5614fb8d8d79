"""Labels, validates and instantiates the policies of a study."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from first72 import plugins
from first72.error_attribution import is_custom
from first72.errors import InputError
from first72.estimators.registry import make_estimator
from first72.policies.base import Policy
from first72.policies.registry import SIMULATION_POLICIES, format_policy_label, make_policy
from first72.scenarios.scenario import Scenario
from first72.studies.runs.arguments import ALL_POLICIES, DEFAULT_POLICIES

PolicySpec = str | Policy | type[Policy]
PolicySpecs = PolicySpec | Iterable[PolicySpec] | Mapping[str, PolicySpec]


@dataclass(frozen=True)
class LabelledPolicy:
    label: str
    spec: PolicySpec

    def accepts_parameter(self, parameter: str) -> bool:
        """Return whether the policy has `parameter` and its specification leaves it unset."""
        if parameter.startswith("estimator."):
            estimator = make_estimator(self.create_policy().estimator)
            return parameter.removeprefix("estimator.") in plugins.get_parameters(type(estimator))
        if isinstance(self.spec, str) and parameter in plugins.parse_spec(self.spec)[1]:
            return False
        return parameter == "estimator" or parameter in plugins.get_parameters(self.find_class())

    def find_class(self) -> type[Policy]:
        """Return the policy's class, without instantiating it."""
        if isinstance(self.spec, str):
            return plugins.find_class(plugins.parse_spec(self.spec)[0], Policy, SIMULATION_POLICIES)
        return self.spec if isinstance(self.spec, type) else type(self.spec)

    def create_policy(self, overrides: Mapping[str, Any] | None = None) -> Policy:
        """Return a new policy with the parameters in `overrides`. A custom estimator is stored as an object."""
        overrides = overrides or {}
        policy_values = {key: value for key, value in overrides.items() if key.partition(".")[0] != "estimator"}
        estimator_values = {
            key.removeprefix("estimator."): overrides[key] for key in overrides if key.startswith("estimator.")
        }
        policy = _create_with_parameters(self.spec, policy_values) if policy_values else make_policy(self.spec)
        estimator_spec = overrides.get("estimator") or policy.estimator
        estimator = (
            copy_with_parameters(make_estimator(estimator_spec), estimator_values)
            if estimator_values
            else make_estimator(estimator_spec)
        )
        if (needs_instance := estimator_values or is_custom(estimator)) or "estimator" in overrides:
            object.__setattr__(
                policy, "estimator", estimator if needs_instance else estimator_spec
            )  # the policy may be a frozen dataclass
        return policy


def expand_policies(specs: PolicySpecs | None, scenario: Scenario, precision: float | None = None) -> PolicySpecs:
    """Return the policies to compare on `scenario`: the default ones if `specs` is None, with "all" expanded.

    Both sets have the scenario's own policy, and `adaptive` with the target `precision` if that is given.
    """
    has_model = scenario.settings.geotagger.enabled or scenario.settings.model.accuracy is not None
    extras = ["machine"] * has_model + [scenario.policy]
    extras += [f"adaptive,precision={precision:g}"] if precision and precision < 1 else []
    if specs is None:
        return list(dict.fromkeys([*DEFAULT_POLICIES, *extras]))
    if isinstance(specs, Mapping):
        return specs
    spec_list = list(specs) if isinstance(specs, Iterable) and not isinstance(specs, str) else [specs]
    if "all" not in spec_list:
        return spec_list
    index, built_in = spec_list.index("all"), dict.fromkeys([*ALL_POLICIES, *extras])
    spec_list[index : index + 1] = [spec for spec in built_in if spec not in spec_list]
    return spec_list


def label_policies(specs: PolicySpecs, swept_keys: Iterable[str] = ()) -> list[LabelledPolicy]:
    """Return `specs` with unique labels: a mapping's keys, or else their text without `swept_keys`."""
    if isinstance(specs, Mapping):
        labelled_specs = [(str(label), spec) for label, spec in specs.items()]
    else:
        spec_list = specs if isinstance(specs, Iterable) and not isinstance(specs, str) else [specs]
        labelled_specs = [(_format_label(spec, swept_keys), spec) for spec in spec_list]
    if not labelled_specs:
        raise InputError("policies must contain at least one policy.")
    label_counts: Counter[str] = Counter()
    policies = []
    for label, spec in labelled_specs:
        label_counts[label] += 1
        policies.append(LabelledPolicy(label if label_counts[label] == 1 else f"{label} #{label_counts[label]}", spec))
    return policies


def _format_label(spec: PolicySpec, swept_keys: Iterable[str]) -> str:
    """Return the label of `spec`, omitting an object's parameters that are in `swept_keys`."""
    if isinstance(spec, str):
        return spec
    if not isinstance(spec, type):
        make_policy(spec)  # raises unless spec is a policy
    overridden = tuple(f"{key.removeprefix('policy.')}=" for key in swept_keys)
    return ",".join(part for part in format_policy_label(spec).split(",") if not part.startswith(overridden))


def _create_with_parameters(spec: PolicySpec, values: Mapping[str, Any]) -> Policy:
    """Return a new policy from `spec` with the parameters in `values`."""
    if isinstance(spec, str):
        return make_policy(",".join([spec, *(f"{key}={value}" for key, value in values.items())]))
    if isinstance(spec, type):
        return plugins.create_agent(spec, values)
    policy = copy_with_parameters(spec, values)
    object.__setattr__(policy, "estimator", spec.estimator)
    return policy


def copy_with_parameters[Agent](agent: Agent, values: Mapping[str, Any]) -> Agent:
    """Return a new instance of `agent`'s class with its parameters, overridden by `values`."""
    cls = type(agent)
    inherited_names = [name for name in plugins.get_parameters(cls) if name not in values]
    if missing_names := [name for name in inherited_names if not hasattr(agent, name)]:
        raise InputError(f"To be swept, {cls.__name__} must store '{missing_names[0]}' as an attribute.")
    return plugins.create_agent(cls, {name: getattr(agent, name) for name in inherited_names} | dict(values))
