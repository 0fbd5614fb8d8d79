"""Removes spam and clicks on hints, which would be mistaken for blunders, decoys or perfect agreement."""

from typing import NamedTuple

import pandas as pd

from first72.estimators.consensus import Consensus, consensus
from first72.estimators.robust.constants import SPAMMER_RATE
from first72.files.answers import AnswerTable
from first72.geo import geodesic_km

HINT_TOLERANCE_KM = 0.02  # a click this near the hint is an unmoved marker; allows for rounding in exports


class FilteredAnswers(NamedTuple):
    answers: pd.DataFrame  # with hint_lat, hint_lon, at_hint and is_spam
    fit: Consensus  # of the answers that are neither

    @property
    def spammers(self) -> pd.Series:
        """The ids of the volunteers classified as spammers."""
        return self.answers["volunteer"][self.answers["is_spam"]].drop_duplicates()


def filter_answers(answer_table: AnswerTable, truth: pd.DataFrame | None = None) -> FilteredAnswers | None:
    """Flag spam and hint clicks in `answer_table`, and fit a consensus to the rest; None if it has no positions."""
    axis = next(
        (name for name in ("lat", "x") if name in answer_table.table and answer_table.table[name].notna().any()), None
    )
    if axis is None:
        return None
    answers = answer_table.table[~answer_table.table["repeat"]].reindex(
        columns=answer_table.table.columns.union(["hint_lat", "hint_lon"])
    )
    answers = answers.assign(at_hint=False, is_spam=False)
    if axis == "lat" and answers["hint_lat"].notna().any():
        answers["at_hint"] = (
            geodesic_km(*answers[["lat", "lon", "hint_lat", "hint_lon"]].to_numpy().T) < HINT_TOLERANCE_KM
        )
    retained = answers[~answers["at_hint"]] if answers[axis][~answers["at_hint"]].count() else answers
    fit = consensus(AnswerTable(retained, answer_table.counts), "robust", truth=truth)
    spammers = fit.volunteers["volunteer"][fit.volunteers["blunder_rate"] > SPAMMER_RATE]
    if len(spammers) and (non_spam := retained[~retained["volunteer"].isin(spammers)])[axis].count():
        answers["is_spam"], retained = answers["volunteer"].isin(spammers), non_spam
        fit = consensus(AnswerTable(retained, answer_table.counts), "robust", truth=truth)
    return FilteredAnswers(answers, fit)
