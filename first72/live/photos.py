"""Turns a directory, a table, an image or a request body into checked photos, and reports what it leaves out."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from math import isinf
from os import cpu_count
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field, ValidationError

from first72.errors import InputError
from first72.files.tables import HeadingOverrides
from first72.geo import Extent, approximate_distance_km
from first72.live.duplicates import DuplicateIndex
from first72.live.geotags import (
    MAX_POSITION_ERROR_M,
    SIDECAR_SUFFIXES,
    Geotag,
    PositionSource,
    list_sidecar_paths,
    read_geotags,
)
from first72.live.images import IMAGE_DIRECTORY_NAME, MAX_IMAGE_BYTES, decode_image, store_image
from first72.live.photo_rows import IMAGE_SUFFIXES, read_photo_rows, split_photo_row
from first72.live.schemas import NewPhoto, format_validation_error, is_http_url
from first72.live.state import PLAUSIBLE_MARGIN_KM
from first72.policies.board import Position

MAX_UNLOGGED_IMAGES = 30  # Reading more images than this logs a progress message.
MAX_DISAGREEMENT_KM = 1
# Thumbnail caches and recycle bins. Names that start with a dot are skipped too.
SYSTEM_NAMES = {
    IMAGE_DIRECTORY_NAME,
    "@eaDir",
    "@__thumb",
    "@Recycle",
    "#recycle",
    "$RECYCLE.BIN",
    "__MACOSX",
    "Thumbs.db",
}


class StoredPhoto(NewPhoto):
    """A photo whose `image` is the name of a stored file."""

    image: str
    file_hash: str  # of the original file, so that a restart skips decoding it
    image_hash: str | None = None  # None for a near-uniform image
    original_image: str | None = None  # an earlier stored image of the same picture
    position_source: PositionSource | None = None
    pixel_count: int = Field(0, exclude=True)


class ImportNote(NamedTuple):
    """The `reason` why the file, row or id `source` was left out, or was added with a doubt."""

    source: str
    outcome: Literal["left_out", "questioned"]
    reason: str

    def __str__(self) -> str:
        return f"{self.outcome.replace('_', ' ').capitalize()}: {self.source} {self.reason}"


@dataclass
class PhotoBatch:
    photos: list[NewPhoto] = field(default_factory=list)  # an original precedes its duplicates
    notes: list[ImportNote] = field(default_factory=list)
    unchanged_count: int = 0  # files that the activation already has


class _Entry(NamedTuple):
    """A `photo` as the file or row `label` describes it, with its image `file` and its position's `accuracy_m`."""

    label: str
    photo: NewPhoto
    file: Path | None = None
    accuracy_m: float = 0


def read_photos(
    source: Path,
    directory: Path,
    duplicates: DuplicateIndex,
    *,
    area: Extent | None = None,
    headings: HeadingOverrides = None,
    is_known: bool = False,
) -> PhotoBatch:
    """Read the photos in `source`, and store their image files.

    Args:
        source: A directory of images, a table or one image.
        directory: The activation's directory.
        duplicates: The activation's index, to which new pictures are added.
        area: The scenario's area. Positions far outside it are dropped.
        headings: The heading to use for a column name.
        is_known: Whether the photos are only for measuring volunteers, and so need a position.

    Returns:
        The photos to post, and a note for each file or row that was left out or questioned.

    Raises:
        InputError: The table is invalid, or `source` has no usable photo.
    """
    reader = _PhotoReader(source if source.is_dir() else source.parent, directory, duplicates, area, is_known)
    is_table = source.is_file() and source.suffix.lower() not in IMAGE_SUFFIXES
    entries = list(reader.iter_table_entries(source, headings) if is_table else reader.iter_file_entries(source))
    if (image_count := sum(entry.file is not None for entry in entries)) > MAX_UNLOGGED_IMAGES:
        logging.getLogger("first72").info(f"Reading {image_count:,} images.")
    batch = PhotoBatch(notes=reader.notes)
    with ThreadPoolExecutor(min(cpu_count() or 1, 4)) as executor:  # each may hold a decoded image
        for result in (executor.map if image_count else map)(reader.read_entry, entries):
            batch.photos += result.photos
            batch.notes += result.notes
            batch.unchanged_count += result.unchanged_count
    if not batch.photos and not batch.unchanged_count:
        reasons = (f"{note.source} {note.reason}" for note in reversed(batch.notes) if note.outcome == "left_out")
        problem = "has no rows" if is_table else f"has no image: no name ends in {', '.join(IMAGE_SUFFIXES)}"
        raise InputError(next(reasons, f"{source} {problem}."))

    # The best copy of a picture becomes its original: one with a position, and then the largest.
    stored_photos = [photo for photo in batch.photos if isinstance(photo, StoredPhoto)]
    for photo in sorted(stored_photos, key=lambda photo: (photo.position is None, -photo.pixel_count)):
        photo.original_image = photo.image_hash and duplicates.match_image(photo.image, photo.image_hash)
    batch.photos.sort(key=lambda photo: bool(photo.duplicate_of or getattr(photo, "original_image", None)))
    return batch


