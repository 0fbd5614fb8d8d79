"""The photo stream: generated, from a table, or from a custom source."""

from typing import Any

import numpy as np
import pandas as pd

from first72.error_attribution import attribute_errors
from first72.errors import AgentError, InputError
from first72.geo import Extent, Floats, Ints, shift_position, wrap_lon
from first72.scenarios.custom_code import CustomClass, PhotoSetting
from first72.scenarios.inputs import PHOTO_KINDS, read_photos
from first72.scenarios.scenario import Scenario
from first72.scenarios.towns import TOWN_COLUMNS, find_nearest_town
from first72.sim.world import concepts
from first72.sim.world.arrivals import compute_arrival_hours, compute_burst_hours
from first72.sim.world.model import draw_model_guesses
from first72.sim.world.sampling import choose_indices, sample_positions
from first72.sim.world.shared_errors import Columns, draw_revealed_truth, draw_shared_errors
from first72.streams import create_rng

PLACEABLE, DUPLICATE = PHOTO_KINDS.index("placeable"), PHOTO_KINDS.index("duplicate")
COLUMN_DEFAULTS: Columns = {
    "town": "",
    "district": "",
    **dict.fromkeys(["hint_lat", "hint_lon", "twin_lat", "twin_lon"], np.nan),
    "twin_share": 0.0,
    **dict.fromkeys(["guess_lat", "guess_lon", "guess_confidence"], np.nan),
    **dict.fromkeys(["known", "detected"], False),
    **dict.fromkeys(["report_hours", "decoy_lat", "decoy_lon"], np.nan),
    **dict.fromkeys(["offset_north_km", "offset_east_km", "misled_share"], 0.0),
}
FIRST_COLUMNS = ["photo", "hour", "kind", "lat", "lon", "original", "difficulty", "priority"]
RESAMPLED_COLUMNS = ("difficulty", "twin_lat", "twin_lon", "twin_share", "concepts")  # for known_stock
MEAN_REPOST_LAG = 200  # in placeable photos posted since the original


def draw_photos(scenario: Scenario, seed: int) -> tuple[pd.DataFrame, Extent]:
    """Return the photo table of `scenario` under `seed`, and the extent of uniform blunders."""
    source = scenario.photos.source
    if scenario.photos.file or source:
        table = _run_photo_source(source, scenario, seed) if source else scenario.inputs["photos.file"].content
        columns, extent = _complete_table(table, scenario, seed), Extent.from_positions(table["lat"], table["lon"])
    else:
        columns, extent = _generate_photos(scenario, seed), scenario.area.footprint.extent
    columns |= draw_shared_errors(scenario, columns, seed) | draw_revealed_truth(scenario, columns, seed)
    if scenario.photos.known_stock and len(columns["hour"]):
        columns = _prepend_known_photos(_draw_known_photos(columns, extent, scenario, seed), columns)
    index, original = pd.RangeIndex(len(columns["hour"])), np.asarray(columns["original"])
    is_detected = create_rng(seed, "detected duplicates").random(len(index)) < scenario.photos.duplicate_recall
    columns |= {"detected": is_detected & (original >= 0)} | draw_model_guesses(scenario, columns, seed)
    needs_copy = bool(scenario.photos.file)  # the scenario's table is reused for other seeds
    return pd.DataFrame(dict.fromkeys(FIRST_COLUMNS) | COLUMN_DEFAULTS | columns, index=index, copy=needs_copy), extent


def _draw_known_photos(photos: Columns, extent: Extent, scenario: Scenario, seed: int) -> Columns:
    """Return the columns of the `known_stock` photos in `extent`, with attributes resampled from `photos`."""
    count, rng, ids = scenario.photos.known_stock, create_rng(seed, "stock"), photos["photo"]
    if scenario.photos.file or scenario.photos.source:
        lat, lon = rng.uniform((extent.south, extent.west), (extent.north, extent.east), (count, 2)).T
    else:
        lat, lon = sample_positions(
            scenario, choose_indices(scenario.area.towns["exposed"].to_numpy(), rng.random(count)), rng
        )
    rows, child_seed = rng.integers(len(ids), size=count), int(rng.integers(2**63))
    known_photos: Columns = {name: np.asarray(photos[name])[rows] for name in RESAMPLED_COLUMNS if name in photos}
    known_photos |= {"lat": lat, "lon": wrap_lon(lon), "original": np.full(count, -1)}
    known_photos |= _draw_priorities_and_hints(scenario, lat, lon, child_seed) | draw_shared_errors(
        scenario, known_photos, child_seed
    )
    if ids.dtype.kind in "iu":  # ids after the last one would leak the number of future photos
        known_photos["photo"] = np.arange(-count, 0) + min(int(ids.min()), 0)
    else:
        known_photos["photo"] = "stock " + np.arange(count).astype(str)
    return COLUMN_DEFAULTS | known_photos | {"hour": 0.0, "kind": "placeable", "priority": 1.0, "known": True}


