"""The screen's queue and the service's survey, on a virtual clock and a line that fails."""

import json
import types

import pytest

from android_bridge.app.storage import SiteFiles
from android_bridge.app.survey_link import SurveyLink
from android_bridge.jobs import JobRunner, RunningSurvey, importable_plans
from android_bridge.state import COVERAGE, SURVEY, State, unpack_state
from edge.site import Floor, Place
from edge.survey.actions import ADD_FLOOR, EDIT_FLOOR, END, REDO, REMOVE_FLOOR, STAND, UNDO, WAY
from tests.edge.survey.site import IMAGE, Site, plan

G = Floor(None, "G")
SCALE = {"length_px": 100, "length_m": 50}


class Phone:
    """It stands in for the Remote, and is the user."""

    def __init__(self, folder):
        self.site, self.storage = Site(folder), SiteFiles(str(folder))
        self.storage.plans_file = self.site.plans_path
        self.jobs, self.starts_s = JobRunner(types.SimpleNamespace(clock=self.site.clock)), []
        self.stalled = self.loses_replies = False
        self.link = self.new_screen()
        self.link.start()
        self.wait_until(0)

    def new_screen(self):
        return SurveyLink(self, self.site.clock, self.storage)

    def send(self, job, log, plans):
        self.starts_s.append(self.site.clock.now_s())
        if not self.stalled:
            self.site.restart()
            self.jobs._running_survey = RunningSurvey(self.site.survey, log, self.site.clock)

    def ask(self, question, **arguments):
        reply = self.jobs.ask(question, json.loads(json.dumps(arguments)))
        return None if self.loses_replies else json.loads(json.dumps(reply))

    def state(self):
        if self.stalled and self.jobs._running_survey:
            return State(SURVEY, message="the service does not answer")
        return unpack_state(self.jobs.state().pack())

    def kill(self):
        self.site.close()
        self.jobs._running_survey = None

    def wait_until(self, time_s):
        self.site.clock.sleep_until(time_s)
        self.link.refresh(self.state())

    def tap(self, at_s, x_m, y_m=0, floor=0):
        self.wait_until(at_s)
        self.link.tap(self.link.plans[floor], (x_m, y_m), at_s, slop_m=1)
        self.wait_until(at_s)

    def do(self, kind, **fields):
        self.link.undo_or_redo(kind) if kind in (UNDO, REDO) else self.link.act(kind, **fields)
        self.wait_until(0)

    def taps(self):
        return [tap[:2] for tap in self.site.taps()]


@pytest.fixture
def phone(tmp_path):
    phone = Phone(tmp_path)
    yield phone
    phone.site.close()


def test_taps_in_a_stall_are_pending_and_keep_their_times_and_floors(phone):
    phone.tap(1, 0)
    phone.stalled = True
    phone.tap(3, 10)
    phone.tap(6, 20, floor=1)
    assert [step.xy_m for step in phone.link.pending_steps()] == [(10, 0), (20, 0)]
    assert phone.link.headline() == "The survey does not answer" and phone.link.alarm()
    assert phone.link.footnote().startswith("2 actions not saved yet")
    phone.stalled = False
    phone.wait_until(9)
    assert phone.site.taps() == [(1, 0, 0, "G"), (3, 10, 0, "G"), (6, 20, 0, "1")]
    assert not phone.link.pending and len(phone.starts_s) == 1


def test_undo_in_a_stall_takes_the_wrong_tap_and_no_other(phone):
    phone.tap(1, 0)
    phone.stalled = True
    phone.tap(3, 10)
    phone.do(UNDO)
    assert not phone.link.pending_steps() and not phone.link.target(UNDO)
    phone.stalled = False
    phone.site.hear(9)
    phone.wait_until(9)
    assert phone.taps() == [(1, 0)] and "Removed tap 2" in phone.link.message()
    phone.do(REDO)
    assert phone.taps() == [(1, 0), (3, 10)]
    assert phone.link.footnote().startswith("Undo takes tap 2 of the walk on floor G, at x\xa010.0")


def test_a_lost_reply_and_a_double_tap_each_make_one_tap(phone):
    phone.loses_replies = True
    phone.tap(1, 0)
    phone.tap(1.2, 0.5)
    phone.wait_until(2)
    assert len(phone.link.pending) == 1
    phone.loses_replies = False
    phone.tap(3, 0.5)
    phone.tap(3.2, 9)
    assert phone.taps() == [(1, 0), (3, 0.5), (3.2, 9)]


def test_a_killed_service_is_started_again_with_pauses_and_gets_what_was_pending(phone, tmp_path):
    phone.tap(1, 0)
    phone.kill()
    phone.stalled = True
    phone.tap(7, 10)
    phone.do(ADD_FLOOR, picture=IMAGE, floor="2", **SCALE)
    for time_s in range(8, 19):
        phone.stalled = time_s < 15
        phone.wait_until(time_s)
    assert phone.starts_s == [0, 7, 12, 17] and phone.taps() == [(1, 0), (7, 10)]
    assert [one.floor for one in phone.link.plans] == ["G", "1", "2"]
    assert not list(tmp_path.glob("*.picture"))


def test_a_survey_that_has_failed_gives_no_answer(phone):
    state = phone.state()
    phone.site.close()
    phone.link.stand(Place(1, 1, "G"), 2)
    phone.link.refresh(state)
    assert phone.link.pending and not phone.link.refusal


