"""Tables from other programs: each is read rightly, or refused with an option that reads it.

The readings are simulated.
"""

import gzip
import io
import itertools
import json
import re
import shlex
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from calibration.survey.read import read_survey
from edge.cached import CacheFilter
from edge.logs.reader import read_scan_log
from tests.support import refusal
from tests.test_released import SITE
from wifiloc.cli import main

APS = {"AP1": (0, 0, 0), "AP2": (12, 0, 1), "AP3": (0, 9, 1), "AP4": (12, 9, 0)}  # x, y and floor
PLACES = [(x, y) for x in (0, 4, 8, 12) for y in (1, 5, 9)]


def scans(floors=1):
    """Three at each place, with a column for each AP's level."""
    random, rows = np.random.default_rng(0), []
    for floor, (x, y), _ in itertools.product(range(floors), PLACES, range(3)):
        row = {"x": x, "y": y, "floor": floor}
        for name, (ap_x, ap_y, ap_floor) in APS.items():
            loss_db = 22 * np.log10(2 + np.hypot(x - ap_x, y - ap_y)) + 14 * abs(floor - ap_floor)
            row[name] = round(-35 - loss_db + random.normal(0, 3))
        rows.append(row)
    return pd.DataFrame(rows)


FLAT, TOWER = scans().drop(columns="floor"), scans(2)
RANGES_M = {
    f"{ap} RTT": np.hypot(FLAT.x - x, FLAT.y - y + 0.5) + FLAT.index % 3 / 8
    for ap, (x, y, _) in APS.items()
}
RANGED = FLAT[["x", "y"]].assign(**{name: (1000 * m).round(-1) for name, m in RANGES_M.items()})


def readings(table):
    """A row for each, with a scan every 2 s."""
    labels = [name for name in table if name not in APS]
    rows = table.assign(time_s=86400 + 2 * table.index).melt(
        ["time_s", *labels], APS, "bssid", "rss_dbm"
    )
    return rows.sort_values("time_s", kind="stable")


LOG, TOWER_LOG = readings(FLAT), readings(TOWER)
RANGE_LOG = LOG.rename(columns={"rss_dbm": "range_m"}).assign(
    range_m=np.arange(len(LOG)) % 23 + 2.25
)
DEGREES = FLAT.assign(x=9.8 + FLAT.x / 68000, y=52.3 + FLAT.y / 111000)
UNLABELLED = LOG[["time_s", "bssid", "rss_dbm"]]


def csv(table, renamed=(), **options):
    return table.rename(columns=dict(renamed)).to_csv(index=False, **options)


def in_unit(table, unit):
    return csv(table, {name: f"{name} ({unit})" for name in RANGES_M})


def converted(tmp_path, capsys, text, *options):
    """The log's bytes, or the refusal."""
    (tmp_path / "in.txt").write_text(text)
    (tmp_path / "out.csv").unlink(missing_ok=True)
    status = main(["convert", str(tmp_path / "in.txt"), "-o", str(tmp_path / "out.csv"), *options])
    said = capsys.readouterr().err
    assert status in (0, 2)
    return said.splitlines()[-1] if status else (tmp_path / "out.csv").read_bytes()


def first_option(message):
    return shlex.split(re.search(r"--columns ('[^']*'|\S+)", message).group())


