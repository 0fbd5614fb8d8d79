import textwrap
from typing import Any

from first72.cli.output import LINE_WIDTH, JsonFlag, print_json
lazy from first72.estimators.registry import ESTIMATORS
lazy from first72.plugins import get_parameters
lazy from first72.policies.registry import SIMULATION_POLICIES
lazy from first72.scenarios.load import BUILT_IN_SCENARIOS, load_scenario


def run_command(as_json: JsonFlag = False) -> None:
    """Show the scenarios, policies and estimators, with their parameters."""
    listing = {
        "scenarios": {
            name: {"description": description, "parameters": _get_scenario_sizes(name)}
            for name, description in BUILT_IN_SCENARIOS.items()
        },
        "policies": {name: _describe_class(cls) for name, cls in SIMULATION_POLICIES.items()},
        "estimators": {name: _describe_class(cls) for name, cls in ESTIMATORS.items()},
    }
    if as_json:
        print_json(listing)
        return
    for heading, entries in listing.items():
        print(heading.capitalize())
        for name, entry in entries.items():
            parameters_text = "  ".join(f"{key}={value}" for key, value in entry["parameters"].items())
            for label, text in ((name, entry["description"]), ("", parameters_text)):
                for line in textwrap.wrap(text, LINE_WIDTH, initial_indent=f"  {label:15}", subsequent_indent=" " * 17):
                    print(line)
        print()
    print("Parameters follow commas: --policy locked,redundancy=5,estimator=median")
    print("`first72 new FILE --from SCENARIO --all-keys` writes every key that --set can change.")


def _get_scenario_sizes(name: str) -> dict[str, Any]:
    """Return the duration, radius, photo count and crowd size of the built-in scenario `name`, by key."""
    values = load_scenario(name).values()
    return {key: values[key] for key in ("hours", "radius_km", "photos.count", "crowd.size")}


def _describe_class(cls: type) -> dict[str, Any]:
    """Return the description and default parameters of the policy or estimator class `cls`."""
    description = " ".join((cls.__doc__ or "").split("\n\n")[0].split())
    return {
        "description": description,
        "parameters": {name: value.default for name, value in get_parameters(cls).items()},
    }
