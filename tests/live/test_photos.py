import json
import socket
from io import BytesIO

import pytest
from PIL import Image

import first72
from first72.errors import InputError
from first72.files.activation import read_activation
from tests.live.conftest import TIRANA, make_image

SYDNEY, LIMA = (-33.8568, 151.2153), (-12.0464, -77.0428)


@pytest.fixture
def write_album(tmp_path):
    def write_files(files):
        for name, content in files.items():
            (file := tmp_path / "album" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "album"

    return write_files


def read_known_positions(site):
    return {
        row.photo: (round(row.lat, 4), round(row.lon, 4)) for row in read_activation(site.directory).truth.itertuples()
    }


def test_a_gps_tag_gives_a_pin_and_identical_images_are_merged(serve, write_album, caplog):
    directory = write_album(
        {"a.jpg": make_image(1), "copy/a.JPG": make_image(1, SYDNEY), "b.png": make_image(2, LIMA, image_format="PNG")}
    )
    write_album(
        {"no_fix.jpg": make_image(3, (0, 0)), "cut.jpg": make_image(4)[:700], "notes.txt": "", "._a.jpg": "junk"}
    )
    site = serve(photos=directory)
    assert (site.get_status()["photos"], read_known_positions(site)) == (4, {"copy/a.JPG": SYDNEY, "b.png": LIMA})
    assert {photo: (pin["status"], pin["duplicates"]) for photo, pin in site.get_pins().items()} == {
        "copy/a.JPG": ("geotagged", ["a.jpg"]),
        "b.png": ("geotagged", []),
    }
    assert {(entry["source"], entry["outcome"]) for entry in site.fetch_json("coordinator", "imports")["report"]} == {
        *[("a.jpg", "merged"), ("copy/a.JPG", "geotagged"), ("b.png", "geotagged"), ("no_fix.jpg", "added")],
        *[("no_fix.jpg", "questioned"), ("cut.jpg", "left_out"), ("notes.txt", "left_out")],
    }
    assert [record.getMessage()[:28] for record in caplog.records] == [
        "Left out: notes.txt is not a",
        "Left out: cut.jpg is damaged",
        "Questioned: no_fix.jpg has a",
    ]
    write_album({"a.jpg": make_image(5)})  # another camera's
    assert serve(photos=directory).get_status()["photos"] == serve(photos=directory).get_status()["photos"] == 5


def test_nothing_a_volunteer_receives_reveals_a_known_photo(serve, write_album):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "secret camera"  # rotated by 90°
    metadata = {"exif": exif, "comment": "secret", "xmp": b"secret", "icc_profile": b"secret"}
    tagged = make_image(1, SYDNEY, size=(3000, 1500), **metadata) + b"secret trailer"
    album = write_album({"secret/at_-33.8568.jpg": tagged, "plain.png": make_image(2, image_format="PNG")})
    site = serve(photos=album / "plain.png", known_photos=album / "secret")
    token, observations = site.register_volunteer(), []
    for _ in range(2):
        task = site.complete_task(token)
        response = site.call_api(token, task["image"])
        image = Image.open(BytesIO(response.content))
        assert image.size in ((64, 48), (1000, 2000))
        assert not any(word in json.dumps(task).encode() + response.content for word in (b"secret", b"33.85", b"plain"))
        fields = {name: len(value) if isinstance(value, str) else type(value) for name, value in task.items()}
        observations.append((fields, sorted(response.headers), image.format, image.info, dict(image.getexif())))
    assert observations[0] == observations[1]
    south, west, north, east = site.fetch_json(token, "map")["area"]
    assert south < SYDNEY[0] < north and west < SYDNEY[1] < east
    assert list(site.get_pins()) == ["plain.png"]


def test_the_area_does_not_depend_on_where_in_it_a_known_photo_lies(serve, tmp_path):
    areas = []
    for number, lat in enumerate((41.30, 41.31)):
        site = serve(directory=tmp_path / str(number))
        site.add_photos({"photo": "a", "lat": lat, "lon": 19.8})
        areas.append(site.fetch_json("join", "map")["area"])
    assert areas[0] == areas[1] == serve(directory=site.directory).fetch_json("join", "map")["area"]


@pytest.mark.parametrize(
    ("other", "known", "are_shown"),
    [
        ("p1", "p2", True),
        ("p09", "p10", True),
        ("p1", "gold2", False),
        ("1234567890123456789", "2", False),
        ("123456789012", "2", False),
        ("5001", "2", False),
        ("1", "02", False),
    ],
)
def test_ids_are_shown_only_while_they_reveal_nothing(serve, other, known, are_shown):
    site = serve()
    site.add_photos(other, {"photo": known, **TIRANA})
    token = site.register_volunteer()
    shown = {site.complete_task(token)["photo"] for _ in range(2)}
    assert shown & {other, known} == ({other, known} if are_shown else set())


def test_an_image_goes_only_to_volunteers_who_were_assigned_it(serve, write_album):
    site = serve(photos=write_album({"a.jpg": make_image()}))
    token, other = site.register_volunteer(), site.register_volunteer()
    image = site.request_task(token)["image"]
    assert [site.call_api(key, image).status_code for key in (token, "coordinator", other)] == [200, 200, 403]
    assert site.call_api(other, "images/none.jpg").status_code == 403
    assert site.call_api("coordinator", "images/..%2Fjournal.sqlite").status_code == 404


def test_no_link_is_fetched_and_no_file_outside_the_photos_is_read(serve, write_album, tmp_path, caplog):
    (tmp_path / "private.jpg").write_bytes(make_image())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        link = f"http://127.0.0.1:{listener.getsockname()[1]}/a.jpg"
        directory = write_album(
            {"list.csv": f"image\n{link}\n../private.jpg\n{tmp_path / 'private.jpg'}\nshortcut.jpg\n"}
        )
        (directory / "shortcut.jpg").symlink_to(tmp_path / "private.jpg")
        site = serve(photos=directory / "list.csv")
        assert site.complete_task(site.register_volunteer())["image"] == link
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (site.get_status()["photos"], caplog.text.count("is outside")) == (1, 3)


def test_a_table_with_aliases_semicolons_and_decimal_commas_is_read(serve, write_album):
    rows = ["ID;Image URL;Caption;Latitude;Longitude;Known", "1;https://example.org/1;Brücke;41,5;19,5;yes", ";;;;;"]
    rows += ["2;https://example.org/2;;;;no", "3;img\\3.jpg;Local;;;", "4;https://example.org/4;No fix;0;0;yes"]
    site = serve(
        photos=write_album({"list.csv": "\r\n".join(rows).encode("utf-8-sig"), "img/3.jpg": make_image()}) / "list.csv"
    )
    texts = read_activation(site.directory).photos.set_index("photo")["text"].fillna("").to_dict()
    assert (texts, read_known_positions(site)) == (
        {"1": "Brücke", "2": "", "3": "Local", "4": "No fix"},
        {"1": (41.5, 19.5)},
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("photo,priority\na,1\nb,-1\n", "row 3, column 'priority'"),
        ("caption\nx\n", "photo or image"),
        ("photo,known\na,yes\nb,ture\n", "row 3: known"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(serve, write_album, table, message):
    with pytest.raises(InputError, match=f"list.csv.*{message}"):
        serve(photos=write_album({"list.csv": table}) / "list.csv")


def test_a_forecast_rejects_an_invalid_known_value(tmp_path):
    answers = "".join(f"a,{number},41,19,{number + 1}\n" for number in range(12))
    (tmp_path / "answers.csv").write_text(f"photo,volunteer,lat,lon,end_hour\n{answers}")
    (tmp_path / "photos.csv").write_text("photo,hour,known\na,0,no\nb,0,ture\n")
    with pytest.raises(InputError, match=r"photos.csv, row 3: known .*ture.* true or false"):
        first72.forecast(tmp_path / "answers.csv", photos=tmp_path / "photos.csv")


def test_uploads_add_new_photos_and_reject_invalid_files(serve):
    site = serve()
    buffer = BytesIO()
    Image.new("1", (9000, 9000)).save(buffer, "PNG")

    def upload_file(name, content):
        return site.call_api("coordinator", "upload", content=content, params={"name": name}).json()

    uploads = {"../a.jpg": make_image(1, LIMA), "links.csv": "url\nhttps://example.org/b\n", "again.jpg": make_image(1)}
    outcomes = [upload_file(*upload)["report"][0]["outcome"] for upload in [*uploads.items(), *uploads.items()]]
    assert outcomes == ["geotagged", "added", "merged", "unchanged", "unchanged", "unchanged"]
    assert upload_file("huge.png", buffer.getvalue()) == {"detail": "huge.png exceeds the limit of 80 megapixels."}
    assert upload_file("empty.csv", " ")["detail"].startswith("empty.csv")
    assert read_known_positions(site) == {"a.jpg": LIMA}
