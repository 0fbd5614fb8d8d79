"""One experiment in the paper's setting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from first72 import limits, plugins
from first72.errors import InputError, check_integer, make_unknown_name_error
from first72.estimators.base import Answers, Estimator, Profiles
from first72.estimators.registry import make_estimator
from first72.estimators.validation import learn_and_validate, locate_and_validate
from first72.geo import Floats, Ints
from first72.policies.base import Policy
from first72.policies.registry import POLICIES, format_policy_label, make_policy
from first72.studies.paper.adaptive import ClocklessAdaptive
from first72.studies.paper.clockless import ClocklessKShot, ClocklessRandom, ClocklessSpatialKShot
from first72.studies.paper.dispatched import DispatchedPolicy
from first72.studies.paper.population import AnswerSampler, SyntheticCrowd, tabulate_sigmas

CLOCKLESS_POLICIES: dict[str, Any] = {
    "random": ClocklessRandom,
    "kshot": ClocklessKShot,
    "spatial-kshot": ClocklessSpatialKShot,
    "adaptive": ClocklessAdaptive,
}
PAPER_SIZES = {"cnm": (50, 3), "gnm": (10, 5)}  # volunteers and redundancy


@dataclass(frozen=True)
class Experiment:
    """`summary` has error (the mean distance from the truth), sigma_error, max_load (÷ the even share) and answers."""

    summary: dict[str, Any]
    crowd: SyntheticCrowd
    profiles: Profiles
    _answers: Answers
    _points: Floats

    @cached_property
    def answers(self) -> pd.DataFrame:
        """photo, volunteer, and x or x, y."""
        clicks = self._answers
        return pd.DataFrame({"photo": clicks.photo, "volunteer": clicks.volunteer, **_split_coordinates(clicks.points)})

    @cached_property
    def locations(self) -> pd.DataFrame:
        """photo, x (and y), and true_x (and true_y)."""
        columns = _split_coordinates(self._points) | _split_coordinates(self.crowd.locations, "true_")
        return pd.DataFrame({"photo": np.arange(len(self._points)), **columns})

    @cached_property
    def volunteers(self) -> pd.DataFrame:
        """volunteer, sigma, true_sigma (averaged over places) and answers."""
        count = self._answers.n_volunteers
        sigmas = {"sigma": self.profiles.sigma, "true_sigma": self.crowd.sampled_sigmas.mean(axis=0)}
        load = np.bincount(self._answers.volunteer, minlength=count)
        return pd.DataFrame({"volunteer": np.arange(count), **sigmas, "answers": load})


def experiment(
    model: str = "cnm",
    policy: str | Policy | type[Policy] = "random",
    photos: int = 10_000,
    volunteers: int | None = None,
    redundancy: int | None = None,
    seed: int = 0,
    *,
    estimator: str | Estimator | None = None,
    dimensions: int = 1,
) -> Experiment:
    """Run one experiment of the paper: allocate `photos` × `redundancy` answers, and estimate the locations.

    Args:
        model: The noise model: "cnm" for a constant sigma per volunteer, or "gnm" for one that varies by location.
        policy: random, kshot, spatial-kshot or adaptive, with parameters after commas; or oracle, which is random
            assignment weighted by the true sigmas. Any other policy, built-in or custom, runs through the Dispatcher.
        photos: The number of photos.
        volunteers: The number of volunteers. None means the paper's.
        redundancy: The mean number of answers per photo. None means the paper's.
        seed: The seed of the population, the noise and the policy.
        estimator: An estimator or its name. None means the policy's.
        dimensions: 1 for the unit line, or 2 for the unit square.

    Returns:
        The Experiment, with its summary and tables.

    Raises:
        InputError: If an argument is invalid or past a limit.
        AgentError: If a custom policy fails.
    """
    if (model := str(model).lower()) not in PAPER_SIZES:
        raise make_unknown_name_error("model", model, PAPER_SIZES)
    clockless_policy, policy_estimator, policy_redundancy = _create_clockless_policy(policy, estimator)
    volunteers = PAPER_SIZES[model][0] if volunteers is None else volunteers
    if policy_redundancy is not None and redundancy not in (None, policy_redundancy):
        raise InputError(f"redundancy is given twice: {policy_redundancy} in the policy, and {redundancy}.")
    redundancy = next(value for value in (policy_redundancy, redundancy, PAPER_SIZES[model][1]) if value is not None)
    _check_sizes(photos, volunteers, redundancy, dimensions)

    crowd = SyntheticCrowd(model, photos, volunteers, dimensions, seed)
    estimator_spec = policy_estimator if estimator is None else estimator
    estimator_instance = _OracleEstimator(crowd) if estimator_spec == "oracle" else make_estimator(estimator_spec)
    sampler = AnswerSampler(crowd, volunteers, photos * redundancy, seed)
    clockless_policy.allocate_budget(sampler, redundancy, estimator_instance)

    if not sampler.answer_count:
        raise InputError(
            f"Policy '{format_policy_label(policy)}' requested no answer, so there is nothing to estimate."
        )
    answers = sampler.get_answers()
    profiles = learn_and_validate(estimator_instance, answers)
    points = locate_and_validate(estimator_instance, answers, profiles, 1.0).points
    points[np.bincount(answers.photo, minlength=photos) == 0] = 0.5  # the prior mean
    log_ratio = np.log(tabulate_sigmas(profiles, volunteers, crowd.sampled_locations) / crowd.sampled_sigmas)
    sigma_error = float(np.sqrt((log_ratio**2).mean(axis=0).sum()) / volunteers)
    summary = {
        "error": float(np.linalg.norm(points - crowd.locations, axis=1).mean()),
        "sigma_error": sigma_error if np.isfinite(sigma_error) else None,
        "max_load": float(np.bincount(answers.volunteer).max() * volunteers / (photos * redundancy)),
        "answers": sampler.answer_count,
    }
    return Experiment(summary, crowd, profiles, answers, points)


@dataclass
class _TrueProfiles(Profiles):
    crowd: SyntheticCrowd

    def sigma_at(self, volunteer: Ints, points: Floats) -> Floats:
        return self.crowd.sigma_at(volunteer, points)


@dataclass
class _OracleEstimator(Estimator):
    crowd: SyntheticCrowd

    def learn(self, answers: Answers) -> Profiles:
        return _TrueProfiles(self.crowd.sampled_sigmas.mean(axis=0), self.crowd)

    def compute_click_sigmas(self, answers: Answers, profiles: Profiles) -> Floats:
        return self.crowd.sigma_at(answers.volunteer, self.crowd.locations[answers.photo])


def _create_clockless_policy(
    policy: str | Policy | type[Policy], estimator: str | Estimator | None
) -> tuple[Any, str | Estimator, int | None]:
    """Return the implementation of `policy` under any other `estimator`, its estimator, and its redundancy or None."""
    name, values = plugins.parse_spec(format_policy_label(policy))
    if (name := name.lower()) == "oracle" and isinstance(policy, str):
        name, values = "random", {**values, "estimator": "oracle"}
    if isinstance(policy, str) and name not in POLICIES and ":" not in name:
        raise make_unknown_name_error("policy", name, [*POLICIES, "FILE.py:Class"])
    is_built_in = isinstance(policy, str) or (policy if isinstance(policy, type) else type(policy)) is POLICIES.get(
        name
    )
    if name not in CLOCKLESS_POLICIES or not is_built_in:
        instance = make_policy(policy)
        if estimator not in (None, "oracle"):
            object.__setattr__(instance, "estimator", estimator)  # the policy may be a frozen dataclass
        has_own_redundancy = "redundancy" in values and values["redundancy"].isdecimal()
        return DispatchedPolicy(instance), instance.estimator, int(values["redundancy"]) if has_own_redundancy else None
    redundancy = values.pop("redundancy", None)
    if redundancy is not None and not redundancy.isdecimal():
        raise InputError(f"{name}: redundancy={redundancy}: must be a whole number.")
    for key in values.keys() - plugins.get_parameters(CLOCKLESS_POLICIES[name]):
        if name in POLICIES and key in plugins.get_parameters(POLICIES[name]):
            raise InputError(f"{name}: {key} needs a clock: use first72.simulate, or leave it out.")
    clockless_policy = CLOCKLESS_POLICIES[name](**plugins.validate_parameters(CLOCKLESS_POLICIES[name], values, name))
    return (
        clockless_policy,
        (clockless_policy if isinstance(policy, str) else policy).estimator,
        None if redundancy is None else int(redundancy),
    )


def _check_sizes(photos: int, volunteers: int, redundancy: int, dimensions: int) -> None:
    """Raise InputError if a count, or its product with `photos`, is outside the limits."""
    for name, value, maximum in (
        ("photos", photos, limits.MAX_PHOTOS),
        ("volunteers", volunteers, limits.MAX_EXPERIMENT_VOLUNTEERS),
        ("redundancy", redundancy, volunteers),
        ("dimensions", dimensions, 2),
    ):
        check_integer(name, value, 1, maximum)
    for name, value, maximum in (
        ("redundancy", redundancy, limits.MAX_EXPERIMENT_ANSWERS),
        ("volunteers", volunteers, limits.MAX_EXPERIMENT_PAIRS),
    ):
        if int(photos) * int(value) > maximum:
            raise InputError(f"photos × {name} must be at most {maximum:,}, not {int(photos) * int(value):,}.")


def _split_coordinates(points: Floats, prefix: str = "") -> dict[str, Floats]:
    """Return the columns of `points` by the names `prefix` + x and `prefix` + y."""
    return {prefix + axis: values for axis, values in zip("xy", points.T, strict=False)}
