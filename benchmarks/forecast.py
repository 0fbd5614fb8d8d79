"""Accuracy of `forecast` on simulated activations whose sizes are between half and twice the scenario's.

python -m benchmarks.forecast [--scenario flood] [--at 18] [--until 36] [--cases 100] [--seed 0] [--policy P]
                              [--runs 19] [--astray] [--served] [--rows]

It gets what an export has: the answers, and each photo's id and hour; or with --served, an activation directory. With
--astray, the task times, visits, sigmas and the hours of the peaks are between half and twice the scenario's too.
"""

import json
import sqlite3
from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import pandas as pd

import first72
from first72.files.activation import JOURNAL_FILE_NAME, JOURNAL_SCHEMA
from first72.streams import create_rng
from first72.studies.forecast.forecast import forecast
from first72.studies.runs.seeds import derive_seeds

RECENT_HOURS = 6


def sample_true_scenario(prior_scenario, seed, astray):
    """Return `prior_scenario` with its sizes, and with `astray` its other parameters, scaled at random by `seed`."""
    base_values = dict.fromkeys(["photos.count_scale", "crowd.turnout"], 1)
    if astray:
        activity_values = {
            key: value for key, value in prior_scenario.values().items() if key.endswith(("peak_hour", "visit_minutes"))
        }
        base_values |= activity_values | dict.fromkeys(["crowd.seconds_scale", "noise.sigma_scale"], 1)
    # All groups share one factor for each parameter.
    factors = {key: 2 ** create_rng(seed, key.split(".")[0], key.split(".")[-1]).uniform(-1, 1) for key in base_values}
    return prior_scenario.with_overrides({key: value * factors[key] for key, value in base_values.items()})


def write_activation(directory, run, extra_events=(), **settings):
    """Write `run` and `extra_events` as an activation with `settings` in the existing `directory`, and return it."""
    photos, answers, events = run.photos, run.answers, []
    for row in photos.itertuples():
        details = {"priority": row.priority, "hint_lat": row.hint_lat, "hint_lon": row.hint_lon}
        details |= {"duplicate_of": str(row.original)} if row.outcome == "merged" else {}
        position = (row.lat, row.lon) if row.known else (None, None)
        events.append(("photo", row.hour, row.photo, None, *position, {k: v for k, v in details.items() if v == v}))
    numbers = {name: number for number, name in enumerate(answers.volunteer.unique())}
    for row in run.volunteers.query("answers > 0").itertuples():
        home = [row.home_lat, row.home_lon] if row.home_lat == row.home_lat else None
        events.append(("join", 0, None, numbers[row.volunteer], None, None, {"home": home}))
    for row in answers.itertuples():
        events.append(("task", row.start_hour, row.photo, numbers[row.volunteer], None, None, {}))
        events.append(("answer", row.end_hour, row.photo, numbers[row.volunteer], row.lat, row.lon, {}))
    for row in run.pins.itertuples():
        events.append(("pin", row.hour, row.photo, None, row.lat, row.lon, {"answers": row.answers, "is_sent": True}))
    hours = zip(photos.photo, run.outcome.given_up_hour, strict=True)
    events += [("give_up", hour, photo, None, None, None, {}) for photo, hour in hours if hour == hour]
    settings = {"scenario": None, "policy": run.policy, "speed": 1, "hours": 72, "radius_km": 1} | settings
    with closing(sqlite3.connect(Path(directory, JOURNAL_FILE_NAME))) as journal, journal:
        journal.executescript(JOURNAL_SCHEMA)
        journal.executemany("INSERT INTO settings VALUES (?, ?)", [(k, json.dumps(v)) for k, v in settings.items()])
        rows = [(*event[:-1], json.dumps(event[-1])) for event in [*events, *extra_events]]
        journal.executemany("INSERT INTO facts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)
    return directory


def evaluate_case(prior_scenario, at, until, policy, runs, seed, astray=False, served=False):
    """Yield each metric's truth, forecast and recent-rate baseline for `seed`. Answers and pins count from `at`."""
    run = first72.simulate(sample_true_scenario(prior_scenario, seed, astray), policy, seed, until=until)
    options = {"scenario": prior_scenario, "at": at, "policy": policy, "runs": runs, "jobs": 1, "to_the_end": False}
    with TemporaryDirectory() as directory:
        source = write_activation(directory, run) if served else run.answers.query("end_hour <= @at")
        photos = None if served else run.photos.query("hour <= @at")[["photo", "hour"]]
        summary = forecast(source, until, photos=photos, seed=seed, **options).summary  # its runs have other seeds
    counts = run.timeline.set_index("hour").eval("pins = right + repeated + wrong")
    for metric in ("answers", "pins", "backlog"):
        earlier, current, final = counts[metric][[max(at - RECENT_HOURS, 0), at, until]]
        extrapolated = max(current + (current - earlier) * (until - at) / min(RECENT_HOURS, at), 0)
        columns = {
            "truth": final,
            "recent_rate": extrapolated,
            "now": current,
            "seen_now": summary["now"][metric],
            **summary[metric],
        }
        yield {"metric": metric, **{name: value - current * (metric != "backlog") for name, value in columns.items()}}


def main():
    parser = ArgumentParser(description=__doc__)
    defaults = {"scenario": "flood", "at": 18, "until": 36, "cases": 100, "seed": 0, "policy": "", "runs": 19}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", default=default, type=type(default))
    parser.add_argument("--astray", action="store_true")
    parser.add_argument("--served", action="store_true")
    parser.add_argument("--rows", action="store_true", help="print every case")
    options, start_time = parser.parse_args(), process_time()
    setting = first72.load_scenario(options.scenario), options.at, options.until, options.policy or None, options.runs
    seeds = derive_seeds(options.seed, options.cases, "forecast benchmark")
    rows = pd.DataFrame(row for seed in seeds for row in evaluate_case(*setting, seed, options.astray, options.served))
    print(rows.to_csv(index=False) if options.rows else "", end="")
    scale = rows["truth"].clip(lower=1)
    scores = {
        "median error": (abs(rows["median"] - rows["truth"]) / scale, "median"),
        "of the recent rate": (abs(rows["recent_rate"] - rows["truth"]) / scale, "median"),
        "bias": ((rows["median"] - rows["truth"]) / scale, "median"),
        "in range": (rows["truth"].between(rows["low"], rows["high"]), "mean"),
        "below": (rows["truth"] < rows["low"], "mean"),
        "above": (rows["truth"] > rows["high"], "mean"),
        "off now": ((rows["seen_now"] - rows["now"]) / scale, "median"),
    }
    print(
        pd.DataFrame(
            {name: values.groupby(rows["metric"]).agg(aggregation) for name, (values, aggregation) in scores.items()}
        ).round(3)
    )
    print(f"{(process_time() - start_time) / options.cases:.1f} CPU seconds a case")


if __name__ == "__main__":
    pd.set_option("display.width", 200, "display.max_columns", None)
    main()
