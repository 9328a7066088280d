import tracemalloc

import numpy as np
import pytest

from edge.bundle.archive import Bundle, load_bundle, save_bundle
from edge.bundle.areas import pack_areas
from edge.bundle.arrays import array_files
from edge.errors import InputError
from edge.plans.areas import Area
from tests.edge.bundle.test_archive import rewritten
from tests.trained import ROOT

SQUARE_M = np.array([[0, 0], [4, 0], [4, 4], [0, 4]], float)
GRID_M = 32_500_000.01, 5_300_000.02  # UTM, with its zone in front
AREAS = [
    Area([SQUARE_M + GRID_M, SQUARE_M[:3] / 4 + 1 + GRID_M], False, "Café 北"),
    Area([SQUARE_M], None, None),
    Area([SQUARE_M + 9], True, "12"),
]


def listed(areas):
    return [([ring.tolist() for ring in one.rings], one.walkable, one.name) for one in areas]


def with_areas(bundle, *by_floor):
    return Bundle(bundle.manifest, {**bundle.files, **pack_areas(by_floor)})


def saved(bundle, folder):
    save_bundle(bundle, str(folder / "site"))
    return str(folder / "site")


@pytest.mark.parametrize("for_device", [False, True])
@pytest.mark.parametrize("areas", [AREAS, AREAS[1:2]], ids=["named", "unnamed"])
def test_areas_come_back_exactly_and_on_their_floor(office, tmp_path, for_device, areas):
    bundle = load_bundle(saved(with_areas(office, [], areas), tmp_path), for_device)
    assert bundle.areas(0) == [] and listed(bundle.areas(1)) == listed(areas)


@pytest.mark.parametrize("release, version", [("7fd65a4", 1), ("33867c7", 2)])
def test_a_released_bundle_has_no_areas(release, version):
    bundle = load_bundle(str(ROOT / "tests/released" / release / "simulated.wifiloc"))
    assert bundle.manifest["format_version"] == version and bundle.areas(0) == []


def test_a_device_holds_only_the_entries_until_it_is_asked(room):
    files, held_bytes = with_areas(room, AREAS * 1000).files, []
    for own in room.files, files:
        tracemalloc.start()
        bundle = Bundle(room.manifest, own, for_device=True)
        held_bytes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert held_bytes[1] - held_bytes[0] < 20_000 and len(bundle.areas(0)) == 3000


def test_an_altered_entry_is_refused_when_the_bundle_opens(room, tmp_path):
    def edit(files):
        return {**files, "areas/0/names.npy": files["areas/0/names.npy"].replace(b"Caf", b"Bar")}

    path = rewritten(saved(with_areas(room, AREAS), tmp_path), tmp_path / "edited", edit)
    with pytest.raises(InputError, match="edited: altered: 'areas/0/names"):
        load_bundle(path)


@pytest.mark.parametrize(
    "field, change",
    [
        ("points_m", None),
        ("points_m", lambda old: old[:-1]),
        ("points_m", lambda old: old[:, :1]),
        ("points_m", lambda old: old * np.nan),
        ("ring_points", lambda old: old + np.array([2, -2, 0, 0])),
        ("ring_points", lambda old: old.astype(float)),
        ("polygons", lambda old: old[:, :2]),
        ("polygons", lambda old: old * [1, 1, 5]),
        ("polygons", lambda old: old + np.outer([1, -1, 0], [1, 0, 0])),
        ("names", lambda old: old[:-1]),
        ("names", lambda old: old | 128),
    ],
)
def test_entries_that_disagree_get_one_line(room, field, change):
    bundle, name = with_areas(room, AREAS), f"areas/0/{field}"
    if change:
        bundle.files.update(array_files({name: change(bundle.array(name))}))
    else:
        del bundle.files[name + ".npy"]
    with pytest.raises(InputError, match=r"^the bundle is damaged: 'areas/0/' .*--plans$"):
        bundle.areas(0)


@pytest.mark.parametrize("limit", ["MAX_POLYGONS", "MAX_POINTS"])
def test_more_than_a_floor_may_have_is_not_decoded(room, monkeypatch, limit):
    monkeypatch.setattr(f"edge.bundle.areas.{limit}", 2)
    with pytest.raises(InputError, match="damaged"):
        with_areas(room, AREAS).areas(0)
