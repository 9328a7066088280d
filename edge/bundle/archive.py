"""The site bundle: one zip file with a JSON manifest, ONNX graphs and plain arrays."""

import functools
import hashlib
import io
import json
import operator
import tokenize
import zipfile
from typing import Any, Dict, List, Mapping, NamedTuple, Optional, Type, TypeVar

import numpy as np

from edge.bundle.areas import unpack_areas
from edge.bundle.arrays import read_array, view_array
from edge.bundle.bounded_zip import MANIFEST, blocks, content, open_zip, over_limit
from edge.bundle.ground import unpack_ground
from edge.bundle.migration import migrate
from edge.bundle.plans import unpack_plans
from edge.bundle.zones import unpack_zones
from edge.constants import LEARNED_M
from edge.errors import InputError
from edge.files import replacing
from edge.plans.areas import Area
from edge.plans.control_points import fit_georeference
from edge.site import (
    SURVEY,
    AccessPoint,
    Floor,
    Georeference,
    GtcnSpec,
    HeteroGnnSpec,
    LevelMapSpec,
    Quantity,
)

FORMAT_VERSION = 3
FP32 = "fp32"
PRECISIONS = (FP32, "fp16", "int8")
GTCN, HETEROGNN = "gtcn", "heterognn"

_COUNTS = ("parameters", "flops_per_step", "flops_per_window")
_MANIFEST_CHECKSUM = "manifest.sha256"
# Parsed, an empty JSON list takes forty times its two bytes. The largest site has 60,000 or so.
_MAX_JSON_CONTAINERS = 500_000
_MAX_ARRAY_HEADER_BYTES = 512
_MAX_EMPTY_ROWS = 100_000

_Arrays = TypeVar("_Arrays", bound=NamedTuple)


class Bundle:
    """A site, its networks by name, and the files that they need."""

    def __init__(
        self, manifest: Dict[str, Any], files: Mapping[str, bytes], for_device: bool = False
    ) -> None:
        """`for_device` holds each map once: its arrays are read-only, and it cannot be saved."""
        self.manifest, self.for_device = manifest, for_device
        self._read = view_array if for_device else read_array
        unpacked = "ground/" if for_device else ()
        self.files = {name: data for name, data in files.items() if not name.startswith(unpacked)}
        self.floors = [Floor(**floor) for floor in manifest["floors"]]
        self.aps = [AccessPoint(**ap) for ap in manifest["aps"]]
        # APs that `update` found gone. They are not missed, but are still used if they are heard.
        self.retired = frozenset(manifest.get("retired", ()))
        self.plans = unpack_plans(manifest.get("plans", []), files, self.floors)  # by floor
        origin = manifest.get("georeference")
        self.georeference = Georeference(**origin) if origin else None  # of a survey in degrees
        self.georeferences = [  # by floor
            fit_georeference(plan.control_points)
            if plan and plan.control_points
            else self.georeference
            for plan in self.plans
        ]
        self.networks: Dict[str, Dict[str, Any]] = manifest["networks"]
        self.gtcns = {
            name: _gtcn_spec(network["spec"])
            for name, network in self.networks.items()
            if network["kind"] == GTCN
        }
        rssi = self.networks.get(HETEROGNN)
        self.heterognn = HeteroGnnSpec(**rssi["spec"]) if rssi else None
        # For each floor, the direction of east, anticlockwise from its x axis; None if unknown.
        self.east_rad: List[Optional[float]] = manifest.get("east_rad") or [None] * len(self.floors)
        self.ok_within_m: Optional[float] = manifest.get("ok_within_m")  # None for the defaults
        self.basis: str = manifest.get("basis", SURVEY)
        self.map_error_m = float(manifest.get("map_error_m", 0.0))  # on each axis, with no survey
        self.ground = unpack_ground(files, len(self.floors))
        self.zones = [unpack_zones(files, floor) for floor in range(len(self.floors))]
        self.levels = LevelMapSpec(**manifest["levels"]) if manifest["levels"] else None

    @property
    def precisions(self) -> List[str]:
        """Those in which every network has a graph."""
        return [
            precision
            for precision in PRECISIONS
            if all(graph_file(name, precision) in self.files for name in self.networks)
        ]

    @property
    def live_aps(self) -> List[AccessPoint]:
        return [ap for at, ap in enumerate(self.aps) if at not in self.retired]

    def find_floor(self, label: Floor) -> Optional[int]:
        """The one floor that the label can mean."""
        found = [index for index, floor in enumerate(self.floors) if floor.matches(label)]
        return found[0] if len(found) == 1 else None

    def is_unlearned(self, floor: np.ndarray, xy_m: np.ndarray) -> np.ndarray:
        """For each point, whether the site has no survey, and nothing but geometry there."""
        _, off_path_m = self.ground.at(floor, xy_m[:, 0] + 1j * xy_m[:, 1])
        return (off_path_m > LEARNED_M) & (self.basis != SURVEY)

    def areas(self, floor: int) -> List[Area]:
        """In the floor's metres. They are decoded at each call, as most runs never need them."""
        try:
            return unpack_areas(self.files, floor)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"the bundle is damaged: 'areas/{floor}/' does not hold polygons; "
                "train or update it with --plans"
            ) from None

    def graph(self, network: str, precision: str) -> bytes:
        if precision not in self.precisions:
            held = ", ".join(self.precisions)
            raise InputError(f"the bundle has no {precision} graphs, only {held}")
        return self.files[graph_file(network, precision)]

    def array(self, name: str) -> np.ndarray:
        return self._read(self.files, name)

    def arrays(self, folder: str, kind: Type[_Arrays]) -> _Arrays:
        """A named tuple of the arrays in one folder."""
        return kind._make(self.array(f"{folder}/{field}") for field in kind._fields)


