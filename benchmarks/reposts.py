"""Edits that turn a picture into a repost, and templates that make different pictures look alike."""

from io import BytesIO

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

WORDS = "flood bridge family roof water help market road river school urgent share breaking rescue north".split()  # noqa: SIM905


def make_text(rng, word_count):
    return " ".join(rng.choice(WORDS, word_count))


def draw_text(image, text, position, height_fraction, fill, anchor="mm", **options):
    """Return `image` with `text` at the relative `position`. The alpha of `fill` is its opacity."""
    layer, font = Image.new("RGBA", image.size), ImageFont.load_default(max(height_fraction * image.height, 6))
    xy = position[0] * image.width, position[1] * image.height
    ImageDraw.Draw(layer).text(xy, text, fill, font, anchor, **options)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def draw_box(image, box, fill):
    """Return `image` with the relative `box` (left, top, right, bottom) blended with the RGBA colour `fill`."""
    image = image.copy()
    ImageDraw.Draw(image, "RGBA").rectangle([edge * side for edge, side in zip(box, image.size * 2, strict=True)], fill)
    return image


def resize(image, rng):
    scale = rng.choice([0.35, 0.5, 0.75, 1.5])
    return image.resize((round(image.width * scale), round(image.height * scale)), int(rng.integers(1, 4)))


def recompress(image, rng, image_format="JPEG"):
    image.save(file := BytesIO(), image_format, quality=int(rng.integers(15, 60)))
    return Image.open(file).convert("RGB")


