import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from first72 import limits
from first72.errors import InputError
from first72.files import delimited
from first72.files.columns import Column
from first72.files.tables import read_table
from first72.files.text import read_text

COLUMNS = [Column("photo", "id"), Column("lat", "lat", blank_ok=True), Column("lon", "lon", blank_ok=True)]
CLEAN_CSV = "photo,lat,lon\n007,41.312,19.445\nNA,-22.57,17.25\nDurrës,1.5,-179.99\n"
EXPECTED_ROWS = [["007", 41.312, 19.445], ["NA", -22.57, 17.25], ["Durrës", 1.5, -179.99]]
RECORDS = [dict(zip(("photo", "lat", "lon"), row, strict=True)) for row in EXPECTED_ROWS]
FEATURES = [
    {"type": "Feature", "properties": {"photo": photo}, "geometry": {"type": "Point", "coordinates": [lon, lat]}}
    for photo, lat, lon in EXPECTED_ROWS
]


def read_rows(source, columns=COLUMNS, **options):
    return read_table(source, columns, **options).to_numpy().tolist()


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


FILE_VARIANTS = {
    "clean": CLEAN_CSV,
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "spaces after commas": CLEAN_CSV.replace(",", ", "),
    "aligned": CLEAN_CSV.replace(",", "   "),
    "decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "title rows": "Export of photo, lat and so on\n\nMade 2030-03-01;;\n" + CLEAN_CSV.replace(",", ";"),
    "empty rows": "\n" + CLEAN_CSV.replace("\n", "\n\n,,\n"),
    "comments": "# made by hand\n" + CLEAN_CSV.replace("NA,", "# checked\nNA,"),
    "header case": CLEAN_CSV.replace("photo,lat,lon", " Photo ID ,LATITUDE (°),Lng"),
    "trailing separators": CLEAN_CSV.replace("\n", ",\n").replace("lon,", "lon"),
    "joined exports": CLEAN_CSV.replace("NA,", "photo,lat,lon\nNA,"),
    "note": CLEAN_CSV + "\nSource: the field team,,\n",
    "total": CLEAN_CSV + "Total,20.242,-143.295\n",
    "summary": CLEAN_CSV + "\nmean error,share\n1.5,0.2\n",
    "minus signs": CLEAN_CSV.replace("-", "−"),
    "windows lines": CLEAN_CSV.replace("\n", "\r\n"),
    "mac lines": CLEAN_CSV.replace("\n", "\r"),
    "no last line end": CLEAN_CSV.strip(),
    "wkt": "photo,WKT\n" + "".join(f"{photo},POINT ({lon} {lat})\n" for photo, lat, lon in EXPECTED_ROWS),
    **{name: CLEAN_CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    **{module.__name__: module.compress(CLEAN_CSV.encode()) for module in (gzip, bz2, lzma)},
    "zip": make_zip({"a/t.csv": CLEAN_CSV, "__MACOSX/._t.csv": "x", "README.txt": "x"}),
    "json": json.dumps(RECORDS, indent=1),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json wrapped": json.dumps({"count": 3, "results": RECORDS}),
    "json columns": pd.DataFrame(RECORDS).to_json(),
    "json split": pd.DataFrame(RECORDS).to_json(orient="split"),
    "geojson": json.dumps({"type": "FeatureCollection", "features": FEATURES}),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_give_the_same_rows(write_file, variant):
    assert read_rows(write_file(FILE_VARIANTS[variant])) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["José", "Müller", "São Tomé", "Ørsted"]),
        ("cp1252", ["Zoë"]),
        ("cp1252", ["Ibáñez", "l’église – 5 €"]),
        ("cp1251", ["Петропавловск", "Северо-Курильск", "Елизово"]),
    ],
)
def test_code_page_is_detected_in_a_mostly_numeric_file(write_file, encoding, names):
    text = "photo,lat,lon\n" + "1,41.312,19.445\n" * 900 + "".join(f"{name},1,2\n" for name in names)
    assert read_text(write_file(text, encoding=encoding)) == text


