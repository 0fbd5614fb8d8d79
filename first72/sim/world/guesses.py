"""The geotagger's guesses, from a model trained on a synthetic archive of pre-disaster photos."""

from typing import Any

import pandas as pd

from first72.geotagging.model import Geotagger
from first72.scenarios.scenario import Scenario
from first72.sim.world import concepts
from first72.sim.world.metadata import EVERYDAY_WORDS, draw_photo_metadata, draw_text
from first72.sim.world.sampling import choose_indices, sample_positions
from first72.sim.world.tables import World
from first72.streams import create_rng


def draw_archive(scenario: Scenario, seed: int) -> pd.DataFrame:
    """Return the training photos of `scenario` under `seed`, distributed by population, with distinct users."""
    rng, towns, count = create_rng(seed, "archive"), scenario.area.towns, scenario.settings.geotagger.archive_photos
    town = choose_indices(towns["exposed"].to_numpy(), rng.random(count))
    lat, lon = sample_positions(scenario, town, rng)
    concept_names = concepts.NAMES[choose_indices(concepts.SHARES, rng.random(count))]
    photos = towns.iloc[town].assign(lat=lat, lon=lon, place_id=town, concepts=concept_names, difficulty=1.0)
    user, tags = draw_text(photos, rng, EVERYDAY_WORDS)
    return pd.DataFrame({"user": "archive " + user, "tags": tags, "lat": lat, "lon": lon})


def predict_guesses(scenario: Scenario, world: World, seed: int) -> dict[str, Any]:
    """Train the geotagger of `scenario` under `seed`; return the guess_* columns for the photos of `world`."""
    model = Geotagger(scenario.settings.geotagger.model, scenario.radius_km).fit(draw_archive(scenario, seed))
    metadata = draw_photo_metadata(scenario, world, seed)[["user", "tags"]].assign(photo=world.photos["photo"])
    predictions = model.predict(metadata)
    predictions["confidence"] = predictions["confidence"].where(predictions["lat"].notna())
    return {f"guess_{name}": predictions[name].to_numpy(dtype=float) for name in ("lat", "lon", "confidence")}
