import csv
import gzip
import itertools
import json

import numpy as np
import pytest

from edge.bundle.archive import Bundle, save_bundle
from edge.clock import VirtualClock
from edge.logs.reader import read_labelled
from edge.plans.earth import to_metres
from edge.profile import Profile, save_profile
from edge.scan import Scan
from edge.site import Georeference
from edge.sources.feeds import Replay, ReplayRadio, end_to_end
from tests.support import loop_fixes, refusal
from wifiloc.cli import main
from wifiloc.commands.track import Progress
from wifiloc.printing import StatusLine

ORIGIN = Georeference(48.0, 11.0)


@pytest.fixture
def site(trained):
    return trained / "room.wifiloc"


@pytest.fixture
def on_earth(room, tmp_path):
    path = tmp_path / "on_earth.wifiloc"
    save_bundle(Bundle({**room.manifest, "georeference": ORIGIN._asdict()}, room.files), str(path))
    return path


@pytest.fixture
def log(trained, tmp_path):
    """Writes the walk's first 20 scans, once for each run."""
    with open(str(trained / "room_walk.csv")) as stream:
        rows = [row for row in csv.DictReader(stream) if float(row["time_s"]) < 3.9]

    def write(name="log.csv", runs=("",), **cells):
        with (gzip.open if name.endswith(".gz") else open)(str(tmp_path / name), "wt") as stream:
            writer = csv.DictWriter(stream, list(rows[0]))
            writer.writeheader()
            writer.writerows({**row, "run": run, **cells} for run in runs for row in rows)
        return tmp_path / name

    return write


def track(site, *arguments):
    output = arguments[0].with_name("track.csv")
    assert main([str(one) for one in ("track", site, *arguments, "-o", output)]) == 0
    return list(csv.DictReader(output.read_text().splitlines()))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def test_the_table_and_the_line_follow_the_walk(on_earth, log, tmp_path):
    rows = track(on_earth, log())
    true_m = {r.time_s: complex(p.x_m, p.y_m) for p, r in read_labelled(str(log()))}
    places_m = column(rows, "x_m") + 1j * column(rows, "y_m")
    assert column(rows, "time_s").tolist() == list(true_m)
    assert abs(places_m - list(true_m.values())).max() < 3
    x_m, y_m = to_metres(ORIGIN, column(rows, "lat_deg"), column(rows, "lon_deg"))
    assert abs(x_m + 1j * y_m - places_m).max() < 0.002  # both are rounded to a millimetre
    assert {(row["run"], row["status"], row["segment"]) for row in rows} == {("log.csv", "ok", "1")}

    for _ in range(2):  # an earlier track is replaced
        assert main(["track", str(on_earth), str(log()), "-o", str(tmp_path / "t.GeoJSON")]) == 0
    (feature,) = json.loads((tmp_path / "t.GeoJSON").read_text())["features"]
    degrees = [[float(row["lon_deg"]), float(row["lat_deg"])] for row in rows]
    line = feature["geometry"]["coordinates"]
    assert [line[0], line[-1]] == [degrees[0], degrees[-1]]
    assert len(line) > 2 and all(vertex in degrees for vertex in line)


def test_labels_are_not_used(site, log):
    assert track(site, log()) == track(site, log(x_m=500, y_m=500))


def test_runs_of_one_name_stay_apart_and_a_file_counts_once(site, log):
    one, other = log("one.csv", ["a", "b"]), log("other.csv.gz", ["a"])
    rows = track(site, one, other, one)
    runs = [key for key, _ in itertools.groupby(rows, lambda row: (row["run"], row["log"]))]
    assert runs == [("a", str(one)), ("b", str(one)), ("a (2)", str(other))] and len(rows) == 60


def test_a_profile_is_applied(site, log, tmp_path):
    save_profile(Profile(1.0, 0.0), str(tmp_path / "profile.json"))
    assert track(site, log(), "--profile", tmp_path / "profile.json") != track(site, log())


def test_logs_with_nothing_to_place_are_named(site, log, tmp_path, capsys):
    (tmp_path / "empty.csv").write_text(log().read_text().splitlines()[0] + "\n")
    rows = track(site, tmp_path / "empty.csv", log("away.csv", bssid="stranger"), log())
    said = capsys.readouterr().err
    assert len(rows) == 20 and "empty.csv" in said and "away.csv" in said


def test_refusals_leave_every_file_as_it_was(site, on_earth, log, tmp_path, capsys):
    own, survey, away = log(), log("survey.csv"), log("away.csv", bssid="stranger")
    (tmp_path / "areas.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for cause, *arguments, output in [
        ("name it .csv or .geojson", site, own, "track.gpx"),
        ("also an input", site, own, own.name),
        ("may be a survey", site, own, survey.name),
        ("may hold a plan's areas", on_earth, own, "areas.geojson"),
        ("no georeference", site, own, "track.geojson"),
        ("No such file", site, own, tmp_path / "missing.csv", "track.csv"),
        ("no scan gives a fix", site, away, "track.csv"),
    ]:
        assert cause in refusal(capsys, "track", *arguments, "-o", tmp_path / output)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_only_a_long_job_shows_progress(capsys):
    clock, scans = VirtualClock(), [Scan(60.0 * at, "full", []) for at in range(20)]
    progress = Progress(StatusLine(None), clock)
    for _ in progress.events(ReplayRadio(scans), "monday"):
        clock.sleep_until(clock.now_s() + 1)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["monday: 2 min done", "monday: 17 min done"]


@pytest.mark.parametrize("record", [False, True])
def test_replayed_fixes_name_their_run(site, log, tmp_path, capsys, record):
    more = ["--record", str(tmp_path / "again.csv")] * record
    for runs, named in (["a", "b"], ["a", "b"]), ([""], [None]):
        assert main(["locate", str(site), "--replay", str(log(runs=runs)), "--fast", *more]) == 0
        fixes = map(json.loads, capsys.readouterr().out.splitlines())
        assert [fix["run"] for fix in fixes] == [name for name in named for _ in range(20)]


def test_runs_that_are_played_as_one_keep_their_names(localizer, walk):
    radio = end_to_end([ReplayRadio(walk[:3], "a"), ReplayRadio(walk[3:5], "b")])
    assert [fix.run for fix in loop_fixes(localizer, Replay(radio), VirtualClock())] == [*"aaabb"]
