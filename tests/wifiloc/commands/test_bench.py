import datetime
import hashlib
import json

import pytest

from edge.clock import VirtualClock
from edge.errors import InputError
from edge.tools import bench as bench_module
from tests.support import refusal
from wifiloc.cli import main
from wifiloc.commands import bench as command


@pytest.fixture
def bench(trained, monkeypatch):
    """On a virtual clock, where all is on time."""
    monkeypatch.setattr(bench_module, "_RUNS", 20)
    monkeypatch.setattr(command, "MonotonicClock", VirtualClock)
    return ["bench", str(trained / "room.wifiloc"), "--replay", str(trained / "room_walk.csv")]


def test_it_repeats_a_short_log_and_reports_every_precision(capsys, bench, trained, walk):
    assert main([*bench, "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    rows = [row for row in record["backends"] if row["backend"] == "onnxruntime"]
    assert [row["precision"] for row in rows] == ["fp32", "fp16", "int8"]
    assert all(row["scan_to_fix"]["samples"] and row["version"] for row in rows)
    assert record["loop"]["scans"] >= 300 > len(walk)
    assert {"device", "budget_ms", "p99_ms", "passed", "stages", "first_fix_ms"} <= set(record)
    content = (trained / "room.wifiloc").read_bytes()
    assert record["bundle_sha256"] == hashlib.sha256(content).hexdigest()
    assert datetime.datetime.strptime(record["date"], "%Y-%m-%dT%H:%M:%SZ")


def test_it_exits_1_on_a_budget_that_is_missed(capsys, trained, monkeypatch):
    monkeypatch.setattr(bench_module, "_RUNS", 20)
    site, log = (str(trained / name) for name in ("room.wifiloc", "room_walk.csv"))
    assert main(["bench", site, "--replay", log, "--seconds", "0.5", "--budget-ms", "0.001"]) == 1
    assert "NOT MET  99% of fixes came within" in capsys.readouterr().out


def test_it_replaces_its_own_trace_and_spares_other_files(capsys, bench, tmp_path):
    trace, page, profile = (tmp_path / name for name in ("trace.json", "page.html", "phone.json"))
    for seconds in 1, 2:
        main([*bench, "--seconds", str(seconds), "--trace", str(trace), "--report", str(page)])
        events = json.loads(trace.read_text())["traceEvents"]
        assert sum(event["name"] == "tick" for event in events) == 5 * seconds + 1
        assert capsys.readouterr().out.splitlines()[-1] in page.read_text()
    profile.write_text("{}")
    assert "not overwritten" in refusal(capsys, *bench, "--trace", profile)
    assert "also an input" in refusal(capsys, *bench, "--report", bench[1])
    assert "another output" in refusal(capsys, *bench, "--trace", page, "--report", page)
    assert "folder is missing" in refusal(capsys, *bench, "--report", tmp_path / "no" / "a.html")


def test_two_records_side_by_side(capsys, bench, tmp_path):
    paths = [str(tmp_path / name) for name in ("a.json", "b.json")]
    for path, budget_ms in zip(paths, ("20", "10")):
        main([*bench, "--seconds", "1", "--budget-ms", budget_ms, "--json"])
        record = json.loads(capsys.readouterr().out)
        if path == paths[1]:  # as an earlier release wrote it
            del record["stages"], record["version"]
        with open(path, "w") as stream:
            json.dump(record, stream)
    assert main(["bench", "--compare", *paths]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "budget, ms 20.000 10.000 x0.50" in lines and "networks p99, ms 0.000 -" in lines
    assert main(["bench", "--compare", *paths, "--json"]) == 0
    row = {"name": "ticks", "a": 6, "b": 6, "ratio": 1}
    assert row in json.loads(capsys.readouterr().out)["rows"]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\x00\x01",
        b"[]",
        b"[" * 100_000,
        b'{"passed": true, "loop": 3}',
        b'{"passed": true, "loop": {"ticks": NaN}}',
        b'{"passed": true, "loop": {"ticks": "many"}}',
        b'{"passed": true, "date": [], "loop": {"ticks": 1}}',
    ],
    ids=lambda content: repr(content[:50]),
)
def test_what_is_no_record_is_refused(capsys, tmp_path, content):
    path = tmp_path / "a.json"
    path.write_bytes(content)
    assert "a.json: " in refusal(capsys, "bench", "--compare", path, path)


def test_options_that_do_not_go_together_are_refused(capsys, bench):
    assert "SITE" in refusal(capsys, "bench")
    assert "not allowed" in refusal(capsys, *bench[:2], "--compare", "a", "b")
    assert "--compare" in refusal(capsys, "bench", "--compare", "a", "b", "--trace", "c")
    assert "absent: No such file" in refusal(capsys, "bench", "--compare", "absent", "b")
    assert "absent.csv: No such file" in refusal(capsys, *bench[:3], "absent.csv")


def test_only_a_radio_that_was_not_named_is_done_without(capsys, bench, monkeypatch):
    def refuse(*_):
        raise InputError("no such card")

    monkeypatch.setattr(command, "radio_from_options", refuse)
    assert "no such card" in refusal(capsys, *bench[:2], "--interface", "wlan9")
    assert main([*bench[:2], "--rate", "200"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].endswith("with no radio)")


def test_a_high_rate_does_not_end_the_check_after_a_few_scans(capsys, bench):
    assert main([*bench, "--rate", "1000", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["loop"]["scans"] >= 50
