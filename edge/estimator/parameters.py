"""The estimator's parameters. docs/architecture.md has the equations in which they stand.

They are the same for every site, and `python -m benchmarks.fit` fits them on held-out parts of the
surveys. What differs by site is in its bundle. A cost or a bound is a natural logarithm, and a
power is what a likelihood is raised to.
"""

from typing import NamedTuple


class Parameters(NamedTuple):
    particles: int = 448
    odometry_particles: int = 896  # in their place, if there is odometry at the start to align
    candidates: int = 128  # more particles, which stand for "the receiver has jumped"
    seed: int = 0
    jitter: float = 0.5  # after resampling, as a share of the cloud's own deviation

    # Unaided motion.
    speed_m_s: float = 1.3  # the root mean square, on each axis
    speed_memory_s: float = 6.0
    wander_m2_s: float = 0.15
    wander_s: float = 0.3  # more wander, as a multiple of the squared speed
    assumed_speed_m_s: float = 1.1  # at which it leaves a place's error behind
    stray_m_s: float = 0.7  # on each axis since the last scan, for the chance that `ok` needs

    # Motion by odometry. Variances are for each metre travelled.
    wheel_m2_m: float = 0.002
    wheel_rad2_m: float = 0.0003
    wheel_scale_deviation: float = 0.03
    step_m2_m: float = 0.08
    step_rad2_m: float = 0.003
    step_scale_deviation: float = 0.12
    compass_deviation_rad: float = 0.14
    compass_length_m: float = 25.0  # over which its error is forgotten
    any_heading_share: float = 0.2  # of phones, that do not point ahead; more than `ok` may ignore
    arm_deviation_m: float = 0.2  # of the error of ranges that turns with the device
    arm_m2_m: float = 0.0004
    wheel_changes_per_s: float = 0.002  # to another mode
    step_changes_per_s: float = 0.003
    standing_changes_per_s: float = 0.005  # to believing odometry that stands, which may be stuck
    unaided_changes_per_s: float = 0.1

    # Walkable ground.
    blocked_cost: float = 5.0  # of going deep into ground that is not walkable
    off_path_cost_m: float = 0.25  # of each metre far from the survey's paths

    # Jumps, to another place or floor.
    jumps_per_s: float = 0.003
    check_s: float = 0.55  # between two checks for a jump or a fault, at least
    calm_check_s: float = 2.1  # and while every reading fits
    range_jump_cost: float = 3.0  # by which a new place must fit better before it gains at all
    level_jump_cost: float = 0.6
    led_jump_cost: float = 1.5  # in its place while odometry leads, since a jump loses the heading

    # Ranges, and the levels that come with them.
    range_power: float = 0.96  # of an AP's first reading at a place
    range_spend: float = 0.4  # the share by which each reading lowers that
    range_length_m: float = 0.75  # over which a place's error is forgotten
    range_bound: float = 4.0  # no reading costs more than this beyond a wild one
    range_map_power: float = 1.0
    rss_power: float = 0.5  # of a level, against a range
    gtcn_power: float = 0.6
    surveyed_power: float = 1.0  # of the prior on the surveyed area
    check_power: float = 0.7  # of the recent readings together, when a jump is weighed
    check_bound: float = 1.5  # and each one's bound in that
    circle_share: float = 0.3  # of the proposals, that lie on one range's circle
    map_reach_m: float = 3.0  # beyond the survey, over which the map gives way to geometry
    range_blur_m: float = 0.2  # the error that no reading reveals
    range_misfit_blur_m: float = 1.5  # and more of it, where readings fit badly
    range_surprise_limit: float = 3.5  # in deviations; readings that fit worse are from elsewhere

    # Walls, on a site with no survey.
    wall_blur: float = 0.5  # the share of the ranges' residuals that no averaging removes
    wall_length_m: float = 10.0  # of travel by odometry, over which that share fades
    wall_gain: float = 0.1  # of each check, in the running mean of their squares
    misplaced_blur: float = 1.0  # the share of short ranges' residuals, which does not fade
    excess_cost: float = 0.5  # an AP's power is divided by 1 + this times its squared excess
    excess_gain: float = 0.2  # of each check, in the running mean of that

    # Levels.
    level_power: float = 1.1
    level_spend: float = 0.05
    level_length_m: float = 2.2
    level_bound: float = 7.0  # no scan rules out a place, or a floor, by more
    heterognn_searches: bool = True  # or else the map is asked about the tiles most like the scan
    map_share: float = 0.65  # of the likely places, that are the map's and not the network's own
    map_floor_share: float = 0.2  # of the vote on the floor; gaps in a survey mislead the map
    map_power: float = 1.3  # in the weights of the map's places
    heterognn_power: float = 0.7  # likewise
    cell_power: float = 2.0  # in the weights of the network's own
    kernel_bandwidths: float = 0.35  # a kernel's scale, from the map's smoothing
    kernel_spacings: float = 0.33  # and from the distance between its places
    kernel_errors: float = 0.9  # and, where it weighs particles, from its error on held-out scans
    on_path_m: float = 1.5  # so near the survey's paths, the map holds
    off_path_widening: float = 3.0  # of a kernel, for each metre that a walker is further off
    off_path_blur: float = 0.6  # of the fix, likewise, since no scan can vouch for it there
    widening_power: float = 0.25  # a kernel's height falls with its area, to this power
    gather_m: float = 10.0  # over which kernels move together, on a site that gains by averaging
    level_blur_m: float = 1.0  # as for ranges
    level_misfit_blur: float = 1.4  # as a multiple of the map's error on held-out scans

    # Zones.
    zone_evidence_s: float = 2.2  # log odds times seconds, that it takes to leave a zone

    # What is learned from residuals.
    residual_gain: float = 0.4  # of each check, in the running means of fit and misfit
    visit_length_m: float = 6.0  # over which those means are forgotten, and levels show a new place
    doubtful_fit: float = 2.0  # at which half of the misfit's blur applies
    fault_limit: float = 3.5  # of an AP's misfit and suspicion together
    suspicion_gain: float = 0.6  # of each place's misfit
    swap_cost: float = 0.3  # by which a swap must fit better before it gains at all
    other_device_chance: float = 0.03
    offset_bound: float = 3.0  # on what one place says of the offsets at the next


DEFAULTS = Parameters()
NETWORKS_ALONE = DEFAULTS._replace(
    map_share=0.0, map_floor_share=0.0, range_map_power=0.0, gtcn_power=1.0
)
# For the smoother, which has time for more particles, and counts scans on both sides of a place.
HINDSIGHT = DEFAULTS._replace(particles=896, odometry_particles=3584, level_power=0.7)
