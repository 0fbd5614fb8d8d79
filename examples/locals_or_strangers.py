"""Are ten locals worth a hundred strangers? Each is added to a flood's understaffed crowd.

python examples/locals_or_strangers.py [PHOTOS]
"""

import sys

import first72

LOCALS_KEY, STRANGERS_KEY = "crowd.groups.locals.extra", "crowd.groups.walk-ins.extra"
COUNT_FORMAT = "{mean:,.0f} ({low:,.0f} to {high:,.0f})"
CHANGE_FORMAT = "{mean:+,.0f} ({low:+,.0f} to {high:+,.0f})"
VERDICTS = {"higher": "The locals bring more right pins.", "lower": "The strangers bring more right pins."}

photo_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1200
flood = first72.load_scenario("flood", {"photos.count": photo_count, "crowd.size": photo_count // 20})

# Effects are measured from the first point, which here is the one with the strangers alone.
crowds = {"100 strangers": (0, 100), "10 locals": (10, 0), "nobody more": (0, 0)}
points = [{LOCALS_KEY: locals_added, STRANGERS_KEY: strangers} for locals_added, strangers in crowds.values()]
study = first72.compare(flood, "adaptive", reps=10, points=points)
scores, effects = (table.set_index([LOCALS_KEY, STRANGERS_KEY, "metric"]) for table in (study.table, study.effects))

print("Mean pins, with 95% intervals:")
for name, added in crowds.items():
    right, wrong = (COUNT_FORMAT.format_map(scores.loc[*added, metric]) for metric in ("right", "wrong"))
    print(f"  with {name}: {right} right, {wrong} wrong")
right, wrong = (effects.loc[*crowds["10 locals"], metric] for metric in ("right", "wrong"))
right_change, wrong_change = CHANGE_FORMAT.format_map(right), CHANGE_FORMAT.format_map(wrong)
print(f"The locals in place of the strangers: {right_change} right, {wrong_change} wrong.")
print(VERDICTS.get(right["verdict"], "There is no clear difference in right pins."))