def crop(image, rng):
    left, top, right, bottom = rng.uniform(0, 0.08, 4) * (image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def add_watermark(image, rng):
    fill = (255, 255, 255, int(rng.integers(90, 256)))
    return draw_text(image, "@" + make_text(rng, 2), rng.uniform(0.2, 0.9, 2), rng.uniform(0.05, 0.1), fill)


def overlay_band(image, rng):
    height, is_top = rng.uniform(0.08, 0.22), rng.random() < 0.5
    top = 0 if is_top else 1 - height
    image = draw_box(image, (0, top, 1, top + height), (int(rng.choice([0, 190])), 0, 0, int(rng.choice([150, 255]))))
    return draw_text(image, make_text(rng, 4), (0.5, top + height / 2), height / 2.5, "white")


def append_band(image, rng):
    height, is_top = int(rng.uniform(0.08, 0.3) * image.height), rng.random() < 0.5
    background, foreground = rng.permutation(["white", "black"])
    image = ImageOps.expand(image, (0, height * is_top, 0, height * (not is_top)), background)
    fraction = height / image.height
    return draw_text(
        image, make_text(rng, 4), (0.5, fraction / 2 if is_top else 1 - fraction / 2), fraction / 3, foreground
    )


def combine_edits(image, rng):
    band = overlay_band if rng.random() < 0.5 else append_band
    return recompress(resize(band(add_watermark(crop(image, rng), rng), rng), rng), rng)


def adjust_tone(image, rng):
    image = ImageEnhance.Brightness(image).enhance(rng.uniform(0.7, 1.3))
    return ImageEnhance.Contrast(image).enhance(rng.uniform(0.75, 1.25))


def stretch(image, rng):
    return image.resize((int(image.width * rng.uniform(0.8, 1.2)), image.height))


def crop_one_side(image, rng):
    left, top, right, bottom = rng.permutation([0.15, 0, 0, 0]) * (image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def add_logo(image, rng):
    left, top = rng.choice([0.03, 0.77]), rng.choice([0.04, 0.81])
    image = draw_box(image, (left, top, left + 0.2, top + 0.15), (200, 20, 20, 255))
    return draw_text(image, "TV7", (left + 0.1, top + 0.075), 0.07, "white")


def tile_watermark(image, rng):
    text = "\n\n\n".join(["      ".join([make_text(rng, 1)] * 9)] * 6)
    return draw_text(image, text, (0.5, 0.5), 0.055, (255, 255, 255, 80))


def add_meme_text(image, rng):
    for height in (0.1, 0.9):
        image = draw_text(
            image, make_text(rng, 3).upper(), (0.5, height), 0.11, "white", stroke_width=2, stroke_fill="black"
        )
    return image


def append_both_bands(image, rng):
    image = ImageOps.expand(image, (0, image.height // 7), "navy")
    return draw_text(
        draw_text(image, make_text(rng, 3), (0.5, 0.05), 0.05, "yellow"), "LIVE", (0.5, 0.95), 0.05, "white"
    )


def sharpen_to_webp(image, rng):
    return recompress(image.filter(ImageFilter.UnsharpMask()), rng, "WEBP")


def add_border(image, rng):
    return ImageOps.expand(image, int(rng.uniform(0.02, 0.08) * min(image.size)), "white")


def add_large_watermark(image, rng):
    return draw_text(image, make_text(rng, 1).upper(), (0.5, 0.5), 0.2, (255, 255, 255, 110))


def add_lower_third(image, rng):
    image = draw_box(draw_box(image, (0, 0.76, 0.35, 0.83), (200, 0, 0, 255)), (0, 0.83, 1, 0.95), (245, 245, 245, 255))
    image = draw_text(image, "BREAKING", (0.17, 0.795), 0.05, "white")
    return draw_text(image, make_text(rng, 5), (0.5, 0.89), 0.06, "black")


EDITS = (
    *(resize, recompress, sharpen_to_webp, adjust_tone, stretch, crop, crop_one_side, add_border),
    *(add_watermark, add_large_watermark, tile_watermark, add_logo, add_meme_text),
    *(overlay_band, append_band, append_both_bands, add_lower_third, combine_edits),
)


def make_screenshot(picture, text, height=240, top=200):
    """Return a phone's screenshot of a post with `picture` at `top`, `height` pixels high, above `text`."""
    page = draw_box(Image.new("RGB", (400, 800), "white"), (0, 0, 1, 0.08), (20, 90, 200, 255))
    page = draw_text(page, "Flood updates\n\nPosted in: Rescue group", (0.05, 0.03), 0.03, "black", "la")
    page = draw_text(page, text + "\n\nLike   Comment   Share\nSee all replies" * 3, (0.05, 0.6), 0.028, "black", "la")
    page.paste(ImageOps.fit(picture, (height * 3 // 2, height)), (20, top))
    return page


def make_inset(picture, background, side_fraction, centre=(0.6, 0.5)):
    """Return `background` with `picture` over `side_fraction` of its width and height, at the relative `centre`."""
    frame, size = background.copy(), [round(side * side_fraction) for side in background.size]
    corner = [round(side * (at - side_fraction / 2)) for side, at in zip(frame.size, centre, strict=True)]
    frame.paste(ImageOps.fit(picture, size), corner)
    return frame


def make_collage(picture, shared, fraction, side, gap_pixels=0):
    """Return `shared` with `picture` appended at its `side`, as in `make_strip`, at `fraction` of its size."""
    border = [0, 0, 0, 0]
    border[side] = (thickness := round(shared.size[side % 2] * fraction)) + gap_pixels
    collage = ImageOps.expand(shared, tuple(border), "white")
    return make_strip(picture, collage, thickness / collage.size[side % 2], side)


def make_dashboard_view(picture, dashboard, fraction):
    """Return `picture` with the lower `fraction` of `dashboard` as its foreground, as in shots from one vehicle."""
    view = dashboard.copy()
    view.paste(ImageOps.fit(picture, (view.width, round(view.height * (1 - fraction)))))
    return view


def make_strip(picture, shared, fraction, side):
    """Return `shared` with `picture` over `fraction` of it, at the `side` 0 to 3: left, top, right or bottom."""
    frame, size = shared.copy(), list(shared.size)
    size[side % 2] = round(size[side % 2] * fraction)
    frame.paste(ImageOps.fit(picture, size), (0, 0) if side < 2 else (frame.width - size[0], frame.height - size[1]))
    return frame
