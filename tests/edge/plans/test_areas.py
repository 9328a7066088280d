import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.errors import InputError
from edge.plans import areas
from edge.plans.areas import read_areas

SQUARE = [[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]]


def feature(coordinates=(SQUARE,), kind="Polygon", **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def collection(*features):
    return {"type": "FeatureCollection", "features": features}


@pytest.fixture
def read(tmp_path):
    def read(document, in_degrees=False, encoding="utf-8"):
        text = document if isinstance(document, str) else json.dumps(document)
        (tmp_path / "a.geojson").write_bytes(text.encode(encoding))
        found = read_areas(str(tmp_path / "a.geojson"), in_degrees)
        return [([ring.tolist() for ring in area.rings], area.walkable) for area in found]

    return read


def test_polygons_come_with_their_holes_and_other_geometry_is_passed_over(read):
    hole, raised = [[1, 1], [2, 1], [2, 2]], [[x, y, 9.5] for x, y in SQUARE]
    mixed = {"type": "GeometryCollection", "geometries": [feature()["geometry"], None]}
    found = read(
        collection(
            feature([[SQUARE, hole], [raised]], "MultiPolygon", walkable=True),
            feature([1, 2], "Point", walkable="perhaps"),
            {"type": "Feature", "properties": None, "geometry": None},
            {"type": "Feature", "properties": {"walkable": False}, "geometry": mixed},
            feature([], name="empty"),
        )
    )
    assert found == [([SQUARE, hole], True), ([SQUARE], True), ([SQUARE], False)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("saved", [False, "false", "No", 0, 0.0, " FALSE "])
def test_a_file_as_a_gis_saves_it_gives_the_same_areas(read, saved, encoding):
    assert read(feature(WALKABLE=saved, name="café"), False, encoding) == [([SQUARE], False)]


@pytest.mark.parametrize(
    "saved, name",
    [(" Café ", "Café"), (0, "0"), (1234567.0, "1234567"), (2.14, "2.14"), ("a\ud800", "a?")]
    + [(nameless, None) for nameless in (None, " ", float("nan"), True, ["a"])],
)
def test_each_part_of_a_feature_has_its_name_as_text(tmp_path, saved, name):
    (tmp_path / "a").write_text(json.dumps(feature([[SQUARE]] * 2, "MultiPolygon", Name=saved)))
    assert [area.name for area in read_areas(str(tmp_path / "a"), False)] == [name, name]


@pytest.mark.parametrize(
    "bad, cause",
    [
        (feature(name="a" * 501), "2 .*: its name is over 500 characters"),
        (feature(name="Bay 3", walkable="maybe"), r"2 \('Bay 3'\): walkable must be true or false"),
        (feature([SQUARE[:2]]), "2: each ring must be a list of three or more points"),
        (feature(SQUARE), "2: each ring must be"),
        (feature([[["0", "0"]] * 4]), "2: each ring must be"),
        (feature([[[0, float("nan")]] * 4]), "2: its coordinates must be numbers"),
        (
            feature([[[500000, 5e6]] * 4]),
            '2: .* not a longitude and then a latitude; .*"areas_unit"',
        ),
        (feature(None), "2: its geometry lacks a list"),
        (7, "2: it must be an object"),
    ],
)
def test_a_bad_feature_is_named(read, bad, cause):
    with pytest.raises(InputError, match=r"a\.geojson: feature " + cause):
        read(collection(feature(), bad), in_degrees=True)


@pytest.mark.parametrize(
    "document, cause",
    [("<kml>", "not GeoJSON"), ([], "not GeoJSON"), (feature(SQUARE, "LineString"), "no polygon")],
)
def test_a_file_of_another_kind_is_refused(read, document, cause):
    with pytest.raises(InputError, match=cause):
        read(document)


@pytest.mark.parametrize("limit", ["MAX_POLYGONS", "MAX_POINTS", "MAX_FILE_BYTES"])
def test_the_limits(read, monkeypatch, limit):
    monkeypatch.setattr(areas, limit, 9)
    with pytest.raises(InputError, match="over"):
        read(collection(*[feature()] * 10))


WORDS = st.sampled_from(
    ["type", "features", "geometry", "properties", "coordinates", "geometries", "walkable"]
)
LEAVES = st.one_of(st.none(), st.floats(), st.integers(), st.sampled_from(["Polygon", SQUARE]))
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner))


@given(JSON, JSON)
def test_any_json_gives_areas_or_one_line(read, document, coordinates):
    for one in document, feature(coordinates), feature(coordinates, "MultiPolygon"):
        try:
            assert all(len(ring) >= 3 for rings, _ in read(one) for ring in rings)
        except InputError as error:
            assert "\n" not in str(error)


def test_a_file_that_is_not_utf_8_gets_a_remedy(read):
    with pytest.raises(InputError, match="save it as GeoJSON in UTF-8"):
        read('{"name": "café"}', encoding="cp1252")


def test_a_collection_with_no_features_has_no_areas(read):
    assert read(collection()) == []
