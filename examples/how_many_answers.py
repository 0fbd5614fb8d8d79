"""One answer a photo, three, or adaptive? The same crowd meets the same earthquake under each rule.

python examples/how_many_answers.py [PHOTOS]
"""

import sys

import first72

POLICIES = {
    "one answer": "locked,redundancy=1",
    "three answers": "locked,redundancy=3,estimator=median",
    "adaptive": "adaptive",
}
COUNT_FORMAT = "{mean:,.0f} ({low:,.0f} to {high:,.0f})"

photo_count = int(sys.argv[1]) if len(sys.argv) > 1 else 15_000
earthquake = first72.load_scenario("earthquake", {"photos.count": photo_count, "crowd.size": photo_count * 8 // 100})

study = first72.compare(earthquake, POLICIES, reps=6)
print("Mean pins after 72 hours, with 95% intervals:")
for policy, scores in study.summary["policies"].items():
    right, wrong = (COUNT_FORMAT.format_map(scores[metric]) for metric in ("right", "wrong"))
    print(f"  {policy}: {right} right, {wrong} wrong")
print(study.finding)
