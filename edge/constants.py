"""Limits that the documents state, and the shape of the RSSI radio map's likelihood.

They are the same for every site. The filter's own parameters are in `edge/estimator/parameters.py`.
A cost or a bound with no unit is a natural logarithm of a ratio of chances.
"""

# What `ok` promises: this much of the belief is on the named floor, and within the distance.
OK_PROBABILITY = 0.9
OK_WITHIN_RANGING_M, OK_WITHIN_M = 3.0, 10.0  # unless the bundle has a distance of its own

# A fix is also `degraded` beyond these.
MIN_APS = 3
FAINT_DBM = -88.0
AMPLE_APS = 12  # with so many left, a faulty one is left out without a word
REPLACED_SHARE = 0.5  # of the APs around, however well the rest fit
REPLACED_CAUSE_SHARE = 0.15  # so many are named as the cause of a fix that is `degraded` anyway

LEARNED_M = 3.0  # on a site with no survey, the maps hold so far from where its logs went

DRIFT_M_S = 1.0  # since the newest reading, for the ellipse of an ageing fix
FORGET_S = 180.0
CARRY_S = 40.0  # motion keeps a `stale` fix's position for at least so long
MAX_SPEED_M_S = 5.0  # anything faster is a jump or a reset of the odometry
MOTION_SILENCE_S = 2.0
HEADING_DEVIATION_RAD = 0.35  # the most that is worth reporting

# The likelihood of a level.
LEVEL_DEVIATION_DB = 4.7
SURVEY_VARIANCE_SHARE = 0.3  # of the scatter of the survey's own levels nearby
THIN_SURVEY_DB2 = 14.0  # where the survey hardly heard the BSSID
FADE_SKEW = 2.1  # a body or a door weakens a signal, and little strengthens one
HEARD_POWER = 0.7
SCAN_OFFSET_DB = 4.6  # common to all levels of one scan
SHARED_RADIO_POWER = 0.85  # n BSSIDs of one AP each count as n to the minus this
LOUDNESS_WEIGHT = 0.47  # more for a level of -55 dBm, and less for one of -95, than at -75
# The log density of any AP's level anywhere, and its log ratio for a stray AP: at -75 dBm, per dB.
ANY_LEVEL = (-3.8, -1 / 24)
STRAY_LEVEL = (-4.9, -0.068)
# The cost of not hearing an AP that the survey always heard, by its level.
ABSENCE_LEVELS_DBM = (-100.0, -90.0, -80.0, -70.0, -50.0, -40.0)
ABSENCE_COST = (0.08, 0.4, 0.5, 1.0, 1.1, 4.0)
# The errors of n APs are alike, so a log likelihood is scaled by a gain times n to a power.
PLACE_TEMPERING = (1.6, -0.38)
FIT_TEMPERING = (0.87, -0.6)
TILES_COMPARED, READINGS_COMPARED = 10, 64  # these bound a scan's cost; fainter readings add noise
PLACE_OFFSET_DB = 1.5  # the deviation of an error that all APs share around one place
MAP_FLOOR_BOUND = 5.0  # a gap in one floor's survey makes the map prefer the floor above
