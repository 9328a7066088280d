"""Cleaning finds what is wrong with simulated sites, and harms nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from calibration.cleaning.clean import clean_survey
from calibration.survey.ap_file import ApFile
from calibration.survey.model import combine
from calibration.survey.read import read_survey
from edge.site import Floor
from tests.calibration.cleaning.sites import KINDS, Site

SEEDS = range(3)
CARRIED = "travelled with the surveyor"
each_seed = pytest.mark.parametrize("seed", SEEDS)
walked_or_not = pytest.mark.parametrize("walked", [False, True])


def clean(survey, given_m=None):
    given = {name.lower(): {Floor(None, None): tuple(xy)} for name, xy in (given_m or {}).items()}
    return clean_survey(survey, ApFile(given), [], print)


def groups(cleaned):
    found = {}
    for ap in cleaned.aps:
        found.setdefault(ap.physical_ap, set()).add(ap.name)
    assert all(cleaned.aps[first].physical_ap == first for first in found)
    return {frozenset(names) for names in found.values()}


def rooms(tmp_path, levels_dbm, rng, spread_db):
    """A table with a floor for each row of `levels_dbm`, and no positions."""
    lines = ["Floor,Location," + ",".join(f"02:00:00:0{n}:00:00" for n in range(len(spread_db)))]
    for floor, means_dbm in enumerate(levels_dbm):
        for place in range(10):
            cells = np.rint(rng.normal(means_dbm, spread_db)).clip(-95, -25).astype(int)
            lines.append(f"{floor},{floor}-{place}," + ",".join(map(str, cells)))
    (tmp_path / "rooms.csv").write_text("\n".join(lines) + "\n")
    return read_survey([tmp_path / "rooms.csv"])


@each_seed
@walked_or_not
@pytest.mark.parametrize("kind", KINDS)
def test_a_sound_survey_of_many_runs_is_left_whole(kind, walked, seed):
    site = Site(kind, seed)
    paths_m = [site.walk_m(3) for _ in range(8)] if walked else [site.grid_m] * 2
    survey = combine([site.survey(path_m, run=str(n)) for n, path_m in enumerate(paths_m)])
    cleaned = clean(survey)
    assert CARRIED not in cleaned.dropped and not cleaned.notes
    assert len(groups(cleaned)) == len(cleaned.aps)


@each_seed
def test_the_central_router_of_a_house_without_positions_is_kept(tmp_path, seed):
    levels_dbm = np.column_stack([np.full(4, -52), -75 + 28 * np.eye(4)[:, :3]])
    assert not clean(rooms(tmp_path, levels_dbm, np.random.default_rng(seed), [3] * 4)).dropped


@each_seed
def test_a_hotspot_is_caught_on_large_floors_without_positions(tmp_path, seed):
    levels_dbm = np.column_stack([np.full(4, -40), -80 + 20 * np.eye(4)])
    survey = rooms(tmp_path, levels_dbm, np.random.default_rng(seed), [3, 9, 9, 9, 9])
    assert clean(survey).dropped == {CARRIED: [survey.aps[0]]}


@each_seed
@walked_or_not
@pytest.mark.parametrize("scans_per_address", [6, 15, 10_000])
@pytest.mark.parametrize("kind", ["corridor", "floor"])
def test_a_hotspot_is_caught_under_all_its_addresses(kind, scans_per_address, walked, seed):
    site = Site(kind, seed)
    path_m = site.path_m(walked)
    turn, level_dbm = np.arange(len(path_m)) // scans_per_address, site.rng.uniform(-50, -35)
    hotspot = {
        site.rng.bytes(6).hex(":"): np.where(turn == n, level_dbm, np.nan) for n in set(turn)
    }
    cleaned = clean(site.survey(path_m, site.columns(path_m) | hotspot))
    assert set(cleaned.survey.aps) == set(site.names)


def test_an_ap_whose_position_was_given_is_never_called_carried():
    site = Site("floor", 0)
    survey = site.survey(site.grid_m, site.columns(site.grid_m) | {"even": -45.0})
    assert clean(survey).dropped == {CARRIED: ["even"]}
    assert not clean(survey, {"even": (40, 20)}).dropped


@each_seed
@walked_or_not
def test_a_moved_ap_keeps_only_its_newer_readings_unless_its_position_was_given(walked, seed):
    site, runs, count = Site("floor", seed), [], 12 if walked else 2
    for run in range(count):
        if run == count // 2:
            site.aps_m[0] += (25, 5)
        part = site.survey(site.walk_m(4) if walked else site.grid_m, run=str(run))
        scans = part.scans.assign(time_s=part.scans["time_s"] + 1.7e9 + 1000 * run)
        runs.append(replace(part, scans=scans))
    survey = combine(runs[::-1])  # their clocks give the order
    cleaned = clean(survey)
    assert [note.split()[0] for note in cleaned.notes] == site.names[:1]
    kept = cleaned.survey
    scans = kept.readings["scan"][kept.readings["ap"] == kept.aps.index(site.names[0])]
    assert set(kept.scans["run"][scans].astype(int)) == set(range(count // 2, count))
    assert not clean(survey, {site.names[0]: site.aps_m[0]}).notes


NAMES = {
    "addresses": lambda ap, band: f"{2 + 4 * band:02x}:5a:{ap:02x}:77:10:{16 * band:02x}",
    "in turn": lambda ap, band: f"MAC{2 * ap + band + 1}",
    "band by band": lambda ap, band: f"MAC{18 * band + ap + 1}",
    "band in the name": lambda ap, band: f"hall{ap}_{('2.4G', '5G')[band]}",
}


@each_seed
@walked_or_not
@pytest.mark.parametrize("naming, given", [*((n, False) for n in NAMES), ("in turn", True)])
def test_two_bands_are_one_ap(naming, given, walked, seed):
    site, name = Site("floor", seed), NAMES[naming]
    path_m, aps = site.path_m(walked), range(len(site.names))
    levels_dbm = site.levels_dbm(path_m)
    columns = {name(ap, band): levels_dbm[:, ap] - 7 * band for ap in aps for band in (0, 1)}
    given_m = {name(ap, band): site.aps_m[ap] for ap in aps for band in (0, 1) if given}
    cleaned = clean(site.survey(path_m, columns), given_m)
    merged = {names for names in groups(cleaned) if len(names) > 1}
    assert merged <= {frozenset({name(ap, 0), name(ap, 1)}) for ap in aps}
    # A walk passes some APs only at a distance.
    assert len(merged) >= (2 / 3 if walked else 1) * len(aps)


@each_seed
@pytest.mark.parametrize("name", ["MAC{}", "02:00:00:00:00:{:02x}"])
@pytest.mark.parametrize("kind", KINDS)
def test_distinct_aps_numbered_in_order_stay_distinct(kind, name, seed):
    site = Site(kind, seed)
    site.names = [name.format(ap + 1) for ap in range(len(site.names))]
    assert len(groups(clean(site.survey(site.grid_m)))) == len(site.names)


def test_cetc331_keeps_every_ap_and_pairs_its_bands(data):
    cleaned = clean(read_survey([data / "cetc331/Training_CETC331.csv"]))
    assert CARRIED not in cleaned.dropped
    pairs = {frozenset({f"MAC{n}", f"MAC{n + 1}"}) for n in range(1, 52, 2)}
    merged = {names for names in groups(cleaned) if len(names) > 1}
    assert merged == pairs - {frozenset({"MAC15", "MAC16"})}  # which are hardly heard
