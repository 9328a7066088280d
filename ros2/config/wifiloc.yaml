# The defaults; docs/ros.md describes them. The launch file gives `site` and `command`.
/**:
  ros__parameters:
    locate_args: ""  # such as --resume /var/cache/wifiloc/resume.json
    odometry: ""  # such as /odom
    publish_tf: false  # only if nothing else publishes map to odom
    antenna_x_m: 0.0
    antenna_y_m: 0.0
    map_floor: ""  # the survey's label for the map that is loaded
    map_building: ""
    floors: ""
    frame: map
    base_frame: base_link
    max_age_s: 5.0
    relocalize_s: 20.0
    extra_std_m: 0.0
