import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.bundle import bounded_zip
from edge.bundle.archive import load_bundle, save_bundle
from edge.bundle.arrays import array_files, view_array
from edge.bundle.level_map import LEVEL_MAP, LevelMap
from edge.errors import InputError
from edge.files import replacing
from tests.support import follow, new_localizer


def rewritten(source, target, change):
    with zipfile.ZipFile(str(source)) as old, zipfile.ZipFile(str(target), "w") as new:
        for name, content in change({name: old.read(name) for name in old.namelist()}).items():
            new.writestr(name, content)
    return str(target)


def test_saving_what_was_loaded_gives_the_same_file(trained, room, tmp_path):
    save_bundle(room, str(tmp_path / "copy"))
    assert (tmp_path / "copy").read_bytes() == (trained / "room.wifiloc").read_bytes()


def test_a_device_holds_no_weights_and_each_map_once(trained, office, office_walk):
    path, held_bytes = str(trained / "office.wifiloc"), []
    for for_device in False, True:
        tracemalloc.start()
        bundle = load_bundle(path, for_device)
        held_bytes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    unused = [data for name, data in office.files.items() if "weights/" in name or "ground" in name]
    assert held_bytes[0] - held_bytes[1] > 0.95 * sum(map(len, unused)) > 0
    assert np.shares_memory(*(bundle.arrays(LEVEL_MAP, LevelMap).codes for _ in range(2)))
    assert follow(new_localizer(bundle), office_walk) == follow(new_localizer(office), office_walk)


def test_a_bundle_that_was_loaded_for_a_device_cannot_be_saved(trained, tmp_path):
    bundle = load_bundle(str(trained / "room.wifiloc"), for_device=True)
    with pytest.raises(ValueError, match="cannot be saved"):
        save_bundle(bundle, str(tmp_path / "copy"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("array", [np.arange(6).reshape(2, 3).T, np.zeros((0, 2)), np.float16(3)])
def test_a_view_is_the_array_that_was_saved(array):
    view = view_array(array_files({"a": array}), "a")
    assert np.array_equal(view, array) and view.dtype == array.dtype and not view.flags.writeable


@given(st.floats(0, 0.99999))
def test_a_truncated_bundle_is_refused(trained, tmp_path, share):
    content = (trained / "room.wifiloc").read_bytes()
    (tmp_path / "cut").write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="cut short"):
        load_bundle(str(tmp_path / "cut"))


@given(st.one_of(st.integers(-600, 100), st.integers(0, 300000)), st.integers(1, 255))
def test_a_flipped_byte_is_refused_or_changes_nothing(trained, room, tmp_path, offset, bits):
    content = bytearray((trained / "room.wifiloc").read_bytes())
    content[offset] ^= bits
    (tmp_path / "flipped").write_bytes(content)
    try:
        loaded = load_bundle(str(tmp_path / "flipped"))
    except InputError:
        return
    assert (loaded.files, loaded.manifest) == (room.files, room.manifest)


@pytest.mark.parametrize(
    "name, old, new, cause",
    [
        ("gtcn-0/fp32.onnx", b"gtcn_step", b"gtcn_stop", "altered"),
        ("manifest.json", b'"seed": ', b'"seed": 1', "altered"),
        ("manifest.json", b'"format_version": 3', b'"format_version": 99', "99 is newer"),
        ("manifest.json", b"{", b"[", "no valid manifest"),
    ],
)
def test_an_edited_bundle_is_refused(trained, tmp_path, name, old, new, cause):
    def edit(files):
        return {**files, name: files[name].replace(old, new)}

    with pytest.raises(InputError, match=cause):
        load_bundle(rewritten(trained / "room.wifiloc", tmp_path / "edited", edit))


def test_an_oversized_bundle_is_refused_before_it_is_unpacked(trained, monkeypatch):
    monkeypatch.setattr(bounded_zip, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more"):
        load_bundle(str(trained / "room.wifiloc"))


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_ENTRIES", "MAX_MANIFEST_BYTES"])
def test_a_bundle_that_would_not_open_is_not_written(room, tmp_path, monkeypatch, limit):
    (tmp_path / "site").write_bytes(b"old")
    monkeypatch.setattr(bounded_zip, limit, 10)
    with pytest.raises(InputError, match="no device opens"):
        save_bundle(room, str(tmp_path / "site"))
    assert (tmp_path / "site").read_bytes() == b"old"


def test_an_interrupted_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "site.wifiloc"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(str(path)) as stream:
        stream.write(b"half of the new")
        raise KeyboardInterrupt
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])
