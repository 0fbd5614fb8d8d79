"""Perceptual hashes of an image's keypoints, and the pixel comparison that decides whether two images are one picture.

A hash of the whole image changes with a crop or a caption band. Hashes of patches around keypoints do not, and matching
patches also give the alignment of the two images.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from PIL import Image
lazy import imagehash
lazy from scipy import ndimage

from first72.geo import Floats

type Hashes = NDArray[np.uint64]
type Mask = NDArray[np.bool_]

WORKING_SIDE_PIXELS = 160  # the geometric mean of width and height
KEYPOINT_SIGMAS = 1.6 * 1.26 ** np.arange(8)
PATCH_SIDE_SIGMAS = 10
HASH_COUNT = 40  # of the whole image, and then of its strongest keypoints
MAX_HASH_DISTANCE = 10  # of 64 bits
MIN_MATCH_COUNT = 3
MAX_KEYPOINT_ERROR_PIXELS = 2
MIN_OVERLAP_FRACTIONS = (0.55, 0.8)  # of the image that is covered less, and of the other

# The thresholds of the pixel comparison, in grey levels or as fractions of an area. See benchmarks/duplicates.py.
MIN_DETAIL = 1.0  # a local standard deviation above compression noise
MIN_DETAILED_FRACTION = 0.08
MIN_CORRELATION = 0.75
MIN_CORRELATED_FRACTION = 0.5
CAPTION_BAND_FRACTION = 0.25  # at the top and at the bottom
TONE_QUANTILES = np.linspace(0, 1, 17)
MIN_GREY_DIFFERENCE = 14
MAX_REPLACED_FRACTION = 0.04
MAX_FLAT_RANGE = 1.5
MIN_SEAM_FRACTION = 0.4  # of a row
MAX_CROPPED_FRACTIONS = (0.17, 0.1)  # at one side of the earlier image, and of the later one, which a merge hides
MIN_CHANGE = 5
MIN_CHANGED_FRACTION = 0.65  # of 15 × 15 pixels, which a line of text does not fill
DENSE_SIDE_PIXELS, MIN_DENSE_FRACTION = 21, 0.7  # as in rubble, which is as sharp as letters
OVERLAY_TRANSPARENCIES = np.linspace(0, 0.8, 9)
MAX_BACKGROUND_DEVIATION = 6
TEXTURE_RANGE = (3, 60)  # within 3 × 3 pixels: a fill has less, and the edge of a letter has more
MAX_TEXTURE_PIXELS = 6
MIN_BACKGROUND_FRACTION = 0.3
MIN_STROKE_FRACTION = 0.005
MAX_DOCUMENT_RESIDUAL = 6


@dataclass(frozen=True)
class ImageFeatures:
    """An image's grey `pixels`, the `hashes` of it and its keypoints, and the keypoints' (row, column) `positions`."""

    pixels: Floats
    hashes: Hashes
    positions: Floats

    @property
    def is_near_uniform(self) -> bool:
        return bool(
            np.mean(_compute_local_mean(_filter_detail(self.pixels) ** 2) > MIN_DETAIL**2) < MIN_DETAILED_FRACTION
        )


def extract_features(image: Image.Image) -> ImageFeatures:
    """Return the features of `image` at the working resolution."""
    scale = WORKING_SIDE_PIXELS / sqrt(image.width * image.height)
    grey = image.convert("L").resize((max(round(image.width * scale), 8), max(round(image.height * scale), 8)))
    pixels = np.asarray(grey, dtype=float)
    keypoints, patches = _detect_keypoints(pixels), [grey]
    for row, column, radius in keypoints + np.array([0.5, 0.5, 0]):
        patches.append(grey.resize((32, 32), box=(column - radius, row - radius, column + radius, row + radius)))
    hashes = np.packbits([imagehash.phash(patch).hash for patch in patches]).view("<u8")
    return ImageFeatures(pixels, hashes, keypoints[:, :2])


def match_hashes(first: Hashes, second: Hashes) -> Mask:
    """Return the matrix that says which hashes in `first` are within `MAX_HASH_DISTANCE` of which in `second`."""
    return np.bitwise_count(first[..., :, None] ^ second[..., None, :]) <= MAX_HASH_DISTANCE


def is_same_picture(first: ImageFeatures, second: ImageFeatures) -> bool:
    """Return whether `second` repeats the earlier image `first`, under their keypoints' alignment or a plain resize."""
    is_match = match_hashes(first.hashes, second.hashes)
    first_indices, second_indices = np.nonzero(is_match[1:, 1:])
    transforms = _fit_transforms(first.positions[first_indices], second.positions[second_indices])
    if is_match[0, 0]:
        scale = np.divide(second.pixels.shape, first.pixels.shape)
        transforms.append((scale, (scale - 1) / 2))
    overlaps = (_crop_to_overlap(first.pixels, second.pixels, *transform) for transform in transforms)
    return any(_compare_pixels(*overlap) for overlap in overlaps if overlap)