IN_METRES = RANGED.assign(**{name: RANGED[name] / 1000 for name in RANGES_M})
FAILING = RANGE_LOG.assign(range_m=RANGE_LOG.range_m.mask(np.arange(len(LOG)) % 3 == 0, -1.0))
SLOW = LOG.assign(time_s=1711377005 + 150 * (LOG.time_s - 86400))
STAMPED = LOG.assign(scan=LOG.time_s, time_s=LOG.time_s + np.arange(len(LOG)) % 4 / 8)
DATED = LOG.assign(t=pd.to_datetime(LOG.time_s, unit="s").astype(str)).drop(columns="time_s")
WESTERN = DEGREES.assign(x=DEGREES.x - 110, y=DEGREES.y - 20)
REFUSED = {
    "height": (csv(TOWER, {"floor": "HEIGHT"}), csv(TOWER)),
    "height in a log": (csv(TOWER_LOG, {"floor": "Altitude (m)"}), csv(TOWER_LOG)),
    "floor in French": (csv(TOWER, {"floor": "Étage"}), csv(TOWER)),
    "floor by any name": (csv(TOWER, {"floor": "map, id"}), csv(TOWER)),
    "floor by any name in a log": (csv(TOWER_LOG, {"floor": "plan"}), csv(TOWER_LOG)),
    "floor under no name": (csv(TOWER, {"floor": ""}), csv(TOWER)),
    **{
        f"{unit} since boot": (
            csv(LOG.assign(time_s=LOG.time_s * per_s), {"time_s": "Timestamp"}),
            csv(LOG),
        )
        for unit, per_s in (("ms", 10**3), ("us", 10**6), ("ns", 10**9))
    },
    "us that look like an epoch": (
        csv(LOG.assign(time_s=(LOG.time_s - 85000) * 10**6), {"time_s": "t"}),
        csv(LOG.assign(time_s=LOG.time_s - 85000)),
    ),
    "ms in a table": (
        csv(FLAT.assign(time=500 * FLAT.index)),
        csv(FLAT.assign(time_s=FLAT.index / 2)),
    ),
    "degrees": (csv(DEGREES), csv(DEGREES, {"x": "lon", "y": "lat"})),
    "degrees, latitude first": (
        csv(DEGREES, {"x": "Y", "y": "X"}),
        csv(DEGREES, {"x": "lon", "y": "lat"}),
    ),
    "other headers": (
        csv(UNLABELLED, zip(UNLABELLED, ["Uptime", "Station", "Pegel"])),
        csv(UNLABELLED),
    ),
    "twelve digits": (
        csv(
            UNLABELLED.assign(n=range(len(LOG)), time_s=(UNLABELLED.time_s - 86000) * 10**9)[
                ["n", *UNLABELLED]
            ],
            zip(UNLABELLED, ["ranged_ns", "Station", "Pegel"]),
        ),
        csv(UNLABELLED.assign(time_s=UNLABELLED.time_s - 86000)),
    ),
    "no header": (csv(FLAT, header=False), csv(FLAT)),
    "no header, with spaces": (csv(TOWER, header=False, sep=" "), csv(TOWER)),
    "no header, rooms alone": (
        csv(TOWER[[*APS, "floor"]], header=False, sep="\t"),
        csv(TOWER[[*APS, "floor"]]),
    ),
    "no header on a log": (csv(LOG, header=False), csv(LOG)),
    "dragged": (csv(TOWER.assign(building=TOWER.index)), csv(TOWER)),
    "ranges with no unit": (csv(IN_METRES), in_unit(RANGED, "mm")),
    "ranges in cm": (
        csv(RANGE_LOG.assign(range_m=100 * RANGE_LOG.range_m), {"range_m": "distance"}),
        csv(RANGE_LOG),
    ),
    "ranges in cm, many of them failed": (
        csv(
            FAILING.assign(range_m=(100 * FAILING.range_m).clip(-100)), {"range_m": "distance"}
        ).replace("-100.0", "0"),
        csv(FAILING).replace("-1.0", ""),
    ),
    "ms under a plural": (
        csv(LOG.assign(time_s=LOG.time_s * 1000), {"time_s": "timestamps"}),
        csv(LOG),
    ),
    "ms between quick ranges": (
        csv(RANGE_LOG.assign(time_s=(RANGE_LOG.time_s - 86400) * 15), {"time_s": "t"}),
        csv(RANGE_LOG.assign(time_s=(RANGE_LOG.time_s - 86400) * 15 / 1000)),
    ),
    "an epoch with slow scans": (csv(SLOW, {"time_s": "t"}), csv(SLOW)),
    "us, and a time on each row": (
        csv(STAMPED.drop(columns="scan").assign(time_s=STAMPED.time_s * 10**6), {"time_s": "t"}),
        csv(STAMPED),
    ),
    "a height beside an empty floor": (csv(TOWER.assign(z=TOWER.floor, floor="")), csv(TOWER)),
    "no header, far to the west": (
        csv(WESTERN, header=False),
        csv(WESTERN, {"x": "lon", "y": "lat"}),
    ),
    "two levels": (csv(LOG.assign(rss=LOG.rss_dbm - 9), {"rss_dbm": "rssi"}), csv(LOG)),
    "bars for a level": (csv(LOG.assign(level=np.arange(len(LOG)) % 4)), csv(LOG)),
}


