"""Reads JSON Lines as a table, with a row for each record, and a column for each key."""

import itertools
import json
from typing import Any, Dict, Iterator, List, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.limits import MAX_COLUMNS, check_count, text_stream
from edge.logs.table import Block, Table

_BLOCK_CELLS = 20_000
# Numbers stay text, so that `CellParser` reads them as it reads any other cell.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_FLAT = "each line needs one flat record, such as " + json.dumps(
    {"time_s": 1.5, "bssid": "AP1", "rss_dbm": -50, "x_m": 0, "y_m": 0}
)


def json_table(path: str) -> Table:
    """Reads the whole file once for the header, since any record may have a new key."""
    keys: Dict[str, None] = {}
    for line, record in _records(path):
        keys.update(dict.fromkeys(record))
        check_count(path, len(keys), MAX_COLUMNS, "keys or more")
        nested = [key for key, value in record.items() if isinstance(value, (dict, list))]
        if nested:
            raise InputError(f"{path}, line {line}: is JSON with {nested[0]!r:.40} nested; {_FLAT}")

    def read(table: Table, names: List[str]) -> Iterator[Block]:
        records, block_rows = _records(path), 1 + _BLOCK_CELLS // len(keys)
        for block in iter(lambda: list(itertools.islice(records, block_rows)), []):
            flat = [_cell(record.get(key)) for _, record in block for key in keys]
            yield np.array([line for line, _ in block]), flat

    return Table(path, list(keys), 1, ",", read)


def _cell(value: Any) -> str:
    return "" if value is None else str(value)


def _records(path: str) -> Iterator[Tuple[int, Dict[str, Any]]]:
    with text_stream(path) as stream:
        for line, text in enumerate(stream, 1):
            if not text.strip():
                continue
            try:
                record = _DECODER.decode(text)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise InputError(
                    f"{path}, line {line}: is JSON, but no whole record of JSON Lines; {_FLAT}. "
                    "`jq -c '.[]'` makes those from a list of records, "
                    "and `jq -r '.[] | @csv'` a table from a list of rows"
                )
            yield line, record
