"""What the marks on each map mean."""

from kivy.properties import ColorProperty, ListProperty, NumericProperty, StringProperty
from kivy.uix.boxlayout import BoxLayout

from android_bridge.app.colours import AMBER, BLOCKED, BLUE, COVERED, GREEN, GREY, RED, ZONE
from android_bridge.app.widgets import Sheet

_PATCH_DP, _LINE_DP, _POINT_DP = (26, 16), (26, 3), (10, 10)


class Symbol(BoxLayout):
    text, sign = StringProperty(), StringProperty()
    colour = ColorProperty(BLUE)
    size_dp = ListProperty((14, 14))
    hole_dp = NumericProperty(0)


def map_legend() -> None:
    Sheet(title="Legend", closing="Close").show(
        Symbol(text="You. A fan shows which way you face"),
        Symbol(text="You, when the position is not sure", colour=AMBER),
        Symbol(text="The last position, now out of date", colour=GREY),
        Symbol(text="Where you probably are", colour=(*BLUE, 0.25), size_dp=_PATCH_DP),
        Symbol(text="The zone that you are in", colour=ZONE, size_dp=_PATCH_DP),
        Symbol(text="Surveyed", colour=COVERED, size_dp=_PATCH_DP),
        Symbol(text="Not walkable", colour=BLOCKED, size_dp=_PATCH_DP),
    )


def survey_legend() -> None:
    Sheet(title="Legend", closing="Close").show(
        Symbol(text="Covered by scans", colour=COVERED, size_dp=_PATCH_DP),
        Symbol(text="Walked, with scans", colour=GREEN, size_dp=_LINE_DP),
        Symbol(text="Walked with no scans: walk it again", colour=RED, size_dp=_LINE_DP),
        Symbol(text="A point with all its scans", colour=GREEN, size_dp=_POINT_DP),
        Symbol(text="A point with fewer, and their count", colour=AMBER, size_dp=_POINT_DP),
        Symbol(text="A tap that is not saved yet", colour=AMBER, hole_dp=8),
        Symbol(text="The last tap, which Undo takes", size_dp=(20, 20), hole_dp=15),
        Symbol(text="What Redo restores", size_dp=(0, 0), sign="\N{MULTIPLICATION SIGN}"),
    )