def test_a_workbook_is_found_behind_a_cover_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    for row in [["Photos"], [], ["Photo", "Lat", "Lon", "When"], [7, "41,5", 19, datetime(2030, 3, 1, 5)]]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", [*COLUMNS, Column("when", "time")])
    assert table.loc[4].tolist() == ["7", 41.5, 19, pd.Timestamp("2030-03-01 05:00Z")]


def test_merged_cells_fill_down_and_error_cells_are_rejected(tmp_path):
    table = pd.DataFrame({"photo": "p", "lat": [1, 2], "lon": [3, 4]}).set_index(["photo", "lat"])
    table.to_excel(tmp_path / "t.xlsx")
    assert read_rows(tmp_path / "t.xlsx") == [["p", 1, 3], ["p", 2, 4]]
    table.assign(lon="#DIV/0!").to_excel(tmp_path / "t.xlsx", engine="openpyxl")
    with pytest.raises(InputError, match="row 2, column 'lon': '#DIV/0!'"):
        read_rows(tmp_path / "t.xlsx")


def test_hxl_examples(examples_directory):
    columns = [*COLUMNS, Column("code", "id", ("#country+code",))]
    table = read_table(examples_directory / "hxl/photos.csv", columns)
    assert table["photo"].tolist() == ["007", "008", "009"]
    assert table["code"].tolist() == ["AL", "NA", "FJ"]
    np.testing.assert_allclose(table[["lat", "lon"]], [[41.312, 19.445], [-22.57, 17.08333], [np.nan] * 2], atol=1e-5)
    assert read_rows(examples_directory / "hxl/coord.csv") == EXPECTED_ROWS[:1]


@pytest.mark.parametrize("cell", ["22°34'12\"S", "S 22 34 12", "22° 34.2′ S", "22.57S", "-22:34:12", "22,57 °S"])
def test_degrees_minutes_and_seconds(cell):
    assert read_rows(pd.DataFrame({"lat": [cell]}), COLUMNS[1:2]) == [[pytest.approx(-22.57)]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("p,120,19", r"row 3, column 'lat'.*swapped"),
        ("p,19 E,41 N", r"row 3, column 'lat'.*not a latitude"),
        ("p,41 75 00,19", r"row 3, column 'lat'"),
        ("p,4574000,370000", r"row 3.*projected"),
        ("p,41.3,19445", r"row 3, column 'lon'"),
        ("p,41.3,", r"row 3, column 'lon'.*other coordinate"),
        ("p,inf,19", r"row 3, column 'lat'"),
        ("p,north,east", r"row 3, column 'lat'"),
        (",41,19", r"row 3, column 'photo': is empty"),
        ("p,41.3", r"row 3: expected 3 cells, found 2"),
        ("p 2", r"row 3: expected 3 cells, found 1"),
        ("#2,41.3", r"row 3: expected 3 cells, found 2"),
        ("p;41.3;19.4", r"row 3: expected 3 cells, found 1"),
        ("p,41,3,19,4", r"row 3: expected 3 cells, found 5"),
        ('p,41,"19', r"row 3: a quotation mark"),
    ],
)
@pytest.mark.parametrize("trailing_row_count", [0, 1, 400])
def test_invalid_row_is_reported_at_any_position(write_file, row, message, trailing_row_count):
    with pytest.raises(InputError, match=f"table.csv, {message}"):
        read_table(write_file(f"photo,lat,lon\n\n{row}\n" + "q,1,2\n" * trailing_row_count), COLUMNS)
    with pytest.raises(InputError, match=f"table.csv, {message}"):
        read_table(write_file(f"photo,lat,lon\nq,1,2\n{row}\n" + "q,1,2\n" * trailing_row_count), COLUMNS)


def test_a_last_row_of_words_is_data(write_file):
    assert read_rows(write_file(CLEAN_CSV + "the old town.jpg,,\n"))[-1][0] == "the old town.jpg"
    columns = [COLUMNS[0], Column("tags", "text")]
    assert read_rows(write_file("photo,tags\nmy first photo,old town\n"), columns) == [["my first photo", "old town"]]


