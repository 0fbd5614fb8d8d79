#!/usr/bin/env python3
"""Measures studies: `speed-up` (needs two idle cores) or `memory`."""

import argparse
import os
import subprocess
import sys
import tempfile
import time


def measure_study(*arguments: str) -> tuple[float, float, float]:
    """Run a new study with the CLI `arguments`, and return its wall seconds, CPU seconds and peak MB."""
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        command = [sys.executable, "-m", "first72", "compare", *arguments, "--out", directory]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit("The study failed.")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return (
            time.perf_counter() - start_time,
            cpu_seconds,
            usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
        )


def measure_speed_up() -> None:
    measure_study("hurricane", "--reps", "1")  # compiles
    serial_seconds, parallel_seconds = (measure_study("earthquake", "--jobs", jobs)[0] for jobs in "12")
    speed_up = serial_seconds / parallel_seconds
    print(f"one worker {serial_seconds:.0f} s, two {parallel_seconds:.0f} s: {speed_up:.2f} times as fast")


def measure_memory() -> None:
    study = ("hurricane", "--policy", "random", "--policy", "locked", "--jobs", "1")
    measure_study(*study, "--reps", "1")
    for run_count in (100, 1000):
        _, cpu_seconds, megabytes = measure_study(*study, "--reps", str(run_count // 2))
        print(f"{run_count} runs: {cpu_seconds:.0f} CPU seconds, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["speed-up", "memory"])
    {"speed-up": measure_speed_up, "memory": measure_memory}[parser.parse_args().benchmark]()
