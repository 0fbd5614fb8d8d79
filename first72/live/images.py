"""Decodes images, and stores them without metadata so that no file reveals its position to volunteers."""

import os
import sys
from contextlib import suppress
from hashlib import sha256
from io import BytesIO
from math import sqrt
from pathlib import Path
from typing import Literal
lazy import fcntl

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageStat
from pillow_heif import register_heif_opener

from first72.errors import InputError
from first72.files.outputs import write_atomically

IMAGE_DIRECTORY_NAME = "served-images"
IMAGE_FORMATS = ("JPEG", "PNG", "HEIF", "WEBP", "AVIF", "TIFF", "GIF", "BMP")
MAX_IMAGE_BYTES = 50 * 2**20
MAX_PIXELS = 80_000_000
MAX_STORED_PIXELS = 25_000_000  # a phone's browser may fail to decode more
DISPLAY_SIDE_PIXELS = 2000  # loads in a few seconds on a slow connection
THUMBNAIL_SIDE_PIXELS = 320
STRETCH_PERCENTILES = (0.5, 99.5)

ImageSize = Literal["thumbnail", "display", "full"]

register_heif_opener()


def decode_image(content: bytes) -> Image.Image:
    """Return the upright image in `content`, with its metadata. Raise InputError if it is damaged or too large."""
    try:
        image = Image.open(BytesIO(content), formats=IMAGE_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # TIFF loads its GPS directory from the file, which decoding closes.
        image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError:
        raise InputError(f"exceeds the limit of {MAX_PIXELS // 10**6} megapixels.") from None
    except Exception:  # Pillow's decoders raise many exception types on a damaged file
        raise InputError(f"is damaged, or none of {', '.join(IMAGE_FORMATS)}. Save it as JPEG.") from None
    return image


def store_image(image: Image.Image, directory: Path) -> str:
    """Store `image` in each ImageSize in the activation `directory`, and return its content-addressed name."""
    pixels, encoded = _convert_to_rgb(image), {}
    pixels.info.clear()
    full_side = int(max(pixels.size) * sqrt(MAX_STORED_PIXELS / (pixels.width * pixels.height)))
    sides = {"full": min(full_side, 65_000), "display": DISPLAY_SIDE_PIXELS, "thumbnail": THUMBNAIL_SIDE_PIXELS}
    for size, side in sides.items():
        if size != "full" or max(pixels.size) > DISPLAY_SIDE_PIXELS:
            scale = min(side / max(pixels.size), 1)
            pixels = pixels.resize((round(pixels.width * scale) or 1, round(pixels.height * scale) or 1))
            pixels.save(buffer := BytesIO(), "JPEG", quality=85, progressive=size == "display")
            encoded[size] = buffer.getvalue()
    name = f"{sha256(encoded['display']).hexdigest()[:32]}.jpg"
    for size, content in encoded.items():
        with write_atomically(_make_image_path(directory, name, size)) as temporary_path:
            temporary_path.write_bytes(content)
            _sync_path(temporary_path)
    if os.name == "posix":  # Windows cannot open a directory
        _sync_path(directory / IMAGE_DIRECTORY_NAME)
        _sync_path(directory)
    return name


def get_image_path(directory: Path, name: str, size: ImageSize = "display") -> Path:
    """Return the file of the stored image `name` in `size`, or in display size if `directory` has no other."""
    path = _make_image_path(directory, name, size)
    return path if path.exists() else _make_image_path(directory, name, "display")


def _make_image_path(directory: Path, name: str, size: str) -> Path:
    return directory / IMAGE_DIRECTORY_NAME / (name if size == "display" else f"{size}-{name}")


def _sync_path(path: Path) -> None:
    """Flush the file or directory `path` to the disk. On macOS, fsync stops at the drive's cache."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":
            with suppress(OSError):  # network file systems do not support it
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    """Return an 8-bit RGB copy of `image`. Deeper samples are stretched, and transparency gets a contrasting colour."""
    if image.mode.startswith(("I", "F")):
        return _stretch_contrast(np.array(image, dtype=np.float32)).convert("RGB")
    if not image.has_transparency_data:
        return image.convert("RGB")
    foreground = image.convert("RGBA")
    brightness = ImageStat.Stat(foreground.convert("L"), foreground.getchannel("A")).mean[0]
    background = Image.new("RGBA", image.size, "white" if brightness < 160 else "black")
    return Image.alpha_composite(background, foreground).convert("RGB")


def _stretch_contrast(samples: np.ndarray) -> Image.Image:
    """Return `samples` mapped to 8 bits between `STRETCH_PERCENTILES`, ignoring no-data values."""
    finite = samples[np.isfinite(samples)]
    if not finite.size:
        return Image.new("L", samples.shape[::-1])
    # A raster marks missing data with an extreme value, such as -9999 or 65535.
    interior = finite[(finite > finite.min()) & (finite < finite.max())]
    low, high = np.percentile(interior, STRETCH_PERCENTILES) if interior.size else (0, 0)
    limits = (low, high) if low < high else (finite.min(), finite.max())
    return Image.fromarray(np.nan_to_num(np.interp(samples, limits, (0, 255))).astype(np.uint8))
