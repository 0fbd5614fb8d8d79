#!/usr/bin/env python3
"""Cost of reading answers and writing pins, as a ratio to bare pandas, which checks nothing.

Usage: reading.py [ANSWERS]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from first72.files.answers import read_answers
from first72.files.write import write_table


def generate_answers(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    photo = np.arange(count) // 3
    volunteer = rng.integers(0, count // 100 + 1, count)[photo] + np.arange(count) % 3
    lat, lon = rng.normal(41, 0.1, count), rng.normal(19, 0.1, count)
    return pd.DataFrame({"photo": photo, "volunteer": volunteer, "lat": lat, "lon": lon})


def measure_cpu_seconds(function, *arguments, **options) -> float:
    started = time.process_time()
    function(*arguments, **options)
    return time.process_time() - started


def measure_write(count: int, path: Path) -> tuple[float, float]:
    """Write `count` answers to `path`. Return the CPU seconds of pandas and of `write_table`."""
    table = generate_answers(count).astype({"photo": str, "volunteer": str})
    return measure_cpu_seconds(table.to_csv, path, index=False), measure_cpu_seconds(write_table, table, path)


def measure_read(path: Path) -> tuple[float, float, float]:
    """Read `path`. Return the CPU seconds of pandas and of `read_answers`, and the latter's peak memory in MB."""
    first72_seconds = measure_cpu_seconds(read_answers, path)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return measure_cpu_seconds(pd.read_csv, path, dtype={"photo": str, "volunteer": str}), first72_seconds, peak_mb


def run_in_subprocess(function, *arguments):
    """Return `function(*arguments)` from a new process, so that its peak memory is measured alone."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(max_row_count: int) -> None:
    frame = generate_answers(300_000)
    print(f"DataFrame of 300,000: {min(measure_cpu_seconds(read_answers, frame) for _ in range(5)) * 1000:.1f} ms")
    with TemporaryDirectory() as directory:
        path = Path(directory, "answers.csv")
        for count in (max_row_count // 10, max_row_count):
            pandas_seconds, first72_seconds = run_in_subprocess(measure_write, count, path)
            print(f"write {count:>9,}: {first72_seconds:6.2f} s, {first72_seconds / pandas_seconds:.2f} × pandas")
            pandas_seconds, first72_seconds, peak_mb = run_in_subprocess(measure_read, path)
            ratio = first72_seconds / pandas_seconds
            print(f"read  {count:>9,}: {first72_seconds:6.2f} s, {ratio:.2f} × pandas, peak {peak_mb:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3_000_000)
