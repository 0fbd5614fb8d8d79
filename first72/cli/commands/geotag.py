import sys
from pathlib import Path
from typing import Annotated

import typer
lazy import pandas as pd

from first72.cli.options import parse_column_names
from first72.cli.output import JsonFlag, Overwrite, print_json
lazy from first72.files.outputs import Outputs
lazy from first72.files.predictions import read_tagged_chunks
lazy from first72.files.write import get_table_suffix, write_table
lazy from first72.geotagging.model import Geotagger


def run_command(
    train: Annotated[Path, typer.Argument(help="Training photos with lat, lon, user and tags or title; or YFCC100M.")],
    photos: Annotated[Path, typer.Argument(help="Photos to geotag, with photo, user and tags or title.")],
    out: Annotated[Path, typer.Option(help="Output table of photo, lat, lon and confidence.")],
    model: Annotated[str, typer.Option(help="basic or full.")] = "full",
    radius_km: Annotated[float, typer.Option(help="Confidence is the probability of an error below this.")] = 1.0,
    column: Annotated[list[str] | None, typer.Option(metavar="NAME=HEADING", help="Map a column's heading.")] = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Estimate where photos were taken from their tags and titles."""
    geotagger, names = Geotagger(model, radius_km), parse_column_names(column)
    get_table_suffix(out)
    outputs = Outputs("geotag", [out], [train, photos], overwrite)
    # Read `photos` before training, so that invalid input fails early.
    table = pd.concat(read_tagged_chunks(photos, names, placed=False))
    estimates = geotagger.fit(train, names).predict(table)
    with outputs:
        write_table(estimates, out)
    placed_count, training_count = int(estimates["lat"].notna().sum()), geotagger.training_photos - geotagger.left_out
    if geotagger.left_out:
        print(
            f"Left out {geotagger.left_out:,} of {geotagger.training_photos:,} training photos, "
            f"as they, or others by their users, are in {photos}.",
            file=sys.stderr,
        )
    if as_json:
        counts = {"photos": len(estimates), "placed": placed_count, "training_photos": training_count}
        print_json({**counts, "left_out": geotagger.left_out, "model": geotagger.model, "out": out})
    else:
        summary = f"Placed {placed_count:,} of {len(estimates):,} photos, from {training_count:,} training photos."
        print(f"{summary} Wrote {out}.")
