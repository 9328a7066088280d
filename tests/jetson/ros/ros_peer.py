"""The rest of the robot, run by ROS's Python: prints what it hears, drives, and calls the node."""

import json
import math
import sys
import time

import rospy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import NavSatFix
from std_msgs.msg import String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from tf2_ros import TransformBroadcaster


def boot_time_s(stamp):
    return stamp.to_sec() - time.time() + time.clock_gettime(time.CLOCK_BOOTTIME)


def tell(**fields):
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


def on_pose(message, topic):
    pose = message.pose.pose
    tell(
        topic=topic,
        heard_s=boot_time_s(rospy.Time.now()),
        frame=message.header.frame_id,
        time_s=boot_time_s(message.header.stamp),
        position_m=[pose.position.x, pose.position.y, pose.position.z],
        w=pose.orientation.w,
        place=[
            pose.position.x,
            pose.position.y,
            2 * math.atan2(pose.orientation.z, pose.orientation.w),
        ],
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


def on_links(message):
    (link,) = message.transforms
    place = [link.transform.translation.x, link.transform.translation.y, link.transform.rotation.z]
    tell(topic="tf", frames=[link.header.frame_id, link.child_frame_id], place=place)


def send_odometry(event):
    """Of a robot that stands at (3, 4). It too comes half a second late."""
    message = Odometry()
    message.header.stamp, message.header.frame_id = rospy.Time.now() - rospy.Duration(0.5), "odom"
    pose = message.pose.pose
    pose.position.x, pose.position.y, pose.orientation.z, pose.orientation.w = 3, 4, 0.6, 0.8
    wheels.publish(message)


def point(x_m, y_m, yaw_rad):
    """As RViz's pose tool does."""
    message = PoseWithCovarianceStamped()
    message.header.frame_id, pose = "map", message.pose.pose
    pose.position.x, pose.position.y = x_m, y_m
    pose.orientation.z, pose.orientation.w = math.sin(yaw_rad / 2), math.cos(yaw_rad / 2)
    message.pose.covariance[0] = message.pose.covariance[7] = 0.25
    message.pose.covariance[35] = 0.0685
    pointer.publish(message)


def relocalize(floor=None):
    if floor:
        rospy.set_param("/wifiloc/map_floor", floor)
    rospy.wait_for_service("/wifiloc/relocalize")
    response = rospy.ServiceProxy("/wifiloc/relocalize", Trigger)()
    tell(topic="answer", success=response.success, text=response.message)


rospy.init_node("peer", anonymous=True)
if sys.argv[1] == "drive":
    drive()
else:
    for name in "/wifiloc/pose", "/wifiloc/wifi_pose", "/initialpose":
        rospy.Subscriber(name, PoseWithCovarianceStamped, on_pose, name.split("/")[-1])
    rospy.Subscriber("/tf", TFMessage, on_links)
    rospy.Subscriber(
        "/wifiloc/fix", NavSatFix, lambda m: tell(topic="fix", place=[m.latitude, m.longitude])
    )
    rospy.Subscriber("/wifiloc/floor", String, lambda m: tell(topic="floor", **json.loads(m.data)))
    rospy.Subscriber("/wifiloc/zone", String, lambda m: tell(topic="zone", **json.loads(m.data)))
    rospy.Subscriber("/diagnostics", DiagnosticArray, on_report)
    if sys.argv[2:]:
        wheels = rospy.Publisher("/odom", Odometry, queue_size=10)
        rospy.Timer(rospy.Duration(0.3), send_odometry)
    pointer = rospy.Publisher("/initialpose", PoseWithCovarianceStamped, queue_size=1)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        globals()[name](*arguments)
