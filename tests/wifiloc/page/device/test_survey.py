import numpy as np
import pytest

from edge.logs.reader import read_labelled
from edge.plans.file import read_plans
from edge.plans.image import grey_png
from tests.support import refusal
from tests.test_released import WALK

IMAGE = grey_png(np.full((100, 200), 255, np.uint8))


@pytest.fixture
def survey(tmp_path):
    return ["survey", "-o", tmp_path / "s.csv", "--plans", tmp_path / "p.json", "--replay", WALK]


def add_plan(served, **changes):
    draft = served.post("upload", IMAGE)["name"]
    arguments = {"draft": draft, "length_px": 100, "length_m": 12, "floor": "G"}
    return served.act("add_floor", **{**arguments, **changes})


def tap(served, time_s, x_m, action="tap", **more):
    served.set_clock(time_s)
    return served.act(action, floor="G", x_m=x_m, y_m=1, **more)


def test_a_turned_ros_map_is_told_once(serve, survey, tmp_path):
    (tmp_path / "map.pgm").write_bytes(b"P5 1 1 255 x")
    (tmp_path / "map.yaml").write_text("image: map.pgm\nresolution: 1\norigin: [0, 0, 0.3]")
    (tmp_path / "p.json").write_text('[{"floor": "1", "map": "map.yaml"}]')
    served = serve(*survey)
    assert not add_plan(served)["refused"]
    served.process.kill()
    assert (served.said + served.process.stderr.read()).count("AMCL and") == 1
    served.kill()


def test_a_kill_loses_no_tap_and_the_survey_resumes(serve, survey, tmp_path):
    served = serve(*survey)
    assert read_plans(str(tmp_path / "p.json")) == []
    assert add_plan(served)["message"] == "The plan of floor G is 24.0 by 12.0 m."
    for time_s in 0, 2, 4:
        assert not tap(served, time_s, time_s)["refused"]
    served.kill()

    served = serve(*survey, "--scans", 3)
    assert served.get("area/0")["legs_m"] == [[[0, 1], [2, 1]], [[2, 1], [4, 1]]]
    tap(served, 5, 20)
    served.act("undo", target=tap(served, 6, 99)["step"])
    tap(served, 7, 22)
    tap(served, 8, 50, "stand")
    served.set_clock(9)
    served.state_when(lambda state: not state["doing"])
    served.kill()
    x_m = {round(r.time_s, 1): place.x_m for place, r in read_labelled(str(tmp_path / "s.csv"))}
    assert [x_m[1], x_m[3], x_m[6], x_m[8.6]] == pytest.approx([1, 3, 21, 50])
    assert 4.6 not in x_m and 8.8 not in x_m


def test_a_damaged_plans_file_is_refused_and_kept(capsys, survey, tmp_path):
    (tmp_path / "p.json").write_text("[{")
    assert "p.json: is not valid JSON" in refusal(capsys, *survey)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["[{"]
