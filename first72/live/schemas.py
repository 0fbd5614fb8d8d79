"""The schemas of request bodies, with the limits of each field."""

import re
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from first72.dispatch.arguments import HOME_RADIUS_KM
from first72.estimators.beliefs import Estimate
from first72.live.images import ImageSize
from first72.live.photo_index import PhotoStatus
from first72.policies.board import Position

MAX_PHOTOS_PER_REQUEST = 10_000


def _validate_text(text: str) -> str:
    """Return `text`, or raise ValueError if it holds NUL, which no table reader accepts."""
    if "\0" in text:
        raise ValueError("must not contain NUL")
    return text


Latitude = Annotated[float, Field(ge=-90, le=90, strict=True)]
Longitude = Annotated[float, Field(ge=-180, le=180, strict=True)]
StrictFlag = Annotated[bool, Field(strict=True)]
Priority = Annotated[float, Field(ge=0, le=1e6)]
Confidence = Annotated[float, Field(ge=0, le=1, strict=True)]
Cursor = Annotated[str, Field(pattern=r"^([0-9a-f]+-[0-9]{1,18})?$")]
SearchText = Annotated[str, Field(max_length=2000), AfterValidator(_validate_text)]
PhotoId = Annotated[
    str, Field(min_length=1, max_length=2000, coerce_numbers_to_str=True), AfterValidator(_validate_text)
]


def is_http_url(image: str) -> bool:
    return image.lower().startswith(("https://", "http://"))


def _validate_url(image: str) -> str:
    """Return `image`, or raise ValueError if it is neither empty nor an HTTP URL."""
    if image and not is_http_url(image):
        raise ValueError("must be a URL that starts with https:// or http://")
    if re.search(r"\shttps?://", image, re.IGNORECASE):
        raise ValueError("must be one URL; post one photo for each")
    return image


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class PositionBody(RequestBody):
    lat: Latitude | None = None
    lon: Longitude | None = None

    @property
    def position(self) -> Position | None:
        return None if self.lat is None or self.lon is None else (self.lat, self.lon)


class HomeLocation(NamedTuple):
    lat: Latitude
    lon: Longitude
    radius_km: Annotated[float, Field(gt=0, le=1000)] = HOME_RADIUS_KM


class JoinRequest(RequestBody):
    name: Annotated[str, Field(max_length=100), AfterValidator(_validate_text)] | None = None
    home: HomeLocation | None = None


class TaskRequest(RequestBody):
    task: int


class AnswerRequest(TaskRequest, PositionBody):
    cannot_place: StrictFlag = False
    irrelevant: StrictFlag = False

    @model_validator(mode="after")
    def _check_position_or_cannot_place(self) -> Self:
        if not (self.lat is None) == (self.lon is None) == self.cannot_place + self.irrelevant:
            raise ValueError("an answer must have one of lat and lon, cannot_place or irrelevant")
        return self


class PhotoRequest(RequestBody):
    photo: PhotoId


class VerifyRequest(PhotoRequest):
    lat: Latitude
    lon: Longitude
    audit: StrictFlag = True
    force: StrictFlag = False
    publish: StrictFlag = False


class GuessRequest(PhotoRequest):
    lat: Latitude
    lon: Longitude
    confidence: Confidence


class PriorityRequest(PhotoRequest):
    priority: Priority


class SetAsideRequest(RequestBody):
    volunteer: int
    aside: StrictFlag = True


class StatusQuery(RequestBody):
    pins: Cursor | None = None
    estimates: Cursor | None = None


class PhotoListQuery(RequestBody):
    status: PhotoStatus | Literal["", "open"] = ""
    q: SearchText = ""
    volunteer: Annotated[int, Field(ge=1)] | Literal[""] = ""
    offset: Annotated[int, Field(ge=0, le=10**9)] = 0
    limit: Annotated[int, Field(ge=1, le=200)] = 50


class SearchQuery(RequestBody):
    q: SearchText


class ImageQuery(RequestBody):
    size: ImageSize = "display"


class UploadQuery(RequestBody):
    name: str = ""
    known: bool = False


class NewPhoto(PhotoRequest, PositionBody):
    """A photo to post. With a position it is `known`, and only measures volunteers, or else is pinned at once."""

    image: Annotated[str, Field(max_length=2000), AfterValidator(_validate_url)] | None = None
    text: Annotated[str, Field(max_length=5000), AfterValidator(lambda text: text.replace("\0", ""))] | None = None
    priority: Priority = 1.0
    hint_lat: Latitude | None = None
    hint_lon: Longitude | None = None
    known: StrictFlag = True
    guess_lat: Latitude | None = None
    guess_lon: Longitude | None = None
    guess_confidence: Confidence | None = None
    duplicate_of: PhotoId | None = None

    @property
    def hint(self) -> Position | None:
        return None if self.hint_lat is None or self.hint_lon is None else (self.hint_lat, self.hint_lon)

    @property
    def guess(self) -> Estimate | None:
        if self.guess_lat is None or self.guess_lon is None or self.guess_confidence is None:
            return None
        return Estimate(self.guess_lat, self.guess_lon, p_within=self.guess_confidence)

    @model_validator(mode="after")
    def _check_coordinate_pairs(self) -> Self:
        if (self.lat is None) != (self.lon is None) or (self.hint_lat is None) != (self.hint_lon is None):
            raise ValueError("a position needs both its latitude and its longitude")
        if not (self.guess_lat is None) == (self.guess_lon is None) == (self.guess_confidence is None):
            raise ValueError("a guess needs guess_lat, guess_lon and guess_confidence")
        return self


def format_validation_error(error: ValidationError) -> str:
    """Return a one-line message with the field path and cause of the first failure in `error`."""
    failure = error.errors()[0]
    field_path = ".".join(str(part)[:40] for part in failure["loc"])
    return f"{field_path and f'{field_path}: '}{failure['msg'].removeprefix('Value error, ')}."
