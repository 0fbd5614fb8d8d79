"""Encodes the coordinator's downloads with the writers that the commands use."""

from collections.abc import Buffer, Iterator, Sequence
from io import RawIOBase
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import pandas as pd

from first72.dispatch.dispatcher import ANSWER_COLUMNS
from first72.files.activation import Activation, read_activation
from first72.files.write import write_table
from first72.live.feeds import FEED_COLUMNS, Point
from first72.live.images import get_image_path

ARCHIVE_IMAGE_DIRECTORY = "images"


class _WriteOnlyBuffer(RawIOBase):
    """A file that cannot seek, so that ZipFile never returns to what it has written."""

    def __init__(self) -> None:
        self._content = bytearray()

    def write(self, chunk: Buffer, /) -> int:
        self._content += chunk
        return memoryview(chunk).nbytes

    def take_bytes(self) -> bytes:
        return self._content.take_bytes()


def export_answers(directory: Path, discarded: set[tuple[str, int]]) -> bytes:
    """Return the answers of the activation in `directory` as CSV, without `discarded` or set-aside ones."""
    return _encode_table(_partition_answers(read_activation(directory), discarded)["answers.csv"], "answers.csv")


def encode_tables(
    directory: Path, pins: list[Point], estimates: list[Point], discarded: set[tuple[str, int]]
) -> dict[str, bytes]:
    """Return `pins`, `estimates` and the tables of the activation in `directory`, encoded, by file name."""
    activation = read_activation(directory)
    tables = {
        **dict.fromkeys(("pins.geojson", "pins.csv"), _make_point_table(pins)),
        **dict.fromkeys(("estimates.geojson", "estimates.csv"), _make_point_table(estimates)),
        "pins_as_released.csv": activation.pins,
        **_partition_answers(activation, discarded),
        "truth.csv": activation.truth,
        "photos.csv": activation.photos.replace(
            {"image": {r"^(?=\w+\.jpg$)": f"{ARCHIVE_IMAGE_DIRECTORY}/"}}, regex=True
        ),
        "volunteers.csv": activation.volunteers,
    }
    return {file_name: _encode_table(table, file_name) for file_name, table in tables.items()}


def stream_archive(tables: dict[str, bytes], directory: Path, image_names: Sequence[str]) -> Iterator[bytes]:
    """Yield a ZIP archive of `tables` and of the images `image_names` in `directory`, one file at a time."""
    sink = _WriteOnlyBuffer()
    images = (
        (f"{ARCHIVE_IMAGE_DIRECTORY}/{name}", path.read_bytes())
        for name in image_names
        if (path := get_image_path(directory, name, "full")).exists()
    )
    with ZipFile(sink, "w") as archive:
        for file_name, content in chain(tables.items(), images):
            archive.writestr(file_name, content, ZIP_DEFLATED if file_name in tables else ZIP_STORED)
            yield sink.take_bytes()
    yield sink.take_bytes()


def _make_point_table(points: list[Point]) -> pd.DataFrame:
    """Return `points` as a table whose stored images are paths in the archive."""
    table = pd.DataFrame(points, columns=FEED_COLUMNS)
    table["duplicates"] = table["duplicates"].map("; ".join)
    return table.replace({"image": {"^/api/images": ARCHIVE_IMAGE_DIRECTORY}}, regex=True)


def _partition_answers(activation: Activation, discarded: set[tuple[str, int]]) -> dict[str, pd.DataFrame]:
    """Return the answers in `activation` that count, are set aside and are `discarded`, by file name."""
    answers, is_set_aside = activation.answers[["photo", "volunteer", *ANSWER_COLUMNS]], activation.answers["set_aside"]
    is_discarded = pd.MultiIndex.from_frame(answers[["photo", "volunteer"]]).isin(discarded)
    return {
        "answers.csv": answers[~is_set_aside & ~is_discarded],
        "answers_set_aside.csv": answers[is_set_aside & ~is_discarded],
        "answers_discarded.csv": answers[is_discarded],
    }


def _encode_table(table: pd.DataFrame, file_name: str) -> bytes:
    """Return `table` encoded in the format that the suffix of `file_name` selects."""
    with TemporaryDirectory() as temporary_directory:
        write_table(table, Path(temporary_directory, file_name))
        return Path(temporary_directory, file_name).read_bytes()
