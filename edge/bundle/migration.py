"""Brings a bundle of an earlier format up to the present one, in memory, on any device."""

from typing import Any, Dict, Mapping, Tuple

import numpy as np

from edge.bundle.arrays import array_files, named_arrays, view_array
from edge.bundle.level_map import LEVEL_MAP, PLACES, PlaceLevels
from edge.bundle.level_smoothing import smooth_levels, spacing_m
from edge.features.rssi_weights import edge_weights
from edge.site import FIRST_WEIGHT_POWER

# Format 1 keeps no held-out scans to fit the level map's parameters on. They are interpolated
# between typical values, by the places' spacing or by the number of BSSIDs that a place hears.
_SPACINGS_M, _BANDWIDTHS_M = (2.0, 5.0), (0.4, 3.0)
_BSSIDS_HEARD, _FIT_LIMITS, _FAULT_SLACKS = (8, 30), (0.0, -3.0), (0.0, 4.0)
_POSITION_POWERS = 0.45, 1.0
_USUAL_VARIANCE_DB2 = 6.0

Files = Dict[str, bytes]


def migrate(manifest: Dict[str, Any], files: Files) -> Tuple[Dict[str, Any], Files]:
    version = manifest["format_version"]
    if version == 1:
        manifest, files = _from_format_1(manifest, files)
    if version <= 2:
        manifest = _from_format_2(manifest)
    return manifest, files


def _from_format_2(manifest: Dict[str, Any]) -> Dict[str, Any]:
    """Drops two constants that are no longer used. Format 2 also lacks the optional ground."""
    networks = {}
    for name, network in manifest["networks"].items():
        spec = {
            k: v for k, v in network["spec"].items() if k not in ("variance_gain", "surprise_limit")
        }
        networks[name] = dict(network, spec=spec)
    return dict(manifest, networks=networks, migrated_from=manifest.get("migrated_from", 2))


def _from_format_1(
    manifest: Dict[str, Any], files: Mapping[str, bytes]
) -> Tuple[Dict[str, Any], Files]:
    """Renames the APs' `unit`, and makes a level map from the table of places."""
    aps = [
        {"physical_ap" if k == "unit" else k: v for k, v in ap.items()} for ap in manifest["aps"]
    ]
    networks = {name: dict(network) for name, network in manifest["networks"].items()}
    manifest = dict(
        manifest,
        aps=aps,
        networks=networks,
        levels=None,
        plans=[],
        validation=None,
        migrated_from=1,
    )
    kept = {name: data for name, data in files.items() if not name.startswith("places/")}
    for network in networks.values():
        if network["kind"] == "gtcn":
            del network["validation"]
            continue
        physical_aps = np.array([ap["physical_ap"] for ap in aps])
        places = _places(files, physical_aps)
        bandwidth_m = float(
            np.interp(spacing_m(places.floor, places.xy_m), _SPACINGS_M, _BANDWIDTHS_M)
        )
        heard = len(places.aps) / len(places.floor)
        manifest["levels"] = {
            "bandwidth_m": bandwidth_m,
            "lead_s": 0.0,
            "error_m2": network.pop("validation").get("rmse_m", 0.0) ** 2 / 2,
            "fit_limit": float(np.interp(heard, _BSSIDS_HEARD, _FIT_LIMITS)),
            "position_power": float(np.interp(heard, _BSSIDS_HEARD, _POSITION_POWERS)),
            "fault_slack": float(np.interp(heard, _BSSIDS_HEARD, _FAULT_SLACKS)),
        }
        level_map = smooth_levels(places, physical_aps, bandwidth_m)
        kept.update(array_files(named_arrays(PLACES, places)))
        kept.update(array_files(named_arrays(LEVEL_MAP, level_map)))
    return manifest, kept


def _places(files: Mapping[str, bytes], physical_aps: np.ndarray) -> PlaceLevels:
    """Format 1 has a [BSSID, place] table of mean levels, and of mean edge weights."""
    starts, place, weights, mean_dbm, floor, xy_m = (
        view_array(files, f"places/{name}")
        for name in ("starts", "places", "weights", "rss_dbm", "floor", "xy_m")
    )
    order = np.argsort(place, kind="stable")
    ap = np.repeat(np.arange(len(physical_aps)), np.diff(starts))[order]
    place, weights, mean_dbm = place[order], weights[order], mean_dbm[order]
    starts = np.searchsorted(place, np.arange(len(floor) + 1))
    # A mean weight is that of the mean level, times the share of scans that heard the BSSID.
    always = edge_weights(physical_aps[ap], mean_dbm, FIRST_WEIGHT_POWER, place)
    scale = np.bincount(place, weights * always) / np.bincount(place, always * always)
    share = np.minimum(weights / (always * scale[place]), 1)
    variance_db2 = np.full(len(ap), _USUAL_VARIANCE_DB2, np.float32)
    return PlaceLevels(floor, xy_m, np.ones(len(floor)), starts, ap, share, mean_dbm, variance_db2)
