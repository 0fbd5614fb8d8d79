"""Vectorised implementations of the paper's policies, without a clock."""

from dataclasses import dataclass

import numpy as np

from first72.estimators.base import Estimator, Profiles
from first72.estimators.validation import learn_and_validate
from first72.geo import Floats, Ints
from first72.policies.selection import Batches, Greediness, choose_index, choose_teams, compute_preferences
from first72.studies.paper.population import AnswerSampler, tabulate_sigmas

_PAIRS_PER_CHUNK = 200_000


@dataclass
class ClocklessRandom:
    """Assigns each photo to `redundancy` volunteers drawn at random."""

    estimator: str = "mean"

    def allocate_budget(self, sampler: AnswerSampler, redundancy: int, estimator: Estimator) -> None:
        """Request `redundancy` answers per photo from `sampler`. `estimator` is unused."""
        request_random_answers(sampler, np.arange(sampler.photo_count), redundancy)


@dataclass
class ClocklessKShot:
    """Assigns the first batch at random, and each later batch by the greediness rule after a refit."""

    greediness: Greediness = 1.1
    batches: Batches = 10
    estimator: str = "conservative2"

    def allocate_budget(self, sampler: AnswerSampler, redundancy: int, estimator: Estimator) -> None:
        """Request `redundancy` answers per photo from `sampler`, refitting `estimator` before each batch."""
        first_batch, *later_batches = np.array_split(
            np.arange(sampler.photo_count), min(self.batches, sampler.photo_count)
        )
        request_random_answers(sampler, first_batch, redundancy)
        for batch in later_batches:
            preference = compute_preferences(
                learn_and_validate(estimator, sampler.get_answers()).sigma, self.greediness
            )
            sampler.request_team_answers(batch, choose_teams(preference, len(batch), redundancy, sampler.rng))


@dataclass
class ClocklessSpatialKShot(ClocklessKShot):
    """Assigns the first batch at random, then one answer per photo per round by the sigmas at its estimate."""

    estimator: str = "spatial"

    def allocate_budget(self, sampler: AnswerSampler, redundancy: int, estimator: Estimator) -> None:
        """Request `redundancy` answers per photo from `sampler`, refitting `estimator` before each round."""
        first_batch, remaining = np.split(np.arange(sampler.photo_count), [-(-sampler.photo_count // self.batches)])
        request_random_answers(sampler, first_batch, redundancy)
        preference = compute_preferences(learn_and_validate(estimator, sampler.get_answers()).sigma, self.greediness)
        teams = choose_teams(preference, len(remaining), 1, sampler.rng)
        sampler.request_team_answers(remaining, teams)
        chunk_size = _PAIRS_PER_CHUNK // sampler.volunteer_count
        for _ in range(redundancy - 1 if len(remaining) else 0):
            profiles = learn_and_validate(estimator, sampler.get_answers())
            locations = estimate_locations(sampler, profiles)[remaining]
            chunks = (slice(start, start + chunk_size) for start in range(0, len(remaining), chunk_size))
            added = np.concatenate(
                [self._choose_next_volunteers(sampler, profiles, locations[chunk], teams[chunk]) for chunk in chunks]
            )
            sampler.request_answers(remaining, added)
            teams = np.column_stack([teams, added])

    def _choose_next_volunteers(
        self, sampler: AnswerSampler, profiles: Profiles, locations: Floats, teams: Ints
    ) -> Ints:
        """Return a volunteer for each of `locations`, by `profiles`, who is not in that row of `teams`."""
        preference = compute_preferences(tabulate_sigmas(profiles, sampler.volunteer_count, locations), self.greediness)
        np.put_along_axis(preference, teams, -1, axis=1)
        return choose_index(preference, sampler.rng)


def request_random_answers(sampler: AnswerSampler, photos: Ints, team_size: int) -> None:
    """Request answers from `sampler` for each of `photos`, from `team_size` volunteers drawn at random."""
    sampler.request_team_answers(
        photos, choose_teams(np.ones(sampler.volunteer_count), len(photos), team_size, sampler.rng)
    )


def estimate_locations(sampler: AnswerSampler, profiles: Profiles) -> Floats:
    """Return each photo's mean of the answers in `sampler`, weighted by the sigmas in `profiles`."""
    answers = sampler.get_answers()
    return answers.compute_means(np.where(profiles.sigma > 0, profiles.sigma, 1)[answers.volunteer])[0]
