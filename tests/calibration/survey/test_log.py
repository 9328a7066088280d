"""Training and devices read a log alike, and `convert` keeps what it means."""

import csv
import io
import itertools
import re
from unittest import mock

import pandas as pd
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from calibration.survey.read import read_survey
from calibration.survey.write import write_scan_log
from edge.cached import CacheFilter
from edge.errors import InputError
from edge.logs.reader import read_scan_log
from edge.scan import KINDS, ap_key

NAMES = ["a", "A", "AA-BB-CC-00-11-22", "aabb.cc00.1122", "=1+1", "'=1+1", "x\x1b[2J", 'q",\nr']
rows = st.tuples(
    st.integers(0, 14).map(lambda tick: tick / 2),
    st.sampled_from(["", "1", "2", "3", "10"]),
    st.sampled_from(["", *KINDS]),
    st.sampled_from(NAMES),
    st.sampled_from(["", -50, -61.5, "NaN"]),
    st.sampled_from(["", 2.5, -0.25]),
    st.sampled_from(["-1", "@home"]),
    st.sampled_from(["", "20240105", "=run"]),
)
HEADER = ["time_s", "scan", "kind", "bssid", "rss_dbm", "range_m", "floor", "run"]


def by_key(scan):
    return scan._replace(readings=[r._replace(bssid=ap_key(r.bssid)) for r in scan.readings])


def on_device(path):
    """Each run's scans, less what the localizer knows to be cached."""
    runs = []
    for _, run in itertools.groupby(read_scan_log(str(path)), key=lambda item: item[0]):
        cache = CacheFilter()
        runs.append([])
        for _, scan in run:
            fresh = cache.fresh(scan.kind, scan.readings, scan.time_s - 10)
            if fresh.ranges_m or fresh.rss_dbm or not fresh.known:
                runs[-1].append(by_key(scan._replace(readings=fresh.readings)))
    return runs


def in_training(survey):
    scans = zip(survey.scans["sequence"], survey.radio_scans())
    return [[by_key(s) for _, s in run] for _, run in itertools.groupby(scans, lambda i: i[0])]


@settings(max_examples=120)
@given(
    st.lists(rows, min_size=1, max_size=12),
    st.booleans(),
    st.sampled_from(",;\t"),
    st.sampled_from([1, 70, 10_000]),
)
def test_a_log_gives_all_the_same_scans_and_survives_convert(tmp_path, log, ordered, mark, block):
    path, converted, text = tmp_path / "log.csv", tmp_path / "converted.csv", io.StringIO()
    log = sorted(log, key=lambda row: (row[-1], row[0])) if ordered else log
    csv.writer(text, delimiter=mark).writerows([HEADER, *log])
    path.write_bytes(text.getvalue().encode())
    try:
        survey = read_survey([path])
    except InputError as error:
        event("refused")
        assert "two different scans" in str(error)
        with pytest.raises(InputError, match="two different scans"):
            read_scan_log(str(path))
        return
    with mock.patch("edge.logs.text._BLOCK_CHARACTERS", block):
        assert on_device(path) == in_training(survey)
    write_scan_log(survey, str(converted))
    again = read_survey([converted])
    assert on_device(converted) == in_training(again) == in_training(survey)
    assert again.floors == survey.floors and again.scans["floor"].equals(survey.scans["floor"])
    for cell in itertools.chain(*csv.reader(io.StringIO(converted.read_text()))):
        assert cell.isprintable() and not re.match(r"[=@+]|-\D", cell)


def test_convert_keeps_the_dates_of_runs(tmp_path):
    paths = [tmp_path / "new.csv", tmp_path / "old.csv", tmp_path / "more.csv"]
    for path, run in zip(paths, ["20240302T101500Z-ab12", "20230101", "20230101"]):
        path.write_text(f"time_s,bssid,rss_dbm,floor,run\n1,a,-50,-1,{run}\n")
    for count, runs in (
        (2, ["20240302T101500Z-ab12", "20230101"]),
        (3, ["0/20240302T101500Z-ab12", "1/20230101", "2/20230101"]),
    ):
        write_scan_log(read_survey(paths[:count]), str(tmp_path / "all.csv"))
        assert [run for run, _ in read_scan_log(str(tmp_path / "all.csv"))] == runs
        assert ",-1," in (tmp_path / "all.csv").read_text()


def test_a_log_in_a_workbook(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(
        "time_s,scan,bssid,rss_dbm,range_m,floor\n1.5,1,a,-50,,2\n\n2,2,b,,2.5,2\n3,3,,,,2\n"
    )
    pd.read_csv(path).to_excel(tmp_path / "log.xlsx", index=False, startrow=2)
    survey = read_survey([tmp_path / "log.xlsx"])
    assert in_training(survey) == on_device(path) and survey.floors == ((None, "2"),)


def test_a_slow_sweep_keeps_its_first_channels_but_not_what_came_before_it(tmp_path):
    (tmp_path / "log.csv").write_text(
        "time_s,scan,bssid,rss_dbm,floor\n5,1,a,-50,1\n2,2,old,-50,1\n6,2,b,-50,1\n19,2,c,-50,1\n"
    )
    assert read_survey([tmp_path / "log.csv"]).aps == ("a", "b", "c")