def check_photos(photos: Sequence[NewPhoto], area: Extent | None = None) -> PhotoBatch:
    """Return `photos` without the positions that are 0, 0 or far outside `area`, and a note for each of those."""
    batch = PhotoBatch()
    for photo in photos:
        checked_photo, _, problems = _resolve_position(_Entry(photo.photo, photo), [], area)
        batch.photos.append(checked_photo)
        batch.notes += (ImportNote(photo.photo, "questioned", problem) for problem in problems)
    return batch


@dataclass
class _PhotoReader:
    """Reads the images under `root`. The other fields are the arguments of `read_photos`."""

    root: Path
    directory: Path
    duplicates: DuplicateIndex
    area: Extent | None
    is_known: bool
    notes: list[ImportNote] = field(default_factory=list)

    def iter_file_entries(self, source: Path) -> Iterator[_Entry]:
        """Yield an entry for the image `source`, or for each image in the directory `source`."""
        for file in self._list_files() if source.is_dir() else [Path(source.name)]:
            name = file.as_posix().encode(errors="replace").decode()
            if file.suffix.lower() in IMAGE_SUFFIXES:
                yield _Entry(name, NewPhoto(photo=name, known=False), file)
            elif file.suffix.lower() not in SIDECAR_SUFFIXES:
                self.notes.append(ImportNote(name, "left_out", "is not an image. A table is read only if it is named."))

    def iter_table_entries(self, source: Path, headings: HeadingOverrides) -> Iterator[_Entry]:
        """Yield an entry for each image in each row of the table `source`, read under `headings`."""
        table, problems = read_photo_rows(source, headings)
        self.notes += (ImportNote(source.name, "questioned", problem) for problem in problems)
        has_images = (table["image"] != "").any()
        for row_number, cells in zip(table.index, table.to_dict("records"), strict=True):
            label = f"{source.name}, row {row_number}"
            for fields in split_photo_row(cells):
                image, accuracy_m = fields.pop("image"), fields.pop("accuracy_m", 0)
                if not image and (has_images or not fields["photo"]):
                    self.notes.append(ImportNote(label, "left_out", "has no image."))
                    continue
                file = Path(image.replace("\\", "/")) if image and not is_http_url(image) else None
                try:
                    photo = NewPhoto.model_validate(
                        {"known": "lat" in fields, "image": None if file else image} | fields
                    )
                except ValidationError as error:
                    raise InputError(f"{source}, row {row_number}: {format_validation_error(error)}") from None
                yield _Entry(f"{label}: {image}" if file else label, photo, file, accuracy_m)

    def read_entry(self, entry: _Entry) -> PhotoBatch:
        """Return the batch of `entry` alone, after checking its position and storing its image."""
        geotags: list[Geotag] = []
        try:
            if entry.file:
                content = self._read_file(file := self._locate_file(entry.file))
                if self.duplicates.has_file(entry.photo, file_hash := sha256(content).hexdigest()):
                    return PhotoBatch(unchanged_count=1)
                image = decode_image(content)
                geotags += read_geotags(image, {path: self._read_file(path) for path in list_sidecar_paths(file)})
            photo, position_source, problems = _resolve_position(entry, geotags, self.area)
            if self.is_known and not photo.position:
                refusal = "It cannot be a known photo." if problems else "has no position."
                raise InputError(" ".join([*problems, refusal]))
        except InputError as error:
            return PhotoBatch(notes=[ImportNote(entry.label, "left_out", str(error))])
        photo.known |= self.is_known
        if entry.file:
            name = store_image(image, self.directory)
            photo = StoredPhoto(
                **photo.model_dump(exclude={"image"}),
                image=name,
                file_hash=file_hash,
                image_hash=self.duplicates.compute_image_hash(name),
                position_source=position_source,
                pixel_count=image.width * image.height,
            )
        return PhotoBatch([photo], [ImportNote(entry.label, "questioned", problem) for problem in problems])

    def _list_files(self) -> list[Path]:
        """Return the relative paths of the files under `root`, except hidden and system files."""
        files: list[Path] = []
        for parent, directory_names, file_names in self.root.walk():
            for names in (directory_names, file_names):
                names[:] = (name for name in names if name not in SYSTEM_NAMES and not name.startswith("."))
            files += ((parent / name).relative_to(self.root) for name in file_names)
        return sorted(files)

    @cached_property
    def _files_by_name(self) -> dict[str, list[Path]]:
        files_by_name = defaultdict(list)
        for file in self._list_files():
            files_by_name[file.name].append(file)
        return files_by_name

    def _locate_file(self, file: Path) -> Path:
        """Return the path of `file` under `root`. A bare name may be in a subdirectory, such as ODK's media/."""
        if (self.root / file).is_file():
            return self.root / file
        if len(matches := self._files_by_name.get(str(file), [])) > 1:
            raise InputError(f"could be {matches[0]} or {matches[1]}. Write its path.")
        if not matches:
            raise InputError("is neither a file nor a URL that starts with https://. A cell's hyperlink is not read.")
        return self.root / matches[0]

    def _read_file(self, file: Path) -> bytes:
        """Return the content of `file`. Raise InputError if it is outside `root`, unreadable or too large."""
        if not file.resolve().is_relative_to(self.root.resolve()):
            raise InputError(f"is outside {self.root}.")
        try:
            if file.stat().st_size > MAX_IMAGE_BYTES:
                raise InputError(f"exceeds the limit of {MAX_IMAGE_BYTES // 2**20} MB.")
            return file.read_bytes()
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.") from None


