"""Field logs of the simulated office."""

import csv

from benchmarks.office import simulated_survey
from calibration.evaluation.scores import localize, score
from edge.bundle.archive import Bundle
from edge.logs.encoding import COLUMNS, log_rows
from edge.scan import RANGE, Reading
from tests.support import new_localizer


def without_exports(bundle, dropped=("fp16", "int8")):
    files = {n: d for n, d in bundle.files.items() if not any(word in n for word in dropped)}
    return Bundle(bundle.manifest, files)


def write_field_log(path, *runs, device=None):
    with open(path, "w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(COLUMNS)
        numbered = enumerate((run, item) for run, items in enumerate(runs) for item in items)
        for number, (run, item) in numbered:
            writer.writerows(log_rows(item.scan, number, {"run": run, "device": device}))
    return str(path)


def edited(items, change):
    """`change` takes an item, and gives its new readings."""
    return [type(i)(i.scan._replace(readings=change(i)), i.xy_m, i.floor) for i in items]


def renamed(items, names):
    """An AP whose new name is None has gone."""

    def change(item):
        readings = [r._replace(bssid=names.get(r.bssid, r.bssid)) for r in item.scan.readings]
        return [reading for reading in readings if reading.bssid]

    return edited(items, change)


def with_extra(items, name, level_dbm):
    """`level_dbm` takes an item, and gives None where the AP is not heard."""

    def change(item):
        rss_dbm = level_dbm(item)
        return [*item.scan.readings, *([Reading(item.scan.time_s, name, rss_dbm)] * bool(rss_dbm))]

    return edited(items, change)


def scores(bundle, items, ranges=True):
    survey = simulated_survey(items) if ranges else simulated_survey(items).without(RANGE)
    return score(localize(new_localizer(bundle), survey), survey)
