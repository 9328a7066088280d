"""What a site is to be after an update: its floors, and what the user gave for them."""

from dataclasses import dataclass, field

from calibration.plans import SitePlans
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey, combine
from edge.bundle.archive import Bundle
from edge.site import Floor
from maintenance.sample import on_floors


@dataclass(frozen=True)
class Extent:
    floors: list[Floor]
    kept: list[Floor]  # those that carry over; another of the same name is surveyed anew
    survey: Survey | None = None  # the labelled logs, on `floors`
    ap_file: ApFile = field(default_factory=ApFile)
    plans: SitePlans = field(default_factory=SitePlans)

    def old_numbers(self, old: Bundle) -> list[int]:
        """For each floor, the number that it had, or -1."""
        return [old.floors.index(one) if one in self.kept else -1 for one in self.floors]

    def with_sample(self, sample: Survey, survey: Survey | None) -> Survey:
        """What is kept of a bundle's sample, and then the survey, on `floors`."""
        sample = on_floors(on_floors(sample, self.kept), self.floors)
        return combine([part for part in (sample, survey) if part and len(part.scans)])
