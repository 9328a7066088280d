"""Trains the bundles that tests/trained.py keeps, in two halves of about equal cost."""

from concurrent.futures import ProcessPoolExecutor

from benchmarks.office import write_ap_file
from calibration.simulated_office import DemoSite, write_labelled_log
from calibration.survey.ap_file import ApFile, read_ap_file, read_aps_alone
from calibration.survey.read import read_survey
from calibration.train import Recipe
from calibration.unsurveyed import Unsurveyed
from edge.bundle.archive import save_bundle
from export.gate import add_variant
from export.pipeline import train_from_aps, train_site
from export.targets import TARGETS
from tests import yard
from tests.trained import SEED


def train_all(folder):
    with ProcessPoolExecutor(2) as pool:
        for job in [pool.submit(train, folder) for train in (_offices, _rooms_and_yard)]:
            job.result()


def _offices(folder):
    _simulated_site(folder, "office", floors=2)
    _unsurveyed_room(folder)


def _rooms_and_yard(folder):
    _simulated_site(folder, "room", floors=1)
    bundle = _bundle(read_survey([folder / "room_survey.csv"]), ApFile(), updates=5)
    save_bundle(bundle, str(folder / "untrained.wifiloc"))

    yard.write_survey(folder / "yard_survey.csv", folder / "yard_aps.csv")
    survey = read_survey([folder / "yard_survey.csv"])
    ap_file = read_ap_file(folder / "yard_aps.csv", survey, 1.0)
    save_bundle(_bundle(survey, ap_file), str(folder / "yard.wifiloc"))


def _bundle(survey, ap_file, updates=300):
    return train_site(survey, ap_file, Recipe(SEED, updates), print).bundle


def _simulated_site(folder, name, floors):
    site = DemoSite(floors)
    write_labelled_log(folder / f"{name}_survey.csv", site.survey(2.0, 12))
    write_labelled_log(folder / f"{name}_walk.csv", site.walk())
    bundle = _bundle(read_survey([folder / f"{name}_survey.csv"]), ApFile())
    for target in TARGETS.values():
        bundle = add_variant(bundle, target)
    save_bundle(bundle, str(folder / f"{name}.wifiloc"))


def _unsurveyed_room(folder):
    write_ap_file(folder / "room_aps.csv", DemoSite())
    aps, ap_file = read_aps_alone(folder / "room_aps.csv", 1.0, print)
    site = Unsurveyed(aps, ap_file, "room_aps.csv", SEED, print)
    bundle = train_from_aps(site, Recipe(SEED, 200), print, None)
    save_bundle(bundle, str(folder / "unsurveyed.wifiloc"))
