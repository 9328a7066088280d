"""The device's plan code against pyproj and Pillow, which only a workstation has."""

import io

import numpy as np
import pyproj
import pytest
from PIL import Image, ImageOps

from calibration.plans import picture
from edge.errors import InputError
from edge.plans.control_points import fit_georeference
from edge.plans.earth import to_degrees, to_metres
from edge.plans.image import JPEG, PNG, grey_png, inspect_image
from edge.plans.plan import ControlPoint
from edge.site import Georeference
from tests.edge.plans.test_file import GREY, PLAN


@pytest.mark.parametrize("lat_deg, lon_deg", [(0, 0), (30.3, 120.1), (-45, 179.999), (78, -15)])
def test_degrees_match_pyproj_over_a_turned_site_and_far_beyond(lat_deg, lon_deg):
    geod, random = pyproj.Geod(ellps="WGS84"), np.random.RandomState(0)
    proj = pyproj.Proj(proj="aeqd", lat_0=lat_deg, lon_0=lon_deg, ellps="WGS84")
    for size_m, count, limit_m in (500, 2, 0.001), (500, 4, 0.001), (35_000, 0, 0.01):
        earth_m = random.uniform(-size_m, size_m, (200, 2)).dot([1, 1j])
        lon, lat = proj(earth_m.real, earth_m.imag, inverse=True)
        frame, plan_m = Georeference(lat_deg, lon_deg), earth_m
        if count:
            plan_m = earth_m * np.exp(2j) + (5000 - 70j)
            rows = np.column_stack([plan_m.real, plan_m.imag, lat, lon])[:count].tolist()
            frame = fit_georeference([ControlPoint(*row) for row in rows])
            assert frame.east_rad == pytest.approx(2, abs=0.001)
        ours = to_degrees(frame, plan_m.real, plan_m.imag)
        assert geod.inv(lon, lat, ours[1], ours[0])[2].max() < limit_m
        assert abs(ours[1]).max() <= 180
        x_m, y_m = to_metres(frame, lat, lon)
        assert abs(x_m + 1j * y_m - plan_m).max() < limit_m


@pytest.mark.parametrize("kind, media_type", [("PNG", PNG), ("JPEG", JPEG)])
def test_sizes_are_as_shown_and_damage_is_refused(kind, media_type):
    random = np.random.RandomState(0)
    assert (np.array(Image.open(io.BytesIO(PLAN.image))) == GREY).all()
    for orientation in range(1, 9):
        stream, exif = io.BytesIO(), Image.Exif()
        exif[0x112] = orientation
        Image.fromarray(GREY).save(stream, kind, exif=exif.tobytes())
        data = stream.getvalue()
        assert inspect_image(data) == (media_type, (4, 6) if orientation > 4 else (6, 4))
    for length in random.randint(len(data), size=100):
        with pytest.raises(InputError):
            inspect_image(data[:length])
    with pytest.raises(InputError, match="16,385 by 1 pixels"):
        inspect_image(grey_png(np.zeros((1, 16_385), np.uint8)))


def stored(kind, **metadata):
    stream = io.BytesIO()
    Image.fromarray(GREY * 10).save(stream, kind, **metadata)
    return PLAN._replace(image=stream.getvalue())


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("turn", range(1, 9))
def test_a_picture_is_turned_by_exif(kind, turn):
    exif = Image.Exif()
    exif[0x112] = turn
    plan = stored(kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(plan.image)))
    assert np.array_equal(picture(plan).convert("L"), expected)


def test_a_picture_is_not_turned_by_xmp():
    plan = stored("JPEG", xmp=b'<rdf:Description tiff:Orientation="6"/>')
    assert ImageOps.exif_transpose(Image.open(io.BytesIO(plan.image))).size == (4, 6)
    assert np.array_equal(picture(plan), picture(stored("JPEG")))