def _detect_keypoints(pixels: Floats) -> Floats:
    """Return (row, column, patch radius) of the strongest scale-space maxima of the Hessian determinant of `pixels`."""
    levels = np.stack([ndimage.gaussian_filter(pixels, sigma, truncate=3.5) * sigma**2 for sigma in KEYPOINT_SIGMAS])
    d_row, d_column = np.gradient(levels.astype(np.float32), axis=(1, 2))
    response = np.gradient(d_row, axis=1) * np.gradient(d_column, axis=2) - np.gradient(d_row, axis=2) ** 2
    is_peak = (response == ndimage.maximum_filter(response, 3)) & (response > 0.1)
    peaks = np.argwhere(is_peak[1:-1, 1:-1, 1:-1]) + 1
    strengths, refined = response[*peaks.T], peaks.astype(float)
    for axis, step in enumerate(np.eye(3, dtype=int)):  # the vertex of a parabola along each axis
        before, after = response[*(peaks - step).T], response[*(peaks + step).T]
        refined[:, axis] += (after - before) / (2 * (2 * strengths - before - after) + 1e-6)
    radii = np.interp(refined[:, :1], range(len(KEYPOINT_SIGMAS)), KEYPOINT_SIGMAS) * PATCH_SIDE_SIGMAS / 2
    is_inside = ((refined[:, 1:] >= radii) & (refined[:, 1:] + radii <= np.subtract(pixels.shape, 1))).all(axis=1)
    keypoints = np.hstack([refined[:, 1:], radii])[is_inside]
    # Weighting by size keeps the letters of a caption from displacing the picture's own keypoints.
    return keypoints[np.argsort(-strengths[is_inside] * keypoints[:, 2] ** 3)[: HASH_COUNT - 1]]


def _fit_transforms(sources: Floats, targets: Floats) -> list[tuple[Floats, Floats]]:
    """Return the (scale, offset) that maps most `sources` onto `targets` as a list, empty if too few agree."""
    if len(sources) < MIN_MATCH_COUNT:
        return []
    sources, targets = sources[: 2 * HASH_COUNT], targets[: 2 * HASH_COUNT]
    first, second = np.triu_indices(len(sources), 1)  # each pair of matches is one hypothesis
    source_spans, target_spans = (np.hypot(*(points[first] - points[second]).T) + 1e-6 for points in (sources, targets))
    predictions = (target_spans / source_spans)[:, None, None] * (sources - sources[first, None]) + targets[first, None]
    is_inlier = np.linalg.norm(predictions - targets, axis=2) < MAX_KEYPOINT_ERROR_PIXELS
    inliers = is_inlier[is_inlier.sum(axis=1).argmax()]
    if inliers.sum() < MIN_MATCH_COUNT:
        return []
    sources, targets = sources[inliers], targets[inliers]
    scale = sqrt((targets.var(axis=0).sum() + 1e-6) / (sources.var(axis=0).sum() + 1e-6))
    return [(np.full(2, scale), targets.mean(axis=0) - scale * sources.mean(axis=0))]


