# robot_localization's map-frame filter (ROS 1), fusing wheel odometry with Wi-Fi fixes.
# Something else must publish odom -> base_link. Never give Wi-Fi fixes to that odom filter.
frequency: 20
two_d_mode: true
map_frame: map
odom_frame: odom
base_link_frame: base_link
world_frame: map

# A fix is stamped when it was measured, up to the node's --max-age-s ago.
smooth_lagged_data: true
history_length: 6.0

# Each mask: x y z, roll pitch yaw, their velocities, then x y z accelerations.
odom0: /odom
odom0_config: [false, false, false, false, false, false,
               true, true, false, false, false, true,
               false, false, false]

# Unlike /wifiloc/pose, this topic never holds odometry, which odom0 already counts.
pose0: /wifiloc/wifi_pose
pose0_config: [true, true, false, false, false, false,
               false, false, false, false, false, false,
               false, false, false]
pose0_differential: false
pose0_relative: false
pose0_queue_size: 10
# No pose0_rejection_threshold: once the filter is wrong, a gate rejects the fixes that would correct it.

# By default the filter starts sure that it is at the origin and faces along x.
initial_estimate_covariance: [
  10000, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
  0, 10000, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
  0, 0, 0.01, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
  0, 0, 0, 0.01, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
  0, 0, 0, 0, 0.01, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
  0, 0, 0, 0, 0, 10, 0, 0, 0, 0, 0, 0, 0, 0, 0,
  0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0,
  0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0,
  0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0,
  0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0,
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0,
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0,
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0,
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0,
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]
