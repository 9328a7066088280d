"""Prints a ROS 1 robot's own poses from tf, as JSON lines for `wifiloc survey --poses`."""

from .geometry import read_planar
from .pose_lines import claim_output, pose_parser, print_poses
from .startup import MasterWatch

MYPY = False
if MYPY:
    from typing import Tuple  # noqa: F401

    from .geometry import PlanarPose  # noqa: F401


def main():
    # type: () -> None
    parser = pose_parser("jetson.ros.poses", __doc__)
    options = parser.parse_ros1_args()
    rospy, tf2 = parser.ros_module("rospy"), parser.ros_module("tf2_ros")
    output = claim_output()
    rospy.init_node("wifiloc_poses", anonymous=True)
    map_frame, base_frame = options.frame.lstrip("/"), options.base_frame.lstrip("/")
    master, transforms = MasterWatch(parser), tf2.Buffer()
    listener = tf2.TransformListener(transforms)  # noqa: F841  (it unsubscribes when dropped)

    def look_up():
        # type: () -> Tuple[float, PlanarPose]
        master.exit_if_restarted()
        try:
            link = transforms.lookup_transform(map_frame, base_frame, rospy.Time(0))
        except tf2.TransformException as error:
            raise LookupError(str(error))  # noqa: B904  (Python 2.7)
        pose = read_planar(link.transform.translation, link.transform.rotation)
        return link.header.stamp.to_sec(), pose

    print_poses(output, look_up, rospy.get_time, rospy.is_shutdown, options)


if __name__ == "__main__":
    main()
