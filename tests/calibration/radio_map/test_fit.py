import numpy as np
import pytest

from calibration.gtcn.sequences import draw_sequences
from calibration.radio_map.ap_positions import distance_m, estimate_ap_position_m
from calibration.radio_map.area import surveyed_area
from calibration.radio_map.fit import fit_radio_map
from calibration.radio_map.steps import to_steps
from calibration.survey.read import read_survey

GRID_M = np.stack(np.meshgrid(np.arange(12.0), np.arange(8.0)), axis=-1).reshape(-1, 2)


@pytest.fixture(scope="module")
def steps(trained):
    return to_steps(
        read_survey([trained / "room_survey.csv"]), np.arange(6), ["range_m", "rss_dbm"]
    )


@pytest.mark.parametrize("quantity, tolerance_m", [("range_m", 1.0), ("rss_dbm", 2.5)])
@pytest.mark.parametrize("ap_m", [(3.5, 2.5), (13.0, 9.0)])
def test_an_ap_is_found_from_its_readings(quantity, tolerance_m, ap_m):
    noise, far_m = np.random.default_rng(0).normal(size=len(GRID_M)), distance_m(GRID_M, ap_m)
    readings = (
        far_m - 1 + 0.2 * noise if quantity == "range_m" else -40 - 25 * np.log10(far_m) + noise
    )
    assert np.linalg.norm(estimate_ap_position_m(GRID_M, readings, quantity) - ap_m) < tolerance_m


def test_the_area_fills_gaps_but_not_courtyards():
    ring_m = GRID_M[(np.abs(GRID_M - [5.5, 3.5]) > [4, 3]).any(axis=1)]
    area = surveyed_area(ring_m + 4e6)
    inside = area.cell_at(np.array([[0.5, 3.5], [5.5, 3.5], [-3, 3], [1e9, 0]]) + 4e6) >= 0
    assert inside.tolist() == [True, False, False, False]


def test_the_map_predicts_places_that_it_never_saw_as_well_as_it_claims(steps):
    held = steps.place % 5 == 2
    radio_map = fit_radio_map(steps.select(~held), np.full((6, 2), np.nan))
    cells = radio_map.area.cell_at(steps.xy_m[held])
    error = steps.values[held] - radio_map.mean[cells]
    assert np.nanmedian(np.abs(error[:, 0])) < 0.5
    assert 0.4 < np.nanmedian(np.abs(error / radio_map.deviation[cells])) < 1.2


def test_simulated_error_belongs_to_the_place_and_walks_are_continuous(steps):
    radio_map = fit_radio_map(steps, np.full((6, 2), np.nan))
    drawn = draw_sequences(radio_map, steps, 400, 12, np.random.default_rng(0))
    speed_m_s = np.linalg.norm(np.diff(drawn.xy_m, axis=1), axis=2) / np.diff(drawn.time_s)
    standing, walking = (speed_m_s == 0).all(axis=1), np.median(speed_m_s, axis=1) > 0.8
    assert standing.mean() > 0.3 and walking.mean() > 0.08 and (speed_m_s > 3).mean() < 0.01
    cells = radio_map.area.cell_at(np.nan_to_num(drawn.xy_m))
    error_db = (drawn.values - radio_map.mean[cells])[:, :, 1]
    change_db = np.abs(error_db[:, -1] - error_db[:, 0])
    assert np.nanmean(change_db[walking]) > 1.4 * np.nanmean(change_db[standing])
    assert 0.1 < np.isnan(drawn.values[:, :, 0]).all(axis=1).any(axis=1).mean() < 0.5


@pytest.mark.slow
def test_a_warm_start_reaches_the_same_map(steps):
    unknown_m = np.full((6, 2), np.nan)
    earlier = fit_radio_map(steps.select(steps.place % 5 != 2), unknown_m)
    warm, cold = fit_radio_map(steps, unknown_m, earlier), fit_radio_map(steps, unknown_m)
    assert 0 < np.abs((warm.mean - cold.mean) / cold.deviation).mean() < 0.03
    assert np.abs(np.log(warm.deviation / cold.deviation)).mean() < 0.03
