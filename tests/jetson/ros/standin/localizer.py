"""Stands in for a live `wifiloc locate --odometry -`, for which a test has no radio.

Each line becomes a fix, in a survey whose origin lies 10 m behind the odometry's.
"""

import json
import os
import sys

assert sys.argv[1:] == ["locate", "site", "--odometry", "-"] and "PYTHONPATH" not in os.environ
for line in sys.stdin:
    motion = json.loads(line)
    if "set_pose" in motion:
        continue
    fix = {"status": "ok", "floor": "2", "time_s": motion["time_s"], "age_s": 0, "motion": "used"}
    fix.update(x_m=motion["odom_x_m"] + 10, y_m=motion["odom_y_m"], cov_m2=[1, 0, 1])
    fix.update(heading_rad=motion["odom_yaw_rad"], heading_var_rad2=0.01, lat_deg=48, lon_deg=11)
    print(json.dumps(fix), flush=True)
