"""The result of `plan`."""

from dataclasses import dataclass, replace
from html import escape
from math import floor
from typing import Any, NamedTuple

import pandas as pd

from first72.errors import make_unknown_name_error
from first72.scenarios.scenario import Scenario
from first72.sim.run import Run
from first72.sim.simulate import simulate
from first72.studies.runs.precision import RequiredPrecision
from first72.studies.runs.runner import Trial


class PinTarget(NamedTuple):
    """`pins` right pins by `hour` in `confidence` of runs, with `precision` over the pins released by then."""

    pins: int
    hour: float
    precision: float
    confidence: float


@dataclass(frozen=True)
class Staffing:
    """One policy's result. Pin counts are those of the median run at the target's hour, with `size` volunteers."""

    policy: str
    recruit: int | None  # `size_if_unsure`, or None if most runs miss the target with any crowd
    volunteers: int | None  # None if the target is infeasible
    volunteers_if_unsure: int | None  # over the scenario's uncertain ranges
    size_if_unsure: int  # `volunteers_if_unsure`, or else the size at which pins plateau
    chance_if_unsure: float  # the probability of meeting the pin target at that size
    limit: str | None  # why `volunteers` is None: "photos", "precision", "budget" or "crowd"
    size: int  # `volunteers`, or else the size at which the limit was identified
    right: float
    fresh: float
    wrong: float
    precision: float | None
    confirmed: int  # the number of held-out runs that met the pin target
    fresh_runs: int  # the number of held-out runs
    finding: str
    run_as: str  # the policy text, with any adjusted `precision` setpoint
    diagnosis: dict[str, Any] | None  # of an infeasible target: limit, text and remedies


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    scenario: Scenario
    target: PinTarget
    required_precision: RequiredPrecision
    seed: int
    answers: dict[str, Staffing]
    curve: pd.DataFrame
    """policy, volunteers, chance (of the pins), median right, low, high (8 runs in 10), fresh, wrong, precision."""
    sensitivity: pd.DataFrame
    """policy, change (in words), key, factor, volunteers (missing when out of reach), limit, size, precision."""
    _examples: dict[str, Trial]

    @property
    def policies(self) -> list[str]:
        return list(self.answers)

    @property
    def best(self) -> Staffing:
        """The result of the policy that needs the fewest volunteers or, if none reaches the target, comes closest."""
        if reached := [answer for answer in self.answers.values() if answer.volunteers is not None]:
            return min(reached, key=lambda answer: answer.size)
        return max(self.answers.values(), key=lambda answer: (answer.recruit is not None, answer.right - answer.wrong))

    @property
    def volunteers(self) -> int | None:
        return self.best.volunteers

    @property
    def volunteers_if_unsure(self) -> int | None:
        return self.best.volunteers_if_unsure

    @property
    def recruit(self) -> int | None:
        return self.best.recruit

    @property
    def recommendation(self) -> str:
        """The number to recruit and the reason for it, or "" if there is none."""
        best = self.best
        if best.recruit is None:
            return ""
        text = f"Recruit {best.recruit:,} volunteer{'s' * (best.recruit != 1)}"
        text += f", and run {best.run_as}." if len(self.answers) > 1 or best.run_as != best.policy else "."
        if best.chance_if_unsure < self.target.confidence:
            text += (
                f" They meet the target in about {floor(100 * best.chance_if_unsure)}% of runs, short of the "
                f"{self.target.confidence:.0%} asked for, and more people add little."
            )
        elif best.recruit > best.size:
            text += " That allows for the uncertain inputs; a calibrated drill narrows them, and can lower the number."
        return text

    @property
    def finding(self) -> str:
        return f"{self.recommendation} {self.best.finding} {self.required_precision.text}".strip()

    def example(self, policy: str | None = None) -> Run:
        """Simulate one run of a policy at the crowd size that was found for it.

        Args:
            policy: A label in `policies`. None means the best.

        Returns:
            The Run.

        Raises:
            InputError: If `policy` is unknown.
        """
        if (policy := policy or self.best.policy) not in self.answers:
            raise make_unknown_name_error("policy", policy, self.answers)
        scenario, policy_instance, seed, overrides = self._examples[policy]
        return replace(simulate(scenario.with_overrides(overrides), policy_instance, seed), policy=policy)

    @property
    def summary(self) -> dict[str, Any]:
        """What `plan --json` prints. The top level is the best policy's answer."""
        policies = {
            policy: vars(answer)
            | {
                "curve": _list_policy_records(self.curve, policy),
                "sensitivity": _list_policy_records(self.sensitivity, policy),
            }
            for policy, answer in self.answers.items()
        }
        plan: dict[str, Any] = {"scenario": self.scenario.name, "target": self.target._asdict(), "seed": self.seed}
        plan |= {"required_precision": self.required_precision.value, "precision_basis": self.required_precision.basis}
        return plan | policies[self.best.policy] | {"finding": self.finding, "policies": policies}

    def __repr__(self) -> str:
        return "\n".join(
            [self.finding, *(answer.finding for answer in self.answers.values() if answer is not self.best)]
        )

    def _repr_html_(self) -> str:
        findings = "".join(f"<p>{escape(finding)}</p>" for finding in repr(self).splitlines())
        return findings + self.sensitivity.round(3).to_html(index=False)


def _list_policy_records(table: pd.DataFrame, policy: str) -> list[dict[str, Any]]:
    """Return the rows of `table` for `policy` as dicts, with None for missing values."""
    rows = table[table["policy"] == policy].drop(columns="policy")
    return rows.astype(object).where(rows.notna(), None).to_dict("records")
