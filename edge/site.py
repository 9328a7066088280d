"""What a bundle says about its site and its networks."""

from typing import Dict, NamedTuple, Optional, Sequence

from edge.scan import ap_key

FIRST_WEIGHT_POWER = 3.0  # the HeteroGNN's `weight_power` in bundles of formats 1 and 2
# What a bundle's maps were made from: a survey; its APs' positions alone; or those and field logs.
SURVEY, GEOMETRY, FIELD_LOGS = "survey", "geometry", "field_logs"


class Floor(NamedTuple):
    """One floor, by the survey's labels. A label is None if the survey has no such column."""

    building: Optional[str]
    floor: Optional[str]

    def __str__(self) -> str:
        labels = zip(self._fields, self)
        return ", ".join(f"{name} {label}" for name, label in labels if label) or "the site"

    def matches(self, other: "Floor") -> bool:
        """Whether the labels agree. A missing label agrees with any."""
        return all(ours == theirs or not ours or not theirs for ours, theirs in zip(self, other))


class Place(NamedTuple):
    """The labels that say where a scan was taken."""

    x_m: Optional[float] = None  # None in a survey of floors alone
    y_m: Optional[float] = None
    floor: Optional[str] = None
    building: Optional[str] = None


class Georeference(NamedTuple):
    """Where a floor's x and y lie on the Earth. By default x points east, and y north."""

    lat_deg: float
    lon_deg: float
    projection: str = "aeqd"  # PROJ's name for the azimuthal equidistant one; on WGS 84
    x_m: float = 0.0  # the position of that latitude and longitude on the floor
    y_m: float = 0.0
    east_rad: float = 0.0  # anticlockwise from the x axis
    scale: float = 1.0  # the length on the floor of one metre on the Earth


class AccessPoint(NamedTuple):
    """One BSSID that the survey heard."""

    name: str  # as the survey spells it
    address: Optional[str]  # its BSSID, which a live radio needs
    physical_ap: int  # the index of the first BSSID of the same physical AP
    ranging: bool  # it answered FTM during the survey
    freq_mhz: Optional[float]


class Quantity(NamedTuple):
    """How a GTCN normalises its ranges or its RSS."""

    name: str  # RANGE or RSS
    centre: float
    spread: float
    limit: float  # a larger value is absurd on this site, and is ignored


class GtcnSpec(NamedTuple):
    """What is needed, beside the graph, to run one floor's GTCN."""

    floor: int  # index into the site's floors
    aps: Sequence[int]  # for each node of the graph, an index into the site's APs
    quantities: Sequence[Quantity]
    anchors_m: Sequence[Sequence[float]]  # the position is a weighted mean of these
    ap_xy_m: Sequence[Sequence[float]]  # by graph node, as given or estimated


class HeteroGnnSpec(NamedTuple):
    """What is needed, beside the graph, to read the HeteroGNN. Its MAC nodes are the site's APs."""

    cells_m: Sequence[Sequence[float]]  # none in a survey of floors alone
    floor_cells: Sequence[Sequence[int]]  # for each floor, the cells that it uses
    cell_m: float  # the spacing of the cells
    positions: bool  # false if the survey had no RSS, and ranges stood in for it
    # The defaults are those of formats 1 and 2.
    band_limits_dbm: Sequence[float] = ()  # the levels that separate its types of edge
    weight_power: float = FIRST_WEIGHT_POWER  # the exponent of an edge's strength

    @property
    def bands(self) -> int:
        return len(self.band_limits_dbm) + 1


def ap_index(aps: Sequence[AccessPoint]) -> Dict[str, int]:
    """Maps the `ap_key` of each AP's name, and of its address, to the AP's index."""
    return {ap_key(name): at for at, ap in enumerate(aps) for name in (ap.name, ap.address) if name}


class LevelMapSpec(NamedTuple):
    """The RSSI radio map's settings, which are fitted on held-out scans."""

    bandwidth_m: float  # of the smoothing kernel
    lead_s: float  # a moving surveyor's readings are mapped where the walk was this much later
    error_m2: float  # the position's variance on each axis, beyond that of the posterior
    fit_limit: float  # a scan that fits worse is probably from outside the survey
    fault_slack: float  # sound scans now and then reach these log odds for a faulty AP
    position_power: float = 1.0  # the exponent of the posterior within one floor
