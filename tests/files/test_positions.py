import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from first72.errors import InputError
from first72.files.answers import read_answers
from first72.files.points import parse_position

BEIRA = (-19.825, 34.84)


@pytest.mark.parametrize(
    "text",
    [
        "-19.825, 34.84",
        "-19.825\t34.84",
        "(−19.825,34.84)",
        "-19,825, 34,84",
        "-19,825 34,84",
        "S 19° 49.500' E 034° 50.400'",
        "S 19º 49.500 / E 34º 50.400",
        "19°49'30.0\"S 34°50'24.0\"E",
        "19° 49' 30,0\" S 34° 50' 24,0\" E",
        "19.825° S, 34.84° E",
        "34.84E 19.825S",
        "lat 19.825S lon 34.84E",
        "-19.825 34.84",
        "-19.825 34.84 5.0",
        "-19.825 34.84 -5.0 4.0",
        "geo:0,0?q=-19.825,34.84",
        "google.co.mz/maps/@-19.825,34.84,17z",
        "https://yandex.com/maps/?ll=37.000%2C37.57&whatshere%5Bpoint%5D=34.84%2C-19.825&z=12",
        "https://yandex.com.tr/harita/?ll=34.84%2C-19.825",
        "https://example.org/map?lng=34.84&lat=-19.825",
    ],
)
def test_pasted_text_and_table_cells_give_the_same_position(text):
    table = read_answers(pd.DataFrame({"photo": [1], "user": [1], "coordinates": [text]})).table
    assert parse_position(text) == pytest.approx(BEIRA) == tuple(table[["lat", "lon"]].iloc[0])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("https://example.org/?ll=34.84,-19.825", "axis order is unknown"),
        ("https://google.com.example.org/maps/@34.84,-19.825", "axis order is unknown"),
        ("https://maps.app.goo.gl/abc", "shortened"),
        ("134.84, -19.825", "swapped"),
        ("7806000 692000", "projected"),
        ("-19,825", "one number"),
        ("19 49.5 34 50.4", "Write it like"),
        ("19.825 S, 34.84 N", "Write it like"),
        ("", "Write it like"),
    ],
)
def test_a_refusal_gives_its_reason(text, reason):
    with pytest.raises(InputError, match=reason):
        parse_position(text)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.floats(-90, 90), st.floats(-180, 180), st.sampled_from([", ", ",", " ", ";", "\t"]))
def test_a_formatted_position_parses_back(lat, lon, separator):
    assert parse_position(f"{lat:.6f}{separator}{lon:.6f}") == pytest.approx((lat, lon), abs=1e-6)


@pytest.mark.parametrize("headings", ["lat,lat_dir,lon,lon_dir", "Latitude,N/S,Longitude,E/W"])
def test_hemisphere_columns_give_the_sign(write_file, headings):
    table = read_answers(write_file(f"photo,user,{headings}\np,a,19.825,s,34.84,West\n")).table
    assert table[["lat", "lon"]].values.tolist() == [[-19.825, -34.84]]
    with pytest.raises(InputError, match=r"row 2.*contradicts"):
        read_answers(write_file(f"photo,user,{headings}\np,a,-19.825,N,34.84,E\n"))
