#!/usr/bin/env python3
"""Measure the size of a run's report and the CPU time to write it, at 20,000 and 200,000 photos."""

import tempfile
import time
from pathlib import Path

from yardstick import yardstick

import first72


def main() -> None:
    baseline_seconds = yardstick()
    with tempfile.TemporaryDirectory() as directory:
        # The first, small report is a warm-up that triggers the imports.
        for photo_count in (200, 20_000, 200_000):
            scenario = first72.load_scenario(
                "earthquake", {"photos.count": photo_count, "crowd.size": photo_count // 10}
            )
            run = first72.simulate(scenario, "locked,redundancy=1")
            start_time = time.process_time()
            report_path = first72.write_report(run, Path(directory, "report.html"))
            seconds, megabytes = time.process_time() - start_time, report_path.stat().st_size / 1e6
            cost = f"{seconds:.2f} s, {seconds / baseline_seconds:.0f} yardsticks"
            print(f"{photo_count:>7,} photos, {len(run.pins):>7,} pins: {megabytes:.1f} MB, {cost}")


if __name__ == "__main__":
    main()