def graph_file(network: str, precision: str) -> str:
    return f"{network}/{precision}.onnx"


def plain(value: Any) -> Any:
    """Named tuples as dictionaries, all the way down, for JSON."""
    if hasattr(value, "_asdict"):
        return {name: plain(item) for name, item in value._asdict().items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value


def _gtcn_spec(fields: Dict[str, Any]) -> GtcnSpec:
    quantities = [Quantity(**quantity) for quantity in fields["quantities"]]
    return GtcnSpec(**fields)._replace(quantities=quantities)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def check_will_open(sizes: Mapping[str, int]) -> None:
    """Refuses to make a bundle, with entries of these sizes, that `load_bundle` would refuse."""
    cause = over_limit(sizes)
    if cause:
        raise InputError(
            f"no device opens a bundle that {cause}, as this one would; nothing was written. "
            "Train a bundle for each building, or for fewer floors"
        )


def save_bundle(bundle: Bundle, path: str) -> None:
    assert not bundle.for_device, "it lacks its ground and its training weights"
    checksums = {name: _sha256(data) for name, data in bundle.files.items()}
    fields = dict(bundle.manifest, format_version=FORMAT_VERSION, checksums=checksums)
    manifest = json.dumps(fields, indent=1, sort_keys=True, allow_nan=False).encode()
    entries = {MANIFEST: manifest, _MANIFEST_CHECKSUM: _sha256(manifest).encode(), **bundle.files}
    check_will_open({name: len(data) for name, data in entries.items()})
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name in sorted(entries):
            # ZipInfo's fixed date makes equal bundles equal files.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, entries[name], zipfile.ZIP_DEFLATED)


def load_bundle(path: str, for_device: bool = False) -> Bundle:
    """All is checked as a stream before anything is kept, so a refusal takes little memory.

    `for_device` spares memory, as in `Bundle`, and leaves out the training weights.
    """
    with open_zip(path) as archive:
        try:
            manifest = _read_manifest(archive, path)
            names = _checked_names(archive, path, dict(manifest["checksums"]))
            kept = [name for name in names if not (for_device and "/weights/" in name)]
            manifest, files = migrate(manifest, {name: content(archive, name) for name in kept})
            return Bundle(manifest, files, for_device)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            raise InputError(f"{path}: not a wifiloc bundle: it has no valid manifest") from None


def _checked_names(archive: zipfile.ZipFile, path: str, checksums: Dict[str, str]) -> List[str]:
    names = set(archive.namelist()) - {MANIFEST, _MANIFEST_CHECKSUM}
    for name in sorted(names ^ set(checksums), key=str) + sorted(names):
        if name not in names or name not in checksums or _hash(archive, name) != checksums[name]:
            raise InputError(f"{path}: altered: {name!r:.80} does not match the manifest")
        if name.endswith(".npy") and not _is_whole_array(archive, name):
            raise InputError(f"{path}: damaged: {name!r:.80} is not the array that it claims")
    return sorted(names)


def _read_manifest(archive: zipfile.ZipFile, path: str) -> Dict[str, Any]:
    text = content(archive, MANIFEST)
    if text.count(b"[") + text.count(b"{") > _MAX_JSON_CONTAINERS:
        raise InputError(f"{path}: its manifest has over {_MAX_JSON_CONTAINERS:,} lists or objects")
    manifest: Dict[str, Any] = json.loads(text.decode())
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path}: bundle format {manifest['format_version']} is newer than this "
            f"wifiloc reads ({FORMAT_VERSION}); upgrade wifiloc"
        )
    stored = blocks(archive, _MANIFEST_CHECKSUM) if _MANIFEST_CHECKSUM in archive.namelist() else []
    if next(iter(stored), b"") != _sha256(text).encode():
        raise InputError(f"{path}: altered: {MANIFEST} does not match its checksum")
    return manifest


