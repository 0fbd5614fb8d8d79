"""The fitted parameters of the robust estimator."""

from dataclasses import dataclass, field

import numpy as np

from first72.estimators.base import Answers, Profiles
from first72.estimators.population import Population
from first72.estimators.robust.model import RobustModel
from first72.geo import Floats, Ints


@dataclass
class RobustProfiles(Profiles):
    log_sigma_variance: Floats
    population: Population
    model: RobustModel = field(repr=False)
    photo_indexes: Ints | None = field(default=None, repr=False)  # in the model, of the photos in `evidence`

    @classmethod
    def from_model(
        cls, model: RobustModel, evidence: Answers | None = None, photo_indexes: Ints | None = None
    ) -> RobustProfiles:
        """Return the profiles of `model`, fitted on `evidence`, whose photos have `photo_indexes` in the model."""
        log_sigma, variance, rate = model.compute_skills(np.arange(len(model.volunteers)))
        sigma = np.exp(log_sigma) if model.initial_sigma else np.full(len(rate), np.nan)
        return cls(sigma, variance, model.get_population(), model, photo_indexes, evidence=evidence, blunder_rate=rate)

    def sigma_at(self, volunteer: Ints, points: Floats) -> Floats:
        sigma = self.sigma[volunteer]
        return sigma * np.exp(self.model.compute_skills(volunteer, points)[0] - self.model.compute_skills(volunteer)[0])