def test_a_refusal_outlasts_later_answers_until_the_user_acts(phone):
    phone.stalled = True
    phone.do(EDIT_FLOOR, floor="G", new_floor="G", **SCALE)
    phone.tap(1, 5)  # on the plan as it was drawn, before the new scale
    phone.tap(2, 5, floor=1)
    phone.stalled = False
    phone.site.hear(3)
    phone.wait_until(3)
    assert phone.taps() == [(2, 5)] and "has changed since that tap" in phone.link.message()
    phone.do(END)
    assert phone.link.message() == "The walk ends at your last tap."


@pytest.mark.parametrize("stalled", [False, True])
@pytest.mark.parametrize("next_s, goes_on", [(7, True), (9, False)])
def test_a_tap_off_the_plan_ends_the_walk_unless_another_follows_soon(
    phone, stalled, next_s, goes_on
):
    phone.stalled = stalled
    phone.tap(1, 0)
    phone.site.hear(2.5)
    phone.tap(3, -5)
    phone.tap(6, -5)
    assert "off the plan" in phone.link.message()
    phone.tap(next_s, 10)
    assert ("that walk ended" in phone.link.message()) != goes_on
    phone.site.hear(15)
    phone.tap(20, 20)
    phone.stalled = False
    phone.wait_until(20)
    assert phone.taps() == [(1, 0), (next_s, 10), (20, 20)]
    assert set(phone.site.placed()) == ({2.5, 15} if goes_on else {15})


@pytest.mark.parametrize("fault", ["stalled", "loses_replies"])
def test_a_turn_outlasts_a_killed_screen_and_is_saved_once(phone, fault):
    phone.tap(1, 0)
    setattr(phone, fault, True)
    phone.tap(3, 10)
    phone.link = phone.new_screen()
    assert phone.link.footnote().startswith("1 action not saved yet")
    setattr(phone, fault, False)
    phone.tap(9, 10, 10)
    assert phone.taps() == [(1, 0), (3, 10), (9, 10)] and not phone.new_screen().pending


def test_a_kept_remove_waits_for_a_start_and_spares_newer_work(phone):
    phone.stalled = True
    phone.do(REMOVE_FLOOR, floor="G")
    phone.site.tap(5, 10)
    phone.kill()
    phone.link, phone.stalled = phone.new_screen(), False
    phone.wait_until(20)
    assert phone.starts_s == [0], "only the user's own start has asked for the permission"
    phone.link.start()
    phone.wait_until(21)
    assert "No floor was removed" in phone.link.message() and phone.taps() == [(5, 10)]


def test_what_the_user_gave_up_is_not_kept(phone):
    phone.stalled = True
    phone.tap(1, 0)
    phone.link.detach()
    assert not phone.new_screen().pending


def test_a_restart_says_that_it_ended_the_walk_and_hides_no_refusal(phone):
    phone.tap(1, 0)
    phone.kill()
    phone.wait_until(6)
    phone.wait_until(7)
    assert "restarted, which ended the walk" in phone.link.message()
    phone.tap(8, 0)
    phone.kill()
    phone.link.stand(Place(1, 1, "G"), 2)
    phone.wait_until(12)
    phone.wait_until(13)
    assert "stand there again" in phone.link.message()


def test_silence_is_the_headline_and_its_stretch_is_not_covered(phone):
    phone.tap(1, 0)
    phone.site.hear(1.5, 2, 2.5, 3)
    phone.site.wait_until(20)
    phone.tap(21, 40)
    assert phone.link.headline() == "No Wi-Fi scan for 18 s" and phone.link.alarm()
    assert phone.link.coverage(G)["missed_m"] == [[[7, 0], [40, 0]]]
    phone.loses_replies = True
    assert not phone.link.coverage(Floor(None, "1")), "no floor shows another's"


def test_a_slow_coverage_is_not_taken_for_that_after_an_undo(phone, monkeypatch):
    phone.tap(1, 0)
    phone.site.hear(2)
    phone.tap(3, 2)
    slow = phone.ask(COVERAGE, **G._asdict())
    phone.do(UNDO)
    with monkeypatch.context() as patch:
        patch.setattr(phone, "ask", lambda *_, **__: slow)
        assert phone.link.coverage(G)["legs_m"]
    assert not phone.link.coverage(G)["legs_m"]
    assert phone.link.coverage(G) is phone.link.coverage(G)


def test_a_new_screen_resumes_what_the_service_is_doing(phone):
    phone.do(WAY, way=STAND)
    phone.tap(1, 5)
    phone.link = phone.new_screen()
    phone.wait_until(2)
    assert phone.link.way == STAND and phone.link.headline() == "Scan 0 of 2"
    assert not phone.link.alarm()
    assert len(phone.starts_s) == 1


def test_hints_on_tapping_can_be_left_out_but_results_stay(phone):
    assert phone.link.message() and not phone.link.message(hints=False)
    phone.link.stand(Place(1, 1, "G"), 2)
    phone.wait_until(1)
    assert phone.link.message(hints=False) == phone.link.message() != ""
    phone.do(WAY, way=STAND)
    assert phone.link.message() and not phone.link.message(hints=False)


def test_a_survey_that_was_let_go_or_is_another_sites_is_not_taken_up(phone, tmp_path):
    other = SurveyLink(phone, phone.site.clock, SiteFiles(str(tmp_path / "other")))
    other.refresh(phone.state())
    phone.link.detach()
    phone.tap(9, 5)
    assert not (other.active or phone.link.active or phone.taps())
    assert "Start the survey first" in phone.link.message()


def test_a_bundles_plan_is_offered_only_where_it_replaces_nothing_and_fits():
    bundle = types.SimpleNamespace(plans=[plan("G"), None, plan("1")])
    assert importable_plans(bundle, [plan("G")]) == [plan("1")]
    assert importable_plans(bundle, [plan("2", "Annex")]) == []