def _prepend_known_photos(known_photos: Columns, photos: Columns) -> Columns:
    """Return the columns of `known_photos` followed by `photos`, with `original` reindexed."""
    count, original = len(known_photos["photo"]), np.asarray(photos["original"])
    photos = {"known": np.zeros(len(original), dtype=bool)} | photos
    photos["original"] = np.where(original < 0, -1, original + count)
    return {name: np.append(np.broadcast_to(known_photos.get(name, ""), count), photos[name]) for name in photos}


def _run_photo_source(code: CustomClass, scenario: Scenario, seed: int) -> pd.DataFrame:
    """Run the photo source `code` for `scenario` under `seed`, and return its validated table."""
    area, name = scenario.area, code.cls.__name__
    towns = area.towns[TOWN_COLUMNS].copy()
    setting = PhotoSetting(
        scenario.hours, scenario.photos.scaled_count, area.footprint.extent, towns, area.footprint.geometry
    )
    with attribute_errors(code.cls):
        table = code.create_instance().photos(create_rng(seed, "photo source"), setting)
    if not isinstance(table, pd.DataFrame):
        raise AgentError(f"{name}.photos must return a pandas DataFrame, not {type(table).__name__}.")
    try:
        return read_photos(table)
    except InputError as error:
        raise AgentError(f"{name}.photos must return a valid table of photos. {error}") from None


def _complete_table(table: pd.DataFrame, scenario: Scenario, seed: int) -> Columns:
    """Return the columns of the user's `table`, with the missing ones drawn from `scenario` under `seed`."""
    table = table[: table["hour"].searchsorted(scenario.hours, side="right")]
    lat, lon = table["lat"].to_numpy(), table["lon"].to_numpy()
    located_rows, towns = np.flatnonzero(~np.isnan(lat)), scenario.area.towns
    columns: Columns = {}
    if 0 < len(located_rows) < len(table):
        # A photo without a position uses a random photo's for its hint; a missing hint would leak its kind.
        position_rows = np.where(
            np.isnan(lat), create_rng(seed, "borrowed places").choice(located_rows, len(lat)), np.arange(len(lat))
        )
        lat, lon = lat[position_rows], lon[position_rows]
    if len(towns) and len(located_rows):
        town_indices = find_nearest_town(lat, lon, towns)
        columns = {} if "twin_lat" in table else _draw_twins(scenario, town_indices, seed)
        columns |= {} if "town" in table else _get_town_columns(towns, town_indices, table["lat"].notna().to_numpy())
    if "difficulty" not in table:
        difficulty_scores = create_rng(seed, "difficulty").standard_normal(len(table))
        columns["difficulty"] = np.exp(scenario.photos.difficulty_spread * difficulty_scores)
    columns |= _draw_priorities_and_hints(scenario, lat, lon, seed) | {name: table[name].array for name in table}
    if "twin_share" in table:
        columns["twin_share"] = table["twin_share"].fillna(0).to_numpy()
    elif "twin_lat" in table:
        columns["twin_share"] = table["twin_lat"].notna().to_numpy() * scenario.settings.noise.lookalike_share
    return columns


def _generate_photos(scenario: Scenario, seed: int) -> Columns:
    """Return the columns of the synthetic photos of `scenario` under `seed`."""
    photos, towns = scenario.photos, scenario.area.towns
    hour, town_indices = _draw_hours_and_towns(scenario, seed)
    count = len(hour)
    kind, source_rows = _draw_kinds(scenario, count, seed)
    lat, lon = sample_positions(scenario, town_indices, create_rng(seed, "photo places"))
    concept = choose_indices(concepts.SHARES, create_rng(seed, "concepts").random(count))
    residuals = np.sqrt(1 - photos.concept_effect**2) * create_rng(seed, "difficulty").standard_normal(count)
    difficulty = np.exp(
        photos.difficulty_spread * (photos.concept_effect * concepts.DIFFICULTY_SCORES[concept] + residuals)
    )
    content_columns = {"difficulty": difficulty, "concepts": concepts.NAMES[concept]} | _draw_twins(
        scenario, town_indices, seed
    )
    content_columns |= _draw_priorities_and_hints(scenario, lat, lon, seed)
    has_position = kind <= DUPLICATE
    content_columns |= {"lat": np.where(has_position, lat, np.nan), "lon": np.where(has_position, lon, np.nan)}
    return {
        "photo": np.arange(count),
        "hour": hour,
        "kind": np.array(PHOTO_KINDS, dtype=object)[kind],
        "original": np.where(kind == DUPLICATE, source_rows, -1),
        **{name: values[source_rows] for name, values in content_columns.items()},
        **_get_town_columns(towns, town_indices[source_rows], has_position),
    }


