"""When does the backlog grow? The photos that wait for a pin, through the three days of a flood.

python examples/when_the_backlog_grows.py [PHOTOS]
"""

import sys

import first72

POLICIES = ["locked", "adaptive"]
COUNT_FORMAT = "{mean:,.0f} ({low:,.0f} to {high:,.0f})"
SPAN_HOURS = 6

photo_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1200
flood = first72.load_scenario("flood", {"photos.count": photo_count, "crowd.size": photo_count // 4})

study = first72.compare(flood, POLICIES, reps=8)
print("Means, with 95% intervals.")
for policy, scores in study.summary["policies"].items():
    backlog = study.timelines.query("policy == @policy and metric == 'backlog'").set_index("hour")
    peak_hour = backlog["mean"].idxmax()
    steepest_end = backlog.loc[backlog.index % SPAN_HOURS == 0, "mean"].diff().idxmax()
    print(f"{policy}:")
    print(f"  The backlog grows fastest from hour {steepest_end - SPAN_HOURS:g} to {steepest_end:g}.")
    print(f"  It peaks near hour {peak_hour:.0f}, at {COUNT_FORMAT.format_map(backlog.loc[peak_hour])} photos.")
    print(f"  At the end, {COUNT_FORMAT.format_map(scores['final_backlog'])} still wait.")
    print(f"  By then there are {COUNT_FORMAT.format_map(scores['right'])} right pins", end=" ")
    print(f"and {COUNT_FORMAT.format_map(scores['wrong'])} wrong ones.")
