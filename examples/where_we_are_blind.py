"""Where are we blind? The districts of an earthquake that get the fewest right pins, for their photos and their people.

python examples/where_we_are_blind.py [PHOTOS]
"""

import sys

import first72

DISTRICT_COUNT = 5
MIN_PHOTO_COUNT = 10  # below this, a district's coverage is too noisy to rank

photo_count = int(sys.argv[1]) if len(sys.argv) > 1 else 15_000
earthquake = first72.load_scenario("earthquake", {"photos.count": photo_count, "crowd.size": photo_count * 8 // 100})

study = first72.compare(earthquake, "adaptive", reps=10)
overall = study.summary["policies"]["adaptive"]["p_at_1km"]
print("Of the photos that can be placed, {mean:.0%} get a right pin ({low:.0%} to {high:.0%}).".format_map(overall))
ranked_districts = study.districts.query("photos >= @MIN_PHOTO_COUNT")
print("The worst served districts, as means with 95% intervals:")
for row in ranked_districts.nsmallest(DISTRICT_COUNT, "coverage").itertuples():
    share = f"{row.coverage:.0%} ({row.low:.0%} to {row.high:.0%})"
    print(f"  {row.district}: {share} of {row.photos:,.0f} photos; {row.right:,.0f} right pins, {row.wrong:,.0f} wrong")

print("A district that is cut off posts little, so these are the fewest right pins for the people who live there:")
for row in study.districts.nsmallest(DISTRICT_COUNT, "pins_per_1000").itertuples():
    print(f"  {row.district}: {row.pins_per_1000:.2f} per 1,000 of its {row.people:,.0f} people")
