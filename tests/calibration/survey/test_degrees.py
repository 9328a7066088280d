"""Surveys in latitude and longitude, of an invented hall."""

import json
import math

import numpy as np
import pytest
from pyproj import Geod

from calibration.survey.ap_file import read_ap_file
from calibration.survey.model import scan_places
from calibration.survey.read import read_survey
from calibration.survey.write import write_scan_log
from edge.errors import InputError
from edge.site import Georeference
from tests.calibration.survey.test_walks import read
from tests.edge.logs.test_loggers import saved
from tests.support import refusal
from wifiloc.cli import main

ORIGIN = Georeference(-33.9, 151.2)
APS = {f"02:00:00:{n}{n}:00:{n}0": (12 * (n % 3), 12 * (n // 3)) for n in range(6)}
GRID_M = [(x, y if x % 8 == 0 else 12 - y) for x in range(0, 28, 4) for y in (0, 4, 8, 12)]


def degrees(x_m, y_m):
    azimuth_deg, apart_m = math.degrees(math.atan2(x_m, y_m)), math.hypot(x_m, y_m)
    return Geod(ellps="WGS84").fwd(ORIGIN.lon_deg, ORIGIN.lat_deg, azimuth_deg, apart_m)[:2]


def levels(xy_m):
    return {ap: round(-40 - 25 * math.log10(1 + math.dist(xy_m, at))) for ap, at in APS.items()}


def table(places_m=GRID_M, place=degrees, names="longitude,latitude", floors=1):
    rows = [(*place(*xy), n, *levels(xy).values()) for n in range(floors) for xy in places_m]
    return "".join(",".join(map(str, row)) + "\n" for row in [(names, "floor", *APS), *rows])


def sensor_log():
    lines = []
    for step, xy_m in enumerate(GRID_M):
        lon, lat = degrees(*xy_m)
        lines.append(f"POSI;{4 * step}.000;{step};{lat:.8f};{lon:.8f};0;1")
        time = f"{4 * step}.000;{4 * step + 90}.000"
        lines += [f"WIFI;{time};hall;{ap};2412;{dbm}" for ap, dbm in levels(xy_m).items()]
    return "%\n" * 40 + "\n".join(lines)


def rss_log():
    return "".join(
        "{2} {1} {0} 90.0 {3} {4} 0\n".format(*degrees(*xy_m), 1700000000000 + 4000 * step, *heard)
        for step, xy_m in enumerate(GRID_M)
        for heard in levels(xy_m).items()
    )


@pytest.mark.parametrize(
    "text", [table(), table(names="lon,lat"), sensor_log(), rss_log()], ids=len
)
def test_degrees_become_metres_east_and_north_and_survive_convert(tmp_path, text):
    survey = read(tmp_path, text)
    write_scan_log(survey, str(tmp_path / "out.csv"))
    for one in (survey, read_survey([tmp_path / "out.csv"])):
        assert one.georeference == ORIGIN
        assert one.xy_m == pytest.approx(np.array(GRID_M), abs=0.002)
        assert one.readings[["x_m", "y_m"]].to_numpy() == pytest.approx(
            np.repeat(GRID_M, len(APS), axis=0), abs=0.002
        )


def test_the_floors_of_a_tower_share_one_frame(tmp_path):
    assert scan_places(read(tmp_path, table(floors=9))).max() + 1 == 9 * len(GRID_M)


@pytest.mark.parametrize("places_m", [[(0, 0)], [(400, 300)], [(20, 8), (24, 8)]])
def test_later_files_land_in_the_same_frame(tmp_path, places_m):
    survey = read(tmp_path, table(places_m), frame=ORIGIN)
    assert survey.xy_m == pytest.approx(np.array(places_m), abs=0.001)


@pytest.mark.parametrize("origin, unit", [((-7500, 4864900), 1), ((0, 0), 1), ((0, 0), 1 / 24)])
def test_other_coordinates_under_those_names_are_not_projected(tmp_path, origin, unit):
    said, text = [], table(place=lambda *xy: np.multiply(xy, unit) + origin)
    survey = read(tmp_path, text, said=said)
    assert survey.georeference is None and "not degrees" in said[0]
    assert survey.xy_m == pytest.approx(np.multiply(GRID_M, unit) + origin)
    with pytest.raises(InputError, match="not degrees"):
        read(tmp_path, text, frame=ORIGIN)


@pytest.mark.parametrize(
    "texts, options, cause",
    [
        ([table() + "0,0,0,-50,,,,,\n"], {}, "latitude 0, longitude 0 is over 50 km"),
        ([table(names="latitude,longitude")], {}, "is it the longitude"),
        ([table()], {"frame": Georeference(-33.9, 15.2)}, "over 50 km from the site"),
        ([table()], {"scale_m": 0.6}, "--scale does not apply"),
        ([table(), table(place=lambda *xy: xy, names="x,y")], {}, "1.csv: has x and y"),
    ],
)
def test_degrees_that_cannot_be_right_are_refused(tmp_path, texts, options, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, *texts, **options)


@pytest.mark.parametrize(
    "names, place", [("longitude,latitude", degrees), ("x,y", degrees), ("x,y", lambda *xy: xy)]
)
def test_an_ap_file_lands_in_the_surveys_frame(tmp_path, names, place):
    rows = "".join("{},{},{}\n".format(ap, *place(*xy_m)) for ap, xy_m in APS.items())
    saved(tmp_path, f"ap,{names}\n{rows}", "aps.csv")
    ap_file = read_ap_file(tmp_path / "aps.csv", read(tmp_path, table()))
    found_m = np.array([ap_file.position_m(ap) for ap in APS])
    assert found_m == pytest.approx(np.array(list(APS.values())), abs=0.001)
    if names != "x,y":
        with pytest.raises(InputError, match="is in degrees, but the survey is not"):
            read_ap_file(tmp_path / "aps.csv", read(tmp_path, table(place=lambda *xy: xy)))


def test_a_walk_in_degrees_trains_and_the_bundle_keeps_its_frame(tmp_path, capsys):
    def printed(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr().out

    site, walk = tmp_path / "site.wifiloc", saved(tmp_path, sensor_log())
    printed("train", walk, "-o", site, "--steps", 20)
    assert json.loads(printed("info", site, "--json"))["georeference"] == ORIGIN._asdict()
    scores = [
        json.loads(printed("evaluate", site, saved(tmp_path, text, "test.csv"), "--json"))
        for text in (table(GRID_M[-6:]), table(GRID_M[-6:], lambda *xy: xy, "x,y"))
    ]
    assert scores[0]["mean_m"] == pytest.approx(scores[1]["mean_m"], abs=0.001)
    report = tmp_path / "report.html"
    scores = json.loads(printed("evaluate", site, walk, "--json", "--report", report))
    assert scores["scans"] == len(GRID_M) and "at their waypoints" in report.read_text()


def test_degrees_are_refused_for_a_bundle_without_a_georeference(tmp_path, capsys):
    site = "tests/released/7fd65a4/simulated.wifiloc"
    assert "is in degrees" in refusal(capsys, "evaluate", site, saved(tmp_path, table(), "t.csv"))
