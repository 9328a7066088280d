"""Prints a ROS 1 robot's own poses from tf, as JSON lines for `wifiloc survey --poses`."""

from .geometry import planar
from .pose_lines import claim_output, pose_parser, print_poses
from .startup import MasterWatch

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Tuple  # noqa: F401

    from .geometry import Planar  # noqa: F401


def main():
    # type: () -> None
    parser = pose_parser("jetson.ros.poses", __doc__)
    options = parser.options()
    rospy, tf2 = parser.ros_module("rospy"), parser.ros_module("tf2_ros")
    output = claim_output()
    rospy.init_node("wifiloc_poses", anonymous=True)
    frames = options.frame.lstrip("/"), options.base_frame.lstrip("/")
    master, transforms = MasterWatch(parser), tf2.Buffer()
    listener = tf2.TransformListener(transforms)  # noqa: F841  (it unsubscribes when dropped)

    def newest():
        # type: () -> Tuple[float, float, Planar]
        master.exit_if_restarted()
        try:
            link = transforms.lookup_transform(frames[0], frames[1], rospy.Time(0))
        except tf2.TransformException as error:
            raise LookupError(str(error))  # noqa: B904  (Python 2.7)
        pose = planar(link.transform.translation, link.transform.rotation)
        return link.header.stamp.to_sec(), rospy.get_time(), pose

    print_poses(output, newest, rospy.is_shutdown, options)


if __name__ == "__main__":
    main()
