import csv
import json

from calibration.survey.read import read_survey
from edge.logs.writer import LogWriter
from edge.scan import Motion
from tests.test_released import SITE
from tests.wifiloc.commands.test_motion import PLACES, POSES, SCANS, events, write_log
from wifiloc.cli import main


def test_the_workstation_keeps_motion_and_scores_with_or_without_it(tmp_path, capsys):
    plain, moving = write_log(tmp_path / "plain.csv", False), write_log(tmp_path / "m.csv", True)

    def scores(*arguments):
        assert main(["evaluate", str(SITE), "--json", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out)

    assert scores(moving, "--no-motion") == scores(plain) != scores(moving)
    with LogWriter(str(plain)) as log:
        log.write(SCANS[0], PLACES[SCANS[0].time_s]._asdict())
        log.write_motion(Motion(99.0, 1.0, 2.0, 3.0, "enu"))
    out = tmp_path / "out.csv"
    assert main(["convert", str(plain), str(moving), "--scale", "2", "-o", str(out)]) == 0
    assert events(out) == events(plain) + events(moving)
    assert {len(row) for row in csv.reader(out.read_text().splitlines())} == {18}
    survey = read_survey([out])
    last = survey.select((survey.scans["sequence"] == 2).to_numpy())
    assert (last.motion_of(1), last.motion_of(2)) == ([], POSES)
