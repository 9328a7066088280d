"""A floor's areas as a screen draws, renames and deletes them, in its GeoJSON file.

A file of the user's own is never written to. Its first change goes into a copy beside the plans
file, which keeps all that wifiloc does not know.
"""

import collections
import hashlib
import json
import os
import re
import stat
from typing import Any, Callable, Dict, List, Optional, Tuple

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

_OURS = {"type": "FeatureCollection", "generator": "wifiloc survey"}
# Points and lines wait here while there is no polygon, since `train` refuses a file of them alone.
_SET_ASIDE = "other_features"
_NO_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_DEGREE_DECIMALS = 9  # a tenth of a millimetre


class FloorAreas:
    """Its edits are in memory, and return a message or raise InputError."""

    def __init__(self, plans_path: str, entries: List[plans_file.Entry], plan: Plan) -> None:
        self._folder, self._plan, self.entries = os.path.dirname(plans_path), plan, entries
        floor = as_logged(plan.label)
        own = [entry for entry in entries if _is_of(floor, entry)]
        if not own:
            raise InputError(f"{plans_path}: has no plan of {floor} any more")
        # The areas may have an entry of their own, beside the picture's.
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
        self._frame = fit_georeference(plan.control_points) if self.in_degrees else None
        self._areas = geojson.feature_areas(self.path, self._features, self.in_degrees)

    def _keys(self) -> List[str]:
        """Of the features' contents, so that a late request cannot hit another one."""
        seen: Dict[str, int] = collections.Counter()
        keys = []
        for feature in self._features:
            digest = hashlib.sha256(json.dumps(feature).encode()).hexdigest()[:16]
            seen[digest] += 1
            keys.append(f"{digest}-{seen[digest]}")
        return keys

    def shown(self) -> List[Json]:
        """The parts of a multipolygon share their `key`."""
        return [
            dict(part, key=key)
            for key, areas in zip(self._keys(), self._areas)
            for part in areas_json(a._replace(rings=[*map(self._in_m, a.rings)]) for a in areas)
        ]

    def _in_m(self, ring: np.ndarray) -> np.ndarray:
        return np.column_stack(to_metres(self._frame, *ring.T[::-1])) if self._frame else ring

    def add(self, action: Json) -> str:
        if text_in(action, "plan") != self._plan.stamp():
            raise InputError("the plan has changed since that area was drawn; draw it again")
        ring = outline_in(action, self._plan)
        if self._frame:
            ring = np.column_stack(to_degrees(self._frame, *ring.T)[::-1]).round(_DEGREE_DECIMALS)
        geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
        self._features.append({"type": "Feature", "properties": {}, "geometry": geometry})
        return self._describe(self._features[-1], action)

    def edit(self, action: Json) -> str:
        return self._describe(self._features[self._number(action)], action)

    def remove(self, action: Json) -> str:
        number = self._number(action)
        del self._features[number]
        return f"Deleted {_words(self._areas[number][0])}."

    def _number(self, action: Json) -> int:
        key, keys = text_in(action, "key"), self._keys()
        if key not in keys or not self._areas[keys.index(key)]:
            raise InputError("that area has been changed or deleted since you chose it")
        return keys.index(key)

    def _describe(self, feature: Json, action: Json) -> str:
        """Sets the properties that the action has, under the file's own spelling of them."""
        properties = feature["properties"] = feature.get("properties") or {}
        for name, value in _properties_in(action).items():
            spellings = [key for key in properties if key.strip().lower() == name]
            properties.update(dict.fromkeys(spellings or [name] * (value is not None), value))
        area = geojson.feature_areas(self.path, [feature], self.in_degrees)[0][0]
        if not area.name and area.walkable is None:
            raise InputError(
                "name the area, or mark it as not walkable; with neither it does nothing"
            )
        return f"Saved {_words(area)}."

    def move(self, moved_m: Callable[[XY], XY]) -> None:
        """Every geometry, also points and lines."""
        waiting: List[Any] = list(self._features)
        while waiting:
            one = waiting.pop()
            if isinstance(one, dict):
                one.pop("bbox", None)
                waiting += map(one.get, ("geometry", "geometries", "coordinates"))
            elif geojson.is_point(one):
                one[:2] = moved_m((one[0], one[1]))
            elif isinstance(one, list):
                waiting += one

    def _content(self) -> bytes:
        """A feature to a line. Nothing is written that could not be read back."""
        members = {key: value for key, value in self._document.items() if key != "bbox"}
        features = self._features
        if features and not any(geojson.feature_areas(self.path, features, self.in_degrees)):
            members[_SET_ASIDE], features = features, []
        head, *lines = (
            json.dumps(one, ensure_ascii=False, separators=(",", ":"))
            for one in ({**members, **_OURS}, *features)
        )
        text = head[:-1] + ',"features":[\n' + ",\n".join(lines) + "\n]}\n"
        content = text.encode(errors="backslashreplace")
        if len(content) > geojson.MAX_FILE_BYTES:
            raise InputError(f"{self.path}: would be over {geojson.MAX_FILE_BYTES:,} bytes")
        return content

    def replacement(self) -> Optional[Tuple[str, bytes]]:
        """The file and its new content, if wifiloc made it here for this floor alone."""
        if self._document.get("generator") != _OURS["generator"]:
            return None
        path = os.path.realpath(self.path)
        names = (str(one.get("areas")).replace("\\", "/") for one in self.entries)
        uses = sum(os.path.realpath(os.path.join(self._folder, name)) == path for name in names)
        is_here = os.path.dirname(path) == os.path.realpath(self._folder)
        is_free = uses == 1 and is_here and os.stat(path).st_mode & stat.S_IWUSR
        return (path, self._content()) if is_free else None

    def store_anew(self) -> str:
        """Writes a new file, which counts once the `entries` are saved."""
        stem = plans_file.file_stem("areas", self._plan.label)
        name = plans_file.store_file(self._folder, stem, ".geojson", self._content())
        self._entry.update({"areas": name}, **{} if self.in_degrees else {"areas_unit": "m"})
        kept = f", and {os.path.basename(self.path)} is left as it was" * bool(self.path)
        return f"This floor's areas are now in {name}{kept}."


def _is_of(floor: Floor, entry: plans_file.Entry) -> bool:
    label = as_logged(plans_file.entry_label(entry))
    return label.matches(floor) if plans_file.has_only_areas(entry) else label == floor


def _properties_in(action: Json) -> Json:
    """A drawn area is never `walkable: true`, which would close all the ground around it."""
    properties: Json = {}
    if "name" in action:
        name, most = action["name"], geojson.MAX_NAME_CHARACTERS
        # `text_in` would refuse the joiners of emoji, and the spaces of Chinese and Japanese.
        if not isinstance(name, str) or len(name) > most or _NO_TEXT.search(name):
            raise InputError(f"an area's name must be one line of at most {most} characters")
        properties["name"] = name.strip() or None
    if "not_walkable" in action:
        properties["walkable"] = False if action["not_walkable"] is True else None
    return properties


def _words(area: geojson.Area) -> str:
    name = area.name or ""
    return f"“{name[:40]}{'…' * (len(name) > 40)}”" if name else "the area"
