"""95 % t intervals of a mean, and of paired differences."""

import re
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

NO_CLEAR_DIFFERENCE = "no clear difference"
INPUT_TABLE_NAMES = {"photos.file": "photos", "crowd.file": "volunteers", "crowd.shifts": "shifts"}
_SHARE_METRIC_PATTERN = re.compile(r"(.*_)?(precision|coverage|share)|p_at_.*|precision_checked|assured_.*|.*_radius90")


def add_intervals(moments: pd.DataFrame, is_difference: bool = False) -> pd.DataFrame:
    """Return `moments` with its `deviation` column replaced by the 95 % t interval `low` and `high`.

    The interval is NaN for one run. If the name in `metric` denotes a share, the interval is clipped to [0, 1], or to
    [-1, 1] if `is_difference`.
    """
    run_counts = moments["runs"].to_numpy()
    sample_sizes = np.where(run_counts > 1, run_counts, np.nan)
    half_width = stdtrit(sample_sizes - 1, 0.975) * moments["deviation"].to_numpy(dtype=float) / np.sqrt(sample_sizes)
    mean, minimum = moments["mean"].to_numpy(dtype=float), -1 if is_difference else 0
    share_names = [name for name in moments["metric"].unique() if _SHARE_METRIC_PATTERN.fullmatch(name)]
    is_share = moments["metric"].isin(share_names).to_numpy() & (minimum <= mean) & (mean <= 1)
    low, high = (np.where(is_share, end.clip(minimum, 1), end) for end in (mean - half_width, mean + half_width))
    return moments.drop(columns=["deviation", "runs"]).assign(mean=mean, low=low, high=high, runs=run_counts)


def compute_means(
    runs: pd.DataFrame, keys: Sequence[str], metrics: Sequence[str], is_difference: bool = False
) -> pd.DataFrame:
    """Return the mean and interval of each of `metrics` in `runs`, grouped by `keys`, ignoring NaN values."""
    groups = runs.groupby(list(keys), sort=False)[list(metrics)]
    moments = {"mean": groups.mean(), "deviation": groups.std(), "runs": groups.count()}
    rows = moments["mean"].index.repeat(len(metrics)).to_frame(index=False)
    columns = {name: table.to_numpy().ravel() for name, table in moments.items()}
    return add_intervals(rows.assign(metric=np.tile(metrics, groups.ngroups), **columns), is_difference)


def compute_policy_differences(
    runs: pd.DataFrame, sweep: Sequence[str], metrics: Sequence[str], baseline: str
) -> pd.DataFrame:
    """Return each policy's mean difference from `baseline` in `metrics`, paired by rep and `sweep` columns."""
    return compute_paired_differences(runs, runs["policy"] == baseline, sweep, [*sweep, "policy"], metrics)


def compute_paired_differences(
    runs: pd.DataFrame,
    is_baseline: pd.Series,
    match_columns: Sequence[str],
    keys: Sequence[str],
    metrics: Sequence[str],
) -> pd.DataFrame:
    """Return the mean differences in `metrics` between `runs` and their baseline runs, grouped by `keys`.

    A run's baseline is the row marked by `is_baseline` with the same rep and `match_columns`. The `verdict` column says
    whether the interval excludes zero.
    """
    join_columns, other_runs = [*match_columns, "rep"], runs[~is_baseline].reset_index(drop=True)
    baseline_runs = other_runs[join_columns].merge(runs[is_baseline], on=join_columns, how="left")
    differences = other_runs[list(metrics)].astype(float) - baseline_runs[list(metrics)].astype(float)
    table = compute_means(other_runs[list(keys)].join(differences), keys, metrics, is_difference=True)
    return table.assign(
        verdict=np.select([table["low"] > 0, table["high"] < 0], ["higher", "lower"], NO_CLEAR_DIFFERENCE)
    )


def format_table_caveat(input_keys: Container[str]) -> str:
    """Return a warning that intervals omit variation between worlds if `input_keys` name a table, or else ""."""
    if not (table_names := [name for key, name in INPUT_TABLE_NAMES.items() if key in input_keys]):
        return ""
    return (
        f"The scenario lists its {' and '.join(table_names)} in tables, which are the same in every rep. So the "
        "intervals leave out the variation between worlds: they do not show how results would differ with others."
    )


def nest_by_policy(table: pd.DataFrame, key: str, columns: list[str]) -> dict[str, Any]:
    """Return the `columns` of `table` as dicts nested by policy and then by the column `key`. NaN becomes None."""
    rows = table[columns].astype(object).where(table[columns].notna(), None).to_dict("records")
    nested: dict[str, Any] = {}
    for policy, name, row in zip(table["policy"], table[key], rows, strict=True):
        nested.setdefault(policy, {})[name] = row
    return nested
