import math
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edge.fix
import wifiloc
from edge.logs.reader import read_scan_log
from edge.profile import load_profile
from tests.support import follow, new_localizer, run
from tests.test_released import PROFILE, SITE, WALK
from tests.trained import ROOT

STATUSES = {"ok", "degraded", "stale", "no_fix"}
CODES = {word for name, word in vars(edge.fix).items() if name.lower() == word} - STATUSES


@pytest.fixture(scope="module")
def site():
    with wifiloc.load(SITE) as site:
        yield site


@pytest.fixture(scope="module")
def scans():
    return [scan for _, scan in read_scan_log(str(WALK))]


def levels(scan, offset_db=0):
    return {r.bssid: r.rss_dbm + offset_db for r in scan.readings if r.rss_dbm is not None}


def ranges(scan, offset_m=0):
    return {r.bssid: r.range_m + offset_m for r in scan.readings if r.range_m is not None}


def feed(tracker, scan):
    return tracker.update(scan.time_s, readings=scan.readings, kind=scan.kind)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    shutil.copy(str(SITE), str(tmp_path / "site.wifiloc"))
    monkeypatch.chdir(tmp_path)
    text = (ROOT / page).read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    out, err = capsys.readouterr()
    assert out.split()[0] in ("ok", "degraded") and not err


def test_the_docs_list_every_code():
    text = (ROOT / "docs/formats.md").read_text(encoding="utf-8")
    table = text.split("| Code |")[1].split("\n\n")[0]
    assert set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == CODES


def test_importing_loads_nothing_and_loading_no_training_code():
    script = f"""import sys, wifiloc
assert "numpy" not in sys.modules and not hasattr(wifiloc, "lod") and "load" in dir(wifiloc)
from wifiloc import *
print(load({str(SITE)!r}).backend, {{"torch", "pandas"}} & set(sys.modules))"""
    assert run("-c", script, command=[sys.executable]).split() == ["onnxruntime", "set()"]


def test_it_loads_where_nvidias_jetson_package_is_found_first(tmp_path):
    (tmp_path / "jetson").mkdir()
    (tmp_path / "jetson/__init__.py").write_text("MAKER = 'NVIDIA'")
    script = f"""import sys; sys.path.insert(0, {str(tmp_path)!r})
import jetson, wifiloc
print(jetson.MAKER, wifiloc.load({str(SITE)!r}).locate({{}}).code)"""
    assert run("-c", script, command=[sys.executable]).split() == ["NVIDIA", "no_known_ap"]


def test_a_tracker_gives_the_localizers_fixes(scans):
    with wifiloc.load(SITE, profile=PROFILE) as site:
        tracker = site.tracker()
        localizer = new_localizer(site.bundle, profile=load_profile(str(PROFILE)))
        fixes = [tracker.update(s.time_s, levels(s), ranges(s), kind=s.kind) for s in scans]
        assert fixes == follow(localizer, scans)


def test_trackers_and_locate_do_not_disturb_each_other_on_any_thread(site, scans):
    def track(part):
        tracker, fixes = site.tracker(), []
        for scan in part:
            fixes += [feed(tracker, scan), site.locate(levels(scan), ranges(scan))]
        return fixes

    parts = [scans[start : start + 60] for start in (0, 20, 40, 100)]
    alone = [track(part) for part in parts]
    for part, fixes in zip(parts, alone):
        assert fixes[::2] == follow(new_localizer(site.bundle), part)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(track, parts)) == alone


@pytest.mark.parametrize("case", ["levels", "offset", "moved"])
def test_locate_has_no_memory_even_of_offsets_and_faulty_aps(site, scans, case):
    for scan in scans[::3]:
        rss_dbm, ranges_m = levels(scan, -7 * (case != "moved")), ranges(scan, 2)
        if case == "moved":
            ranges_m = {ap: m + 6 * (ap == site.aps[0].name) for ap, m in ranges(scan).items()}
        heard = (rss_dbm, None if case == "levels" else ranges_m)
        first = site.tracker().update(0, *heard)
        assert site.locate(*heard) == first._replace(time_s=None, age_s=None, pose_time_s=None)


