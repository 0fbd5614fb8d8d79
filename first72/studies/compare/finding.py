"""Selects the winning policy and describes the result."""

from dataclasses import dataclass

import pandas as pd

from first72.studies.runs.intervals import compute_policy_differences
from first72.studies.runs.precision import PrecisionVerdict, estimate_precision

MAX_HIDDEN_GAP = 0.003  # by which the pooled precision may be under the mean run's without being stated


@dataclass(frozen=True)
class Finding:
    winner: str | None  # None if no policy qualifies
    text: str
    verdicts: dict[str, PrecisionVerdict]  # of the policies with pins


def select_common_reps(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the `runs` of the reps that every policy finished, or all `runs` if there is no such rep."""
    shared = runs[runs.groupby("rep")["policy"].transform("size") == runs["policy"].nunique()]
    return shared if len(shared) else runs


def rank_policies(runs: pd.DataFrame, precision: float) -> pd.DataFrame:
    """Return the mean scores in `runs` of the policies with pins, by right pins, with verdicts on `precision`."""
    columns = runs.columns.intersection(["right", "fresh", "wrong", "precision"])  # format 1 has no `fresh`
    groups = runs.groupby("policy", sort=False)
    scores = groups[columns].mean().dropna()
    estimates = [estimate_precision(groups.get_group(policy)) for policy in scores.index]
    scores["pooled"] = [estimate.pooled for estimate in estimates]
    scores["qualifies"] = pd.array([estimate.qualifies(precision) for estimate in estimates], dtype=bool)
    scores["verdict"] = [estimate.compute_verdict(precision) for estimate in estimates]
    return scores.sort_values("right", ascending=False, kind="stable")


def format_pins(scores: pd.DataFrame, policy: str, precision: float) -> str:
    """Return the pin counts and precision of `policy` in `scores`, and its verdict unless it reaches `precision`."""
    right, wrong, share, pooled, verdict = scores.loc[policy, ["right", "wrong", "precision", "pooled", "verdict"]]
    is_pooled_lower = share - pooled > MAX_HIDDEN_GAP or pooled < precision <= share
    pooled_text = f" in the mean run but {pooled:.1%} over all pins" * bool(is_pooled_lower)
    fresh = f", {scores['fresh'][policy]:,.0f} fresh" if "fresh" in scores else ""
    verdict_text = f", which {verdict.format_clause(precision)}" * (verdict.verdict != "reached")
    return f"{right:,.0f} right and {wrong:,.0f} wrong pins ({share:.1%} precision{pooled_text}{fresh}){verdict_text}"


def find_winner(runs: pd.DataFrame, precision: float) -> Finding:
    """Return the policy with the most right pins among those that qualify for `precision` in one point's `runs`."""
    ranked = rank_policies(common_runs := select_common_reps(runs), precision)
    winner = next(iter(ranked.index[ranked["qualifies"]]), None)
    sentences = (
        _describe_ranking(common_runs, ranked, winner, precision) if len(ranked) else ["No policy released a pin."]
    )
    if len(common_runs) < len(runs):
        world_counts = f"{common_runs['rep'].nunique():,} of {runs['rep'].nunique():,}"
        sentences.append(f"This is on the {world_counts} worlds that all these policies finished.")
    return Finding(winner, " ".join(sentences), ranked["verdict"].to_dict())


def _describe_ranking(runs: pd.DataFrame, ranked: pd.DataFrame, winner: str | None, precision: float) -> list[str]:
    """Return sentences on `winner` and its closest rivals in `ranked`, the ranking of `runs` at `precision`."""
    pins = {policy: format_pins(ranked, policy, precision) for policy in ranked.index}
    verdicts, qualifiers = ranked["verdict"].map(lambda verdict: verdict.verdict), ranked.index[ranked["qualifies"]]
    subject, requirement = winner or ranked["precision"].idxmax(), f"a precision of {100 * precision:g}%"
    if winner is None:
        sentences = [f"No policy holds {requirement}.", f"The nearest is {subject}, with {pins[subject]}."]
    elif verdicts[winner] == "undecided":
        sentences = [f"{winner} {'leads with' if len(ranked) > 1 else 'gets'} {pins[winner]}."]
        sentences += format_best_reached(ranked, precision)
    elif len(qualifiers) > 1:
        sentences = [f"{winner} gets the most right pins while holding {requirement}: {pins[winner]}."]
    else:
        sentences = [f"{winner} {'alone ' * (len(ranked) > 1)}holds {requirement}, with {pins[winner]}."]
    rank = ranked.index.get_loc(subject)
    higher_ranked = verdicts[:rank]
    if rank and higher_ranked.iloc[0] == "missed":
        top_policy = ranked.index[0]
        sentences.append(f"{top_policy} has more right pins only by sending more wrong ones: {pins[top_policy]}.")
    sentences += [
        f"{policy} has more right pins, and more reps may favour it: {pins[policy]}."
        for policy in higher_ranked.index[higher_ranked == "undecided"][:1]
    ]
    rivals = [*qualifiers[1:], *ranked.index[rank + 1 :]]
    return sentences + [format_lead(runs, winner, rival) for rival in rivals[:1] if winner]


def format_best_reached(ranked: pd.DataFrame, precision: float) -> list[str]:
    """Return a sentence on the first policy in `ranked` that reaches `precision`, if there is one."""
    return [
        f"The best that holds {100 * precision:g}% is {policy}, with {format_pins(ranked, policy, precision)}."
        for policy, verdict in ranked["verdict"].items()
        if verdict.verdict == "reached"
    ][:1]


def format_lead(runs: pd.DataFrame, winner: str, rival: str) -> str:
    """Return a sentence on the paired difference in right pins between `winner` and `rival` in `runs`."""
    difference = compute_policy_differences(runs[runs["policy"].isin([winner, rival])], [], ["right"], rival).iloc[0]
    if difference["runs"] < 2:
        return f"One run cannot show whether its lead over {rival} is chance."
    interval = f"95% interval {difference['low']:,.0f} to {difference['high']:,.0f}"
    if difference["low"] > 0:
        return f"{winner} leads {rival} by {difference['mean']:,.0f} right pins ({interval})."
    return f"Between {winner} and {rival} there is no clear difference in right pins ({interval})."


def format_assurance(runs: pd.DataFrame) -> str:
    """Return sentences on the claimed and realised precision in one policy's `runs`, and how it was audited."""
    mean, checked_count = runs.mean(numeric_only=True), int(runs["precision_checked"].sum())
    audit_text = f"checked on known photos in {checked_count:,} of {len(runs):,} runs, and assumed in the rest"
    if checked_count in (0, len(runs)):
        audit_text = (
            f"checked on {mean['audited_photos']:,.0f} known photos a run" if checked_count else "assumed, not checked"
        )
    if pd.notna(mean["assured_low"]):
        audit_text += f", with a mean interval of {mean['assured_low']:.0%} to {mean['assured_high']:.0%}"
    return (
        f"{runs['policy'].iloc[0]} claimed a precision of {mean['claimed_precision']:.1%} and realised "
        f"{mean['precision']:.1%}. As the platform saw it, precision was {audit_text}."
    )
