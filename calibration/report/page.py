"""Writes one self-contained HTML page on a bundle's accuracy and its survey's weak spots."""

import datetime
import math
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from calibration.evaluation.scored_scans import ScoredScans
from calibration.evaluation.verdict import (
    MIN_POINTS,
    MIN_TAIL_POINTS,
    count_points,
    share_text,
    verdict,
)
from calibration.report.figures import ap_letters, error_curve, error_map
from calibration.report.floor_map import data_uri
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
    errors_m, site = scored.scans["error_m"], _summary(scored.scans, target_m)
    # Without a target, the colours and rings tell the worst fifth or so from the rest.
    limit_m = target_m or float(f"{max(0.1, errors_m.quantile(0.8), 2 * errors_m.median()):.1g}")
    has_curve = site["points"] >= MIN_TAIL_POINTS and errors_m.notna().any()
    floors = [
        {
            "report": floor,
            "summary": _summary(floor.scans, target_m) if len(floor.scans) else None,
            "map": (floor.rings or floor.scans["x_m"].notna().any()) and error_map(floor, limit_m),
            "letters": ap_letters(floor),
        }
        for floor in floor_reports(bundle, survey, scored.scans, limit_m)
    ]
    write_page(
        path,
        "report.html.jinja",
        name=name,
        basis=bundle.basis,
        method=scored.method,
        provisional=scored.provisional,
        scores=scored.scores,
        site=site,
        limit_m=limit_m,
        min_points=MIN_POINTS,
        min_tail_points=MIN_TAIL_POINTS,
        has_positions=survey.has_positions,
        floor_names=[Floor(f["building"], f["floor"]) for f in scored.scores.get("floors", [])],
        curve=has_curve and data_uri(error_curve(errors_m, target_m)),
        floors=floors,
        dropped=bundle.manifest["provenance"]["dropped_aps"],
    )


def write_page(path: str, template: str, **values: Any) -> None:
    """Renders a template from this folder. `values` must include the site's `name`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=_figure, metres=_metres, share=_share, heading=_heading)
    page = environment.get_template(template).render(date=datetime.date.today(), **values)
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))


def _summary(scans: pd.DataFrame, target_m: float | None) -> dict[str, Any]:
    found, placed = verdict(scans, target_m), scans.dropna(subset="error_m")
    has_shares = found["points"] >= MIN_POINTS
    return found | {
        "scans": len(scans),
        "ok_share": scans["ok"].mean() if has_shares else None,
        "floor_share": scans["right_floor"].mean() if has_shares else None,
        "median_m": placed["error_m"].median() if count_points(placed) >= MIN_POINTS else None,
    }


def _figure(value: float | None, pattern: str) -> str:
    return "-" if value is None or math.isnan(value) else format(value, pattern)


def _metres(value_m: float | None) -> str:
    return "-" if value_m is None else f"{value_m:.{1 if value_m >= 10 else 2}f} m"


def _share(share: float | None) -> str:
    return "-" if share is None else share_text(share)


def _heading(floor: Floor) -> str:
    return str(floor)[:1].upper() + str(floor)[1:]