def _crop_to_overlap(first: Floats, second: Floats, scale: Floats, offset: Floats) -> tuple[Floats, Floats] | None:
    """Return the overlap of `first` with `second` at `scale` × position + `offset`, or None if it is too small."""
    start = np.maximum(np.ceil(-offset / scale), 0).astype(int)
    stop = np.minimum((np.subtract(second.shape, 1) - offset) // scale + 1, first.shape).astype(int)
    shape = np.maximum(stop - start, 0)
    if (np.sort([shape.prod() / first.size, (shape * scale).prod() / second.size]) < MIN_OVERLAP_FRACTIONS).any():
        return None
    boxes = np.array([start, stop]), offset + scale * [start, stop]
    if any(map(_has_adjacent_picture, (first, second), boxes, MAX_CROPPED_FRACTIONS, strict=True)):
        return None
    second = ndimage.affine_transform(second, scale, offset + scale * start, tuple(shape), mode="nearest")
    return first[start[0] : stop[0], start[1] : stop[1]], second


def _has_adjacent_picture(pixels: Floats, box: Floats, max_cropped_fraction: float) -> bool:
    """Return whether `pixels` show another photograph, as a collage does, beside `box` (start, stop).

    A margin of under `max_cropped_fraction` that continues the box without a seam is what a slight crop removes.
    """
    (top, left), (bottom, right) = np.rint([box[0], pixels.shape - box[1]]).astype(int).clip(0)
    for turn_count, height in enumerate((top, right, bottom, left)):
        rows = np.rot90(pixels, turn_count)
        if height < max_cropped_fraction * len(rows):
            is_seam = _find_row_edges(rows[: height + 8]).mean(axis=1) > MIN_SEAM_FRACTION
            height = np.flatnonzero(is_seam[: height + 2]).max(initial=0)
        margin = rows[:height]
        if height and _is_photographic(margin, np.zeros_like(margin), np.ones_like(margin, bool)):
            return True
    return False


def _find_row_edges(pixels: Floats) -> Mask:
    """Return where `pixels` change from row to row far more than they do a few rows away."""
    steps = np.abs(np.gradient(pixels, axis=0))
    return steps > 2.5 * ndimage.median_filter(steps, (11, 1)) + MAX_FLAT_RANGE


def _compare_pixels(first: Floats, second: Floats) -> bool:
    """Return whether the aligned images `first` and `second` are equal, apart from tone, captions and watermarks."""
    first_detail, second_detail = _filter_detail(first), _filter_detail(second)
    variances = np.abs([_compute_local_mean(first_detail**2), _compute_local_mean(second_detail**2)])
    covariance = _compute_local_mean(first_detail * second_detail)
    is_detailed = variances.max(axis=0) > MIN_DETAIL**2
    is_correlated = is_detailed & (covariance > MIN_CORRELATION * np.sqrt(variances.prod(axis=0)))
    band_height = max(int(CAPTION_BAND_FRACTION * len(first)), 1)
    middle = np.s_[band_height:-band_height]
    detailed_fraction = max(is_detailed[middle].mean(), MIN_DETAILED_FRACTION)
    if is_correlated[middle].mean() < MIN_CORRELATED_FRACTION * detailed_fraction:
        return False

    # Matching the histograms undoes a change of brightness or contrast.
    first_tones, second_tones = (
        np.quantile(pixels[middle][is_correlated[middle]], TONE_QUANTILES) for pixels in (first, second)
    )
    residual = np.interp(second, second_tones, first_tones) - first
    is_flat = [_compute_local_range(pixels) < MAX_FLAT_RANGE for pixels in (first, second)]
    if _is_document(first, is_flat[0]) and _is_document(second, is_flat[1]):
        # In a screenshot or a poster, one word or a small inset may be the whole content.
        return bool(np.abs(_filter_detail(residual))[2:-2, 2:-2].max() < MAX_DOCUMENT_RESIDUAL)
    is_replaced = (_compute_local_mean(np.abs(residual) > MIN_GREY_DIFFERENCE) > 0.6) & ~is_correlated
    if is_replaced[middle].mean() >= MAX_REPLACED_FRACTION:
        return False
    return not _has_pasted_picture(first, second, (np.abs(residual) > MIN_CHANGE) & ~is_correlated)


def _has_pasted_picture(first: Floats, second: Floats, is_changed: Mask) -> bool:
    """Return whether `first` or `second` has another photograph pasted over a region of the mask `is_changed`."""
    labels, _ = ndimage.label(ndimage.uniform_filter(is_changed, 15, np.float32) > MIN_CHANGED_FRACTION)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        window = tuple(slice(max(span.start - 8, 0), span.stop + 8) for span in box)
        earlier, later, region = first[window], second[window], (labels[window] == label) & is_changed[window]
        if region.sum() <= MAX_TEXTURE_PIXELS:
            continue
        # A caption hides a photograph too, so only the edited image counts. It has a seam that the other lacks.
        min_seam = max(_measure_seam(later, earlier), MIN_SEAM_FRACTION * max(region.shape))
        edited, unedited = (earlier, later) if _measure_seam(earlier, later) > min_seam else (later, earlier)
        if _is_photographic(edited, unedited, region):
            return True
    return False


def _measure_seam(pixels: Floats, other: Floats) -> int:
    """Return the length of the longest edge along a row or a column inside `pixels` that `other` lacks."""
    pairs = (pixels, other), (pixels.T, other.T)
    edges = (_find_row_edges(own) & ~_find_row_edges(others) for own, others in pairs)
    return max(int(is_edge[3:-3].sum(axis=1).max(initial=0)) for is_edge in edges)


def _is_photographic(pixels: Floats, underlying: Floats, region: Mask) -> bool:
    """Return whether `pixels` have soft or dense texture in the mask `region`, unlike a caption, logo or border.

    Those consist of sharp letters and of fills, through which the picture `underlying` may show.
    """
    overlays = pixels - OVERLAY_TRANSPARENCIES[:, None, None] * underlying
    counts = [np.histogram(overlay[region], 512, (-256, 256))[0] for overlay in overlays]
    index, level = np.unravel_index(ndimage.uniform_filter1d(counts, 3, output=float).argmax(), np.shape(counts))
    is_background = np.abs(overlays[index] - (level - 255.5)) <= MAX_BACKGROUND_DEVIATION
    is_fill = np.minimum(_compute_local_range(pixels), _compute_local_range(overlays[index])) <= TEXTURE_RANGE[0]
    is_content = region & ~is_background & ~is_fill
    is_soft = ndimage.binary_erosion(is_content & (_compute_local_range(pixels) < TEXTURE_RANGE[1]), np.ones((3, 3)))
    is_dense = ndimage.uniform_filter(is_content, DENSE_SIDE_PIXELS, np.float32, "constant") > MIN_DENSE_FRACTION
    return bool(is_soft.sum() > MAX_TEXTURE_PIXELS or is_dense.any())


def _is_document(pixels: Floats, is_flat: Mask) -> bool:
    """Return whether `pixels` have thin strokes, such as text, on one large background within the mask `is_flat`."""
    counts = np.convolve(np.bincount(pixels[is_flat].clip(0, 255).astype(int), minlength=256), np.ones(3), "same")
    if counts.max() < MIN_BACKGROUND_FRACTION * pixels.size:
        return False
    is_background = np.abs(pixels - counts.argmax()) < MIN_GREY_DIFFERENCE
    is_stroke = ndimage.binary_closing(is_background, np.ones((9, 9))) & ~is_background
    return bool(is_stroke.mean() > MIN_STROKE_FRACTION)


def _filter_detail(pixels: Floats) -> Floats:
    """Return `pixels` band-passed, without noise and without gradual changes of brightness."""
    return ndimage.gaussian_filter(pixels, 0.9) - ndimage.gaussian_filter(pixels, 2)


def _compute_local_mean(values: np.ndarray) -> Floats:
    return ndimage.uniform_filter(values, 9, np.float32)


def _compute_local_range(values: np.ndarray, side: int = 3) -> Floats:
    return ndimage.morphological_gradient(values, side)
