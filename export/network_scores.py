"""Scores a bundle's networks on their own outputs, without the particle filter.

Any rounding makes the filter draw other particles, and that noise could hide or mimic a loss.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from edge.bundle.archive import HETEROGNN, Bundle
from edge.bundle.survey_sample import Sample
from edge.cached import CacheFilter
from edge.estimator.gtcn import GtcnStream
from edge.estimator.heterognn import run_heterognn
from edge.estimator.particles import as_complex
from edge.estimator.scan_pool import ScanPool
from edge.inference.backend import NetworkLoader
from edge.profile import Profile
from edge.scan import MAX_SWEEP_S
from edge.site import ap_index


@dataclass(frozen=True)
class Score:
    """The networks' accuracy on a sample. `rmse_m` is None if they give no positions."""

    rmse_m: float | None
    floor_accuracy: float


def score_networks(bundle: Bundle, load: NetworkLoader, sample: Sample) -> Score:
    """Scores positions on the true floor: by its GTCN if possible, and else by the HeteroGNN."""
    streams = {spec.floor: GtcnStream(spec, load(name)) for name, spec in bundle.gtcns.items()}
    spec, numbers = bundle.heterognn, ap_index(bundle.aps)
    heterognn = spec and load(HETEROGNN)
    physical_aps = np.array([ap.physical_ap for ap in bundle.aps])
    cells_m = as_complex(np.reshape(spec.cells_m if spec else [], (-1, 2)))
    truths = zip(sample.floor.tolist(), as_complex(sample.xy_m), strict=True)
    errors_m, right_floors = [], []
    for sequence in sample.sequences:
        cache, pool = CacheFilter(numbers), ScanPool()
        for stream in streams.values():
            stream.reset()
        for scan, (floor, true_m) in zip(sequence, truths, strict=False):
            fresh = cache.fresh(scan.kind, scan.readings, scan.time_s - MAX_SWEEP_S)
            if not (fresh.ranges_m or fresh.rss_dbm):
                continue
            ranged = floor in streams and streams[floor].takes(fresh)
            if ranged:
                streams[floor].add(fresh, Profile())
                errors_m.append(streams[floor].run().place_m - true_m)
            if spec and heterognn:
                pool.add(fresh)
                aps, rss_dbm, *_ = pool.scan()
                floor_logits, cell_logits = run_heterognn(
                    spec, heterognn, aps, physical_aps[aps], rss_dbm
                )
                right_floors.append(np.argmax(floor_logits) == floor)
                if spec.positions and not ranged:
                    cells = list(spec.floor_cells[floor])
                    errors_m.append(softmax(cell_logits[cells]) @ cells_m[cells] - true_m)
    rmse_m = float(np.sqrt(np.mean(np.abs(errors_m) ** 2))) if errors_m else None
    return Score(rmse_m, float(np.mean(right_floors or [True])))
