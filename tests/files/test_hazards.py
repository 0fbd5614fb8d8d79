import re
import zipfile
from datetime import UTC, datetime, timedelta

import pytest

from first72.errors import InputError
from first72.files.hazards import read_roads, read_shakemap

ROADS_GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="x" for="node" attr.name="x" attr.type="string"/><key id="y" for="node" attr.name="y" attr.type="string"/>
<graph edgedefault="directed"><node id="1"><data key="x">19.4</data><data key="y">41.3</data></node>
<node id="2"><data key="x">19.5</data><data key="y">41.4</data></node><edge source="1" target="2"/></graph></graphml>"""


@pytest.mark.parametrize("name", ["grid_mmi_col3.xml", "grid_mmi_col5.xml"])
def test_shakemap_examples(examples_directory, tmp_path, name):
    with zipfile.ZipFile(tmp_path / "grid.zip", "w") as archive:
        archive.write(examples_directory / "shakemap" / name, "grid.xml")
        archive.writestr("uncertainty.xml", "")
    for shakemap in map(read_shakemap, (examples_directory / "shakemap" / name, tmp_path / "grid.zip")):
        peak = shakemap.mmi.argmax()
        assert (len(shakemap.mmi), shakemap.mmi[peak], shakemap.lat[peak], shakemap.lon[peak]) == (6, 7.4, 41.5, 19.5)
        assert shakemap.time == datetime(2030, 3, 1, 3, tzinfo=UTC)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("MMI", "PSA", "MMI"), (" 7.4 ", " ", "damaged"), (" 7.4 ", " nan ", "MMI"), ("</grid_data>", "", "valid XML")],
)
def test_corrupt_shakemap_is_rejected(examples_directory, write_file, old, new, message):
    with pytest.raises(InputError, match=message):
        read_shakemap(write_file((examples_directory / "shakemap/grid_mmi_col3.xml").read_text().replace(old, new)))


@pytest.mark.parametrize(
    ("zone", "hours_ahead"), [("Z", 0), (" UTC", 0), ("", 0), ("+07:00", 7), ("WIB", None), (" PDT", None)]
)
def test_a_zones_abbreviation_means_local_time(examples_directory, write_file, zone, hours_ahead):
    text = (examples_directory / "shakemap/grid_mmi_col3.xml").read_text()
    time = read_shakemap(write_file(re.sub(r'(?<=event_timestamp=")[^"]*', f"2030-03-01T02:08:09{zone}", text))).time
    assert (time.hour, time.utcoffset()) == (2, None if hours_ahead is None else timedelta(hours=hours_ahead))


def test_read_roads(write_file):
    assert read_roads(write_file(ROADS_GRAPHML)).nodes["2"] == {"x": 19.5, "y": 41.4}
    for old, new, message in [("41.4", "4574000", "projected"), ("41.4", "north", "node 2"), ("</graph>", "", "valid")]:
        with pytest.raises(InputError, match=message):
            read_roads(write_file(ROADS_GRAPHML.replace(old, new)))


def test_real_files(shared):
    assert len(read_shakemap(shared / "data/loma_prieta_grid.xml").mmi) == 241 * 193
    assert len(read_roads(shared / "data/piedmont.graphml")) == 350
