"""Stands in for ROS 2's tf2_ros, of which there is no build to test with.

Links travel one to a message, as real TransformStamped, and are never chained.
"""

from geometry_msgs.msg import TransformStamped

TOPIC = "/tf_links"


class TransformException(Exception):
    pass


class TransformBroadcaster:
    def __init__(self, node):
        self.sendTransform = node.create_publisher(TransformStamped, TOPIC, 100).publish


class Buffer:
    def __init__(self):
        self.links = {}

    def lookup_transform(self, target_frame, source_frame, time):
        assert time.nanoseconds == 0
        if (target_frame, source_frame) not in self.links:
            raise TransformException(f"{source_frame} is not connected to {target_frame}")
        return self.links[target_frame, source_frame]


class TransformListener:
    def __init__(self, buffer, node):
        self.buffer = buffer
        node.create_subscription(TransformStamped, TOPIC, self._hear, 100)

    def _hear(self, link):
        self.buffer.links[link.header.frame_id, link.child_frame_id] = link