def _hash(archive: zipfile.ZipFile, name: str) -> str:
    digest, size = hashlib.sha256(), 0
    for block in blocks(archive, name):
        digest.update(block)
        size += len(block)
    if size != archive.getinfo(name).file_size:
        raise zipfile.BadZipFile
    return digest.hexdigest()


def _is_whole_array(archive: zipfile.ZipFile, name: str) -> bool:
    """numpy allocates what a header claims before it reads any of the values."""
    with archive.open(name) as stream:
        head = io.BytesIO(stream.read(_MAX_ARRAY_HEADER_BYTES))
    try:
        version = np.lib.format.read_magic(head)
        shape, _, dtype = np.lib.format.read_array_header_1_0(head)
    except (ValueError, TypeError, LookupError, SyntaxError, MemoryError, tokenize.TokenError):
        return False
    if version != (1, 0) or dtype.kind not in "biuf" or min(shape, default=0) < 0:
        return False
    count = functools.reduce(operator.mul, filter(None, shape), 1)
    held_bytes = archive.getinfo(name).file_size - head.tell()
    if 0 in shape:
        return held_bytes == 0 and count <= _MAX_EMPTY_ROWS
    return held_bytes == count * dtype.itemsize


def describe(bundle: Bundle) -> Dict[str, Any]:
    networks = {}
    for name, network in bundle.networks.items():
        networks[name] = {
            "kind": network["kind"],
            "parameters": network["parameters"],
            "flops_per_step": network["flops_per_step"],
            "window_steps": network["window_steps"],
            "flops_per_window": network["flops_per_step"] * network["window_steps"],
            "graph_bytes": {p: len(bundle.files[graph_file(name, p)]) for p in bundle.precisions},
        }
    totals = {count: sum(network[count] for network in networks.values()) for count in _COUNTS}
    return dict(
        totals,
        floors=plain(bundle.floors),
        aps=plain(bundle.live_aps),
        retired_aps=[bundle.aps[ap].name for ap in sorted(bundle.retired)],
        georeference=plain(bundle.georeference),
        georeferences=plain(bundle.georeferences),
        plans=[bool(plan) for plan in bundle.plans],
        zones=[zones.names[1:] if zones else [] for zones in bundle.zones],
        basis=bundle.basis,
        ok_within_m=bundle.ok_within_m,
        precisions=bundle.precisions,
        networks=networks,
        validation=bundle.manifest["validation"],
        provenance=bundle.manifest["provenance"],
    )
