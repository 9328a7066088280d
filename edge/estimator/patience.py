"""How long the costly tests of a ranging fix may wait. Each that finds nothing doubles the wait."""

from edge.constants import PATIENCE_S


class Patience:
    def __init__(self) -> None:
        self.wait_s = 0.0

    def note(self, all_well: bool) -> None:
        first_s, longest_s = PATIENCE_S
        self.wait_s = min(max(2 * self.wait_s, first_s), longest_s) if all_well else 0.0
