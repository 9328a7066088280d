"""Adds, renames and deletes the areas in a floor's GeoJSON file.

A file that the user supplied is never written to. The first change goes into a copy beside the
plans file, and the copy keeps every property and geometry that wifiloc does not use.
"""

import collections
import hashlib
import json
import os
import re
import stat
from typing import Any, Callable, Dict, List, NamedTuple, Optional

import numpy as np

from edge.display.shapes import areas_json
from edge.errors import InputError
from edge.plans import areas as geojson
from edge.plans import file as plans_file
from edge.plans.control_points import fit_georeference
from edge.plans.earth import to_degrees, to_metres
from edge.plans.plan import Plan
from edge.site import Floor
from edge.survey.actions import Json, as_logged, text_in
from edge.survey.history import XY
from edge.survey.outline import outline_in

_GENERATOR = "wifiloc survey"  # marks the files that this module wrote
# `train` refuses a file that has features but no polygon, so such features go under this key.
_SET_ASIDE = "other_features"
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_DEGREE_DECIMALS = 9  # a tenth of a millimetre


class NewContent(NamedTuple):
    """A file, and the bytes that are to replace it."""

    path: str
    content: bytes


class FloorAreas:
    """One floor's areas, edited in memory. Each edit returns a message, or raises InputError."""

    def __init__(self, plans_path: str, entries: List[plans_file.Entry], plan: Plan) -> None:
        self._folder, self._plan, self.entries = os.path.dirname(plans_path), plan, entries
        floor = as_logged(plan.label)
        own = [entry for entry in entries if _is_of(floor, entry)]
        if not own:
            raise InputError(f"{plans_path}: has no plan of {floor} any more")
        # The plans file may list a floor's areas and its picture in separate entries.
        self._entry = next((one for one in own if one.get("areas") is not None), own[0])
        listed = plans_file.areas_file(self._entry, self._folder)
        self.path, self.in_degrees = (listed.path, listed.in_degrees) if listed else ("", False)
        self._document = geojson.read_collection(self.path) if listed else {"features": []}
        self._features: List[Json] = self._document.pop("features")
        if isinstance(self._document.get(_SET_ASIDE), list):
            self._features += self._document.pop(_SET_ASIDE)
        if self.in_degrees and not plan.control_points:
            raise InputError(
                f"{self.path}: longitudes and latitudes need control points in the plans file; "
                'add them, or "areas_unit": "m" if these are the floor\'s x and y'
            )
        self._georeference = fit_georeference(plan.control_points) if self.in_degrees else None
        self._areas = geojson.feature_areas(self.path, self._features, self.in_degrees)

    def _keys(self) -> List[str]:
        """Names each feature by a hash of its content, so a late action cannot edit another one."""
        seen: Dict[str, int] = collections.Counter()
        keys = []
        for feature in self._features:
            digest = hashlib.sha256(json.dumps(feature).encode()).hexdigest()[:16]
            seen[digest] += 1
            keys.append(f"{digest}-{seen[digest]}")
        return keys

    def shown(self) -> List[Json]:
        """The areas in metres, for the page. The parts of a multipolygon share one `key`."""
        shown: List[Json] = []
        for key, parts in zip(self._keys(), self._areas):
            parts_m = (part._replace(rings=[*map(self._ring_m, part.rings)]) for part in parts)
            shown += (dict(part, key=key) for part in areas_json(parts_m))
        return shown

    def _ring_m(self, ring: np.ndarray) -> np.ndarray:
        if not self._georeference:
            return ring
        lon_deg, lat_deg = ring.T
        return np.column_stack(to_metres(self._georeference, lat_deg, lon_deg))

    def add(self, fields: Json) -> str:
        if text_in(fields, "plan") != self._plan.stamp():
            raise InputError("the plan has changed since that area was drawn; draw it again")
        ring = outline_in(fields, self._plan)
        if self._georeference:
            lat_deg, lon_deg = to_degrees(self._georeference, *ring.T)
            ring = np.column_stack([lon_deg, lat_deg]).round(_DEGREE_DECIMALS)
        geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
        self._features.append({"type": "Feature", "properties": {}, "geometry": geometry})
        return self._set_properties(self._features[-1], fields)

    def edit(self, fields: Json) -> str:
        return self._set_properties(self._features[self._feature_index(fields)], fields)

    def remove(self, fields: Json) -> str:
        index = self._feature_index(fields)
        del self._features[index]
        return f"Deleted {_area_words(self._areas[index][0])}."

    def _feature_index(self, fields: Json) -> int:
        key, keys = text_in(fields, "key"), self._keys()
        if key not in keys or not self._areas[keys.index(key)]:
            raise InputError("that area has been changed or deleted since you chose it")
        return keys.index(key)

    def _set_properties(self, feature: Json, fields: Json) -> str:
        """Sets the properties that `fields` gives. Existing keys keep their letter case."""
        properties = feature["properties"] = feature.get("properties") or {}
        for name, value in _properties_in(fields).items():
            spellings = [key for key in properties if key.strip().lower() == name]
            if not spellings and value is not None:
                spellings = [name]
            properties.update(dict.fromkeys(spellings, value))
        area = geojson.feature_areas(self.path, [feature], self.in_degrees)[0][0]
        if not area.name and area.walkable is None:
            raise InputError(
                "name the area, or mark it as not walkable; with neither it does nothing"
            )
        return f"Saved {_area_words(area)}."

    def move(self, moved_m: Callable[[XY], XY]) -> None:
        """Applies `moved_m` to every coordinate, including those of points and lines."""
        unvisited: List[Any] = list(self._features)
        while unvisited:
            one = unvisited.pop()
            if isinstance(one, dict):
                one.pop("bbox", None)
                unvisited += map(one.get, ("geometry", "geometries", "coordinates"))
            elif geojson.is_point(one):
                one[:2] = moved_m((one[0], one[1]))
            elif isinstance(one, list):
                unvisited += one

    def _content(self) -> bytes:
        """Encodes the file with one feature on each line. Refuses what could not be read back."""
        members = {key: value for key, value in self._document.items() if key != "bbox"}
        features = self._features
        if features and not any(geojson.feature_areas(self.path, features, self.in_degrees)):
            members[_SET_ASIDE], features = features, []
        members.update(type="FeatureCollection", generator=_GENERATOR)
        encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
        unclosed, lines = encode(members)[:-1], ",\n".join(map(encode, features))
        text = unclosed + ',"features":[\n' + lines + "\n]}\n"
        content = text.encode(errors="backslashreplace")
        if len(content) > geojson.MAX_FILE_BYTES:
            raise InputError(f"{self.path}: would be over {geojson.MAX_FILE_BYTES:,} bytes")
        return content

    def replacement(self) -> Optional[NewContent]:
        """The update in place, or None unless wifiloc wrote the file here for this floor alone."""
        if self._document.get("generator") != _GENERATOR:
            return None
        path = os.path.realpath(self.path)
        names = (str(one.get("areas")).replace("\\", "/") for one in self.entries)
        uses = sum(os.path.realpath(os.path.join(self._folder, name)) == path for name in names)
        is_here = os.path.dirname(path) == os.path.realpath(self._folder)
        may_replace = uses == 1 and is_here and os.stat(path).st_mode & stat.S_IWUSR
        return NewContent(path, self._content()) if may_replace else None

    def store_as_new_file(self) -> str:
        """Writes a new file and names it in `entries`. It takes effect when those are saved."""
        stem = plans_file.file_stem("areas", self._plan.label)
        name = plans_file.store_file(self._folder, stem, ".geojson", self._content())
        self._entry["areas"] = name
        if not self.in_degrees:
            self._entry["areas_unit"] = "m"
        kept = f", and {os.path.basename(self.path)} is left as it was" if self.path else ""
        return f"This floor's areas are now in {name}{kept}."


def _is_of(floor: Floor, entry: plans_file.Entry) -> bool:
    label = as_logged(plans_file.entry_label(entry))
    return label.matches(floor) if plans_file.has_only_areas(entry) else label == floor


def _properties_in(fields: Json) -> Json:
    """Never sets `walkable: true`, since that would make the rest of the floor unwalkable."""
    properties: Json = {}
    if "name" in fields:
        name, most = fields["name"], geojson.MAX_NAME_CHARACTERS
        # `text_in` would refuse the joiners of emoji, and the spaces of Chinese and Japanese.
        if not isinstance(name, str) or len(name) > most or _UNPRINTABLE.search(name):
            raise InputError(f"an area's name must be one line of at most {most} characters")
        properties["name"] = name.strip() or None
    if "not_walkable" in fields:
        properties["walkable"] = False if fields["not_walkable"] is True else None
    return properties


def _area_words(area: geojson.Area) -> str:
    if not area.name:
        return "the area"
    return f"“{area.name[:40]}…”" if len(area.name) > 40 else f"“{area.name}”"