def _resolve_position(
    entry: _Entry, geotags: list[Geotag], area: Extent | None
) -> tuple[NewPhoto, PositionSource | None, list[str]]:
    """Return the photo of `entry` with the position that it and `geotags` agree on, its source, and the problems.

    A position that is imprecise or contradicted becomes a hint. One that is 0, 0 or far outside `area` is dropped.
    """
    photo, problems = entry.photo, []
    if photo.position:
        problem = f"has an error of {entry.accuracy_m:,.0f} m" if entry.accuracy_m > MAX_POSITION_ERROR_M else ""
        problem = "has an accuracy that is not in metres" if isinf(entry.accuracy_m) else problem
        geotags = [Geotag("table", photo.position, problem), *geotags]
    usable_tags = []
    for tag in geotags:
        rejection = _check_position(tag.position, area) if tag.position else tag.problem
        if rejection or tag.problem:
            outcome = "not used" if rejection else "only a hint"
            problems.append(f"has a position ({tag.source}) that {rejection or tag.problem}, so it is {outcome}.")
        if tag.position and not rejection:
            usable_tags.append((tag.position, tag))
    hint = photo.hint
    if hint and (rejection := _check_position(hint, area)):
        problems.append(f"has a hint that {rejection}, so it is not used.")
        hint = None
    position, source = next(((position, tag.source) for position, tag in usable_tags if not tag.problem), (None, None))
    for other_position, tag in usable_tags:
        distance_km = approximate_distance_km(*position, *other_position) if position else 0
        if tag.problem and distance_km < 0.001:  # Another source merely copies this imprecise tag.
            position = None
        elif distance_km > MAX_DISAGREEMENT_KM and not tag.problem:
            problems.append(
                f"has positions ({source}, {tag.source}) {distance_km:,.0f} km apart, so the second is only a hint."
            )
            position = None
        if not position:
            hint = hint or other_position
    coordinates = [*(position or (None, None)), *(hint or (None, None))]
    update = dict(zip(("lat", "lon", "hint_lat", "hint_lon"), coordinates, strict=True))
    return photo.model_copy(update=update), source if position else None, problems


def _check_position(position: Position, area: Extent | None) -> str:
    """Return why `position` is implausible for an activation in `area`, or an empty string."""
    if position == (0, 0):
        return "is 0, 0"
    distance_km = area.compute_distance_km(*position) if area else 0
    return f"is {distance_km:,.0f} km outside the area" if distance_km > PLAUSIBLE_MARGIN_KM else ""
