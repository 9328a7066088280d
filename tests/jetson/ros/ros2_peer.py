"""The rest of a ROS 2 robot. It prints what it hears, and obeys JSON lines on standard input."""

import json
import math
import sys
import threading

import rclpy
import tf2_ros
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import NavSatFix
from std_msgs.msg import String
from std_srvs.srv import Trigger


def tell(**fields):
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


def tell_place(topic, header, position, rotation, **more):
    stamp_s = round(header.stamp.sec + 1e-9 * header.stamp.nanosec, 4)
    place = [position.x, position.y, 2 * math.atan2(rotation.z, rotation.w)]
    tell(topic=topic, frame=header.frame_id, stamp_s=stamp_s, place=place, **more)


def listen_to_poses(topic):
    def hear(message):
        pose, covariance = message.pose.pose, list(message.pose.covariance)
        tell_place(topic, message.header, pose.position, pose.orientation, covariance=covariance)

    # The queue holds a whole walk, so that no pose is dropped while this process is starved.
    node.create_subscription(PoseWithCovarianceStamped, topic, hear, 10000)


def on_link(link):
    place = link.transform.translation, link.transform.rotation
    tell_place("tf", link.header, *place, child=link.child_frame_id)


def on_report(message):
    (status,) = message.status
    values = {pair.key: pair.value for pair in status.values}
    tell(topic="diagnostics", level=ord(status.level), text=status.message, values=values)


def on_fix(fix):
    place = [fix.latitude, fix.longitude, fix.altitude]
    tell(topic="fix", place=place, status=fix.status.status, var_m2=fix.position_covariance[0])


def stamp(time_s):
    return Time(nanoseconds=round(time_s * 1e9)).to_msg()


def drive(time_s, x_m, y_m, yaw_rad, frame="odom"):
    message = Odometry()
    message.header.stamp, message.header.frame_id = stamp(time_s), frame
    pose = message.pose.pose
    pose.position.x, pose.position.y = float(x_m), float(y_m)
    pose.orientation.z, pose.orientation.w = math.sin(yaw_rad / 2), math.cos(yaw_rad / 2)
    wheels.publish(message)
    return message


def localize(time_s, x_m, y_m, yaw_rad):
    """As the robot's own localizer would."""
    message = drive(time_s, x_m, y_m, yaw_rad, "map")
    link = TransformStamped(header=message.header, child_frame_id="base_link")
    link.transform.translation.x, link.transform.translation.y = float(x_m), float(y_m)
    link.transform.rotation = message.pose.pose.orientation
    broadcaster.sendTransform(link)


def clock(time_s):
    clocks.publish(Clock(clock=stamp(time_s)))


def relocalize():
    def on_answer(call):
        tell(topic="answer", success=call.result().success, text=call.result().message)

    trigger.wait_for_service()
    trigger.call_async(Trigger.Request()).add_done_callback(on_answer)


def point(x_m, y_m, yaw_rad):
    """As RViz's pose tool does."""
    message = PoseWithCovarianceStamped()
    message.header.frame_id, pose = "map", message.pose.pose
    pose.position.x, pose.position.y = float(x_m), float(y_m)
    pose.orientation.z, pose.orientation.w = math.sin(yaw_rad / 2), math.cos(yaw_rad / 2)
    message.pose.covariance[[0, 7, 35]] = 0.25, 0.25, 0.0685
    pointer.publish(message)


def set_parameter(name, value):
    setter.wait_for_service()
    request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
    tell(topic="set", success=setter.call(request).results[0].successful)


def obey():
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        globals()[name](*arguments)


rclpy.init()
node = rclpy.create_node("peer")
wheels, clocks = (
    node.create_publisher(Odometry, "/odom", 100),
    node.create_publisher(Clock, "/clock", 1),
)
pointer = node.create_publisher(PoseWithCovarianceStamped, "/initialpose", 1)
broadcaster = tf2_ros.TransformBroadcaster(node)
trigger = node.create_client(Trigger, "/wifiloc/relocalize")
setter = node.create_client(SetParameters, "/wifiloc/set_parameters")
for topic in "/wifiloc/pose", "/wifiloc/wifi_pose", "/initialpose":
    listen_to_poses(topic)
node.create_subscription(TransformStamped, tf2_ros.TOPIC, on_link, 100)
node.create_subscription(NavSatFix, "/wifiloc/fix", on_fix, 10)
node.create_subscription(DiagnosticArray, "/diagnostics", on_report, 10)
latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_subscription(
    String, "/wifiloc/floor", lambda m: tell(topic="floor", **json.loads(m.data)), latched
)
node.create_subscription(
    String, "/wifiloc/zone", lambda m: tell(topic="zone", **json.loads(m.data)), latched
)
threading.Thread(target=obey, daemon=True).start()
rclpy.spin(node)
