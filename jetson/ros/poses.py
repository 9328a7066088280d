"""Prints a ROS 1 robot's own poses from tf, as JSON lines for `wifiloc survey --poses`."""

from .pose_lines import claim_output, pose_parser, print_poses, tf_source
from .startup import MasterWatch


def main():
    # type: () -> None
    parser = pose_parser("jetson.ros.poses", __doc__)
    options = parser.parse_ros1_args()
    rospy, tf2 = parser.ros_module("rospy"), parser.ros_module("tf2_ros")
    output = claim_output()
    rospy.init_node("wifiloc_poses", anonymous=True)
    master, listener = MasterWatch(parser), tf2.TransformListener(tf2.Buffer())
    look_up = tf_source(tf2, listener, rospy.Time(0), rospy.Time.to_sec, options)

    def stopped():
        # type: () -> bool
        master.exit_if_restarted()
        return rospy.is_shutdown()

    print_poses(output, look_up, rospy.get_time, stopped, options)


if __name__ == "__main__":
    main()
