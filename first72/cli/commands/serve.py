import json
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from first72.cli import options
from first72.errors import InputError
lazy from first72.live import server, startup
lazy from first72.live.app import TileSource

OPENSTREETMAP_TILE_URL = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"


def run_command(
    directory: Annotated[Path, typer.Argument(help="The activation directory. Serving it again resumes it.")],
    scenario: Annotated[str | None, typer.Option(metavar="S", help="Gives the area, the hours and the radius.")] = None,
    photos: Annotated[
        Path | None, typer.Option(metavar="FILE_OR_DIR", help="A table of photos, or a directory of images.")
    ] = None,
    known_photos: Annotated[
        Path | None, typer.Option(metavar="FILE_OR_DIR", help="Photos with positions that only measure volunteers.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME=HEADING", help="Map a heading of the photo tables.")
    ] = None,
    geotagger: Annotated[
        Path | None,
        typer.Option(metavar="TRAIN", help="Guess positions from captions, trained on these tagged photos."),
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="P", help=f"{options.POLICY_HELP} [default: the scenario's, or adaptive]")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 accepts other machines.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8072,
    tiles: Annotated[
        str, typer.Option(metavar="URL", help="The URL template of the map tiles.")
    ] = OPENSTREETMAP_TILE_URL,
    tiles_credit: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The attribution of the map tiles. [default: OpenStreetMap]")
    ] = None,
    speed: Annotated[
        float | None, typer.Option(help="How many times faster the clock runs. [default: 1; in a rehearsal 120]")
    ] = None,
    rehearse: Annotated[bool, typer.Option("--rehearse", help="Simulate the photos and volunteers.")] = False,
    allow: options.AllowedFiles = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the URL and the keys as one line of JSON.")] = False,
) -> None:
    """Run a policy on real volunteers, with a page for them and one for the coordinator."""
    if not all(f"{{{axis}}}" in tiles.replace("{-y}", "{y}") for axis in "zxy"):
        raise InputError(f"--tiles needs {{z}}, {{x}} and {{y}}, as in {OPENSTREETMAP_TILE_URL}.")
    try:
        tile_source = TileSource(tiles, tiles_credit)  # The first use imports the libraries of the `live` extra.
        listener, url = server.open_listener(host, port)
    except ModuleNotFoundError as error:
        raise InputError(f"serve needs {error.name}. Install first72 with its extra: first72[live].") from None
    with listener:
        with options.guard_execution():
            loaded_scenario = (
                options.open_scenario(scenario, None, allow, [policy] if policy else []) if scenario else None
            )
            service = startup.open_service(
                directory,
                loaded_scenario,
                photos,
                policy,
                speed,
                rehearse,
                known_photos,
                options.parse_column_names(column),
                geotagger,
            )
        with closing(service.journal), suppress(KeyboardInterrupt):
            http_server = server.make_server(service, tile_source)
            keys = service.journal.settings["keys"]
            server.tune_process()
            if as_json:
                print(json.dumps({"url": url} | {f"{role}_key": key for role, key in keys.items()}), flush=True)
            else:
                platform = service.platform
                counts = f"{len(platform.board.photos):,} photos ({len(platform.catalogue.known_ids):,} known)"
                counts += f" and {platform.answer_count:,} answers"
                print(f"{directory} is at hour {platform.board.hour:.1f}, with {counts}.")
                if outcomes := Counter(entry["outcome"].replace("_", " ") for entry in service.startup_report):
                    print("Import: " + ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items()) + ".")
                print(f"Volunteers:  {url}/#{keys['join']}")
                print(f"Coordinator: {url}/coordinator#{keys['coordinator']}")
                print("Keep the second link private. Ctrl-C stops the server without data loss.", flush=True)
            http_server.run([listener])
