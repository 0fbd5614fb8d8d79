"""Reads an image's position from its EXIF tag, its XMP packet and its sidecar files."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from PIL import ExifTags, Image

from first72.errors import InputError
from first72.files.points import parse_position
from first72.policies.board import Position

MAX_POSITION_ERROR_M = 100
MAX_DILUTION_OF_PRECISION = 20
TAKEOUT_MAX_STEM_LENGTH = 46  # Google Takeout truncates the names of its sidecars
SIDECAR_SUFFIXES = (".xmp", ".json")

PositionSource = Literal["table", "exif", "xmp", "sidecar"]
type GpsFields = dict[str, str]  # by lower-case EXIF name, such as gpslatitude


class Geotag(NamedTuple):
    """A `position` from `source`. With a `problem` it is only approximate, or None if it is unusable."""

    source: PositionSource
    position: Position | None
    problem: str = ""


def read_geotags(image: Image.Image, sidecars: dict[Path, bytes]) -> Iterator[Geotag]:
    """Yield a Geotag for each of the metadata of `image` and the contents of `sidecars` that states a position."""
    readers: list[tuple[PositionSource, Callable[[], GpsFields]]] = [("exif", partial(_read_exif_fields, image))]
    if packet := image.info.get("xmp"):
        readers.append(("xmp", partial(_read_xmp_fields, packet)))
    for path, content in sidecars.items():
        readers.append(
            ("sidecar", partial(_read_takeout_fields if path.suffix == ".json" else _read_xmp_fields, content))
        )
    for source, read_fields in readers:
        try:
            if "gpslatitude" in (fields := read_fields()):
                yield _parse_gps_fields(source, fields)
        except InputError, ElementTree.ParseError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError:
            yield Geotag(source, None, "is malformed, or has no hemisphere")


def list_sidecar_paths(file: Path) -> list[Path]:
    """Return the existing XMP and Google Takeout sidecars of the image `file`."""
    names = [stem + suffix for stem in (file.name, file.stem) for suffix in (".xmp", ".XMP")]
    # Takeout names the sidecar of "a(1).jpg" "a.jpg(1).json", and shares that of "a.jpg" with "a-edited.jpg".
    stem, counter = re.findall(r"(?s)^(.*?)(?:-edited)?(\(\d+\))?$", file.stem)[0]
    for infix in ("", ".supplemental-metadata"):
        names.append(f"{stem}{file.suffix}{infix}"[:TAKEOUT_MAX_STEM_LENGTH] + f"{counter}.json")
        names.append(f"{file.name}{infix}.json")
    return [path for name in dict.fromkeys(names) if (path := file.with_name(name)).is_file()]


def _parse_gps_fields(source: PositionSource, fields: GpsFields) -> Geotag:
    """Return the Geotag from `source` that `fields` describe, with any sign of a poor fix as its problem."""
    position = parse_position(f"{fields['gpslatitude']}; {fields['gpslongitude']}")
    if position == (0, 0) or fields.get("gpsstatus") == "V":
        return Geotag(source, None, "has no GPS fix")
    if (error_m := _parse_rational(fields.get("gpshpositioningerror", "0"))) > MAX_POSITION_ERROR_M:
        return Geotag(source, position, f"has an error of {error_m:,.0f} m")
    if (dilution := _parse_rational(fields.get("gpsdop", "0"))) > MAX_DILUTION_OF_PRECISION:
        return Geotag(source, position, f"has a dilution of precision of {dilution:g}")
    if not error_m and re.search("CELLID|NETWORK", fields.get("gpsprocessingmethod", ""), re.IGNORECASE):
        return Geotag(source, position, "comes from the phone network")
    if not re.search("^$|84", datum := fields.get("gpsmapdatum", "")):
        return Geotag(source, position, f"has the datum {datum!r:.30}, not WGS84")
    return Geotag(source, position)


def _parse_rational(text: str) -> float:
    numerator, _, denominator = text.partition("/")
    return float(numerator) / (float(denominator or 1) or 1)


def _read_exif_fields(image: Image.Image) -> GpsFields:
    """Return the EXIF GPS directory of `image`. Raise KeyError if a coordinate has no hemisphere."""
    tags = {
        ExifTags.GPSTAGS.get(tag, "").lower(): value
        for tag, value in image.getexif().get_ifd(ExifTags.IFD.GPSInfo).items()
    }
    fields = {name: str(value).strip("\0 ") for name, value in tags.items()}
    for name in ("gpslatitude", "gpslongitude") if "gpslatitude" in tags else ():
        degrees = sum(float(part) / 60**exponent for exponent, part in enumerate(tags[name]))
        fields[name] = f"{degrees:.9f} {fields[name + 'ref'][0].upper()}"
    return fields


def _read_xmp_fields(packet: bytes) -> GpsFields:
    """Return the properties in the XMP `packet`, written as attributes or as elements, in any namespace."""
    fields: GpsFields = {}
    if b"gpslatitude" not in packet.lower():
        return fields
    for element in ElementTree.fromstring(packet.strip(b"\0 \r\n")).iter():
        for qualified_name, value in [*element.items(), (element.tag, element.text or "")]:
            name = qualified_name.rpartition("}")[2].lower().replace("longtitude", "longitude")  # DJI's spelling
            fields.setdefault(name, value.strip().replace(",", " "))  # XMP writes 19° 49.5' S as 19,49.5S
    for name in {"gpslatitude", "gpslongitude"} & set(fields):
        fields[name] += "" if fields[name][-1].isalpha() else fields.get(name + "ref", "")[:1]
    return fields


def _read_takeout_fields(content: bytes) -> GpsFields:
    """Return the position in the Google Takeout sidecar `content`, which writes 0, 0 for none."""
    record = json.loads(content)
    for point in (record.get(key, {}) for key in ("geoData", "geoDataExif")):
        if point.get("latitude") or point.get("longitude"):
            return {"gpslatitude": str(point["latitude"]), "gpslongitude": str(point["longitude"])}
    return {}
