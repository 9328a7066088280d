"""Adds a labelled survey's floors and wings to a site, and drops floors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from calibration.evaluation.held_out import hold_out
from calibration.gtcn.stages import DEFAULT_UPDATES, FIRST_RATE, GtcnPlan, trained_gtcn
from calibration.gtcn.training import GtcnTrainer
from calibration.heterognn.stages import HeteroGnnStages
from calibration.radio_map.fit import fit_radio_map
from calibration.radio_map.grid import device_map
from calibration.radio_map.steps import to_steps
from calibration.survey.model import Survey
from calibration.train import plan_gtcn
from edge.bundle.archive import GTCN, HETEROGNN, Bundle, plain
from edge.bundle.arrays import array_files
from edge.bundle.grid_map import GridMap, read_grid_map
from edge.bundle.level_map import LEVEL_MAP, PLACES, LevelMap, PlaceLevels
from edge.errors import InputError, Say
from edge.places import group_places
from edge.scan import RANGE
from edge.site import GtcnSpec, HeteroGnnSpec, LevelMapSpec
from export.networks import Network, pack_gtcn, pack_heterognn, stored_network, with_networks
from export.survey_sample import sample_arrays
from maintenance.labelled import prepared_survey
from maintenance.layout import carried_layout
from maintenance.level_table import level_arrays, with_floor_numbers, with_survey
from maintenance.logs import UpdateRequest
from maintenance.networks import OldRows, Tuning, carried_heterognn, tune_heterognn
from maintenance.range_maps import grown_map, has_grown
from maintenance.sample import stored_sample, with_simulated_aps

# Both are in units of the spacing of the HeteroGNN's cells.
_CELL_REACH = 1.5  # a place that is farther from every cell needs a new one
_CELL_RADIUS = 0.9


class SiteExtension:
    """Builds the bundle of a site that has the requested floors and survey."""

    def __init__(self, old: Bundle, request: UpdateRequest, tuning: Tuning, say: Say) -> None:
        self._old, self._tuning, self._say = old, tuning, say
        self._old_floors, self._aps = request.old_numbers(old), list(old.aps)
        if request.survey:
            self._aps, survey = prepared_survey(old, request.survey, request, say)
            request = replace(request, survey=survey)
        self._request, self._survey = request, request.survey
        self.has_new_ground = False  # `bundle` sets this

    def bundle(self) -> Bundle:
        """Returns the new bundle, with FP32 networks that still lack their self-test data."""
        old, request, stored = self._old, self._request, stored_sample(self._old)
        sample = request.with_sample(stored, self._survey)
        # Training also needs readings of the APs that earlier updates mapped.
        unsampled = set(range(len(old.aps))) - set(stored.readings["ap"]) - old.retired
        training = request.with_sample(with_simulated_aps(stored, old, unsampled), self._survey)
        networks = {
            f"{GTCN}-{floor}": network
            for floor in range(len(request.floors))
            if (network := self._gtcn(floor, training))
        }
        mapped = {ap for network in networks.values() for ap in network.entry["spec"]["aps"]}
        levels: LevelMapSpec | None = old.levels
        places = self._places(levels) if levels else None
        if not levels and (len(request.floors) > 1 or not networks):
            # A site of ranges alone needs its first HeteroGNN to tell its floors apart.
            updates, seed, advance = self._tuning
            stages = HeteroGnnStages(training, self._aps, hold_out(training, seed), updates, seed)
            _, trained = stages.train(advance)
            networks[HETEROGNN] = pack_heterognn(trained.network, trained.spec)
            levels, places = trained.levels.spec, trained.levels.places
        mapped.update(places.aps.tolist() if places else ())
        # An AP that only a dropped floor heard stays known, so that a scan there fits no place.
        retired = old.retired | (set(range(len(self._aps))) - mapped)
        arrays = sample_arrays(sample)
        if levels and places:
            arrays |= level_arrays(places, self._aps, retired, levels.bandwidth_m)
        if old.heterognn and places:
            level_map = LevelMap(*(arrays[f"{LEVEL_MAP}/{name}"] for name in LevelMap._fields))
            networks[HETEROGNN] = self._heterognn(old.heterognn, places, level_map)
        if not networks:
            raise InputError("the floors that would be left have too few readings to locate by")
        manifest, files = carried_layout(old, request, sample, places, self._say)
        manifest |= {"floors": plain(request.floors), "aps": plain(self._aps)}
        manifest |= {"retired": sorted(retired), "levels": plain(levels)}
        return with_networks(old.manifest | manifest, files | array_files(arrays), networks)

    def _gtcn(self, floor: int, training: Survey) -> Network | None:
        """Trains a floor's GTCN if the floor is new or has grown, and else keeps the old one."""
        old, name, notes = self._old, f"{GTCN}-{self._old_floors[floor]}", list[str]()
        before = (old.gtcns[name], read_grid_map(old, name)) if name in old.gtcns else None
        if self._survey and floor in self._survey.scans["floor"].to_numpy():
            held = np.zeros(len(training.scans), bool)
            plan = plan_gtcn(training, self._aps, floor, held, self._request.ap_file, notes.append)
            if plan and (not before or has_grown(*before, plan)):
                self._say("\n".join(notes))
                self.has_new_ground = True
                return self._new_gtcn(plan, before)
        if not before:
            return None
        if old.gtcns[name].quantities[0].name != RANGE and len(self._old_floors) > 1:
            return None  # only a site of one floor has a GTCN on levels alone
        entry, files = stored_network(old, name)
        return Network(entry | {"spec": entry["spec"] | {"floor": floor}}, files)

    def _new_gtcn(self, plan: GtcnPlan, before: tuple[GtcnSpec, GridMap] | None) -> Network:
        updates, seed, advance = self._tuning
        steps = to_steps(plan.survey, plan.nodes, plan.quantities)
        if before:
            radio_map = grown_map(*before, plan, steps)
        else:
            radio_map = fit_radio_map(steps, plan.given_ap_xy_m)
        trainer = GtcnTrainer.untrained(steps, radio_map, seed)
        trainer.train(steps, radio_map, updates or DEFAULT_UPDATES, FIRST_RATE, advance)
        gtcn = trained_gtcn(plan, trainer, radio_map)
        return pack_gtcn(gtcn.network, gtcn.spec, device_map(gtcn.radio_map, gtcn.spec))

    def _places(self, levels: LevelMapSpec) -> PlaceLevels:
        """Returns the table of levels, without the dropped floors and with the new survey."""
        old, kept = self._old, self._old_floors
        number = np.array([kept.index(at) if at in kept else -1 for at in range(len(old.floors))])
        places = with_floor_numbers(old.arrays(PLACES, PlaceLevels), number)
        return with_survey(places, self._survey, len(old.aps), levels) if self._survey else places

    def _heterognn(self, spec: HeteroGnnSpec, places: PlaceLevels, level_map: LevelMap) -> Network:
        spec, cells = _covering_cells(spec, self._old_floors, places)
        aps = [ap if ap < len(self._old.aps) else -1 for ap in range(len(self._aps))]
        rows = OldRows(aps, self._old_floors, cells)
        trainer = carried_heterognn(self._old, self._aps, spec, rows, self._tuning.seed)
        self.has_new_ground |= -1 in cells
        if self._survey:
            afresh = -1 in cells or -1 in aps
            tune_heterognn(trainer, places, level_map, self._tuning, afresh)
        return pack_heterognn(trainer.network, spec)


