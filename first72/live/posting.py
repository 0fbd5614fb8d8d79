"""Posts batches of photos to the platform, and reports what became of each file or row."""

from collections.abc import Sequence
from typing import Literal, TypedDict

import pandas as pd

from first72.errors import InputError
from first72.geotagging.model import Geotagger
from first72.live.photo_index import OPEN_STATUSES
from first72.live.photo_rows import MAX_PHOTOS
from first72.live.photos import PhotoBatch, StoredPhoto
from first72.live.platform import Platform
from first72.live.schemas import NewPhoto

type Outcome = Literal["added", "merged", "geotagged", "known", "unchanged", "left_out", "questioned"]


class ImportEntry(TypedDict):
    source: str  # a file, a row or an id
    photo: str | None
    outcome: Outcome
    detail: str


def post_batch(platform: Platform, batch: PhotoBatch) -> list[ImportEntry]:
    """Post the photos of `batch` to `platform`, and return an entry for each of its files or rows."""
    report = post_photos(platform, batch.photos)
    for source, outcome, reason in batch.notes:
        report.append(ImportEntry(source=source, photo=None, outcome=outcome, detail=f"It {reason}"))
    if batch.unchanged_count:
        source = f"{batch.unchanged_count:,} of the files"
        report.append(ImportEntry(source=source, photo=None, outcome="unchanged", detail="Posted before."))
    return report


def post_photos(platform: Platform, photos: Sequence[NewPhoto]) -> list[ImportEntry]:
    """Post `photos` to `platform` and return an entry for each. Raise InputError, posting none, if one is invalid."""
    _check_photos(platform, photos)
    cell_count = len(platform.catalogue.grid_cells)
    report = [_post_photo(platform, photo) for photo in photos]
    if len(platform.catalogue.grid_cells) > cell_count:
        platform.update_area()
    return report


def add_guesses(batch: PhotoBatch, geotagger: Geotagger) -> None:
    """Give each photo of `batch` that has a caption and no guess the estimate of `geotagger`, if it has one."""
    if not (photos := [photo for photo in batch.photos if photo.text and photo.guess is None]):
        return
    estimates = geotagger.predict(pd.DataFrame({"title": [photo.text for photo in photos]}))
    for photo, estimate in zip(photos, estimates.itertuples(), strict=True):
        if estimate.confidence > 0:
            photo.guess_lat, photo.guess_lon, photo.guess_confidence = estimate.lat, estimate.lon, estimate.confidence


def _check_photos(platform: Platform, photos: Sequence[NewPhoto]) -> None:
    """Raise InputError if `photos` exceed `MAX_PHOTOS`, give one id two links, or name an unknown original."""
    images, new_links = platform.catalogue.images, dict[str, str | None]()
    for photo in photos:
        if photo.duplicate_of and photo.duplicate_of not in images and photo.duplicate_of not in new_links:
            raise InputError(
                f"duplicate_of {photo.duplicate_of!r:.60} of photo {photo.photo!r:.60} is no earlier photo. "
                "No photo was added."
            )
        link = images[photo.photo] if photo.photo in images else new_links.setdefault(photo.photo, photo.image)
        if photo.image and not isinstance(photo, StoredPhoto) and photo.image != link:
            raise InputError(f"The id {photo.photo!r:.60} belongs to another image. No photo was added.")
    if len(images) + len(new_links) > MAX_PHOTOS:
        raise InputError(f"An activation has a limit of {MAX_PHOTOS:,} photos.")


def _post_photo(platform: Platform, photo: NewPhoto) -> ImportEntry:
    """Post `photo`, or apply its position to the existing photo with its id. Return what became of it."""
    images, photo_id, detail = platform.catalogue.images, photo.photo, ""
    outcome: Outcome = "unchanged"
    if isinstance(photo, StoredPhoto) and images.get(photo_id, photo.image) != photo.image:
        photo_id = f"{photo_id} ({photo.image[:8]})"  # Cameras reuse file names.
    if photo_id not in images:
        details = photo.model_dump(exclude={"photo", "lat", "lon"}, exclude_none=True)
        if original_id := _find_original(platform, photo):
            details["duplicate_of"] = original_id
        platform.record_event("photo", photo_id, None, photo.position, details)
        outcome = "merged" if original_id else "added"
        detail = _describe_merge(platform, photo_id) if original_id else ""
    elif (photo_id, photo.position) in platform.stated_positions:
        pass  # Reading a table again must not undo the coordinator's corrections.
    elif photo.position and not platform.get_photo(platform.get_original_id(photo_id)).known:
        if photo.known and platform.get_status(photo_id) in OPEN_STATUSES:
            platform.record_event("verify", photo_id, None, photo.position, {"audit": True})
            outcome, detail = "known", "It was posted before, and now only measures volunteers."
        elif platform.get_status(platform.get_original_id(photo_id)) != "withdrawn":
            platform.verify_photo(photo_id, photo.position)
            outcome, detail = "geotagged", "It was posted before, and is now pinned at this position."
    if outcome == "unchanged" and (photo.text or "") not in platform.get_photo(photo_id).text:
        outcome, detail = "questioned", "Its id is taken. To add this caption, give it a new id and duplicate_of."
    if outcome == "added" and photo.position:
        outcome = "known" if photo.known else "geotagged"
    return ImportEntry(source=photo.photo, photo=photo_id, outcome=outcome, detail=detail)


def _describe_merge(platform: Platform, photo_id: str) -> str:
    """Return the report's detail for the duplicate `photo_id`, with a warning if its original will get no pin."""
    original_id = platform.get_original_id(photo_id)
    if (status := platform.get_status(original_id)) in (*OPEN_STATUSES, "pinned"):
        return f"It repeats {original_id}."
    return f"It repeats {original_id}, which is {status.replace('_', ' ')}, so it gets no pin."


def _find_original(platform: Platform, photo: NewPhoto) -> str | None:
    """Return the id of the photo that `photo` repeats, or None.

    A detected duplicate is not merged if only one of the two is for measuring: the merge would hide a disaster photo,
    or publish a known one.
    """
    original_id = platform.duplicate_index.find_original(photo)
    if original_id is None or photo.duplicate_of:
        return original_id
    is_original_known = platform.get_status(platform.get_original_id(original_id)) == "known"
    return original_id if is_original_known == bool(photo.position and photo.known) else None
