"""The constants of the estimator's model, which docs/architecture.md states.

They are the same for every site. What differs by site is fitted to its survey and kept in its
bundle. A cost, a charge or a bound with no unit is a natural logarithm of a ratio of chances.
"""

from typing import NamedTuple


class MotionNoise(NamedTuple):
    """Variances for each metre travelled, on each axis."""

    position_m2_m: float
    rotation_per_m: float  # in square radians
    scale_per_m: float
    first_deviation: float = 0.0  # of those two, where a compass gives the rotation


# How a receiver moves when nothing measures its motion. Each is for one axis.
SPEED_M_S = 0.9
SPEED_MEMORY_S = 6.0
WANDER_M2_S = 0.3
# Errors have heavy tails, so a variance that holds 95% of them is this much above a typical one.
# The motion's variances are raised to match, or else fixes would trail the receiver.
TAIL_GAIN = 3.0
TAIL_DEGREES = 8.0  # of freedom
DRIFT_M_S = 1.0  # since the newest reading, for the ellipse of an ageing fix
FORGET_S = 180.0

# How far its own motion can be believed.
WHEEL_NOISE = MotionNoise(0.005, 0.0006, 0.00002)
COMPASS_NOISE = MotionNoise(0.15, 0.001, 0.001, 0.18)  # steps, with a compass's heading
LOOSE_NOISE = MotionNoise(0.3, 0.01, 0.01)
ARM_DEVIATION_M, ARM_M2_M = 0.5, 0.001  # of the error that turns with the device, and its drift
MOTION_LOG_ODDS = 3.0  # for its being right, at first
MOTION_FAULTS_PER_S = 0.003
# By how much a measurement's variance overstates its typical error, for (ranges, levels).
MOTION_SCRUTINY = (1.0, 2.0)
MAX_SPEED_M_S = 5.0  # anything faster is a jump or a reset of the odometry
MOTION_SILENCE_S = 2.0
HEADING_DEVIATION_RAD = 0.35  # the most that is worth reporting
# Motion keeps a fix fresh for so long without readings, while its variance grows by no more.
CARRY_S, CARRY_GROWTH, CARRY_M2 = 40.0, 4.0, 2.0

# Sudden changes, each as a chance for one update and a chance for each second.
JUMP_CHANCE = (0.003, 0.004)  # to another place on the floor
LEAVE_CHANCE = (0.02, 0.004)  # out of the surveyed area, or back into it
FLOOR_CHANGE_CHANCE = 0.003  # for one scan, however late, so that it takes two to change floor

# Scans at one place share most of their error. Each is for (ranges, levels).
ERROR_LENGTH_M = (0.75, 6.0)  # over which that error is forgotten
NEW_ERROR_SHARE = (0.3, 0.5)  # of a measurement's variance, which is new in every scan
ASSUMED_SPEED_M_S = (0.5, 1.0)  # where no motion is measured
# What held-out runs show of a GTCN's variance beyond this gain lasts for a whole run. It widens the
# ellipse, but must not slow the filter.
USUAL_GAIN = 1.2

# No scan is believed beyond these bounds, since any one of them may be wild.
FLOOR_BOUND = 5.5
SHARED_FLOOR_BOUND = 3.0  # a place is seldom more misleading, so the rest is new in each scan
OUTLIER_BOUND = 4.6
FIT_BOUNDS = (-8.0, 3.0)
ELSEWHERE_VARIANCE = 4.0  # that is added outside the survey, as a multiple of the track's
USUAL_INNOVATION = 3.0  # half the squared Mahalanobis distance up to which a track pays nothing
MAX_TRACKS = 4
NEGLIGIBLE = 9.0

# A network and its radio map have seen the same readings, so they are averaged, not multiplied.
MAP_SHARE = 0.6
MAP_FLOOR_BOUND = 5.0  # a gap in one floor's survey makes the map prefer the floor above
# Readings that come faster than this add little to a radio map, and cost much.
RANGE_MAP_PERIODS_S = (1.3, 5.0)  # while the readings change, and while they do not
LEVEL_MAP_PERIOD_S = 8.0  # while ranges hold the fix
# While readings are usual for the place of the fix, tests over the whole floor wait this long:
# after one that found nothing, and at most. Levels then wait the longest.
PATIENCE_S = (2.0, 30.0)
USUAL_SURPRISE = 2.0  # in deviations, of all the readings together
CLEAR_LOG_RATIO = 2.0  # evidence this strong is clear: for all being well, or against one reading
NOTICEABLE_CHANGE = (0.6, 4.0)  # of a range in m, and of a level in dB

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
TILES_COMPARED = 20

# Each is (range in m, RSS in dB).
ANY_SPAN = (40.0, 50.0)  # a faulty AP may read anything within this
DEVICE_DEVIATION = (2.5, 6.0)  # between one device and another
SAME_DEVIATION = (0.15, 1.0)  # of one device, between one day and another
HARMLESS_OFFSET = (0.5, 2.5)  # a deviation that says little of being elsewhere
PLACE_OFFSET = (0.5, 1.5)  # the deviation of an error that all APs share around one place
MAX_OFFSET = (6.5, 12.0)  # more is another floor's doing, or the outdoors'
VISITS_TO_TRUST = (3, 5)
NEW_OFFSET_CHANCE = 0.015  # at each visit
VISIT_M = 1.5
TRUSTED_SPAN = (0.35, 15.0)  # the share of the site, or at most the metres, that visits must span

# The most of the survey's own held-out scans that a limit on fit may call elsewhere.
MAX_FALSE_ALARM_RATE = 0.06
RANGE_FALSE_ALARM_RATE = FAULT_FALSE_ALARM_RATE = 0.01
SURPRISE_LIMITS = (3.5, 6.0)  # in deviations; a few held-out places cannot set it outside these

FAULT_LOG_ODDS = -4.0  # of one AP among a handful
SWAP_LOG_ODDS = -7.0  # of one pair
MAX_SUSPICION = 6.0  # a moved AP stays moved, so this much is carried from place to place
MIN_APS = 3

# A fix is `degraded` beyond these.
SURE_PROBABILITY = 0.85
VAGUE_M = 30.0
FAINT_DBM = -88.0
AMPLE_APS = 12  # with so many left, a faulty one is left out without a word
REPLACED_SHARE = 0.5  # of the APs around, however well the rest fit
REPLACED_CAUSE_SHARE = 0.15  # so many are named as the cause of a fix that is `degraded` anyway
REPLACED_GAIN = 0.3  # of each scan, in the running mean of that share
