"""Recognises by its first bytes a file that wifiloc cannot read, and says what to do with it."""

import os
import re

from edge.errors import InputError
from edge.logs.limits import first_bytes

NOT_UTF8 = "not UTF-8 text; save it as CSV UTF-8"
_ROWS = "CSV, with a row for each reading and the columns time_s, bssid, rss_dbm, x_m and y_m"
_TABLE = "CSV, with a row for each scan: x, y, and a column of dBm for each AP"
_BAG = f"export its scans and poses as {_ROWS}"
_UNPACK = "unpack it, and give the CSV files in it"
# The first match wins. A zip file has the names of its first entries near its start.
_KINDS = (
    (rb"MATLAB \d\.\d MAT-file", f"a MATLAB file; export it with writetable, as {_TABLE}"),
    (rb"#ROSBAG V", f"a ROS 1 bag; {_BAG}"),
    (rb"\x89MCAP", f"an MCAP recording, such as a ROS 2 bag; {_BAG}"),
    (rb"rosbag2_bagfile_information", f"the index of a ROS 2 bag; {_BAG}"),
    (rb"SQLite format 3\0.*CREATE TABLE topics", f"a ROS 2 bag; {_BAG}"),
    (rb"SQLite format 3\0", f"an SQLite database; export its readings as {_ROWS}"),
    (
        rb"PK\x03\x04.{26}(manifest\.json|[\w/-]+\.(onnx|sha256))",
        "a wifiloc bundle, which is trained already; give the survey's or the walk's own CSV",
    ),
    (
        rb"PK\x03\x04.*opendocument\.spreadsheet",
        "an OpenDocument spreadsheet; save it as CSV UTF-8",
    ),
    (
        rb"PK\x03\x04.*(xl/|\[Content_Types\]\.xml)",
        "an Office file; save it as CSV UTF-8, or give a workbook named .xlsx to wifiloc convert",
    ),
    (rb"\x93NUMPY|PK\x03\x04.{26}[\w/-]+\.npy", f"a NumPy file; save its arrays as {_TABLE}"),
    (rb"PK\x03\x04", f"a zip archive; {_UNPACK}"),
    (rb"\x1f\x8b", "gzipped; unpack it, or end its name in .gz"),
    (rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\(\xb5/\xfd|.{257}ustar", f"an archive; {_UNPACK}"),
    (rb"\xd0\xcf\x11\xe0", "an old Office file, such as .xls; save it as .xlsx, or as CSV UTF-8"),
    (rb"\x89HDF", f"an HDF5 file; export it as {_TABLE}"),
    (rb"PAR1\x15|ARROW1", "a Parquet or Arrow table; export it as CSV, as pandas's to_csv does"),
    (rb"\x80[\x02-\x05]", "a Python pickle, which is never loaded; export its table as CSV"),
    (
        rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\x4d\x3c\xb2\xa1|\n\r\r\n",
        f"a packet capture, which has no positions; export its beacons as {_ROWS}",
    ),
    (rb"\x89PNG|\xff\xd8\xff|%PDF", "a picture or a PDF; a floor plan belongs in the plans file"),
    (rb"\xff\xfe|\xfe\xff", f"in UTF-16, so it is {NOT_UTF8}"),
    (
        rb"(\xef\xbb\xbf)?\s*<(\?xml|!(?i:doctype)|html|kml|gpx)",
        f"XML or HTML; export it as {_ROWS}",
    ),
    (
        rb"BSS [0-9a-f:]{17}\s*\(",
        "the output of `iw scan`, which says neither when nor where it was taken; record with "
        "wifiloc survey",
    ),
)


def refuse_other_kinds(path: str) -> None:
    if os.path.isfile(os.path.join(path, "metadata.yaml")):
        raise InputError(f"{path}: is a ROS 2 bag; {_BAG}")
    head = first_bytes(path)
    for pattern, what in _KINDS:
        if re.match(pattern, head, re.DOTALL):
            raise InputError(f"{path}: is {what}")