def test_real_footer_is_skipped_with_a_warning(shared, caplog):
    columns = [Column("img_id", "id"), Column("gt_lat", "lat")]
    assert len(read_table(shared / "data/im2gps3k_predictions.csv", columns)) == 2997
    assert "footer from row 3000" in caplog.text


@given(
    st.lists(
        st.tuples(st.text('ab,"\n; 0', min_size=1).map("<{}>".format), st.floats(-90, 90), st.floats(-180, 180)),
        min_size=1,
        max_size=40,
    ),
    st.sampled_from(",;\t"),
)
def test_blocks_and_single_lines_give_the_same_exact_values(tmp_path_factory, table, separator):
    path = tmp_path_factory.mktemp("blocks") / "t.csv"
    pd.DataFrame(table * 5, columns=["photo", "lat", "lon"]).to_csv(path, index=False, sep=separator)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "CHUNK_ROW_COUNT", 7)
        patch.setattr(delimited, "TAIL_LINE_COUNT", 2)
        result = read_table(path, COLUMNS)
    assert list(result.itertuples(index=False, name=None)) == table * 5
    assert result.index.tolist() == list(range(2, len(result) + 2))


def test_long_files_skip_empty_rows_and_repeated_headers(write_file):
    assert read_rows(write_file(CLEAN_CSV * 200)) == EXPECTED_ROWS * 200
    assert read_rows(write_file(CLEAN_CSV + ",,\n" + CLEAN_CSV.partition("\n")[2] * 199)) == EXPECTED_ROWS * 200


@pytest.mark.parametrize(
    ("lat", "cells", "numbers"),
    [
        ("41,3", ["12.500", "950"], [12500, 950]),
        ("41.3", ["12,500", "1,200,000"], [12500, 1200000]),
        ("41.3", ["12.500", "1e3"], [12.5, 1000]),
        ("41,3", ["1,250", "1 200,5"], [1.25, 1200.5]),
        ("41", ["1,250", "0,5"], [1.25, 0.5]),
        ("41", ["5%", "12,5 %"], [0.05, 0.125]),
    ],
)
def test_decimal_separator_is_inferred_from_the_table(write_file, lat, cells, numbers):
    path = write_file("lat;size\n" + "".join(f"{lat};{cell}\n" for cell in cells))
    assert read_table(path, [COLUMNS[1], Column("size", "number")])["size"].tolist() == numbers


@pytest.mark.parametrize(
    ("cell", "message"),
    [("1,250", "decimals or thousands"), ("-1", "below"), ("11", "above"), ("nan", "NaN"), ("inf", "finite")],
)
def test_ambiguous_and_out_of_range_numbers_are_rejected(write_file, cell, message):
    with pytest.raises(InputError, match=f"row 2, column 'size'.*{message}"):
        read_table(write_file(f"photo;size\np;{cell}\n"), [COLUMNS[0], Column("size", "number", low=0, high=10)])


def parse_times(*cells):
    return read_table(pd.DataFrame({"time": cells}), [Column("time", "time")])["time"].tolist()


@pytest.mark.parametrize(
    "cell",
    [
        "2030-03-13T14:05:00Z",
        "2030-03-13 16:05+02:00",
        "2030-03-13 14:05:00 UTC",
        "2030/03/13 14:05",
        "13/03/2030 14:05",
        "3/13/30 2:05 PM",
        "13.03.2030 14:05:00",
        "13 Mar 2030 14:05",
        "March 13, 2030 2:05 pm",
        "Wed Mar 13 2030 15:05:00 GMT+0100 (Central European Time)",
        "1899641100",
        1899641100000,
        47555.58680555556,
    ],
)
def test_time_formats(cell):
    assert parse_times(cell) == [pd.Timestamp("2030-03-13 14:05Z")]


def test_day_month_order_is_inferred_per_column():
    assert [time.month for time in parse_times("01/02/2030", "13/02/2030", "2030-02-03 10:00")] == [2, 2, 2]
    assert [time.month for time in parse_times("01/02/2030", "01/13/2030")] == [1, 1]
    assert [time.month for time in parse_times("01.02.2030", "03.02.30 10:00")] == [2, 2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["01/02/2030"], "--day-first"), (["13/02/2030", "02/13/2030"], "order"), (["14:05"], "not a date")],
)
def test_ambiguous_times_are_rejected(cells, message):
    with pytest.raises(InputError, match=message):
        parse_times(*cells)


