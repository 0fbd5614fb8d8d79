"""The history of an activation up to the hour of a forecast, and the counts that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from first72.geo import Floats, Ints
from first72.studies.calibrate.activity import GAP_MINUTES, Activity


@dataclass(frozen=True)
class ActivationHistory:
    """The history up to `hour`. Photos are indexed in order of posting, and volunteers in order of first answer.

    photos, those that went to volunteers: hour, priority, known; and unless it is an export, closed_hour (NaN while
        open) and is_pin.
    bypassed, the merged and geotagged photos, which needed no volunteer: hour, is_pin.
    volunteers: has_home (NaN in an export), set_aside.
    answers: photo, volunteer, lat, lon, start_hour (NaN if unknown), end_hour.
    """

    hour: float
    photos: pd.DataFrame
    bypassed: pd.DataFrame
    volunteers: pd.DataFrame
    answers: pd.DataFrame

    @property
    def is_export(self) -> bool:
        """Whether it is unknown which photos are closed."""
        return "closed_hour" not in self.photos

    @cached_property
    def activity(self) -> Activity:
        return Activity.from_answers(self.answers, GAP_MINUTES)

    @cached_property
    def retained_answers(self) -> pd.DataFrame:
        """The answers of the volunteers who are not set aside."""
        return self.answers[~self.volunteers["set_aside"].to_numpy()[self.answers["volunteer"]]]


def add_answer_counts(photos: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Return `photos` with their counts of `answers` and clicks, and the `last_hour` of an answer or the posting."""
    counts = answers.groupby("photo").agg(
        answers=("lat", "size"), clicks=("lat", "count"), last_hour=("end_hour", "max")
    )
    return photos.join(counts).fillna({"answers": 0, "clicks": 0, "last_hour": photos["hour"]})


def compute_counts(photos: pd.DataFrame, answer_hours: pd.Series, hours: Floats) -> Ints:
    """Return posted photos, answers, pins and backlog by `hours`, as rows. `photos` are as in a served history."""
    photos = photos[~photos["known"]]
    events = photos["hour"], answer_hours, photos["closed_hour"][photos["is_pin"]], photos["closed_hour"]
    posted, answers, pins, closures = (np.sort(times).searchsorted(hours, side="right") for times in events)
    return np.array([posted, answers, pins, posted - closures])
