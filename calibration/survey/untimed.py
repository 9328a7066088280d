"""Lists of readings whose times do not tell their scans apart, as a scan log's cells."""

from collections.abc import Iterable, Iterator

from edge.errors import InputError
from edge.features.rolling import STEP_S
from edge.logs.table import Cells

_SAME_SCAN = ("run", "device", "building", "floor", "x_m", "y_m")
_BETWEEN_PLACES_S = 60.0  # long enough for the last place to be forgotten


def with_scans(source: str, blocks: Iterable[Cells]) -> Iterator[Cells]:
    """A scan ends where the place or the `scan` changes, or else where an AP comes again.

    Rows that have no times get them, and the others their scan's number.
    """
    time_s, last_place, last_label, heard = 0.0, None, "", set[str]()
    aps, rows, scans = set[str](), 0, 0
    for cells in blocks:
        columns, added = dict(cells.columns), []
        missing = "scan" if "time_s" in columns else "time_s"
        labels = columns.pop("scan", [""] * len(cells.lines))
        held = [columns[name] for name in _SAME_SCAN if name in columns]
        for ap, label, *place in zip(columns["bssid"], labels, *held, strict=True):
            ap, label, place = ap.strip(), label.strip(), [cell.strip() for cell in place]
            if not ap and not any(place):
                added.append("")
                continue
            if place != last_place or label != last_label or ap in heard:
                time_s += STEP_S if place == last_place else _BETWEEN_PLACES_S
                last_place, last_label, heard, scans = place, label, set(), scans + 1
            heard.add(ap)
            aps.add(ap)
            rows += 1
            added.append(str(scans) if missing == "scan" else f"{time_s:.3f}")
        yield cells._replace(columns={**columns, missing: added})
    if len(aps) > 2 and rows < 1.5 * scans:
        raise InputError(
            f"{source}: its rows are not listed scan by scan, and no times tell the scans apart; "
            "add a scan column, and sort by it"
        )
