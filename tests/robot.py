"""A simulated robot in the demo's office, whose wheels do not notice being carried."""

import cmath
import csv
import math

import numpy as np

from edge.logs.encoding import COLUMNS, ODOMETRY, log_rows, motion_row
from edge.scan import Motion, Scan

STEP_S = 0.2


class Robot:
    """`events` are its motion and scans, and `truth` holds its place, heading and floor by time."""

    def __init__(self, site, place_m, heading_rad=0.0, floor=1, time_s=100.0):
        self._site, self.time_s, self.events, self.truth = site, time_s, [], {}
        self._odometry_m, self._yaw_rad = 0j, 0.0
        self.put(place_m, heading_rad, floor)

    def put(self, place_m, heading_rad=None, floor=None):
        self.place_m = complex(place_m)
        self.heading_rad = self.heading_rad if heading_rad is None else heading_rad
        self.floor = floor or self.floor
        return self

    def _step(self, radio=True, wheels=True):
        self.time_s = time_s = round(self.time_s + STEP_S, 3)
        self.truth[time_s] = self.place_m, self.heading_rad, self.floor
        if wheels:
            pose_m = self._odometry_m
            self.events.append(Motion(time_s, pose_m.real, pose_m.imag, self._yaw_rad))
        if radio:
            xy_m = np.array([self.place_m.real, self.place_m.imag])
            self.events.append(self._site.scan(time_s, xy_m, self.floor).scan)

    def stand(self, duration_s, **what):
        for _ in range(round(duration_s / STEP_S)):
            self._step(**what)
        return self

    def turn(self, turn_rad):
        self.heading_rad, self._yaw_rad = self.heading_rad + turn_rad, self._yaw_rad + turn_rad
        return self

    def drive(self, to_m, **what):
        length_m, course_rad = cmath.polar(to_m - self.place_m)
        self.turn(course_rad - self.heading_rad)
        steps = math.ceil(length_m / STEP_S)
        for _ in range(steps):
            self.place_m += cmath.rect(length_m / steps, course_rad)
            self._odometry_m += cmath.rect(1.01 * length_m / steps, self._yaw_rad)
            self._step(**what)
        return self

    def carry(self, to_m, **what):
        for place_m in np.linspace(self.place_m, to_m, math.ceil(abs(to_m - self.place_m) / 0.3)):
            self.put(place_m)._step(**what)
        return self

    def write(self, path):
        """The events since the last call, as a log."""
        events, self.events = self.events, []
        with open(str(path), "w", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow([*COLUMNS, *ODOMETRY])
            for number, event in enumerate(events):
                if isinstance(event, Scan):
                    writer.writerows([*row, *[None] * 4] for row in log_rows(event, number, {}))
                else:
                    writer.writerow(motion_row(event, {}))
        return path

    def error_m(self, fix):
        return abs(complex(fix.x_m, fix.y_m) - self.truth[round(fix.pose_time_s, 3)][0])

    def heading_error_deg(self, fix):
        off_rad = fix.heading_rad - self.truth[round(fix.pose_time_s, 3)][1]
        return abs(math.degrees(cmath.phase(cmath.rect(1, off_rad))))
