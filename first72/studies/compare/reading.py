"""Reads a study directory into a Study."""

from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import pandas as pd

from first72.studies.compare.design import Design
from first72.studies.compare.manifest import Manifest, read_manifest
from first72.studies.compare.records import NESTED_SCHEMAS, OUTCOME_SUFFIX, RECORD_SUFFIX, format_run_name, read_records
from first72.studies.compare.study import HEADLINE_METRICS, Study
from first72.studies.runs.arguments import check_precision
from first72.studies.runs.intervals import add_intervals
from first72.studies.runs.precision import resolve_precision
from first72.studies.runs.store import Store

FAILURE_COLUMNS = ["setup", "rep", "seed", "error", "traceback", "is_users"]
PARQUET_MAGIC = b"PAR1"


def load_study(folder: str | Path, precision: float | None = None) -> Study:
    """Read the runs stored so far, without simulating or executing any of the study's code.

    Args:
        folder: The `out` directory of `compare`.
        precision: The precision that a policy must hold to win. None means 0.90 while precision is assumed, and
            0.95 once known photos or reports check it.

    Returns:
        The Study, which may be unfinished.

    Raises:
        InputError: If `folder` holds no study, or one of a newer format.
    """
    store = Store(folder)
    study = read_study(store, read_manifest(store.directory.parent), check_precision(precision))
    return add_confirmation_runs(study, store)


def read_study(store: Store, manifest: Manifest, precision: float | None, design: Design | None = None) -> Study:
    """Return the study in `store`, judged at `precision`, with only the reps that `manifest` lists."""
    cells, seeds = manifest["cells"], manifest["seeds"]
    paths, failures = {}, []
    for setup, rep in product(sorted({cell["setup"] for cell in cells}), range(len(seeds))):
        path = store.get_path(name := format_run_name(setup, rep), RECORD_SUFFIX)
        if store.is_complete(name) or (
            manifest["format"] == 1 and path.exists() and path.read_bytes()[-4:] == PARQUET_MAGIC
        ):
            paths[setup, rep] = path
        elif failure := store.read_failure(name):
            failures.append({"setup": setup, "rep": rep, "seed": seeds[rep], **asdict(failure)})
    runs, moments = read_records(list(paths.values())) if paths else _create_empty_records()
    nested_tables = {name: add_intervals(table) for name, table in moments.items()}
    tables = {
        "runs": runs,
        "timelines": nested_tables["timeline"].assign(low=nested_tables["timeline"]["low"].clip(lower=0)),
        "samples": _pivot_metrics(nested_tables["samples"], "samples", {"precision": "", "volatility": "volatility_"}),
        "districts": _pivot_metrics(nested_tables["districts"], "districts", {"coverage": ""}),
        "failures": pd.DataFrame(failures, columns=FAILURE_COLUMNS),
    }
    # A swept parameter may share its name with a column, as adaptive's `precision` does.
    reserved_columns = {"policy", "verdict", *(column for table in tables.values() for column in table)}
    columns = {key: f"policy.{key}" if key in reserved_columns else key for key in cells[0]["point"]}
    index = pd.DataFrame([cell["point"] for cell in cells]).rename(columns=columns)
    index = index.assign(policy=[cell["policy"] for cell in cells], setup=[cell["setup"] for cell in cells])
    # A run is listed once, with no value for the swept keys that do not affect it.
    setups = index.drop_duplicates("setup")
    for column in columns.values():
        if (is_unused := setups["setup"].map(index.groupby("setup")[column].nunique() > 1)).any():
            setups[column] = setups[column].convert_dtypes().mask(is_unused)
    tables = {name: _join_cells(setups if name in ("runs", "failures") else index, tables[name]) for name in tables}
    required = resolve_precision(precision, tables["runs"])
    policies = list(index["policy"].unique())
    first_run_paths = {cell["policy"]: paths.get((cell["setup"], 0)) for cell in cells[: len(policies)]}
    examples = {policy: path.with_suffix(OUTCOME_SUFFIX) for policy, path in first_run_paths.items() if path}
    return Study(
        policies=policies,
        sweep={column: index[column].unique().tolist() for column in columns.values()},
        seeds=seeds,
        precision=required.value,
        precision_basis=required.basis,
        **tables,
        confirmation=_join_cells(index, runs[:0]),
        manifest=manifest,
        directory=store.directory.parent,
        _examples={policy: path.read_bytes() for policy, path in examples.items() if path.exists()},
        _design=design,
    )


def add_confirmation_runs(study: Study, store: Store) -> Study:
    """Return `study` with its finalists' runs on held-out seeds, as far as `store` has them."""
    cells = study.finalists.values()
    names = [format_run_name(cell.setup, rep, is_confirmation=True) for cell in cells for rep in range(study.reps)]
    if not (paths := [store.get_path(name, RECORD_SUFFIX) for name in names if store.is_complete(name)]):
        return study
    index = pd.DataFrame([{**cell.point, "policy": cell.policy, "setup": cell.setup} for cell in cells])
    return replace(study, confirmation=_join_cells(index, read_records(paths)[0]))


def _join_cells(index: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its `setup` column replaced by the point and policy columns of `index`."""
    return index.merge(table.astype({"setup": int}), on="setup").drop(columns="setup")


def _pivot_metrics(table: pd.DataFrame, name: str, bound_prefixes: dict[str, str]) -> pd.DataFrame:
    """Pivot `table`, the nested table `name`, to a column per metric. `bound_prefixes` selects those with bounds."""
    keys, metrics = ["setup", *NESTED_SCHEMAS[name].keys], NESTED_SCHEMAS[name].metrics
    names = {}
    for metric in metrics:
        names["mean", metric] = metric
        if metric in bound_prefixes:
            names |= {(bound, metric): bound_prefixes[metric] + bound for bound in ("low", "high")}
    wide = table.set_index([*keys, "metric"])[["mean", "low", "high"]].unstack()
    wide = wide.reindex(pd.MultiIndex.from_frame(table[keys].drop_duplicates()), columns=list(names))
    return wide.set_axis(list(names.values()), axis=1).reset_index()


def _create_empty_records() -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Return the result of `read_records` for a study with no finished run."""

    def create_empty_table(*columns: str) -> pd.DataFrame:
        return pd.DataFrame(columns=list(columns), dtype=float)

    moments = {
        name: create_empty_table("setup", *schema.keys, "metric", "mean", "deviation", "runs")
        for name, schema in NESTED_SCHEMAS.items()
    }
    return create_empty_table("setup", "rep", "seed", *HEADLINE_METRICS), moments
