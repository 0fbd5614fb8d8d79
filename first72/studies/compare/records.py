"""The stored record of a run: a Parquet row of its metrics, with nested timeline, samples and districts."""

import glob
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.policies.base import Policy
from first72.scenarios.scenario import Scenario
from first72.sim.outcome import RunOutcome
from first72.sim.run import Run
from first72.sim.simulate import simulate
from first72.sim.world.tables import World
from first72.studies.compare.districts import tabulate_districts
from first72.studies.compare.metrics import Metric, evaluate_metrics


class NestedSchema(NamedTuple):
    keys: dict[str, str]  # column names and SQL types
    metrics: tuple[str, ...]


NESTED_SCHEMAS = {
    "timeline": NestedSchema(
        {"hour": "DOUBLE"},
        ("posted", "answers", "right", "fresh", "wrong", "repeated", "given_up", "backlog", "online"),
    ),
    "samples": NestedSchema(
        {"strategy": "VARCHAR", "sample": "VARCHAR"},
        ("photos", "precision", "coverage", "median_error_km", "volatility", "median_volatility"),
    ),
    "districts": NestedSchema(
        {"district": "VARCHAR"}, ("photos", "right", "wrong", "coverage", "people", "pins_per_1000", "lat", "lon")
    ),
}

RECORD_SUFFIX, OUTCOME_SUFFIX = ".parquet", ".npz"
FILES_PER_BATCH = 100  # DuckDB holds about 13 kB for each file of a query


def format_run_name(setup: int, rep: int, is_confirmation: bool = False) -> str:
    """Return the file stem of the run with the indices `setup` and `rep`."""
    return f"setup{setup}-{'confirm' if is_confirmation else 'rep'}{rep}"


@dataclass(frozen=True)
class Recorder:
    """Simulates a run on the worker and returns the contents of its files, by suffix."""

    setup: int
    rep: int
    stores_outcome: bool  # true for the first run of each policy
    metrics: Mapping[str, Metric]

    def __call__(self, scenario: Scenario, policy: Policy, seed: int) -> dict[str, bytes]:
        run = simulate(scenario, policy, seed)
        tables = {"timeline": run.timeline.copy(), "samples": run.samples.copy(), "districts": tabulate_districts(run)}
        files = {OUTCOME_SUFFIX: _serialize_outcome(run)} if self.stores_outcome else {}
        tables["run"] = pd.DataFrame(
            [{"setup": self.setup, "rep": self.rep, "seed": seed} | evaluate_metrics(run, self.metrics)]
        )
        nested = ", ".join(
            f"(SELECT list({_build_struct_sql(schema)}) FROM {name}) AS {name}"
            for name, schema in NESTED_SCHEMAS.items()
        )
        with _connect_database() as database, tempfile.TemporaryDirectory(prefix="first72-") as directory:
            for name, table in tables.items():
                database.register(name, table)
            database.sql(f"SELECT *, {nested} FROM run").write_parquet(str(path := Path(directory, "run.parquet")))
            return files | {RECORD_SUFFIX: path.read_bytes()}


@cache
def _open_database(process_id: int) -> duckdb.DuckDBPyConnection:
    """Return the in-memory database of `process_id`. Its one thread makes floating-point sums reproducible."""
    return duckdb.connect(config={"threads": 1})


def _connect_database() -> duckdb.DuckDBPyConnection:
    """Return a new connection, which is far cheaper than a new database."""
    return _open_database(os.getpid()).cursor().execute("SET enable_progress_bar = false")


def _build_struct_sql(schema: NestedSchema) -> str:
    """Return the SQL struct expression for one row of `schema`."""
    types = schema.keys | dict.fromkeys(schema.metrics, "DOUBLE")
    return "{" + ", ".join(f"'{name}': \"{name}\"::{sql_type}" for name, sql_type in types.items()) + "}"


def _serialize_outcome(run: Run) -> bytes:
    """Return the outcome of `run` and a checksum of its world, as the bytes of an .npz file."""
    np.savez_compressed(buffer := BytesIO(), world=_compute_checksum(run.world), **vars(run.outcome))
    return buffer.getvalue()


def read_outcome(example: bytes, world: World) -> RunOutcome:
    """Return the outcome in the .npz bytes `example`. Raise InputError unless it was simulated in `world`."""
    with np.load(BytesIO(example)) as stored:
        fields = {name: array if array.ndim else array.item() for name, array in stored.items()}
    if not np.allclose(fields.pop("world"), _compute_checksum(world), rtol=1e-9):
        raise InputError("This first72 draws another world from the study's seed, so its example run cannot be shown.")
    return RunOutcome.from_stored_fields(fields)


def _compute_checksum(world: World) -> list[float]:
    """Return three column sums that identify `world`."""
    return [world.photos["hour"].sum(), world.photos["lat"].sum(), world.volunteers["seconds"].sum()]


def read_records(paths: Sequence[Path]) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Return the metrics of the runs at `paths`, and each nested table's mean, deviation and count by setup."""
    runs, moments = [], {name: list[pd.DataFrame]() for name in NESTED_SCHEMAS}
    with _connect_database() as database:
        for start in range(0, len(paths), FILES_PER_BATCH):
            patterns = [glob.escape(str(path.absolute())) for path in paths[start : start + FILES_PER_BATCH]]
            database.register("records", database.read_parquet(patterns, hive_partitioning=False))
            runs.append(database.sql(f"SELECT * EXCLUDE ({', '.join(NESTED_SCHEMAS)}) FROM records").df())
            for name, schema in NESTED_SCHEMAS.items():
                moments[name].append(database.sql(_build_moments_sql(name, schema)).df())
    return pd.concat(runs), {
        name: _pool_moments(moments[name], ["setup", *schema.keys, "metric"]) for name, schema in NESTED_SCHEMAS.items()
    }


def _pool_moments(batches: list[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    """Return the mean, deviation and count by `keys`, pooled from the means and variances of `batches`."""
    table = pd.concat(batches, ignore_index=True)
    group = table.groupby(keys, sort=False).ngroup().to_numpy()
    counts, means, variances = (table[name].fillna(0).to_numpy() for name in ("runs", "mean", "variance"))
    runs = np.bincount(group, counts)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.bincount(group, counts / runs[group] * means)
        deviation = np.sqrt(np.bincount(group, counts * (variances + (means - mean[group]) ** 2)) / (runs - 1))
    return table[keys].drop_duplicates().assign(mean=mean, deviation=deviation, runs=runs.astype(int))


def _build_moments_sql(name: str, schema: NestedSchema) -> str:
    """Return the SQL for the mean, variance and count of each metric of the nested table `name`, by setup."""
    keys = ", ".join(f'"{key}"' for key in schema.keys)
    return f"""
        SELECT setup, {keys}, metric, avg(value) AS mean, var_pop(value) AS variance, count(value) AS runs
        FROM (
            SELECT setup, unnest({name}, recursive := true), generate_subscripts({name}, 1) AS position FROM records
        ) UNPIVOT INCLUDE NULLS (value FOR metric IN (COLUMNS(* EXCLUDE (setup, position, {keys}))))
        GROUP BY ALL ORDER BY setup, min(position), {keys}, metric
    """
