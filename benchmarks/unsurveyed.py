"""Bundles from the APs' positions alone, before and after `update` has learned from logs."""

from pathlib import Path

from benchmarks.accuracy import Figures, figures
from benchmarks.damage import unlabelled, with_wheels
from benchmarks.office import simulated_survey, write_ap_file
from benchmarks.parts import with_odometry
from benchmarks.scenarios import new_localizer
from benchmarks.sites import PLAZA, RANGING_WRONG_M, RTT_SITES, WALKS, DataSet, simulated_office
from benchmarks.store import FOLDER, kept
from benchmarks.tables import markdown
from benchmarks.training_cost import command_cost
from calibration.evaluation.scores import fixes_and_truths
from calibration.simulated_office import DemoSite
from calibration.survey.model import Survey
from calibration.survey.write import write_scan_log
from edge.bundle.archive import load_bundle
from edge.scan import RANGE

_ROUND_LEGS, _TEST_LEGS = 60, 40  # of the simulated robot, and of the test after it


def unsurveyed() -> str:
    rows = []
    for site, wheels in (PLAZA, "its wheels"), (WALKS, "simulated odometry"):
        alone = _from_aps(site.name, site.aps_file, site.scale_m)
        learned = _learned(alone, with_wheels(site.survey) if site is WALKS else site.survey)
        for case, test in (f", {wheels}", with_odometry(site)), ("", site.test.without_motion()):
            rows += [_row(site.name + case, "APs alone", alone, test)]
            rows += [_row(site.name + case, "Updated", learned, test)]
    rows += [_room(site) for site in RTT_SITES if site.name != "corridor"]  # its APs are in line

    office, surveyed = DemoSite(), simulated_office()
    write_ap_file(FOLDER / "simulated-aps.csv", office)
    rounds = with_wheels(simulated_survey(office.roam(_ROUND_LEGS)))
    test, alone = (
        simulated_survey(office.roam(_TEST_LEGS)),
        _from_aps("simulated", FOLDER / "simulated-aps.csv"),
    )
    bundles = {
        "APs alone": alone,
        "Updated": _learned(alone, rounds),
        "Surveyed": surveyed.bundle_path(),
    }
    rows += [_row("Simulated office", name, path, test) for name, path in bundles.items()]
    del bundles["APs alone"]
    levels = test.without(RANGE)
    rows += [_row("The same, levels alone", name, path, levels) for name, path in bundles.items()]
    header = ["Test", "Bundle", "Mean error, m", "RMSE, m", "In the ellipse", "`ok`"]
    return markdown([*header, "`ok` and over 3 m off"], rows)


def _room(site: DataSet) -> list[str]:
    return _row(
        site.name, "APs alone", _from_aps(site.name, site.aps_file, site.scale_m), site.test
    )


def _from_aps(name: str, aps: Path | None, scale_m: float = 1.0) -> Path:
    path = FOLDER / f"aps-alone-{name}.wifiloc"
    kept(path.stem, command_cost, "train", "--aps", aps, "--scale", scale_m, "-o", path)
    return path


def _learned(alone: Path, rounds: Survey) -> Path:
    path, log = alone.with_stem(f"{alone.stem}-updated"), alone.with_suffix(".csv")
    write_scan_log(unlabelled(rounds), str(log))
    kept(path.stem, command_cost, "update", alone, log, "-o", path)
    return path


def _row(case: str, name: str, path: Path, test: Survey) -> list[str]:
    def score() -> Figures:
        localizer = new_localizer(load_bundle(str(path)))
        return figures(*fixes_and_truths(localizer, test), test.floors, RANGING_WRONG_M)

    found = kept(f"unsurveyed-{case}-{name}", score)
    errors = [f"{found[key]:.2f}" for key in ("mean_m", "rmse_m")]
    shares = [f"{found[key]:.1%}" for key in ("ellipse_share", "ok_share", "bad_share")]
    return [case, name, *errors, *shares]
