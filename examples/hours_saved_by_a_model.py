"""How many volunteer hours does a model save? Find the crowd that gives as many right pins without it.

python examples/hours_saved_by_a_model.py [PHOTOS]
"""

import sys

import numpy as np
import pandas as pd

import first72

photo_count = int(sys.argv[1]) if len(sys.argv) > 1 else 5000
earthquake = first72.load_scenario("earthquake", {"photos.count": photo_count, "crowd.size": photo_count * 8 // 100})


def measure_means(overrides):
    """Return the mean right pins, wrong pins and volunteer hours of `adaptive` under `overrides`."""
    summaries = [first72.simulate(earthquake.with_overrides(overrides), "adaptive", seed).summary for seed in range(3)]
    return pd.DataFrame(summaries)[["right", "wrong", "volunteer_hours"]].mean()


crowds = pd.DataFrame([measure_means({"crowd.turnout": turnout}) for turnout in (1, 2, 4)])
print("No model: {right:,.0f} right, {wrong:,.0f} wrong in {volunteer_hours:,.0f} hours".format_map(crowds.iloc[0]))
for accuracy in (0.1, 0.3, 0.6):
    means = measure_means({"model.accuracy": accuracy, "model.overconfidence": 1})
    saved_hours = np.interp(means.right, crowds.right.cummax(), crowds.volunteer_hours) - means.volunteer_hours
    saving = f"{'at least' if means.right > crowds.right.max() else 'about'} {saved_hours:,.0f} hours"
    print(f"Accuracy {accuracy:.0%}: {means.right:,.0f} right, {means.wrong:,.0f} wrong; saves {saving}")
