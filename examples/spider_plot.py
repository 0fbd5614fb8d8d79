"""Which photos does each policy fail? Three policies and the machine alone, on the earthquake, as a spider plot.

python examples/spider_plot.py [PHOTOS]
"""

import sys

import first72

POLICIES = ["random", "early-stop", "adaptive", "machine"]

earthquake = first72.load_scenario("earthquake", {"geotagger.enabled": True})
if len(sys.argv) > 1:
    scale = int(sys.argv[1]) / earthquake.photos.count
    keys = ("photos.count", "crowd.size", "geotagger.archive_photos")
    earthquake = earthquake.with_overrides({key: max(1, round(scale * earthquake.values()[key])) for key in keys})

study = first72.compare(earthquake, POLICIES, reps=2)
print(study.headline()[["right", "wrong", "precision"]].round(2))

first72.figures(study)["spider"].write_html("spider_plot.html")
print("Open spider_plot.html")