def _covering_cells(
    spec: HeteroGnnSpec, old_floors: Sequence[int], places: PlaceLevels
) -> tuple[HeteroGnnSpec, list[int]]:
    """Returns a spec whose cells cover all the places, and each cell's old number or -1."""
    used = sorted({cell for floor in old_floors if floor >= 0 for cell in spec.floor_cells[floor]})
    number = {cell: at for at, cell in enumerate(used)}
    cells_m, floor_cells = [list(spec.cells_m[cell]) for cell in used], []
    for floor, old_floor in enumerate(old_floors):
        own = [number[cell] for cell in spec.floor_cells[old_floor]] if old_floor >= 0 else []
        uncovered_m = places.xy_m[places.floor == floor]
        if own:
            apart_m, _ = KDTree([cells_m[cell] for cell in own]).query(uncovered_m)
            uncovered_m = uncovered_m[apart_m > _CELL_REACH * spec.cell_m]
        cell = group_places(np.zeros(len(uncovered_m)), uncovered_m, _CELL_RADIUS * spec.cell_m)
        centres_m = [uncovered_m[cell == one].mean(axis=0).tolist() for one in np.unique(cell)]
        floor_cells.append(own + list(range(len(cells_m), len(cells_m) + len(centres_m))))
        cells_m += centres_m
    old_cells = used + [-1] * (len(cells_m) - len(used))
    return spec._replace(cells_m=cells_m, floor_cells=floor_cells), old_cells
