"""The estimator's parameters. docs/architecture.md has the equations that use them.

They are the same for every site, and `python -m benchmarks.fit` fits them on held-out parts of the
surveys. What differs by site is in its bundle. Four words recur:

- A *power* is the exponent of a likelihood. Below 1, it allows for correlated errors.
- A *cost* is a negative log likelihood, and a *bound* is the largest cost that is allowed.
- A *gain* is the weight of the newest value in a running mean.
- A *blur* is a deviation that is added to the fix, for an error that the particles do not show.
"""

from typing import NamedTuple


class Parameters(NamedTuple):
    """Every tuned number of the filter, its motion model and its sensor models."""

    particles: int = 448
    odometry_particles: int = 896  # replaces `particles` if odometry comes before the first scan
    candidates: int = 128  # extra particles, for the hypothesis that the receiver has jumped
    seed: int = 0
    jitter: float = 0.5  # noise after resampling, as a share of the particles' deviation

    # Motion without odometry.
    speed_m_s: float = 1.3  # the root mean square on each axis
    speed_memory_s: float = 6.0  # the mean time until a velocity is drawn anew
    wander_m2_s: float = 0.15  # a random walk on top of the velocity
    wander_by_speed_s: float = 0.3  # the random walk grows by this times the squared speed
    assumed_speed_m_s: float = 1.1  # turns time into travel, which decorrelates the readings
    unmeasured_m_s: float = 0.7  # `ok` allows for this speed on each axis since the last scan

    # Motion with odometry. Variances are per metre travelled.
    wheel_m2_m: float = 0.002
    wheel_rad2_m: float = 0.0003
    wheel_scale_deviation: float = 0.03
    step_m2_m: float = 0.08
    step_rad2_m: float = 0.003
    step_scale_deviation: float = 0.12
    compass_deviation_rad: float = 0.14
    compass_correlation_m: float = 25.0  # the correlation length of a compass's error
    # The prior share of phones that do not point ahead. It must exceed 1 - OK_PROBABILITY.
    any_heading_share: float = 0.2
    arm_deviation_m: float = 0.2  # the prior on the lever arm from the odometry to the antenna
    arm_m2_m: float = 0.0004
    # The rates at which a particle leaves each mode of motion.
    wheel_changes_per_s: float = 0.002
    step_changes_per_s: float = 0.003
    unaided_changes_per_s: float = 0.1
    standing_changes_per_s: float = 0.005  # the unaided rate while odometry stands; it may be stuck

    # Walkable ground.
    blocked_cost: float = 5.0  # for going deep into ground that is not walkable
    off_path_cost_m: float = 0.25  # per metre travelled far from the survey's paths

    # Jumps to another place or floor. A *check* tests for a jump and for faults.
    jumps_per_s: float = 0.003
    check_s: float = 0.55  # the least time between two checks
    rare_check_s: float = 2.1  # replaces `check_s` while every reading fits
    range_jump_cost: float = 3.0  # a new place must fit better by this before a jump gains odds
    level_jump_cost: float = 0.6
    aided_jump_cost: float = 1.5  # for levels while odometry is trusted: a jump loses the heading

    # Ranges, and the levels that come with them.
    range_power: float = 0.96  # for an AP's first reading at a place
    range_discount: float = 0.4  # each further reading there has this share less power
    range_correlation_m: float = 0.75  # the correlation length of a range's error
    range_bound: float = 4.0  # on one reading's cost, beyond an outlier's
    range_map_power: float = 1.0
    rss_power: float = 0.5  # for a level, where a range has 1
    gtcn_power: float = 0.6
    surveyed_power: float = 1.0  # for the prior that the receiver is in the surveyed area
    check_power: float = 0.7  # for each recent reading, when a jump is weighed
    check_bound: float = 1.5  # on each reading's cost, when a jump is weighed
    circle_share: float = 0.3  # this share of the proposals lies on one range's circle
    map_reach_m: float = 3.0  # the map fades into plain geometry over this much beyond the survey
    range_blur_m: float = 0.2
    range_misfit_blur_m: float = 1.5  # is added where the readings fit badly
    range_surprise_limit: float = 3.5  # in deviations; readings that fit worse are from elsewhere

    # Walls, on a site with no survey.
    wall_blur: float = 0.5  # the share of the ranges' residuals that averaging cannot remove
    wall_length_m: float = 10.0  # that share fades over this much travel by odometry
    wall_gain: float = 0.1  # for the mean squared residual
    short_range_blur: float = 1.0  # the share for ranges that read short, which does not fade
    long_range_discount: float = (
        0.5  # an AP's power is divided by 1 + this x its squared long residual
    )
    long_range_gain: float = 0.2  # for the mean of that square

    # Levels. Their likelihood is a sum of kernels, one at each likely place.
    level_power: float = 1.1  # these three mean the same as for ranges
    level_discount: float = 0.05
    level_correlation_m: float = 2.2
    level_bound: float = 7.0  # on one scan's cost at any place or floor
    heterognn_searches: bool = True  # if not, the map scores the tiles most like the scan
    map_share: float = 0.65  # the map's share of the kernels' weight; the network has the rest
    map_floor_share: float = 0.2  # its share in choosing the floor; gaps in a survey mislead it
    map_power: float = 1.3  # the map's and the network's powers, in weighing the map's places
    heterognn_power: float = 0.7
    cell_power: float = 2.0  # the network's power, in weighing its own cells
    kernel_by_bandwidth: float = 0.35  # a kernel's scale has this share of the map's bandwidth,
    kernel_by_spacing: float = 0.33  # this share of the distance between the map's places,
    kernel_by_error: float = 0.9  # and, for weighing, this share of the map's held-out error
    on_path_m: float = 1.5  # the map is valid within this distance of the survey's paths
    off_path_widening: float = 3.0  # a kernel widens by this for each metre further off
    off_path_blur: float = 0.6  # and the fix blurs by this
    widening_power: float = 0.25  # a kernel's height is divided by its area to this power
    averaging_m: float = (
        10.0  # the radius over which kernels are averaged, on sites that gain by it
    )
    level_blur_m: float = 1.0
    # Where levels fit badly, the blur grows by this multiple of the map's held-out error.
    level_misfit_blur: float = 1.4

    # Zones.
    zone_evidence_s: float = 2.2  # the threshold for leaving a zone, in log odds times seconds

    # What is learned from residuals.
    residual_gain: float = 0.4  # the least gain of the running means of fit and misfit
    visit_length_m: float = 6.0  # travel over which those means fade, and levels show a new place
    half_blur_fit: float = 2.0  # at this fit, half of the blur for misfit applies
    fault_limit: float = 3.5  # an AP is left out if its misfit and suspicion sum to more
    suspicion_gain: float = 0.6  # the share of each place's misfit that is kept as suspicion
    swap_cost: float = 0.3  # two APs must fit better by this when swapped before they are suspected
    other_device_chance: float = 0.03  # the prior that the offsets are not the profile's
    # The most that one place may lower an offset's log likelihood at later places.
    offset_bound: float = 3.0


DEFAULTS = Parameters()
NETWORKS_ALONE = DEFAULTS._replace(
    map_share=0.0, map_floor_share=0.0, range_map_power=0.0, gtcn_power=1.0
)
# The smoother has time for more particles. It counts the scans on both sides of a place, so each
# gets less power.
HINDSIGHT = DEFAULTS._replace(particles=896, odometry_particles=3584, level_power=0.7)
