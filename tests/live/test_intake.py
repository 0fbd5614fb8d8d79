import json
from hashlib import sha256
from io import BytesIO

import numpy as np
import openpyxl
import pytest
from PIL import ExifTags, Image, ImageDraw

from first72.errors import InputError
from first72.files.points import parse_position
from first72.geo import Extent
from first72.live.duplicates import DuplicateIndex
from first72.live.images import get_image_path
from first72.live.photos import check_photos, read_photos
from first72.live.schemas import NewPhoto
from tests.live.conftest import make_image
from tests.live.test_duplicates import make_scene

BEIRA = (-19.825, 34.84)
GPS_TAGS = {1: "S", 2: (19, 49, 30), 3: "E", 4: (34, 50, 24)}
XMP = '<x:xmpmeta xmlns:x="adobe:ns:meta/" xmlns:e="http://ns.adobe.com/exif/1.0/">{}</x:xmpmeta>'
XMP_ELEMENTS = XMP.format("<e:GPSLatitude>19,49.5S</e:GPSLatitude><e:GPSLongitude>34,50,24E</e:GPSLongitude>")
TAKEOUT = json.dumps({"geoData": {"latitude": BEIRA[0], "longitude": BEIRA[1]}})


def encode_image(image, image_format="JPEG", gps_tags=None, **options):
    if gps_tags:
        (exif := Image.Exif())[ExifTags.IFD.GPSInfo] = gps_tags
        options["exif"] = exif.tobytes()
    image.save(file := BytesIO(), image_format, **options)
    return file.getvalue()


