"""One self-contained HTML page on a bundle's accuracy and its survey's weak spots."""

import datetime
import math
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from calibration.evaluation.verdict import share_text, verdict
from calibration.report.figures import error_curve, error_map
from calibration.report.floor_map import data_uri, report_style
from calibration.report.scored_scans import ScoredScans
from calibration.report.tables import floor_reports
from calibration.survey.model import Survey
from edge.bundle.archive import Bundle
from edge.files import replacing
from edge.site import Floor


def write_report(
    path: str,
    name: str,
    bundle: Bundle,
    survey: Survey,
    scored: ScoredScans,
    target_m: float | None = None,
) -> None:
    errors_m = scored.scans["error_m"]
    # Without a target, the colours tell the worst fifth or so from the rest.
    limit_m = target_m or float(f"{max(0.1, errors_m.quantile(0.8)):.1g}")
    with report_style():
        curve = data_uri(error_curve(errors_m, target_m)) if errors_m.notna().any() else None
        floors = [
            {
                "report": floor,
                "summary": _summary(floor.scans, target_m) if len(floor.scans) else None,
                "map": floor.scans["x_m"].notna().any() and data_uri(error_map(floor, limit_m)),
            }
            for floor in floor_reports(bundle, survey, scored.scans)
        ]
    write_page(
        path,
        "report.html.jinja",
        name=name,
        method=scored.method,
        provisional=scored.provisional,
        scores=scored.scores,
        site=_summary(scored.scans, target_m),
        has_positions=survey.has_positions,
        floor_names=[Floor(f["building"], f["floor"]) for f in scored.scores.get("floors", [])],
        curve=curve,
        floors=floors,
        dropped=bundle.manifest["provenance"]["dropped_aps"],
    )


def write_page(path: str, template: str, **values: Any) -> None:
    """From a template in this folder, which extends base.html.jinja and so needs a `name`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(figure=_figure, metres=_metres, share=share_text, heading=_heading)
    page = environment.get_template(template).render(date=datetime.date.today(), **values)
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))


def _summary(scans: pd.DataFrame, target_m: float | None) -> dict[str, Any]:
    return verdict(scans, target_m) | {
        "scans": len(scans),
        "ok_share": scans["ok"].mean(),
        "floor_share": scans["right_floor"].mean(),
        "median_m": scans["error_m"].dropna().median(),
    }


def _figure(value: float | None, pattern: str) -> str:
    return "-" if value is None or math.isnan(value) else format(value, pattern)


def _metres(value_m: float) -> str:
    return "-" if math.isnan(value_m) else f"{value_m:.{1 if value_m >= 10 else 2}f} m"


def _heading(floor: Floor) -> str:
    return str(floor)[:1].upper() + str(floor)[1:]
