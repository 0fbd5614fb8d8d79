"""Pins per district, relative to its photos and its population."""

import numpy as np
import pandas as pd

lazy from first72.sim.run import Run

MIN_PHOTO_COUNT = 10  # with fewer, one pin moves a district's coverage by over ten percentage points
MIN_EXPECTED_PINS = 5  # with fewer at the overall rate per capita, zero pins can occur by chance


def tabulate_districts(run: Run) -> pd.DataFrame:
    """Return the placeable photos and pins of `run` for each district, including districts with no photos."""
    photos = run.world.photos
    pins = pd.DataFrame(
        {
            "district": photos["district"].astype(str),
            "photos": np.isin(photos.index, run.outcome.get_distinct_errors(run.world)[0]),
            "right": run.outcome.right,
            "wrong": run.outcome.wrong,
        }
    )
    counts = pins[photos["lat"].notna() & ~photos["known"] & (pins["district"] != "")].groupby("district").sum()
    locations = run.world.districts.reindex(columns=["district", "people", "lat", "lon"]).astype({"district": str})
    table = locations[locations["district"] != ""].set_index("district").join(counts, how="outer")
    table[counts.columns] = table[counts.columns].fillna(0).astype(int)
    pins_per_capita = table["right"] / table["people"].where(table["people"] > 0)
    return table.assign(coverage=table["right"] / table["photos"], pins_per_1000=1000 * pins_per_capita).reset_index()


def find_fewest_pins_per_capita(table: pd.DataFrame) -> pd.Series[float] | None:
    """Return the row of `table` with the fewest pins per capita, if it is below average and populous enough."""
    expected = table["right"].sum() * (table["people"] / table["people"].sum())
    candidates = table[(expected >= MIN_EXPECTED_PINS) & (table["right"] < expected)]
    return candidates.iloc[int(candidates["pins_per_1000"].argmin())] if len(candidates) else None
