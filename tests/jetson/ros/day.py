"""A simulated robot's day, replayed in real time through the real localizer and either ROS."""

import os
import shlex
import signal
from pathlib import Path

import pytest

from calibration.simulated_office import DemoSite
from tests.robot import Robot
from tests.support import WIFILOC

WEST_M, EAST_M = 2 + 6j, 22 + 6j
LONG_S = 90  # a test ends long before its log does


class Day:
    """A subclass gives `robot`, which starts the node and a peer, and names the peer's topics."""

    @pytest.fixture
    def replay(self, robot, trained, tmp_path):
        def replay(day, more="", command=WIFILOC, **settings):
            arguments = f"--replay {day.write(tmp_path / 'day.csv')} {more}"
            site, command = str(trained / "office.wifiloc"), shlex.join(command)
            return robot(site=site, command=command, locate_args=arguments, **settings)

        return replay

    @pytest.mark.parametrize("silent_s", [0, 6])
    def test_a_robot_that_is_carried_is_seeded_at_its_new_place(self, replay, silent_s):
        day = Robot(DemoSite(2), WEST_M).stand(2.4).put(EAST_M).stand(silent_s, radio=False)
        _, peer = replay(day.stand(LONG_S), map_floor=1)
        peer.hear(topic=self.pose)
        peer.tell("relocalize")
        seed = peer.hear(topic=self.seed)
        assert abs(complex(*seed["place"][:2]) - EAST_M) < 3

    def test_a_seed_does_not_come_back_as_a_known_pose(self, replay, tmp_path):
        told = tmp_path / "told"
        command = ["bash", "-c", f'exec "$@" < <(tee {told})', "bash", *WIFILOC]
        _, peer = replay(Robot(DemoSite(2), WEST_M).stand(LONG_S), command=command, map_floor=1)
        peer.hear(topic=self.pose)
        peer.tell("relocalize")
        peer.hear(topic=self.seed)
        for _ in range(10):
            peer.hear(topic=self.pose)
        assert told.read_text() == '{"set_pose": null}\n'

    def test_a_lift_ride_with_default_settings_puts_no_pose_in_a_map(self, replay):
        day = Robot(DemoSite(2), WEST_M).stand(3).put(WEST_M, floor=2).stand(LONG_S)
        _, peer = replay(day)
        peer.hear(text='the fix\'s floor is "2"; set map_floor to say which map is loaded')
        assert not [one for one in peer.heard if one["topic"] == self.pose]

    def test_a_known_pose_gives_a_heading_that_outlives_the_localizer(self, replay, tmp_path):
        day, resume = Robot(DemoSite(2), WEST_M, 2.0).stand(LONG_S), tmp_path / "resume.json"
        node, peer = replay(day, f"--resume {resume}", map_floor=1)
        assert peer.hear(topic=self.pose)["covariance"][35] == 1e6
        peer.hear(topic="diagnostics")
        peer.tell("point", WEST_M.real, WEST_M.imag, 2.0)
        heading = [pytest.approx(WEST_M.real, abs=3), pytest.approx(WEST_M.imag, abs=3)]
        heading.append(pytest.approx(2.0, abs=0.17))
        for _ in range(15):  # by when the file holds it
            peer.hear(topic=self.pose, place=heading)

        (child,) = Path(f"/proc/{node.pid}/task/{node.pid}/children").read_text().split()
        os.kill(int(child), signal.SIGKILL)
        peer.hear(level=2, text="the localizer has ended with status -9")
        peer.hear(topic="floor", status="ok")
        assert peer.hear(topic=self.pose)["place"] == heading and node.poll() is None
