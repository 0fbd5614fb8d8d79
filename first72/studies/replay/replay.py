"""Replay of a real log through the Dispatcher, which assigns only (photo, volunteer) pairs that are in the log."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from first72 import limits
from first72.dispatch.dispatcher import Dispatcher
from first72.errors import InputError, check_integer, check_positive
from first72.files.answers import AnswerTable, read_answers
from first72.files.tables import TableSource, get_source_label
from first72.files.truth import read_truth
from first72.geo import geodesic_km
from first72.policies.base import Policy
from first72.policies.fixed_redundancy import Locked
from first72.streams import create_rng
from first72.studies.replay.log import ReplayLog
from first72.studies.runs.arguments import DEFAULT_REPS, check_seed
from first72.studies.runs.intervals import compute_means
from first72.studies.runs.policies import PolicySpecs, label_policies
from first72.studies.runs.progress import track_progress
from first72.studies.runs.seeds import derive_seeds

DEFAULT_POLICIES = ("locked,redundancy=7,estimator=median", "locked,estimator=median", "early-stop", "adaptive")
METRICS = ["answers", "right", "wrong", "precision", "claimed_precision", "right_per_answer", "unscored"]
REPLAY_HOURS = 72  # requests are spread evenly over this duration
MAX_TASK_HOURS = 0.25  # so that no lock expires in a short log


@dataclass(frozen=True)
class Replay:
    """`runs` has a row for each policy and repetition. Known photos get no pin, but their answers count as spent."""

    runs: pd.DataFrame
    photos: int
    with_truth: int
    known: int
    budget: int | None = None

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each policy's metrics: the mean, with a 95 % interval over orders of arrival and draws of known photos."""
        return compute_means(self.runs, ["policy"], METRICS)

    @property
    def summary(self) -> dict[str, Any]:
        """The object that `replay --json` prints."""
        policies = {
            policy: policy_rows.set_index("metric")[["mean", "low", "high"]].to_dict("index")
            for policy, policy_rows in self.table.groupby("policy", sort=False)
        }
        sizes = {"photos": self.photos, "with_truth": self.with_truth, "known": self.known, "budget": self.budget}
        return sizes | {"reps": self.runs["rep"].nunique(), "policies": policies}


def replay(
    answers: TableSource | AnswerTable,
    truth: TableSource,
    policies: PolicySpecs | None = None,
    radius_km: float = 1.0,
    known: int = 0,
    reps: int = DEFAULT_REPS,
    seed: int = 0,
    *,
    names: Mapping[str, str] | None = None,
    budget: int | None = None,
) -> Replay:
    """Evaluate policies on a log of real answers.

    Args:
        answers: The answer table, or its path.
        truth: The table of true positions, or its path.
        policies: The policies to evaluate. Defaults to `DEFAULT_POLICIES`.
        radius_km: The largest error of a right pin; in the table's own unit for x and y.
        known: The number of random photos whose truth the policy is given. They are not scored.
        reps: The number of repetitions, each with its own arrival order and known photos.
        seed: The seed of the repetitions.
        names: Column name overrides for `answers`.
        budget: The maximum number of answers that each policy may use. None means all those in the log.

    Returns:
        A Replay with one row per policy and repetition.

    Raises:
        InputError: A table or argument is invalid, or `known` leaves no photo to score.
    """
    policies_by_label = {entry.label: entry.create_policy() for entry in label_policies(policies or DEFAULT_POLICIES)}
    seeds = derive_seeds(check_seed(seed), check_integer("reps", reps, 1, limits.MAX_RUNS // len(policies_by_label)))
    radius_km, known = check_positive("radius_km", radius_km), check_integer("known", known, 0, limits.MAX_PHOTOS)
    answer_table = answers if isinstance(answers, AnswerTable) else read_answers(answers, names)
    log = ReplayLog.from_tables(answer_table.table, read_truth(truth), radius_km, get_source_label(truth))
    with_truth = np.flatnonzero(~np.isnan(log.truth[:, 0]))
    if known >= len(with_truth):
        raise InputError(f"known = {known} leaves no pin to score: the truth has {len(with_truth):,} answered photos.")
    rows = []
    with track_progress(len(seeds) * len(policies_by_label)) as count_run:
        for rep, rep_seed in enumerate(seeds):
            known_photos = set(create_rng(rep_seed, "known").choice(with_truth, known, replace=False).tolist())
            for label, policy in policies_by_label.items():
                rows.append(
                    {"policy": label, "rep": rep}
                    | _score_pins(_replay_policy(log, policy, known_photos, rep_seed, budget), log)
                )
                count_run()
    return Replay(pd.DataFrame(rows), len(log.truth), len(with_truth), known, budget)


def _replay_policy(log: ReplayLog, policy: Policy, known_photos: set[int], seed: int, budget: int | None) -> Dispatcher:
    """Return the finished Dispatcher after `policy` has handled one request per answer of `log`, in random order."""
    dispatcher = Dispatcher(
        policy,
        log.area,
        REPLAY_HOURS,
        log.radius_km,
        seed,
        budget=budget,
        forecast=len(log.truth),
        fresh_hours=REPLAY_HOURS,
    )
    for volunteer in create_rng(seed, "joining").permutation(log.request_volunteers[-1] + 1).tolist():
        dispatcher.join(volunteer, 0)
        dispatcher.leave(volunteer, 0)
    for photo in create_rng(seed, "posting").permutation(len(log.truth)).tolist():
        if photo not in known_photos or _learns_from_known_photos(policy):
            truth = tuple(log.truth[photo]) if photo in known_photos else None
            dispatcher.post(photo, 0, known=truth, only_for=log.volunteers_by_photo[photo])
    turn_hours = REPLAY_HOURS / len(log.request_volunteers)
    for turn, volunteer in enumerate(create_rng(seed, "turns").permutation(log.request_volunteers).tolist()):
        if not dispatcher.board.open or dispatcher.board.budget_left == 0:
            break
        if task := dispatcher.request(volunteer, turn * turn_hours):
            dispatcher.answer(
                task, log.clicks[task.photo, volunteer], turn * turn_hours + min(turn_hours, MAX_TASK_HOURS)
            )
        dispatcher.leave(volunteer, dispatcher.board.hour)
    dispatcher.finish(REPLAY_HOURS)
    return dispatcher


def _learns_from_known_photos(policy: Policy) -> bool:
    """Return False if `policy` has a fixed redundancy and neither weights volunteers nor withholds pins."""
    return not isinstance(policy, Locked) or bool(policy.confidence) or policy.estimator not in ("mean", "median")


def _score_pins(dispatcher: Dispatcher, log: ReplayLog) -> dict[str, float]:
    """Return the `METRICS` of the pins of `dispatcher` against the truth in `log`."""
    pins = dispatcher.pins
    error_km = geodesic_km(pins["lat"], pins["lon"], *log.truth[pins["photo"].to_numpy(int)].T)
    right, wrong = int((error_km <= log.radius_km).sum()), int((error_km > log.radius_km).sum())
    scored_answer_count = (~np.isnan(log.truth[dispatcher.answers["photo"].to_numpy(int), 0])).sum()
    return {
        "answers": dispatcher.board.answers,
        "right": right,
        "wrong": wrong,
        "precision": right / (right + wrong) if right + wrong else nan,
        "claimed_precision": pins["p_within"][~np.isnan(error_km)].mean(),
        "right_per_answer": right / scored_answer_count
        if scored_answer_count
        else nan,  # of the answers to photos that have a truth
        "unscored": len(pins) - right - wrong,
    }