def test_numpy_numbers_and_missing_values_change_nothing(site, scans):
    plain = {ap: round(level) for ap, level in levels(scans[0]).items()}
    odd = {np.str_(ap.upper()): np.int8(level) for ap, level in plain.items()}
    odd.update(zip((ap.name for ap in site.aps if ap.name not in plain), [None, np.nan, 100, 0]))
    fix = site.tracker().update(np.float32(2), odd, dict.fromkeys(plain, math.nan))
    assert fix.x_m and fix.to_json() == site.tracker().update(2, plain).to_json()


def test_ticks_age_a_fix_and_an_empty_scan_ends_it(site, scans):
    tracker = site.tracker()
    assert tracker.update(0).code == "no_readings"
    last = [feed(tracker, scan) for scan in scans[:20]][-1]
    assert (last.status, last.code) == ("ok", None)
    cached = tracker.update(last.time_s + 1, readings=scans[19].readings)
    assert (cached.status, cached.code, cached.time_s) == ("stale", "silence", last.time_s)
    assert tracker.update(last.time_s + 1, ranges_m={}, readings=[]) == cached
    assert tracker.update(last.time_s + 2, rss_dbm={}).code == "no_known_ap"


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({"rss_dbm": {"a": 80, "b": 0}}, "percent"),
        ({"ranges_m": {"a": 5200, "b": 250, "c": 9100}}, "millimetres"),
        ({"readings": [wifiloc.Reading(100, "a", 55)]}, "percent"),
        ({"readings": [wifiloc.Reading(1e9, "a", -55)]}, "one clock"),
        ({"readings": [("a", -55)]}, "expected a Reading"),
        ({"rss_dbm": {"a": "-61"}}, "expected a number"),
        ({"rss_dbm": {7: -61}}, "expected a string"),
        ({"rss_dbm": [-61]}, "dictionary"),
        ({"kind": "sweep"}, "full, partial, ranging"),
        ({"time_s": math.nan}, "time in seconds"),
        ({"time_s": -5}, "backwards"),
    ],
)
def test_a_refused_update_says_why_and_changes_nothing(site, scans, arguments, words):
    tracker = site.tracker()
    feed(tracker, scans[0])
    with pytest.raises(wifiloc.InputError, match=words):
        tracker.update(**dict({"time_s": 100}, **arguments))
    assert feed(tracker, scans[1]) == follow(new_localizer(site.bundle), scans[:2])[1]


def test_a_reset_allows_a_new_clock(site, scans):
    tracker = site.tracker()
    tracker.update(500, levels(scans[-1]))
    assert tracker.update(499.5).age_s == 0
    tracker.reset()
    assert feed(tracker, scans[0]).floor == "1"


@pytest.mark.parametrize(
    "options, words",
    [
        ({"backend": "cuda"}, "auto, onnxruntime, tensorrt"),
        ({"precision": "fp64"}, "fp32, fp16, int8"),
        ({"profile": ROOT / "absent.json"}, "absent.json"),
    ],
)
def test_unknown_options_are_named(options, words):
    with pytest.raises(wifiloc.InputError, match=words):
        wifiloc.load(SITE, **options)


def test_nothing_runs_after_closing():
    with wifiloc.load(SITE) as site:
        tracker = site.tracker()
    site.close()
    for use in site.locate, site.tracker, lambda: tracker.update(0):
        with pytest.raises(wifiloc.InputError, match="closed"):
            use()


def by_ap(values):
    return st.none() | st.dictionaries(st.integers(0, 11), st.none() | values)


@given(st.lists(st.tuples(st.floats(0, 9), by_ap(st.floats(-130, 0)), by_ap(st.floats(-20, 99)))))
def test_every_fix_but_an_ok_one_has_a_code(site, steps):
    tracker, time_s = site.tracker(), 0.0
    for gap_s, *heard in steps:
        time_s += gap_s
        named = [
            part and {site.aps[ap].name: value for ap, value in part.items()} for part in heard
        ]
        for fix in tracker.update(time_s, *named), site.locate(*named):
            assert fix.code in ({None} if fix.status == "ok" else CODES)
            assert (fix.code is None) == (fix.reason is None) and fix.to_json()