@pytest.fixture
def read_album(tmp_path):
    """A function that writes `files` to a directory, and reads it or its file `source`."""

    def read_files(files, source="", index=None, **options):
        for name, content in files.items():
            (file := tmp_path / "album" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_photos(tmp_path / "album" / source, tmp_path, index or DuplicateIndex(tmp_path), **options)

    return read_files


@pytest.mark.parametrize(
    ("gps_tags", "expected", "reason"),
    [
        (GPS_TAGS | {31: 8.0}, (BEIRA, None), ""),
        (GPS_TAGS | {31: 3000.0}, (None, BEIRA), "error of 3,000 m"),
        (GPS_TAGS | {27: b"ASCII\0\0\0CELLID"}, (None, BEIRA), "phone network"),
        (GPS_TAGS | {18: "TOKYO"}, (None, BEIRA), "datum"),
        (GPS_TAGS | {9: "V"}, (None, None), "no GPS fix"),
        ({2: GPS_TAGS[2], 4: GPS_TAGS[4]}, (None, None), "no hemisphere"),
        (GPS_TAGS | {1: "N"}, (None, None), "km outside the area"),
    ],
)
def test_only_a_precise_tag_near_the_area_is_a_position(read_album, gps_tags, expected, reason):
    batch = read_album({"a.jpg": encode_image(make_scene(0), gps_tags=gps_tags)}, area=Extent(-20, 34, -19, 35))
    assert (batch.photos[0].position, batch.photos[0].hint, batch.photos[0].known) == (*expected, False)
    assert [reason in note.reason for note in batch.notes] == [True] * bool(reason)


@pytest.mark.parametrize(
    ("files", "position_source"),
    [
        ({"a.heic": encode_image(make_scene(0, (64, 64)), "HEIF", GPS_TAGS)}, "exif"),
        ({"a.tif": encode_image(make_scene(0, (64, 64)), "TIFF", GPS_TAGS)}, "exif"),
        (
            {"a.jpg": make_image(xmp=XMP.format('<a e:GpsLatitude="-19.825" e:GpsLongtitude="+34.84"/>').encode())},
            "xmp",
        ),
        ({"a.jpg": make_image(), "a.xmp": XMP_ELEMENTS}, "sidecar"),
        ({"a.jpg": make_image(), "a.jpg.supplemental-metadata.json": TAKEOUT}, "sidecar"),
        ({"a(1).jpg": make_image(), "a.jpg(1).json": TAKEOUT}, "sidecar"),
    ],
)
def test_a_position_is_read_from_each_kind_of_metadata(read_album, files, position_source):
    batch = read_album(files)
    assert [(photo.position, photo.position_source) for photo in batch.photos] == [(BEIRA, position_source)]
    assert not batch.notes


@pytest.mark.parametrize(("hemisphere", "expected"), [("South", (BEIRA, None)), ("", (None, BEIRA))])
def test_a_hemisphere_column_counts_and_a_contradicted_position_is_questioned(read_album, hemisphere, expected):
    table = f"SourceFile,GPSLatitude,GPSLatitudeRef,GPSLongitude,GPSLongitudeRef\n./a.jpg,19.825,{hemisphere},34.84,E\n"
    batch = read_album({"a.jpg": encode_image(make_scene(0), gps_tags=GPS_TAGS), "list.csv": table}, "list.csv")
    assert (batch.photos[0].position, batch.photos[0].hint) == expected
    assert ["km apart" in note.reason for note in batch.notes] == [True] * (not hemisphere)


def test_a_request_body_gets_the_same_checks():
    photos = [NewPhoto(photo="swapped", lat=34.84, lon=-19.825), NewPhoto(photo="across", lat=-17, lon=-179.5)]
    batch = check_photos(photos, Extent(-18, 179, -16, 181))
    assert [photo.position for photo in batch.photos] == [None, (-17, -179.5)]
    assert [note[:2] for note in batch.notes] == [("swapped", "questioned")]


@pytest.mark.parametrize("kind", ["uint16", "float32", "black on transparent", "white on transparent"])
def test_deep_and_transparent_images_stay_visible_and_distinct(read_album, tmp_path, kind):
    files, greys = {}, [np.asarray(make_scene(seed).convert("L")) for seed in range(2)]
    for number, grey in enumerate(greys):
        if "transparent" in kind:
            (image := Image.new("RGBA", grey.shape[::-1], kind.split()[0])).putalpha(Image.fromarray(grey))
        else:
            samples = grey.astype(kind) * 4 + 29_000 if kind == "uint16" else grey.astype(kind) / 1000
            samples[:8] = 0 if kind == "uint16" else -9999  # no data
            image = Image.fromarray(samples)
        files[f"{number}.tif"] = encode_image(image, "TIFF")
    for photo, grey in zip(read_album(files).photos, greys, strict=True):
        served = np.asarray(Image.open(get_image_path(tmp_path, photo.image)).convert("L"))[16:]
        assert abs(np.corrcoef(served.ravel(), grey[16:].ravel())[0, 1]) > 0.95 and served.std() > 30
        assert photo.original_image is None


def test_the_full_size_keeps_fine_detail_and_no_size_keeps_metadata(read_album, tmp_path):
    panorama = Image.new("L", (6000, 200), 128)
    ImageDraw.Draw(panorama).line((3000, 0, 3000, 200), 255)
    name = (
        read_album({"a.jpg": encode_image(panorama, gps_tags=GPS_TAGS, comment="secret", xmp=b"secret")})
        .photos[0]
        .image
    )
    paths = [get_image_path(tmp_path, name, size) for size in ("thumbnail", "display", "full")]
    images = [Image.open(BytesIO(path.read_bytes())) for path in paths]
    assert [image.width for image in images] == [320, 2000, 6000] and images[2].getpixel((3000, 99))[0] > 230
    assert not any(image.getexif() or b"secret" in path.read_bytes() for image, path in zip(images, paths, strict=True))


def test_the_tagged_copy_is_the_original_and_thumbnail_caches_are_skipped(read_album, tmp_path):
    picture, index = make_scene(0), DuplicateIndex(tmp_path)
    files = {
        "IMG-WA0001.jpg": encode_image(picture, quality=30),
        "original.jpg": encode_image(picture, gps_tags=GPS_TAGS),
    }
    files |= {"@eaDir/original.jpg/THUMB.jpg": encode_image(picture.reduce(4)), "clip.mp4": "video"}
    batch = read_album(files, index=index)
    original, repost = batch.photos
    index.add_photo(original.photo, original.position, original.model_dump(exclude_none=True))
    assert (original.photo, original.position, index.find_original(repost)) == ("original.jpg", BEIRA, "original.jpg")
    assert [note[:2] for note in batch.notes] == [("clip.mp4", "left_out")]

    table = "photo,image,text,priority,hint_lat,hint_lon\nurgent,original.jpg,PEOPLE TRAPPED,9,-19.8,34.8\n"
    (urgent,) = read_album({"list.csv": table}, "list.csv", index).photos
    assert (urgent.text, urgent.priority, urgent.hint) == ("PEOPLE TRAPPED", 9, (-19.8, 34.8))
    assert index.find_original(urgent) == "original.jpg"
    assert read_album({}, "original.jpg", index).unchanged_count == 1


def test_a_telegram_export_has_plain_captions_and_counts_messages_without_an_image(read_album):
    caption = ["Bridge down near ", {"type": "hashtag", "text": "#Buzi"}]
    messages = [{"id": 1, "photo": "photos/a.jpg", "text": caption}, {"id": 2, "text": "Stay safe"}]
    batch = read_album(
        {"result.json": json.dumps({"id": 7, "messages": messages}), "photos/a.jpg": make_image()}, "result.json"
    )
    assert [photo.text for photo in batch.photos] == ["Bridge down near #Buzi"]
    assert batch.notes == [("result.json, row 2", "left_out", "has no image.")]


@pytest.mark.parametrize("heading", ["where-{}", "_where_{}"])
def test_an_odk_export_has_its_media_and_positions(read_album, heading):
    header = ",".join(map(heading.format, ("Latitude", "Longitude", "Altitude", "Accuracy")))
    table = f"photo,{header}\n1.jpg,-19.825,34.84,5,4\n2.jpg,-19.825,34.84,5,900\n"
    batch = read_album({"damage.csv": table, "media/1.jpg": make_image(1), "media/2.jpg": make_image(2)}, "damage.csv")
    assert [(photo.position, photo.hint) for photo in batch.photos] == [(BEIRA, None), (None, BEIRA)]


def test_links_in_another_column_are_refused_until_it_is_named_and_each_is_a_photo(read_album):
    files = {
        "form.csv": 'id,Upload a photo,Description\n1,"https://example.org/w_1,h_2/a, https://example.org/b",street\n'
    }
    with pytest.raises(InputError, match="--column image='Upload a photo'"):
        read_album(files, "form.csv")
    batch = read_album(files, "form.csv", headings={"image": "Upload a photo"})
    assert [(photo.photo, photo.image) for photo in batch.photos] == [
        ("1", "https://example.org/w_1,h_2/a"),
        ("1 #2", "https://example.org/b"),
    ]


@pytest.mark.parametrize("heading", ["image", "See it"])
@pytest.mark.parametrize("cell", ["Open", '=HYPERLINK("https://example.org/a.jpg")'])
def test_a_workbook_of_hyperlinks_is_refused(read_album, heading, cell):
    book = openpyxl.Workbook()
    book.active.append(["id", heading])
    book.active.append([1, cell])
    book.save(file := BytesIO())
    with pytest.raises(InputError, match="hyperlink"):
        read_album({"list.xlsx": file.getvalue()}, "list.xlsx")


def test_a_known_photo_needs_a_position(read_album):
    batch = read_album({"a.jpg": make_image(1, BEIRA), "b.jpg": make_image(2)}, is_known=True)
    assert [(photo.photo, photo.known) for photo in batch.photos] == [("a.jpg", True)]
    assert batch.notes == [("b.jpg", "left_out", "has no position.")]


def test_a_copy_of_a_format_1_file_is_not_added_again(read_album, tmp_path):
    content, index = make_image(1, BEIRA), DuplicateIndex(tmp_path)
    index.add_photo("a.jpg", BEIRA, {"image": "stored.jpg", "file_hash": sha256(content).hexdigest()})
    batch = read_album({"a.jpg": content, "copy.jpg": content}, index=index)
    assert (batch.photos, batch.unchanged_count) == ([], 2)


def test_a_table_position_is_known_unless_its_known_cell_is_false(read_album):
    table = "photo,lat,lon,known\nblank,41,19,\nfalse,41,19,no\ntrue,41,19,yes\nno position,,,\n"
    assert [photo.known for photo in read_album({"a.csv": table}, "a.csv").photos] == [True, False, True, False]


@pytest.mark.parametrize(
    ("header", "row", "precise_cells", "imprecise_cells"),
    [
        ("lat,lon,accuracy", '41.5,19.5,"{}"', ["", "8", "4,5", "±7.25 m"], ["3 km", "1,500", "±500 m", "1.5e3"]),
        ("geopoint", "41.5 19.5{}", ["", " 3000", " 3000 4.5"], [" 12 3000"]),
    ],
)
def test_a_table_position_with_a_poor_accuracy_is_a_hint(read_album, header, row, precise_cells, imprecise_cells):
    rows = (f"{number},{row.format(cell)}" for number, cell in enumerate(precise_cells + imprecise_cells))
    photos = read_album({"a.csv": "\n".join([f"photo,{header}", *rows])}, "a.csv").photos
    expected = [((41.5, 19.5), None)] * len(precise_cells) + [(None, (41.5, 19.5))] * len(imprecise_cells)
    assert [(photo.position, photo.hint) for photo in photos] == expected


def test_the_viewport_of_a_route_is_not_a_position():
    with pytest.raises(InputError, match="not a position"):
        parse_position("https://www.google.com/maps/dir/41.0,19.0/41.31,19.45/@41.1,19.2,10z")
