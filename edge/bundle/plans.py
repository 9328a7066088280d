"""Stores floor plans in a bundle, as image files and manifest entries, and reads them back."""

from typing import Any, Dict, List, Mapping, Optional, Sequence, Tuple

from edge.plans.image import SUFFIXES, inspect_image
from edge.plans.plan import ControlPoint, Plan
from edge.site import Floor

Entries = List[Dict[str, Any]]


def pack_plans(plans: Sequence[Optional[Plan]]) -> Tuple[Entries, Dict[str, bytes]]:
    """Takes a plan or None for each floor. Returns the manifest's `plans`, and the image files."""
    entries, files = [], {}
    for floor, plan in enumerate(plans):
        if plan:
            name = f"plans/{floor}{SUFFIXES[plan.media_type]}"
            files[name] = plan.image
            entries.append(
                {
                    "floor": floor,
                    "image": name,
                    "m_per_px": plan.m_per_px,
                    "origin_m": list(plan.origin_m),
                    "yaw_rad": plan.yaw_rad,
                    "control_points": [dict(point._asdict()) for point in plan.control_points],
                }
            )
    return entries, files


def unpack_plans(
    entries: Entries, files: Mapping[str, bytes], floors: Sequence[Floor]
) -> List[Optional[Plan]]:
    plans: List[Optional[Plan]] = [None] * len(floors)
    for entry in entries:
        image, (x_m, y_m) = files[entry["image"]], entry["origin_m"]
        plans[entry["floor"]] = Plan(
            *floors[entry["floor"]],
            image,
            *inspect_image(image),
            float(entry["m_per_px"]),
            (float(x_m), float(y_m)),
            float(entry["yaw_rad"]),
            tuple(ControlPoint(**point) for point in entry["control_points"]),
        )
    return plans
