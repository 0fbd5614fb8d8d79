"""How much `adaptive` loses by having to learn skills and difficulties: its pins beside `oracle`'s.

python benchmarks/oracle.py
"""

import tempfile
from pathlib import Path

import pandas as pd
from world import write_world

import first72

SEEDS = range(5000, 5004)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        field_world = write_world(Path(directory), SEEDS[0], scale=0.2, spread=0.44, difficulty=0.8, known=0.01)
        for name, source in {"field world": field_world, "flood": "flood", "team": "team"}.items():
            scenario = first72.load_scenario(source)
            for policy in ("adaptive,precision=0.95", "oracle,precision=0.95"):
                means = pd.DataFrame([first72.simulate(scenario, policy, seed).summary for seed in SEEDS]).mean()
                print(f"{name}, {policy}: {means.right:,.0f} right, {means.wrong:,.0f} wrong")