@pytest.mark.parametrize("case", REFUSED)
def test_the_option_that_a_refusal_names_gives_the_clean_file_s_result(tmp_path, capsys, case):
    text, clean = REFUSED[case]
    message = converted(tmp_path, capsys, text)
    assert isinstance(message, str)
    result = converted(tmp_path, capsys, text, *first_option(message))
    if case.startswith("no header, far"):  # first which columns, and then that they are degrees
        result = converted(tmp_path, capsys, text, *first_option(result))
    assert isinstance(result, bytes) and result == converted(tmp_path, capsys, clean)


def test_an_option_repeats_what_was_given_and_a_second_one_adds_to_the_first(tmp_path, capsys):
    text, given = csv(TOWER, {"floor": "z", "x": "Ost"}), ["--columns", "x=Ost"]
    option, clean = first_option(converted(tmp_path, capsys, text, *given)), csv(TOWER)
    assert option[1] == "x=Ost,floor=z"
    added = converted(tmp_path, capsys, text, *given, "--columns", "floor=z")
    assert added == converted(tmp_path, capsys, clean)


@pytest.mark.parametrize("case", ["other headers", "ms since boot", "no header on a log"])
def test_a_device_sends_the_file_to_convert_and_replays_what_that_writes(tmp_path, capsys, case):
    (tmp_path / "heard.csv").write_text(REFUSED[case][0])
    message = refusal(capsys, "locate", SITE, "--replay", tmp_path / "heard.csv", "--fast")
    assert "wifiloc convert" in message
    converted(tmp_path, capsys, REFUSED[case][0], *first_option(message))
    times_s = [scan.time_s for _, scan in read_scan_log(str(tmp_path / "out.csv"))]
    assert times_s == sorted(set(LOG.time_s))


def test_train_names_the_labels_that_a_table_has_under_other_headers(tmp_path, capsys):
    (tmp_path / "in.csv").write_text(csv(FLAT, {"x": "Ost", "y": "Nord"}))
    message = refusal(capsys, "train", tmp_path / "in.csv", "-o", tmp_path / "site.wifiloc")
    assert first_option(message)[1] == "x=Ost,y=Nord"


