"""The site bundle: one zip file with a JSON manifest, ONNX graphs and plain arrays."""

import hashlib
import io
import json
import zipfile
import zlib
from typing import Any, Dict, List, Mapping, Optional

import numpy as np

from edge.errors import InputError
from edge.files import replacing
from edge.site import AccessPoint, Floor, GtcnSpec, HeteroGnnSpec, Quantity

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 512 * 2**20
FP32 = "fp32"
PRECISIONS = (FP32, "fp16", "int8")
GTCN, HETEROGNN = "gtcn", "heterognn"

_COUNTS = ("parameters", "flops_per_step", "flops_per_window")
_MANIFEST = "manifest.json"
_MANIFEST_CHECKSUM = "manifest.sha256"
# What zipfile raises, depending on which byte of the archive is wrong.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


class Bundle:
    """A site, its networks by name, and the files that they need."""

    def __init__(self, manifest: Dict[str, Any], files: Mapping[str, bytes]) -> None:
        self.manifest = manifest
        self.files = dict(files)
        self.floors = [Floor(**floor) for floor in manifest["floors"]]
        self.aps = [AccessPoint(**ap) for ap in manifest["aps"]]
        self.networks: Dict[str, Dict[str, Any]] = manifest["networks"]
        self.gtcns = {
            name: _gtcn_spec(network["spec"])
            for name, network in self.networks.items()
            if network["kind"] == GTCN
        }
        rssi = self.networks.get(HETEROGNN)
        self.heterognn = HeteroGnnSpec(**rssi["spec"]) if rssi else None

    @property
    def precisions(self) -> List[str]:
        """Those in which every network has a graph."""
        return [
            precision
            for precision in PRECISIONS
            if all(graph_file(name, precision) in self.files for name in self.networks)
        ]

    def find_floor(self, label: Floor) -> Optional[int]:
        """The one floor that the label can mean."""
        found = [index for index, floor in enumerate(self.floors) if floor.matches(label)]
        return found[0] if len(found) == 1 else None

    def graph(self, network: str, precision: str) -> bytes:
        if precision not in self.precisions:
            held = ", ".join(self.precisions)
            raise InputError(f"the bundle has no {precision} graphs, only {held}")
        return self.files[graph_file(network, precision)]

    def array(self, name: str) -> np.ndarray:
        return np.load(io.BytesIO(self.files[name + ".npy"]), allow_pickle=False)


def graph_file(network: str, precision: str) -> str:
    return f"{network}/{precision}.onnx"


def array_files(arrays: Mapping[str, np.ndarray]) -> Dict[str, bytes]:
    """Bundle files that `Bundle.array` reads back."""
    files = {}
    for name, array in arrays.items():
        stream = io.BytesIO()
        np.save(stream, array, allow_pickle=False)
        files[name + ".npy"] = stream.getvalue()
    return files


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


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def save_bundle(bundle: Bundle, path: str) -> None:
    checksums = {name: _sha256(content) for name, content in bundle.files.items()}
    fields = dict(bundle.manifest, format_version=FORMAT_VERSION, checksums=checksums)
    manifest = json.dumps(fields, indent=1, sort_keys=True, allow_nan=False).encode()
    entries = {_MANIFEST: manifest, _MANIFEST_CHECKSUM: _sha256(manifest).encode(), **bundle.files}
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name in sorted(entries):
            # ZipInfo's fixed date makes equal bundles equal files.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, entries[name], zipfile.ZIP_DEFLATED)


def load_bundle(path: str) -> Bundle:
    files = _unpack(path)
    try:
        text = files.pop(_MANIFEST)
        manifest = json.loads(text.decode())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: bundle format {manifest['format_version']} is newer than this "
                f"wifiloc reads ({FORMAT_VERSION}); upgrade wifiloc"
            )
        if files.pop(_MANIFEST_CHECKSUM, b"") != _sha256(text).encode():
            raise InputError(f"{path}: altered: {_MANIFEST} does not match its checksum")
        checksums = manifest["checksums"]
        for name in sorted(set(files) | set(checksums)):
            if name not in files or _sha256(files[name]) != checksums.get(name):
                raise InputError(f"{path}: altered: {name!r} does not match the manifest")
        return Bundle(manifest, files)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path}: not a wifiloc bundle: it has no valid manifest") from None


def _unpack(path: str) -> Dict[str, bytes]:
    try:
        stream = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        with stream, zipfile.ZipFile(stream) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path}: unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
            return {name: archive.read(name) for name in archive.namelist()}
    except _ZIP_ERRORS:
        raise InputError(f"{path}: not a wifiloc bundle, or damaged or cut short") from None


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
            "validation": network["validation"],
        }
    totals = {count: sum(network[count] for network in networks.values()) for count in _COUNTS}
    return dict(
        totals,
        floors=plain(bundle.floors),
        aps=plain(bundle.aps),
        precisions=bundle.precisions,
        networks=networks,
        provenance=bundle.manifest["provenance"],
    )
