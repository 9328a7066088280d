"""Limits that the manual states, and the constants that several packages share.

They are the same for every site. The filter's own parameters are in `edge/estimator/parameters.py`.
"""

# `ok` promises that this much of the belief is on the named floor and within a distance.
OK_PROBABILITY = 0.9
OK_WITHIN_RANGING_M, OK_WITHIN_M = 3.0, 10.0  # unless the bundle has a distance of its own

# Other limits of an `ok` fix.
MIN_APS = 3
FAINT_DBM = -88.0  # at least one AP must be this loud
AMPLE_APS = 12  # with this many sound APs, a faulty one does not degrade the fix
REPLACED_SHARE = 0.5  # a larger share of replaced APs nearby degrades the fix
REPLACED_CAUSE_SHARE = 0.15  # a larger share is named as the cause if it is degraded anyway

LEARNED_REACH_M = (
    3.0  # on a site with no survey, learned maps are valid this far from the logs' tracks
)

DRIFT_M_S = 1.0  # an ageing fix's deviation grows at this speed
FORGET_S = 180.0  # the position is forgotten after this long without readings
CARRY_S = 40.0  # with motion, a `stale` fix keeps its position for at least this long
MAX_SPEED_M_S = 5.0  # anything faster is a jump or a reset of the odometry
MOTION_SILENCE_S = 2.0  # motion has stopped after this long without a pose
HEADING_DEVIATION_RAD = 0.35  # a heading that is less certain is not reported

# The RSSI radio map. edge/estimator/level_likelihood.py has the rest of its likelihood.
LEVEL_DEVIATION_DB = 4.7
SURVEY_VARIANCE_SHARE = 0.3  # this share of the survey's own variance nearby is added
THIN_SURVEY_DB2 = 14.0  # this variance is added where the survey hardly heard the BSSID
HEARD_POWER = 0.7  # tempers the chance of hearing a BSSID
SHARED_RADIO_POWER = 0.85  # each of an AP's n BSSIDs has the weight n ** -SHARED_RADIO_POWER
# The negative log likelihood of not hearing an AP that the survey always heard, by its level.
ABSENCE_LEVELS_DBM = (-100.0, -90.0, -80.0, -70.0, -50.0, -40.0)
ABSENCE_COST = (0.08, 0.4, 0.5, 1.0, 1.1, 4.0)
TILES_COMPARED, READINGS_COMPARED = 10, 64  # these bound a scan's cost; fainter readings add noise
