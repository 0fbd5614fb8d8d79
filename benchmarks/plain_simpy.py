#!/usr/bin/env python3
"""The speed baseline: a direct SimPy model of a table scenario.

    plain_simpy.py DIRECTORY        (a directory written by world.py)

Oldest photo first, three different volunteers each, plain mean: the product's `locked` policy.
Prints answers per CPU second (loading the tables is not timed) and SimPy's bare timeout rate.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import simpy

KM_PER_DEGREE = 111.195
REDUNDANCY = 3


def simulate(directory: Path, seed: int = 0) -> dict[str, float]:
    """Simulate the tables in `directory` with `seed`; return answer and pin counts and the CPU time."""
    photos, volunteers, shifts = (pd.read_csv(directory / f"{n}.csv") for n in ("photos", "volunteers", "shifts"))
    start_time = time.process_time()
    rng, env = np.random.default_rng(seed), simpy.Environment()
    backlog = simpy.Store(env)
    low, high = photos[["lat", "lon"]].min().to_numpy(), photos[["lat", "lon"]].max().to_numpy()
    degrees_per_km = np.array([1, 1 / np.cos(np.radians(photos.lat.mean()))]) / KM_PER_DEGREE
    unfinished, answers, errors_km = [], [], []

    def post_photos():
        for photo in photos.itertuples():
            yield env.timeout(max(photo.hour - env.now, 0))
            yield backlog.put({"row": photo, "assignees": set(), "clicks": []})

    def run_volunteer(volunteer, volunteer_shifts):
        for start, end in volunteer_shifts:
            yield env.timeout(max(start - env.now, 0))
            while env.now < end:
                task = next((t for t in unfinished if volunteer.volunteer not in t["assignees"]), None)
                if task is None:
                    with backlog.get() as request:
                        if request not in (yield request | env.timeout(end - env.now)):
                            break
                    task = request.value
                    unfinished.append(task)
                task["assignees"].add(volunteer.volunteer)
                if len(task["assignees"]) == REDUNDANCY:
                    unfinished.remove(task)
                yield env.timeout(rng.lognormal(np.log(volunteer.seconds / 3600), 0.6))
                record_answer(volunteer, task)

    def record_answer(volunteer, task):
        photo = task["row"]
        truth = np.array([photo.lat, photo.lon])
        if rng.random() < volunteer.blunder_rate:
            click = rng.uniform(low, high)
        else:
            click = truth + rng.normal(0, volunteer.sigma_km * photo.difficulty, 2) * degrees_per_km
        task["clicks"].append(click)
        answers.append((photo.photo, volunteer.volunteer, *click, env.now))
        if len(task["clicks"]) == REDUNDANCY:
            errors_km.append(np.hypot(*(np.mean(task["clicks"], axis=0) - truth) / degrees_per_km))

    shifts_by_volunteer: dict[int, list[tuple[float, float]]] = {}
    for shift in shifts.itertuples():
        shifts_by_volunteer.setdefault(shift.volunteer, []).append((shift.start_hour, shift.end_hour))
    env.process(post_photos())
    for volunteer in volunteers.itertuples():
        env.process(run_volunteer(volunteer, shifts_by_volunteer.get(volunteer.volunteer, [])))
    env.run(until=72)
    log = pd.DataFrame(answers, columns=["photo", "volunteer", "lat", "lon", "end_hour"])
    seconds, right = time.process_time() - start_time, int((np.array(errors_km) <= 1).sum())
    return {
        "answers": len(log),
        "right": right,
        "wrong": len(errors_km) - right,
        "cpu_seconds": round(seconds, 3),
        "answers_per_second": round(len(log) / seconds),
    }


def measure_timeout_rate() -> int:
    """Return SimPy timeouts per CPU second, an upper bound for a model with one event per answer."""
    env = simpy.Environment()

    def repeat_timeout(delay):
        for _ in range(400):
            yield env.timeout(delay)

    for i in range(500):
        env.process(repeat_timeout(0.5 + i / 500))
    start_time = time.process_time()
    env.run()
    return round(200_000 / (time.process_time() - start_time))


if __name__ == "__main__":
    print(json.dumps(simulate(Path(sys.argv[1])) | {"bare_timeouts_per_second": measure_timeout_rate()}))
