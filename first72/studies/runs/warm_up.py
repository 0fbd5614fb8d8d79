"""Compiles the numba kernels in the main process, so that workers load them from the cache."""

from collections.abc import Sequence

from first72.error_attribution import is_custom
from first72.estimators.registry import make_estimator
from first72.policies.fixed_redundancy import Locked
from first72.scenarios.load import load_scenario
from first72.sim.simulate import simulate
from first72.studies.runs.task import Trial

SMALL_SCENARIO_OVERRIDES = {"photos.count": 150, "hours": 24}
GEOTAGGER_OVERRIDES = {"geotagger.enabled": True, "geotagger.archive_photos": 200}


def precompile_kernels(trials: Sequence[Trial]) -> None:
    """Simulate a small scenario for each pair of built-in policy and estimator classes in `trials`."""
    has_geotagger = any(trial.scenario.settings.geotagger.enabled for trial in trials)
    scenario = load_scenario("hurricane", SMALL_SCENARIO_OVERRIDES | (GEOTAGGER_OVERRIDES if has_geotagger else {}))
    policies_by_class = {}
    for policy in {id(trial.policy): trial.policy for trial in trials}.values():
        estimator = make_estimator(policy.estimator)
        if is_custom(policy) or is_custom(estimator):
            policy = Locked(estimator="mean" if is_custom(estimator) else estimator)
        policies_by_class[type(policy), type(estimator)] = policy
    for policy in policies_by_class.values():
        simulate(scenario, policy)
