"""The rest of the robot, run by ROS's Python: prints what it hears, and publishes tf."""

import json
import sys
import time

import rospy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from std_msgs.msg import String
from tf2_ros import TransformBroadcaster


def boot_time_s(stamp):
    return stamp.to_sec() - time.time() + time.clock_gettime(time.CLOCK_BOOTTIME)


def tell(**fields):
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


def on_pose(message):
    pose = message.pose.pose
    tell(
        topic="pose",
        frame=message.header.frame_id,
        time_s=boot_time_s(message.header.stamp),
        position_m=[pose.position.x, pose.position.y, pose.position.z],
        w=pose.orientation.w,
        covariance=message.pose.covariance,
    )


def on_report(message):
    (status,) = message.status
    values = {pair.key: pair.value for pair in status.values}
    tell(topic="diagnostics", level=status.level, text=status.message, values=values)


def drive():
    """At 1 m/s along x, so that x tells the time. Each transform comes half a second late."""
    broadcaster = TransformBroadcaster()
    while not rospy.is_shutdown():
        stamp = rospy.Time.now() - rospy.Duration(0.5)
        links = ("map", "odom", 0, 7), ("odom", "base_link", boot_time_s(stamp), 0)
        for parent, child, x_m, y_m in links:
            link = TransformStamped(child_frame_id=child)
            link.header.stamp, link.header.frame_id = stamp, parent
            link.transform.translation.x, link.transform.translation.y = x_m, y_m
            link.transform.rotation.w = 1
            broadcaster.sendTransform(link)
        time.sleep(0.05)


rospy.init_node("peer", anonymous=True)
if sys.argv[1] == "drive":
    drive()
else:
    rospy.Subscriber("/wifiloc/pose", PoseWithCovarianceStamped, on_pose)
    rospy.Subscriber("/wifiloc/floor", String, lambda m: tell(topic="floor", **json.loads(m.data)))
    rospy.Subscriber("/diagnostics", DiagnosticArray, on_report)
    rospy.spin()
