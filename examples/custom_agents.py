"""One custom agent of each kind, and a study that uses them all.

python custom_agents.py [PHOTOS]
first72 run flood --policy custom_agents.py:UrgentFirst,estimator=custom_agents.py:Medoid
first72 run flood --set crowd.groups.walk-ins.volunteer=custom_agents.py:Vandal,share=0.5
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

import first72


@dataclass
class UrgentFirst(first72.Policy):
    """Serves the most urgent of the oldest photos, and releases as soon as the estimator is sure enough."""

    confidence: float = 0.9
    redundancy: int = 5

    def choose_photo(self, volunteer, board):
        candidates = [photo for photo in board.candidates(volunteer) if self.wants_answer(photo)]
        return max(candidates, key=lambda photo: (photo.priority, -photo.under_way), default=None)

    def should_release(self, photo, board):
        return board.estimate(photo).p_within >= self.confidence or super().should_release(photo, board)


@dataclass
class Tiring(first72.Volunteer):
    """Twice as slow after `minutes` online, and reset by a break."""

    minutes: float = 30

    def task_seconds(self, photo):
        return super().task_seconds(photo) * (1 + (self.hour - self.shift_start_hour) * 60 / self.minutes)


@dataclass
class Vandal(first72.Volunteer):
    """Clicks the middle of the map on a `share` of the photos."""

    share: float = 1.0

    def answer(self, photo):
        return self.area.centre if self.rng.random() < self.share else super().answer(photo)


class Medoid(first72.Estimator):
    """The click that is nearest to all the others."""

    def place(self, points, sigmas):
        return points[np.linalg.norm(points[:, None] - points, axis=2).sum(axis=1).argmin()]


@dataclass
class Drone(first72.PhotoSource):
    """Photographs the towns, and posts each flight's photos on landing."""

    flight_hours: float = 6

    def photos(self, rng, setting):
        towns = setting.towns.sample(setting.count, replace=True, random_state=rng)
        landing = np.ceil(rng.uniform(0, setting.hours / 2, setting.count) / self.flight_hours) * self.flight_hours
        return pd.DataFrame({"photo": range(setting.count), "hour": landing, "lat": towns["lat"], "lon": towns["lon"]})


def main(photo_count=600):
    first72.check_policy(UrgentFirst)
    scenario = first72.load_scenario(
        "flood",
        {
            "photos.source": Drone(flight_hours=3),
            "photos.count": photo_count,
            "crowd.size": max(photo_count // 4, 10),
            "crowd.volunteer": Tiring,
            "crowd.groups.walk-ins.volunteer": Vandal(share=0.3),
        },
    )
    with_medoid = UrgentFirst()
    with_medoid.estimator = Medoid()
    policies = {"random": "random", "urgent first": UrgentFirst(), "urgent first, medoid": with_medoid}
    study = first72.compare(scenario, policies, reps=3, jobs=1)
    print(study.runs.groupby("policy")[["right", "wrong", "priority_coverage"]].mean().round(2))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