def test_headings_can_be_named_or_absent(write_file):
    assert (
        read_rows(write_file(CLEAN_CSV.replace("lat,lon", "Breite,Länge")), names={"lat": "breite", "lon": "Länge"})
        == EXPECTED_ROWS
    )
    assert (
        read_rows(write_file(CLEAN_CSV.partition("\n")[2].replace(",", ";")), header=["photo", "lat", "lon"])
        == EXPECTED_ROWS
    )
    assert read_table(write_file(CLEAN_CSV), COLUMNS[:1], keep_others=True)["lat"].tolist() == [
        "41.312",
        "-22.57",
        "1.5",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("photo,north,lon\np,1,2\n", "no column 'lat'. Its columns: 'photo', 'north', 'lon'"),
        ("photo,lat,lat,lon\np,1,2,3\n", "column 2.*column 3"),
        (bytes(range(256)) * 9, "not text"),
        (gzip.compress(CLEAN_CSV.encode())[:-12], "truncated"),
        (make_zip({"a.csv": CLEAN_CSV})[:-30], "truncated"),
        (make_zip({"a.csv": CLEAN_CSV, "b.csv": CLEAN_CSV}), "holds 2 files"),
        (make_zip({"xl/workbook.xml": "<"}), "workbook"),
        (json.dumps(RECORDS)[:-1], "truncated"),
        (json.dumps(RECORDS)[:-9], "not valid JSON"),
        (CLEAN_CSV.encode() + "Durrës,1,2".encode("cp1252"), "mixes text encodings"),
        (b"PAR1 and no more", "Parquet"),
    ],
    ids=range(12),
)
def test_unreadable_files_are_explained(write_file, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_table(write_file(content), COLUMNS)


@given(st.sampled_from(sorted(FILE_VARIANTS)), st.randoms(use_true_random=True))
def test_corrupted_file_raises_only_input_error(tmp_path_factory, variant, random):
    path = tmp_path_factory.mktemp("mangled") / "t"
    for _ in range(10):
        content = bytearray(
            FILE_VARIANTS[variant] if isinstance(FILE_VARIANTS[variant], bytes) else FILE_VARIANTS[variant].encode()
        )
        content[random.randrange(len(content))] = random.choice(b'",;\n[{0\xff ')
        path.write_bytes(content)
        try:
            assert not (read_table(path, COLUMNS)["lat"].abs() > 90).any()
        except InputError as error:
            assert str(path) in str(error)


def test_limits(write_file, tmp_path, monkeypatch):
    monkeypatch.setattr("first72.files.text.RATIO_EXEMPT_BYTES", 2**20)
    zeros = b"0" * 2**21
    for bomb in (gzip.compress(zeros, 6), make_zip({"t.csv": zeros}), make_zip({"xl/workbook.xml": zeros})):
        with pytest.raises(InputError, match="unpacks to over"):
            read_table(write_file(bomb), COLUMNS)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000"] = 1
    book.save(tmp_path / "far.xlsx")
    monkeypatch.setattr(limits, "MAX_SHEET_CELLS", 10**6)
    with pytest.raises(InputError, match="XFD1000"):
        read_table(tmp_path / "far.xlsx", COLUMNS)
    for limit, message in (("MAX_ROWS", "2 rows"), ("MAX_FILE_BYTES", "too large")):
        monkeypatch.setattr(limits, limit, 2)
        with pytest.raises(InputError, match=message):
            read_table(write_file(CLEAN_CSV), COLUMNS)


def test_an_id_saved_as_a_float_is_the_whole_number(write_file):
    ids = {"7.0": "7", "8,0": "8", "007": "007", "7.05": "7.05", "v1.0": "v1.0", "70": "70"}
    table = read_table(write_file("photo;lat;lon\n" + "".join(f"{text};1;2\n" for text in ids)), COLUMNS)
    assert table["photo"].tolist() == list(ids.values())
