"""Loads and saves a site bundle: a zip file with a JSON manifest, ONNX graphs and numpy arrays."""

import functools
import hashlib
import io
import json
import operator
import tokenize
import zipfile
from typing import Any, Dict, List, Mapping, Optional, Type

import numpy as np

from edge.bundle.areas import unpack_areas
from edge.bundle.arrays import ArrayTuple, view_array
from edge.bundle.bounded_zip import MANIFEST, exceeded_limit, open_zip, read_blocks, read_entry
from edge.bundle.ground import unpack_ground
from edge.bundle.migration import migrate
from edge.bundle.plans import unpack_plans
from edge.bundle.zones import unpack_zones
from edge.constants import LEARNED_REACH_M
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

_MANIFEST_CHECKSUM = "manifest.sha256"
# An empty JSON list takes 80 bytes once it is parsed, so the manifest's size does not bound memory.
# The largest site that we know has about 60,000 lists and objects.
_MAX_JSON_CONTAINERS = 500_000
_MAX_ARRAY_HEADER_BYTES = 512
_MAX_EMPTY_ROWS = 100_000


class Bundle:
    """A trained site in memory: its floors, APs, networks and maps."""

    def __init__(
        self, manifest: Dict[str, Any], files: Mapping[str, bytes], for_device: bool = False
    ) -> None:
        """With `for_device`, arrays are read-only views, and the bundle cannot be saved."""
        self.manifest, self.for_device = manifest, for_device
        self.files = dict(files)
        if for_device:  # `self.ground` has its own copy of these
            self.files = {name: files[name] for name in files if not name.startswith("ground/")}
        self.floors = [Floor(**floor) for floor in manifest["floors"]]
        self.aps = [AccessPoint(**ap) for ap in manifest["aps"]]
        # `update` retires APs that have gone. A scan may lack them, but their readings still count.
        self.retired = frozenset(manifest.get("retired", ()))
        self.plans = unpack_plans(manifest.get("plans", []), files, self.floors)  # one per floor
        origin = manifest.get("georeference")
        self.georeference = Georeference(**origin) if origin else None  # if surveyed in degrees
        self.georeferences = [  # one per floor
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
        heterognn = self.networks.get(HETEROGNN)
        self.heterognn = HeteroGnnSpec(**heterognn["spec"]) if heterognn else None
        # For each floor, the direction of east, anticlockwise from its x axis; None if unknown.
        self.east_rad: List[Optional[float]] = manifest.get("east_rad") or [None] * len(self.floors)
        self.ok_within_m: Optional[float] = manifest.get("ok_within_m")  # None for the defaults
        self.basis: str = manifest.get("basis", SURVEY)
        # A map that was made without a survey is off by about this much, on each axis.
        self.map_error_m = float(manifest.get("map_error_m", 0.0))
        self.ground = unpack_ground(files, len(self.floors))
        self.zones = [unpack_zones(files, floor) for floor in range(len(self.floors))]
        self.levels = LevelMapSpec(**manifest["levels"]) if manifest["levels"] else None

    @property
    def precisions(self) -> List[str]:
        """The precisions in which every network has a graph."""
        return [
            precision
            for precision in PRECISIONS
            if all(graph_file(name, precision) in self.files for name in self.networks)
        ]

    @property
    def live_aps(self) -> List[AccessPoint]:
        return [ap for index, ap in enumerate(self.aps) if index not in self.retired]

    def find_floor(self, label: Floor) -> Optional[int]:
        """Returns the index of the floor that matches the label, or None unless just one does."""
        found = [index for index, floor in enumerate(self.floors) if floor.matches(label)]
        return found[0] if len(found) == 1 else None

    def is_unlearned(self, floor: np.ndarray, xy_m: np.ndarray) -> np.ndarray:
        """Marks the points where the map rests on AP positions alone, with no survey or log."""
        _, off_path_m = self.ground.at(floor, xy_m[:, 0] + 1j * xy_m[:, 1])
        return (off_path_m > LEARNED_REACH_M) & (self.basis != SURVEY)

    def areas(self, floor: int) -> List[Area]:
        """Decodes the floor's polygons. They are not cached, since most runs never need them."""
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
        view = view_array(self.files, name)
        return view if self.for_device else view.copy(order="K")

    def arrays(self, folder: str, kind: Type[ArrayTuple]) -> ArrayTuple:
        """Fills each field of a named tuple with the folder's array of that name."""
        return kind._make(self.array(f"{folder}/{field}") for field in kind._fields)


def graph_file(network: str, precision: str) -> str:
    return f"{network}/{precision}.onnx"


def plain(value: Any) -> Any:
    """Converts named tuples to dictionaries, recursively, for JSON."""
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
    """Raises InputError if `load_bundle` would refuse a bundle whose entries have these sizes."""
    cause = exceeded_limit(sizes)
    if cause:
        raise InputError(
            f"no device opens a bundle that {cause}, as this one would; nothing was written. "
            "Train a bundle for each building, or for fewer floors"
        )


def save_bundle(bundle: Bundle, path: str) -> None:
    if bundle.for_device:
        raise ValueError("a bundle loaded for a device lacks some files, so it cannot be saved")
    checksums = {name: _sha256(data) for name, data in bundle.files.items()}
    fields = dict(bundle.manifest, format_version=FORMAT_VERSION, checksums=checksums)
    manifest = json.dumps(fields, indent=1, sort_keys=True, allow_nan=False).encode()
    entries = {MANIFEST: manifest, _MANIFEST_CHECKSUM: _sha256(manifest).encode(), **bundle.files}
    check_will_open({name: len(data) for name, data in entries.items()})
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name in sorted(entries):
            # A ZipInfo has a fixed date, so the same bundle always gives the same bytes.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, entries[name], zipfile.ZIP_DEFLATED)


def load_bundle(path: str, for_device: bool = False) -> Bundle:
    """Verifies each entry as a stream before it keeps any, so a bad file takes little memory.

    `for_device` saves memory: it leaves out the training weights, and shares each array.
    """
    with open_zip(path) as archive:
        try:
            manifest = _read_manifest(archive, path)
            names = _verify_entries(archive, path, dict(manifest["checksums"]))
            if for_device:
                names = [name for name in names if "/weights/" not in name]
            manifest, files = migrate(manifest, {name: read_entry(archive, name) for name in names})
            return Bundle(manifest, files, for_device)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            raise InputError(f"{path}: not a wifiloc bundle: it has no valid manifest") from None


def _verify_entries(archive: zipfile.ZipFile, path: str, checksums: Dict[str, str]) -> List[str]:
    """Returns the entries' names, if they are exactly those that the manifest's checksums give."""
    names = set(archive.namelist()) - {MANIFEST, _MANIFEST_CHECKSUM}
    extra_or_missing = names ^ set(checksums)
    for name in sorted(extra_or_missing or names, key=str):
        if name in extra_or_missing or _entry_sha256(archive, name) != checksums[name]:
            raise InputError(f"{path}: altered: {name!r:.80} does not match the manifest")
        if name.endswith(".npy") and not _is_valid_array(archive, name):
            raise InputError(f"{path}: damaged: {name!r:.80} is not the array in its header")
    return sorted(names)


def _read_manifest(archive: zipfile.ZipFile, path: str) -> Dict[str, Any]:
    text = read_entry(archive, MANIFEST)
    if text.count(b"[") + text.count(b"{") > _MAX_JSON_CONTAINERS:
        raise InputError(f"{path}: its manifest has over {_MAX_JSON_CONTAINERS:,} lists or objects")
    manifest: Dict[str, Any] = json.loads(text.decode())
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path}: bundle format {manifest['format_version']} is newer than this "
            f"wifiloc reads ({FORMAT_VERSION}); upgrade wifiloc"
        )
    checksum = b""
    if _MANIFEST_CHECKSUM in archive.namelist():
        checksum = next(read_blocks(archive, _MANIFEST_CHECKSUM), b"")
    if checksum != _sha256(text).encode():
        raise InputError(f"{path}: altered: {MANIFEST} does not match its checksum")
    return manifest


