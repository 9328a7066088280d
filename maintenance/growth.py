"""Gives a site the floors and wings of a labelled survey, and takes floors away."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from calibration.evaluation.held_out import hold_out
from calibration.ground import lay_ground, merged_ground
from calibration.heterognn.stages import HeteroGnnStages
from calibration.north import carried_east_rad, east_rad
from calibration.plans import SitePlans
from calibration.radio_map.grid import device_map
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, combine
from calibration.train import plan_gtcn
from calibration.zones import area_files
from edge.bundle.archive import GTCN, HETEROGNN, Bundle, plain
from edge.bundle.arrays import array_files
from edge.bundle.grid_map import read_grid_map
from edge.bundle.ground import pack_ground
from edge.bundle.level_map import LEVEL_MAP, PLACES, LevelMap, PlaceLevels
from edge.bundle.plans import pack_plans
from edge.errors import InputError, Say
from edge.scan import RANGE
from edge.site import AccessPoint, Floor, LevelMapSpec
from export.networks import Network, pack_gtcn, pack_heterognn, stored_network, with_networks
from export.survey_sample import sample_arrays
from maintenance.labelled import joining_survey
from maintenance.levels import level_arrays
from maintenance.networks import Tuning, carried_heterognn, tune_heterognn
from maintenance.new_ground import covering_cells, joined_places, renumbered_places
from maintenance.sample import filled, on_floors, stored_sample
from maintenance.wings import grown_gtcn, has_grown


@dataclass(frozen=True)
class Extent:
    """What the site is to be."""

    floors: list[Floor]
    kept: list[Floor]  # those that carry over; another of the same name is surveyed anew
    survey: Survey | None = None  # the labelled logs, on `floors`
    ap_file: ApFile = field(default_factory=ApFile)
    plans: SitePlans = field(default_factory=SitePlans)

    def with_sample(self, sample: Survey, survey: Survey | None) -> Survey:
        """What is kept of a bundle's sample, and then the survey, on `floors`."""
        sample = on_floors(on_floors(sample, self.kept), self.floors)
        return combine([part for part in (sample, survey) if part and len(part.scans)])


class Growth:
    def __init__(self, old: Bundle, extent: Extent, tuning: Tuning, say: Say) -> None:
        self._old, self._extent, self._tuning, self._say = old, extent, tuning, say
        # For each floor, the number that it had, or -1.
        self._was = [old.floors.index(one) if one in extent.kept else -1 for one in extent.floors]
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
        manifest, files = self._ground_and_plans(sample, places)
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

    def _ground_and_plans(
        self, sample: Survey, places: PlaceLevels | None
    ) -> tuple[dict[str, Any], dict[str, bytes]]:
        """A floor keeps its plan, areas, walkable ground and east, unless it is given new ones."""
        old, floors, given = self._old, self._extent.floors, self._extent.plans
        surveyed = set(self._survey.scans["floor"]) if self._survey else set()
        before = {
            at: old.ground.rasters[was]
            for at, was in enumerate(self._was)
            if was in old.ground.rasters
        }
        # The sample is too thin to show the old paths, but the places of the level map do.
        laid = lay_ground(sample, given, self._say, places and (places.floor, places.xy_m))
        plans, rasters = [given.plans.get(label) for label in floors], {}
        areas = [given.areas.get(label, ()) for label in floors]
        known_rad: list[float | None] = [None] * len(floors)
        for floor, (label, was) in enumerate(zip(floors, self._was, strict=True)):
            plan = plans[floor]
            redrawn = label in given.areas or bool(plan and plan.occupancy)
            if floor in before and (redrawn or floor in surveyed):
                rasters[floor] = merged_ground(before[floor], laid[floor], redrawn)
            elif floor in before or was < 0 or redrawn:
                rasters[floor] = before.get(floor) or laid[floor]
            if was >= 0:
                plans[floor] = plan or old.plans[was]
                areas[floor] = areas[floor] or old.areas(was)
                # Under a survey in degrees, control points place the picture and not the floor.
                placing = None if old.georeference else plan
                known_rad[floor] = carried_east_rad(old.east_rad[was], old.plans[was], placing)
        sample = replace(sample, georeference=old.georeference)
        easts_rad = east_rad(sample, plans, self._say, known_rad)
        entries, images = pack_plans(plans)
        files = images | area_files(areas, laid | rasters) | pack_ground(rasters)
        return {"plans": entries, "east_rad": easts_rad}, files