def _draw_hours_and_towns(scenario: Scenario, seed: int) -> tuple[Floats, Ints]:
    """Return each photo's hour and town index. Network outage thins posts by damage, at a constant total."""
    photos, hour, weight = scenario.photos, _draw_hours(scenario, seed), scenario.area.towns["weight"].to_numpy()
    quantiles = create_rng(seed, "photo towns").random(len(hour))
    if not photos.silenced_share:
        return hour, choose_indices(weight, quantiles)
    outage_weight = weight * (1 - photos.silenced_share * scenario.area.towns["hit"].to_numpy())
    early, late = np.split(hour, [hour.searchsorted(photos.silence_hours)])
    if len(late):
        rng, share = create_rng(seed, "silence"), outage_weight.sum() / weight.sum()
        is_retained = rng.random(len(early)) < share * len(hour) / (share * len(early) + len(late))
        replacement_hours = np.interp(rng.uniform(0, len(late) - 1, (~is_retained).sum()), np.arange(len(late)), late)
        early, late = early[is_retained], np.sort(np.append(late, replacement_hours))
    return np.append(early, late), np.append(
        choose_indices(outage_weight, quantiles[: len(early)]), choose_indices(weight, quantiles[len(early) :])
    )


def _draw_hours(scenario: Scenario, seed: int) -> Floats:
    """Return the sorted posting hours of `scenario` under `seed`, including aftershocks and surges."""
    count, hours = scenario.photos.scaled_count, scenario.hours
    quantiles = create_rng(seed, "photo hours").random(count)
    hour_arrays = [compute_arrival_hours(scenario.photos, quantiles, hours, scenario.area.local_hour)]
    aftershock_count = 0
    for name, event in scenario.settings.events.items():
        if event.hour >= hours:
            continue
        if event.kind == "aftershock":
            rows = slice(aftershock_count, aftershock_count := aftershock_count + round(event.share * count))
            hour_arrays[0][rows] = compute_burst_hours(quantiles[rows], event.hour, event.duration_hours, hours)
        elif event.photos:
            surge_quantiles = create_rng(seed, "surge photos", name).random(event.photos)
            hour_arrays.append(compute_burst_hours(surge_quantiles, event.hour, event.duration_hours, hours))
    return np.sort(np.concatenate(hour_arrays).clip(max=hours))


def _draw_kinds(scenario: Scenario, count: int, seed: int) -> tuple[Ints, Ints]:
    """Return, for `count` photos, each one's index in PHOTO_KINDS and source row: its original's or its own."""
    shares = [getattr(scenario.photos, f"{kind}_share") for kind in PHOTO_KINDS[1:]]
    kind = choose_indices(np.array([max(1 - sum(shares), 0), *shares]), create_rng(seed, "photo kinds").random(count))
    duplicate_rows = np.flatnonzero(kind == DUPLICATE)
    if len(duplicate_rows) and not (kind[: duplicate_rows[0]] == PLACEABLE).any():
        kind[duplicate_rows[0]], duplicate_rows = PLACEABLE, duplicate_rows[1:]
    original_rows = np.flatnonzero(kind == PLACEABLE)
    earlier_counts = original_rows.searchsorted(duplicate_rows)
    lag = create_rng(seed, "duplicates").geometric(1 / MEAN_REPOST_LAG, len(duplicate_rows))
    source_rows = np.arange(count)
    source_rows[duplicate_rows] = original_rows[(earlier_counts - lag) % earlier_counts]
    return kind, source_rows


def _get_town_columns(towns: pd.DataFrame, town_indices: Ints, has_position: Any) -> Columns:
    """Return the columns town, district and place_id for `town_indices`, blank unless `has_position`."""
    names = {"town": towns["town"], "district": towns["district"], "place_id": towns.index.astype(str)}
    rows = np.where(has_position, town_indices, -1)
    return {name: values.array.take(rows, allow_fill=True, fill_value="") for name, values in names.items()}


def _draw_twins(scenario: Scenario, town_indices: Ints, seed: int) -> Columns:
    """Return the twin_* columns for `town_indices`: a point in each town's look-alike, a namesake if it has one."""
    towns, noise = scenario.area.towns, scenario.settings.noise
    if len(towns) < 2 or not (noise.lookalike_share or noise.namesake_share):
        return {}
    rng = create_rng(seed, "twins")
    twin = (np.arange(len(towns)) + rng.integers(1, len(towns), len(towns))) % len(towns)
    share = np.full(len(towns), noise.lookalike_share)
    rows, namesakes = scenario.area.namesakes
    twin[rows], share[rows] = namesakes, max(noise.namesake_share, noise.lookalike_share)
    twin_lat, twin_lon = sample_positions(scenario, twin[town_indices], rng)
    return {"twin_lat": twin_lat, "twin_lon": twin_lon, "twin_share": share[town_indices]}


def _draw_priorities_and_hints(scenario: Scenario, lat: Floats, lon: Floats, seed: int) -> Columns:
    """Return the priority and hint columns for photos at (`lat`, `lon`), independent of their kind."""
    photos, count = scenario.photos, len(lat)
    is_urgent = create_rng(seed, "priority").random(count) < photos.urgent_share
    columns: Columns = {"priority": np.where(is_urgent, photos.urgent_priority, 1.0)}
    if photos.hint_share:
        has_hint = create_rng(seed, "hinted").random(count) < photos.hint_share
        hint = shift_position(lat, lon, *create_rng(seed, "hints").normal(0, photos.hint_sigma_km, (count, 2)).T)
        columns["hint_lat"], columns["hint_lon"] = np.where(has_hint, hint, np.nan)
    return columns
