"""The survey sequences that a bundle keeps, for export's accuracy gate and for `bench`."""

import math
from typing import List, NamedTuple

import numpy as np

from edge.bundle.archive import Bundle
from edge.scan import KINDS, Reading, Scan

SCANS, READINGS = "sample/scans", "sample/readings"
SCAN_COLUMNS = ("sequence", "time_s", "kind", "floor", "x_m", "y_m")
READING_COLUMNS = ("scan", "ap", "rss_dbm", "range_m")


class Sample(NamedTuple):
    """Short sequences of survey scans, with their true floors and positions."""

    sequences: List[List[Scan]]  # each starts from a reset, at time 0
    floor: np.ndarray  # [scan], for all sequences end to end
    xy_m: np.ndarray

    def thinned(self, scans: int) -> "Sample":
        """Keeps every nth sequence, so that at most about this many scans remain."""
        lengths = [len(sequence) for sequence in self.sequences]
        stride = math.ceil(sum(lengths) / scans)
        keep = np.repeat(np.arange(len(lengths)) % stride == 0, lengths)
        return Sample(self.sequences[::stride], self.floor[keep], self.xy_m[keep])


def read_sample(bundle: Bundle) -> Sample:
    column = dict(zip(SCAN_COLUMNS, bundle.array(SCANS).T))
    readings: List[List[Reading]] = [[] for _ in column["time_s"]]
    times_s = column["time_s"].tolist()
    for row in bundle.array(READINGS):  # row by row, since a list of all rows takes much memory
        scan, ap, *values = row.tolist()
        measured = [None if math.isnan(value) else value for value in values]
        readings[int(scan)].append(Reading(times_s[int(scan)], bundle.aps[int(ap)].name, *measured))
    sequences: List[List[Scan]] = [[] for _ in range(int(column["sequence"][-1]) + 1)]
    for sequence, time_s, kind, heard in zip(column["sequence"], times_s, column["kind"], readings):
        sequences[int(sequence)].append(Scan(time_s, KINDS[int(kind)], heard))
    xy_m = np.column_stack([column["x_m"], column["y_m"]])
    return Sample(sequences, column["floor"].astype(int), xy_m)
