"""The default and its parts on each public set, scored at the same truths."""

from collections.abc import Callable

from benchmarks.accuracy import Figures, figures, with_integrity
from benchmarks.scenarios import new_localizer
from benchmarks.sites import DATA, MALL, PLAZA, SITES, WALKS, DataSet, truths_of
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import fixes_and_truths
from calibration.survey.model import Survey
from calibration.survey.read import read_survey
from edge.estimator.parameters import DEFAULTS, NETWORKS_ALONE, Parameters
from edge.estimator.scan_pool import POOL_S
from edge.scan import FULL, Scan

DEFAULT, MOTION = "Both, filtered: the default", "With motion"


def measured(
    site: DataSet, test: Survey, parameters: Parameters = DEFAULTS, seed: int = 0
) -> Figures:
    """`seed` is the training's."""
    fixes, truths = fixes_and_truths(new_localizer(site.bundle(seed), None, parameters), test)
    return figures(fixes, truths, test.floors, site.wrong_m, site.scored(truths))


def with_odometry(site: DataSet) -> Survey:
    return read_survey([DATA / "office-walks/test_odometry.csv"]) if site is WALKS else site.test


def _scan_by_scan(site: DataSet) -> Figures:
    """As `site.locate` does it: nothing is remembered from one scan to the next."""
    localizer, test = new_localizer(site.bundle()), site.test
    scans, truths, fixes = list(test.radio_scans()), truths_of(test), []
    for at in truths["scan"]:
        localizer.start_over()
        fixes.append(localizer.update([_whole(scans, at)], scans[at].time_s))
    return figures(fixes, truths, test.floors, site.wrong_m, site.scored(truths))


def _whole(scans: list[Scan], at: int) -> Scan:
    """One range cannot give a position, so each other AP's latest reading is added."""
    scan = scans[at]
    if scan.kind == FULL:
        return scan
    recent = (one for one in scans[: at + 1] if 0 <= scan.time_s - one.time_s < POOL_S)
    latest = {r.bssid: r._replace(time_s=scan.time_s) for one in recent for r in one.readings}
    return scan._replace(readings=list(latest.values()))


_PARTS: dict[str, tuple[str, Callable[[DataSet], Figures]]] = {
    "Networks alone": (
        "networks",
        lambda site: measured(site, site.test.without_motion(), NETWORKS_ALONE),
    ),
    "Both, scan by scan": ("single", _scan_by_scan),
    DEFAULT: ("default", lambda site: measured(site, site.test.without_motion())),
    MOTION: ("motion", lambda site: measured(site, with_odometry(site))),
}


def scores(site: DataSet, part: str = DEFAULT) -> Figures:
    key, measure = _PARTS[part]
    return kept(f"score-{site.name}-{key}", measure, site)


def scores_by_part(site: DataSet) -> dict[str, Figures]:
    return {
        part: scores(site, part)
        for part in _PARTS
        if part != MOTION or site in (MALL, WALKS, PLAZA)
    }


def parts() -> str:
    rows = []
    for site in SITES:
        found = scores_by_part(site).values()
        blank = [""] * (len(_PARTS) - len(found))
        errors = [with_integrity(f"{one['mean_m']:.2f}", one) for one in found]
        rows.append([site.name, *errors, *blank])
        if "floor_accuracy" in scores(site):
            rows.append(["floor right", *(f"{one['floor_accuracy']:.1%}" for one in found), *blank])
    return markdown(["Mean error (`ok` and wrong, false alarms)", *_PARTS], rows)
