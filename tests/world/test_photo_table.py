import pandas as pd
import pytest

from first72.errors import InputError
from first72.files.photo_table import read_photo_table, select_photo_columns

COLUMNS = select_photo_columns((), ("photo", "image", "priority", "known", "lat", "lon", "hint_lat", "hint_lon"))


@pytest.fixture
def read_csv(tmp_path):
    def read_text(text, columns=COLUMNS):
        (tmp_path / "photos.csv").write_text(text)
        return read_photo_table(tmp_path / "photos.csv", columns)

    return read_text


def test_known_is_parsed_and_blank_priority_is_one(read_csv):
    photos = read_csv("id,known,priority\na,Yes,3\nb,,\nc,1.0,0\nd,FALSE,2\n")
    assert photos["known"].tolist() == [True, False, True, False]
    assert photos["priority"].tolist() == [3, 1, 0, 2]
    assert photos.attrs["headings"]["photo"] == "id"
    assert read_photo_table(pd.DataFrame({"known": [True, False]}), COLUMNS)["known"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("photo,known\na,yes\nb,ture\n", "photos.csv, row 3: known 'ture' should be true or false"),
        ("photo,priority\na,-1\n", "below the minimum of 0"),
        ("photo,hint_lon\na,1\n", "hint_lon, but not hint_lat"),
        ("photo,lat\na,1\n", "lat, but not lon"),
        ("photo,lat,lon\na,1,\n", "has the other coordinate"),
    ],
)
def test_invalid_values_are_rejected(read_csv, text, message):
    with pytest.raises(InputError, match=message):
        read_csv(text)


def test_image_is_the_id_only_if_images_are_not_read(read_csv):
    text = "Image,task\na.jpg,locate\n"
    assert read_csv(text).to_dict("list") == {"image": ["a.jpg"]}
    assert read_csv(text, select_photo_columns(["photo"], [])).to_dict("list") == {"photo": ["a.jpg"]}