@pytest.mark.parametrize(
    "text, clean",
    [
        (csv(FLAT, sep=" "), csv(FLAT)),
        ("# " + re.sub(" ", "   ", csv(LOG, sep=" ")), csv(LOG)),
        (in_unit(IN_METRES, "m"), in_unit(RANGED, "mm")),
        (LOG.to_json(orient="records", lines=True), csv(LOG)),
        (TOWER.to_json(orient="records", lines=True), csv(TOWER)),
        (csv(LOG.assign(time_s=LOG.time_s * 1000), {"time_s": "timeMillis"}), csv(LOG)),
        (csv(LOG, {"time_s": "timestamp"}), csv(LOG)),
        (csv(LOG.assign(time_s=LOG.time_s * 10**6), {"time_s": "Time (\u03bcs)"}), csv(LOG)),
        (csv(DATED.assign(t=DATED.t.str.replace(":", "-"))), csv(DATED)),
        (csv(TOWER.astype(float), float_format="%.18e"), csv(TOWER)),
        (csv(FLAT.assign(total_distance_m=FLAT.index, AP1_distance_m=2.5)), csv(FLAT)),
        (
            csv(
                FLAT.assign(wifiStandard=FLAT.index % 2, battery_level=FLAT.index, acc_z=FLAT.index)
            ),
            csv(FLAT),
        ),
        (
            in_unit(RANGED.assign(rss_dbm_AP1=FLAT.AP1), "mm"),
            in_unit(RANGED.assign(**{"AP1 RSS(dBm)": FLAT.AP1}), "mm"),
        ),
        # These part the scans of one place, but not as floors do.
        (csv(FLAT.assign(facing=FLAT.index % 3, height=1.2 + FLAT.index % 3 / 5)), csv(FLAT)),
        (csv(FLAT.assign(room=FLAT.x // 8)), csv(FLAT)),
    ],
    ids=lambda text: text[:30].partition("\n")[0],
)
def test_these_need_no_option(tmp_path, capsys, text, clean):
    result = converted(tmp_path, capsys, text)
    assert isinstance(result, bytes) and result == converted(tmp_path, capsys, clean)


def test_floors_and_degrees_show_across_files_that_each_look_plain(tmp_path, capsys):
    for parts, cause in (
        (TOWER.assign(z=3.5 * TOWER.floor).groupby("floor"), "'z' runs from 0 to 3.5"),
        (DEGREES.assign(floor=0).groupby(["x", "y"]), "look like degrees"),
    ):
        paths = []
        for _, part in parts:
            paths.append(tmp_path / f"{len(paths)}.csv")
            paths[-1].write_text(csv(part.drop(columns="floor")))
        assert main(["convert", *map(str, paths), "-o", str(tmp_path / "out.csv")]) == 2
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize("shift_m", [(0.0, 0.0), (0.7, 0.0), (1.0, 0.0), (0.7, 0.7)])
def test_floors_under_another_name_show_though_their_grids_are_shifted(tmp_path, capsys, shift_m):
    shifted = TOWER[["x", "y"]] + np.outer(TOWER.floor, shift_m)
    text = csv(TOWER.assign(**shifted), {"floor": "zone"})
    assert "floor=zone" in converted(tmp_path, capsys, text)


def test_measured_heights_are_not_offered_as_floors_nor_taken_for_them(tmp_path, capsys):
    text = csv(
        TOWER.assign(floor=350 * TOWER.floor + TOWER.index % 5), {"floor": "pose.position.z_cm"}
    )
    assert "add a column that names the floor" in converted(tmp_path, capsys, text)
    assert "too close" in converted(tmp_path, capsys, text, "--columns", "floor=pose.position.z_cm")


@pytest.mark.parametrize(
    "text, options, clean",
    [
        (csv(TOWER[TOWER.floor == 0], header=False), "--columns x=1,y=2", csv(FLAT)),
        (
            csv(FLAT.assign(x=100 * FLAT.x, y=100 * FLAT.y), {"x": "x_cm", "y": "y_cm"}),
            "--columns x=x_cm,y=y_cm",
            csv(FLAT),
        ),
        (
            csv(FLAT.assign(x=4 * FLAT.x, y=4 * FLAT.y), {"x": "x_cm", "y": "y_cm"}),
            "--columns x=x_cm,y=y_cm --scale 0.25",
            csv(FLAT),
        ),
        (
            csv(DATED[["t", "bssid", "rss_dbm"]], header=False),
            "--columns time=1,bssid=2,rssi=3",
            csv(DATED[["t", "bssid", "rss_dbm"]]),
        ),
        (csv(LOG, {"x": "x_m", "y": "y_m"}), "--columns x=1,y=5", csv(LOG)),
    ],
    ids=["a label that is left out", "cm", "cm and --scale", "dates", "our own header"],
)
def test_options_that_are_given_unasked(tmp_path, capsys, text, options, clean):
    result = converted(tmp_path, capsys, text, *options.split())
    assert isinstance(result, bytes) and result == converted(tmp_path, capsys, clean)


def test_a_json_record_may_leave_out_the_aps_that_it_did_not_hear(tmp_path, capsys):
    records = [{"x": 0, "y": 0, "AP1": -50}, {"AP2": -60, "y": 0, "x": 4, "AP1": None}]
    result = converted(tmp_path, capsys, "\n".join(map(json.dumps, records)))
    assert result == converted(tmp_path, capsys, "x,y,AP1,AP2\n0,0,-50,\n4,0,,-60\n")


def test_a_missing_cell_between_spaces_is_refused(tmp_path, capsys):
    assert "line 3: has 3 of 4 cells" in converted(
        tmp_path, capsys, "x y AP1 AP2\n0 0 -50 -60\n4 0 -70\n"
    )


@given(st.integers(0, 200_000), st.sampled_from([0.2, 1 / 3, 60, 250]))
def test_our_own_times_are_never_guessed_at(tmp_path, start_s, step_s):
    times_s = np.cumsum([start_s, *[step_s] * 30]).tolist()
    (tmp_path / "log.csv").write_text(
        "time_s,bssid,rss_dbm\n" + "".join(f"{t},a,-50\n" for t in times_s)
    )
    assert [scan.time_s for _, scan in read_scan_log(str(tmp_path / "log.csv"))] == times_s


@given(st.lists(st.tuples(*[st.sampled_from([2.5, 7.0, np.nan])] * 3), min_size=1, max_size=60))
def test_training_keeps_the_ranging_scans_that_a_device_keeps(tmp_path, rows):
    table = pd.DataFrame([(1.0, 2.0, 3.0), *rows, *[(4.0, 5.0, 6.0)] * 50], columns=list("abc"))
    cache, kept = CacheFilter(), 0
    for at, row in enumerate(table.to_dict("records")):
        fresh = cache.fresh("full", [(at, ap, None, m, None, None) for ap, m in row.items()], 0)
        kept += bool(fresh.ranges_m) or not fresh.known
    log = table.assign(time_s=table.index).melt("time_s", None, "bssid", "range_m")
    for text in (
        csv(table.assign(x_m=0, y_m=0), {ap: f"{ap} RTT (m)" for ap in "abc"}),
        csv(log.sort_values("time_s").assign(x_m=0, y_m=0)),
    ):
        (tmp_path / "survey.csv").write_text(text)
        assert len(read_survey([tmp_path / "survey.csv"]).scans) == kept <= len(table) - 49


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def zipped(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("survey.csv", csv(FLAT))


def database(table):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE {table}(id)")
        return connection.serialize()


@pytest.mark.parametrize(
    "content, kind, remedy",
    [
        (written(lambda s: savemat(s, {"rss": FLAT.to_numpy()})), "MATLAB", "writetable"),
        (b"#ROSBAG V2.0\n" + bytes(5 * 2**20), "ROS 1 bag", "time_s, bssid, rss_dbm"),
        (b"\x89MCAP0\r\n", "ROS 2 bag", "as CSV"),
        (database("topics"), "ROS 2 bag", "as CSV"),
        (database("scans"), "SQLite", "as CSV"),
        (SITE.read_bytes(), "wifiloc bundle", "own CSV"),
        (written(zipped), "zip archive", "unpack"),
        (written(lambda s: np.savez(s, FLAT.to_numpy())), "NumPy", "as CSV"),
        (written(FLAT.to_excel), "Office file", ".xlsx"),
        (gzip.compress(csv(FLAT).encode()), "gzipped", ".gz"),
        (FLAT.to_json(orient="records", indent=1).encode(), "JSON", "jq -c"),
        (FLAT.to_json(orient="values").encode(), "JSON", "flat record"),
        (b'{"t": 1, "scan": [{"bssid": "a"}]}\n', "'scan' nested", "flat record"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_named(tmp_path, capsys, content, kind, remedy):
    (tmp_path / "survey.dat").write_bytes(content)
    for command in ("train", "-o", tmp_path / "site"), ("locate", SITE, "--fast", "--replay"):
        message = refusal(capsys, *command, tmp_path / "survey.dat")
        assert kind in message and remedy in message and "--columns" not in message
