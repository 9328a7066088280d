"""Gives a site the floors and wings of a labelled survey, and takes floors away."""

from dataclasses import replace

import numpy as np

from calibration.evaluation.held_out import hold_out
from calibration.heterognn.stages import HeteroGnnStages
from calibration.radio_map.grid import device_map
from calibration.survey.model import Survey
from calibration.train import plan_gtcn
from edge.bundle.archive import GTCN, HETEROGNN, Bundle, plain
from edge.bundle.arrays import array_files
from edge.bundle.grid_map import read_grid_map
from edge.bundle.level_map import LEVEL_MAP, PLACES, LevelMap, PlaceLevels
from edge.errors import InputError, Say
from edge.scan import RANGE
from edge.site import AccessPoint, LevelMapSpec
from export.networks import Network, pack_gtcn, pack_heterognn, stored_network, with_networks
from export.survey_sample import sample_arrays
from maintenance.extent import Extent
from maintenance.labelled import joining_survey
from maintenance.layout import carried_layout
from maintenance.levels import level_arrays
from maintenance.networks import Tuning, carried_heterognn, tune_heterognn
from maintenance.new_ground import covering_cells, joined_places, renumbered_places
from maintenance.sample import filled, stored_sample
from maintenance.wings import grown_gtcn, has_grown


class Growth:
    def __init__(self, old: Bundle, extent: Extent, tuning: Tuning, say: Say) -> None:
        self._old, self._extent, self._tuning, self._say = old, extent, tuning, say
        self._was = extent.old_numbers(old)
        self._aps: list[AccessPoint] = list(old.aps)
        self._survey = None
        if extent.survey:
            joining = joining_survey(old, extent.kept, extent.survey, extent.ap_file, say)
            self._aps, self._survey = joining
        self.has_new_ground = False  # known once the bundle is made

    def bundle(self) -> Bundle:
        """With its networks in FP32, but without their known inputs and outputs."""
        old, extent, survey = self._old, self._extent, self._survey
        stored = stored_sample(old)
        sample = extent.with_sample(stored, survey)
        unsampled = set(range(len(old.aps))) - set(stored.readings["ap"]) - old.retired
        whole = extent.with_sample(filled(stored, old, unsampled), survey)
        networks = {
            f"{GTCN}-{floor}": network
            for floor in range(len(extent.floors))
            if (network := self._gtcn(floor, whole))
        }
        mapped = {ap for network in networks.values() for ap in network.entry["spec"]["aps"]}
        levels, places = self._places(whole, networks)
        mapped.update(places.aps.tolist() if places else ())
        # An AP that only a dropped floor heard stays known, so that a scan there fits no place.
        retired = old.retired | (set(range(len(self._aps))) - mapped)
        arrays = sample_arrays(sample)
        if levels and places:
            arrays |= level_arrays(places, self._aps, retired, levels.bandwidth_m)
        if old.heterognn and places:
            level_map = LevelMap(*(arrays[f"{LEVEL_MAP}/{name}"] for name in LevelMap._fields))
            networks[HETEROGNN] = self._heterognn(places, level_map, sample)
        if not networks:
            raise InputError("the floors that would be left have too few readings to locate by")
        manifest, files = carried_layout(
            old, replace(extent, survey=survey), sample, places, self._say
        )
        manifest |= {"floors": plain(extent.floors), "aps": plain(self._aps)}
        manifest |= {"retired": sorted(retired), "levels": plain(levels)}
        return with_networks(old.manifest | manifest, files | array_files(arrays), networks)

    def _gtcn(self, floor: int, whole: Survey) -> Network | None:
        old, name, notes = self._old, f"{GTCN}-{self._was[floor]}", list[str]()
        before = (old.gtcns[name], read_grid_map(old, name)) if name in old.gtcns else None
        plan = None
        if self._survey and floor in self._survey.scans["floor"].to_numpy():
            held = np.zeros(len(whole.scans), bool)
            plan = plan_gtcn(whole, self._aps, floor, held, self._extent.ap_file, notes.append)
        if plan and (not before or has_grown(plan, before)):
            self._say("\n".join(notes))
            self.has_new_ground = True
            gtcn = grown_gtcn(plan, before, self._tuning)
            return pack_gtcn(gtcn.network, gtcn.spec, device_map(gtcn.radio_map, gtcn.spec))
        # A GTCN on levels alone is only for a site of one floor.
        if not before or (before[0].quantities[0].name != RANGE and len(self._was) > 1):
            return None
        entry, files = stored_network(old, name)
        return Network(entry | {"spec": entry["spec"] | {"floor": floor}}, files)

    def _places(
        self, whole: Survey, networks: dict[str, Network]
    ) -> tuple[LevelMapSpec | None, PlaceLevels | None]:
        """A site of ranges alone gains a HeteroGNN among its `networks` with its second floor."""
        old, (updates, seed, advance) = self._old, self._tuning
        if old.levels:
            number = np.array(
                [self._was.index(at) if at in self._was else -1 for at in range(len(old.floors))]
            )
            places = renumbered_places(old.arrays(PLACES, PlaceLevels), number)
            if self._survey:
                places = joined_places(places, self._survey, len(old.aps), old.levels)
            return old.levels, places
        if len(self._was) == 1 and networks:
            return None, None
        stages = HeteroGnnStages(whole, self._aps, hold_out(whole, seed), updates, seed)
        trained = stages.train(advance)[1]
        networks[HETEROGNN] = pack_heterognn(trained.network, trained.spec)
        return trained.levels.spec, trained.levels.places

    def _heterognn(self, places: PlaceLevels, level_map: LevelMap, sample: Survey) -> Network:
        old = self._old
        assert old.heterognn and old.levels
        spec, cells = covering_cells(old.heterognn, self._was, places)
        aps = [ap if ap < len(old.aps) else -1 for ap in range(len(self._aps))]
        trainer = carried_heterognn(
            old, self._aps, spec, (aps, self._was, cells), self._tuning.seed
        )
        self.has_new_ground |= -1 in cells
        if self._survey:
            afresh = -1 in cells or -1 in aps
            tune_heterognn(trainer, places, level_map, self._tuning, afresh)
        return pack_heterognn(trainer.network, spec)
