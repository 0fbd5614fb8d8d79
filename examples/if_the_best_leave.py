"""What if the best people leave? After the first day of an earthquake, the busiest tenth of the crowd stops.

python examples/if_the_best_leave.py [PHOTOS]

To lose the sharpest rather than the busiest, set "events.leave.group" to "experts" and sweep the share over 0 and 1.
"""

import sys

import first72

POLICIES = ["locked,estimator=median", "adaptive"]
CHANGE_FORMAT = "{mean:+,.0f} ({low:+,.0f} to {high:+,.0f})"

photo_count = int(sys.argv[1]) if len(sys.argv) > 1 else 15_000
earthquake = first72.load_scenario(
    "earthquake", {"photos.count": photo_count, "crowd.size": photo_count * 8 // 100, "events.leave.hour": 24}
)

study = first72.compare(earthquake, POLICIES, reps=5, sweep={"events.leave.share": [0, 0.1]})
effects = study.effects.set_index(["policy", "metric"])
for policy, baseline_scores in study.summary["policies"].items():
    right, wrong = (CHANGE_FORMAT.format_map(effects.loc[policy, metric]) for metric in ("right", "wrong"))
    right_count, wrong_count = (baseline_scores[metric]["mean"] for metric in ("right", "wrong"))
    print(f"{policy}: {right_count:,.0f} right and {wrong_count:,.0f} wrong pins if all stay.")
    print(f"  If they leave, with 95% intervals: {right} right, {wrong} wrong.")