def _entry_sha256(archive: zipfile.ZipFile, name: str) -> str:
    digest, size = hashlib.sha256(), 0
    for block in read_blocks(archive, name):
        digest.update(block)
        size += len(block)
    if size != archive.getinfo(name).file_size:
        raise zipfile.BadZipFile
    return digest.hexdigest()


def _is_valid_array(archive: zipfile.ZipFile, name: str) -> bool:
    """Checks that an .npy header describes numbers, and as many as the entry holds."""
    with archive.open(name) as stream:
        head = io.BytesIO(stream.read(_MAX_ARRAY_HEADER_BYTES))
    try:
        version = np.lib.format.read_magic(head)
        shape, _, dtype = np.lib.format.read_array_header_1_0(head)
    except (ValueError, TypeError, LookupError, SyntaxError, MemoryError, tokenize.TokenError):
        return False
    if version != (1, 0) or dtype.kind not in "biuf" or min(shape, default=0) < 0:
        return False
    count = functools.reduce(operator.mul, [length for length in shape if length], 1)
    held_bytes = archive.getinfo(name).file_size - head.tell()
    if 0 in shape:
        return held_bytes == 0 and count <= _MAX_EMPTY_ROWS
    return held_bytes == count * dtype.itemsize


def describe(bundle: Bundle) -> Dict[str, Any]:
    """Summarises the bundle for `info --json`."""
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
    totals = {
        key: sum(network[key] for network in networks.values())
        for key in ("parameters", "flops_per_step", "flops_per_window")
    }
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
