import csv
import json

import pytest

from edge.errors import InputError
from edge.fix import Fix
from edge.track.files import write_track
from edge.track.rows import TrackRow


def row(time_s, floor="1", segment=1, run="a", lon_deg=10.0, **more):
    """A walk to the north, at about 1 m/s."""
    fix = Fix(time_s, "ok", None, 0.0, time_s, (1.0, 0.0, 1.0), None, floor, run=run, **more)
    if lon_deg:
        fix = fix._replace(lat_deg=50 + 1e-5 * time_s, lon_deg=lon_deg)
    return TrackRow("log.csv", segment, time_s, fix)


def features(folder, rows, say=pytest.fail):
    write_track(str(folder / "track.geojson"), rows, say)
    return json.loads((folder / "track.geojson").read_text())["features"]


def test_a_run_has_one_feature_for_each_floor_with_a_part_for_each_stay(tmp_path):
    rows = [row(0), row(1), row(2), row(3, "2", 2), row(4, "1", 3), row(5, "1", 3), row(0, run="b")]
    first, upstairs, other = features(tmp_path, rows)
    assert first["geometry"] == {
        "type": "MultiLineString",
        "coordinates": [
            [[10, 50], [10, 50.00001], [10, 50.00002]],
            [[10, 50.00004], [10, 50.00005]],
        ],
    }
    assert [first["properties"][key] for key in ("floor", "start_s", "end_s")] == ["1", 0, 5]
    assert upstairs["geometry"] == {"type": "LineString", "coordinates": [[10, 50.00003]] * 2}
    assert other["properties"]["run"] == "b"


def test_a_floor_without_degrees_has_no_line(tmp_path):
    said = []
    _, cellar = features(tmp_path, [row(0), row(1, "cellar", 2, lon_deg=None)], said.append)
    assert cellar["geometry"] is None and "cellar" in said[0]


def test_a_line_is_cut_at_the_antimeridian(tmp_path):
    rows = [row(at, lon_deg=179.99999 if at < 2 else -179.99999) for at in range(4)]
    (found,) = features(tmp_path, rows)
    assert len(found["geometry"]["coordinates"]) == 2
    assert found["geometry"]["type"] == "MultiLineString"


def test_a_stay_of_one_point_is_no_part_of_a_longer_line(tmp_path):
    (found,) = features(tmp_path, [row(0), row(1), row(50, segment=2)])
    assert found["geometry"] == {"type": "LineString", "coordinates": [[10, 50], [10, 50.00001]]}


def test_a_stop_adds_no_vertices(tmp_path):
    (found,) = features(tmp_path, [row(0)._replace(time_s=at) for at in range(100)])
    assert len(found["geometry"]["coordinates"]) == 2


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    own = row(0, "-1", run="=1+1", zone="@Café,\nbar")._replace(log="+log.csv")
    write_track(str(tmp_path / "track.csv"), [own], pytest.fail)
    (found,) = csv.DictReader((tmp_path / "track.csv").read_text("utf-8").splitlines())
    names = [found[key] for key in ("floor", "run", "zone", "log")]
    assert names == ["-1", "'%3D1%2B1", "'%40Café,%0Abar", "'%2Blog.csv"]


def test_a_failure_leaves_the_old_track(tmp_path):
    def failing():
        yield row(0)
        raise InputError("a bad log")

    (tmp_path / "track.csv").write_text("old")
    with pytest.raises(InputError):
        write_track(str(tmp_path / "track.csv"), failing(), pytest.fail)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
