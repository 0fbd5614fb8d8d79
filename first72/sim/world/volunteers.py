"""Sampling of volunteers' groups and traits.

Each trait of each group has its own random stream, consumed in row order, so a larger crowd keeps its first rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from first72.geo import Floats, Ints, shift_position
from first72.scenarios.checks import compute_group_shares
from first72.scenarios.scenario import Scenario
from first72.scenarios.schema import Group
from first72.sim.world.sampling import apportion_indices, choose_indices
from first72.streams import create_rng

TRAITS = (
    *("sigma_km", "blunder_rate", "seconds", "home_lat", "home_lon", "home_radius_km", "home_sharpness"),
    *("patience_minutes", "abandon_rate", "cannot_place_rate", "guess_rate", "max_answers"),
    *("spam_rate", "hint_rate", "accept_rate"),
)


@dataclass(frozen=True)
class GroupMembers:
    """The volunteers of one group within one cohort, with their random streams."""

    group: Group
    rows: Ints
    seed: int
    stream_names: tuple[str, ...]

    def create_rng(self, trait: str) -> np.random.Generator:
        """Return a new generator for the random stream of `trait`."""
        return create_rng(self.seed, *self.stream_names, trait)

    def draw_lognormal(self, trait: str, median: Any, log_sd: float, count: int | None = None) -> Floats:
        """Draw `count` values of `trait` (by default one for each member) with `median` and `log_sd`."""
        return median * self.create_rng(trait).lognormal(0, log_sd, len(self.rows) if count is None else count)


def apportion_groups(scenario: Scenario, count: int) -> Any:
    """Return `count` group names of `scenario`, ordered so that every prefix matches the groups' shares."""
    shares = np.array(compute_group_shares(scenario.groups))
    return np.array(list(scenario.groups), dtype=object)[apportion_indices(shares, count)]


def iter_group_members(scenario: Scenario, group_names: Any, seed: int, stream_name: str) -> Iterator[GroupMembers]:
    """Yield the members of each group of `scenario` that occurs in `group_names`."""
    for name, group in scenario.groups.items():
        if len(rows := np.flatnonzero(group_names == name)):
            yield GroupMembers(group, rows, seed, (stream_name, name))


def draw_traits(scenario: Scenario, groups: list[GroupMembers], count: int) -> dict[str, Floats]:
    """Return an array of length `count` for each trait, drawn for the members of `groups`."""
    traits = {name: np.full(count, np.nan) for name in TRAITS}
    for members in groups:
        group = members.group
        drawn: dict[str, Any] = {
            "sigma_km": members.draw_lognormal("sigma", group.sigma_km, group.sigma_spread),
            "blunder_rate": _draw_blunder_rates(members),
            "seconds": members.draw_lognormal("seconds", group.seconds, group.seconds_spread).clip(min=0.01),
            "spam_rate": group.spammer_share
            and members.create_rng("spam").random(len(members.rows)) < group.spammer_share,
        }
        drawn["home_lat"], drawn["home_lon"] = _draw_homes(scenario, members)
        for name, values in traits.items():
            value = drawn[name] if name in drawn else getattr(group, name)
            values[members.rows] = np.inf if value is None else value
    return traits


def _draw_blunder_rates(members: GroupMembers) -> Any:
    """Return the beta-distributed blunder rates of `members`, or a scalar if the mean is 0 or 1."""
    mean, concentration = members.group.blunder_rate, members.group.blunder_evenness
    if mean in (0, 1):
        return mean
    return members.create_rng("blunders").beta(mean * concentration, (1 - mean) * concentration, len(members.rows))


def _draw_homes(scenario: Scenario, members: GroupMembers) -> Any:
    """Return the home latitudes and longitudes of `members` (NaN for none), near towns or `photos.file` rows."""
    centres, count = scenario.area.towns, len(members.rows)
    if scenario.photos.file and members.group.home_share:
        centres = scenario.inputs["photos.file"].content[["lat", "lon"]].dropna().assign(exposed=1.0, spread_km=0.5)
    if not members.group.home_share or centres.empty:
        return np.nan, np.nan
    home = centres.iloc[choose_indices(centres["exposed"].to_numpy(), members.create_rng("home town").random(count))]
    offsets_km = members.create_rng("home place").standard_normal((count, 2)).T * home["spread_km"].to_numpy()
    has_home = members.create_rng("has home").random(count) < members.group.home_share
    return np.where(has_home, shift_position(home["lat"].to_numpy(), home["lon"].to_numpy(), *offsets_km), np.nan)


def adjust_traits(scenario: Scenario, traits: dict[str, Floats]) -> dict[str, Floats]:
    """Return `traits` with the multipliers, answer cap and noise model of `scenario` applied."""
    crowd, noise = scenario.crowd, scenario.settings.noise
    has_home, cap = ~np.isnan(traits["home_lat"]), np.inf if crowd.max_answers is None else crowd.max_answers
    return traits | {
        "sigma_km": traits["sigma_km"] * noise.sigma_scale,
        "blunder_rate": np.minimum(traits["blunder_rate"] * noise.blunder_scale, 1),
        "seconds": traits["seconds"] * crowd.seconds_scale,
        "home_radius_km": np.where(has_home, traits["home_radius_km"], np.nan),
        "home_sharpness": np.where(has_home & (noise.model == "gnm"), traits["home_sharpness"], 1.0),
        "max_answers": np.minimum(np.floor(traits["max_answers"]), cap),
    }
