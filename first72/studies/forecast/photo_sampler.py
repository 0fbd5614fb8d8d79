"""Builds simulated photos with the posting hours of the real ones."""

import numpy as np
import pandas as pd


def resample_photos(
    drawn: pd.DataFrame, postings: pd.DataFrame, placeable_factor: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Return a photo of the world table `drawn` for each of `postings` (hour, known, and priority or NaN).

    Photos keep their order, so that a duplicate follows its original. `placeable_factor` scales the share of them that
    have a position.
    """
    is_known, has_position = postings["known"].to_numpy(), drawn["lat"].notna().to_numpy()
    ordinary_rows = np.flatnonzero(~drawn["known"] | drawn["known"].all())
    rows = np.zeros(len(postings), int)
    rows[~is_known] = np.resize(ordinary_rows, (~is_known).sum())
    first_rows = pd.Series(np.flatnonzero(~is_known), rows[~is_known]).groupby(level=0).min()
    placeable_share, quantiles = has_position[ordinary_rows].mean(), rng.random(len(rows))
    gains_position = ~has_position[rows] & (
        quantiles * (1 - placeable_share) < placeable_share * (placeable_factor - 1)
    )
    is_replaced = (is_known | gains_position) & has_position.any()
    rows[is_replaced] = rng.choice(np.flatnonzero(has_position), is_replaced.sum())
    photos = drawn.iloc[rows].reset_index(drop=True)
    originals = first_rows.reindex(photos["original"].mask(is_replaced, -1), fill_value=-1).to_numpy()
    photos.loc[~is_known & (originals < 0) & (quantiles > placeable_factor), ["lat", "lon"]] = np.nan
    return photos.assign(
        photo=photos.index,
        hour=postings["hour"],
        priority=postings["priority"].fillna(photos["priority"]),
        known=is_known & has_position.any(),
        original=originals,
    )
