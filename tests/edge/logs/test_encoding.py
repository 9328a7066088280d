import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.logs.encoding import escaped, unescaped
from edge.logs.reader import read_labelled
from edge.logs.writer import LogWriter
from edge.scan import Reading, Scan
from edge.site import Place


@given(st.text("=+-@;'\"%3D1a \t\n\x1b\x9b\u202e\xe9"))
def test_any_name_stays_text_and_comes_back(name):
    cell = escaped(name)
    assert unescaped(cell) == name and cell.isprintable()
    assert re.fullmatch(r"-\d+", cell) or not re.search(r"(^|;) *[=+@-]", cell)


@pytest.mark.parametrize("cell", ["-1", "'=1+1", "=1+1", "'t Hoekje", "50%25", "'%41"])
def test_names_in_older_logs_keep_their_meaning(cell):
    assert unescaped(cell) == cell


def test_a_recorded_log_holds_no_formula_and_still_names_its_ap(tmp_path):
    path, place = tmp_path / "log.csv", Place(-1.5, 2.0, "-1", "\x1b[2J")
    with LogWriter(str(path), sync=False) as log:
        log.write(Scan(1.0, "full", [Reading(1.0, "=1+1", -50)]), place._asdict())
    assert ",'%3D1%2B1,-50,,,,-1.5,2.0,'%1B[2J,-1," in path.read_text()
    assert list(read_labelled(str(path))) == [(place, Reading(1.0, "=1+1", -50))]
