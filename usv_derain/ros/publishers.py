"""Publishers, and the names of their topics."""

import logging
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from usv_derain.camera_processor import OUTPUT_TYPES, OutputMessage
from usv_derain.messages import cdr, topics
from usv_derain.ros import dds
from usv_derain.ros.subscription import import_message_class

log = logging.getLogger(__name__)

# Several cameras can publish these on one topic, because each message identifies its camera.
MERGEABLE_TOPICS = (topics.DETECTIONS, topics.VISIBILITY)
# A camera may publish its CameraInfo only once, so the forwarded one is latched.
LATCHED_QOS = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# As in tf2's listener.
TRANSFORM_QOS = {
    topics.TF: QoSProfile(depth=100),
    topics.TF_STATIC: QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}


def create_publisher(node: Node, msgtype: str, topic: str) -> Any:
    """Create a reliable publisher. An image publisher is asynchronous and keeps only the latest message."""
    is_image = msgtype in cdr.CAMERA_MSGTYPES
    if is_image:
        dds.add_async_writer_profile(node.resolve_topic_name(topic))
    qos = LATCHED_QOS if msgtype == cdr.CAMERA_INFO else 1 if is_image else 10
    return node.create_publisher(import_message_class(msgtype), topic, qos)


def is_remapped(node: Node, topic: str) -> bool:
    return bool(node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True))


def get_camera_topic(node: Node, topic: str, camera_name: str, is_only_camera: bool) -> str:
    """Return the name to publish `topic` under, before remapping.

    That is `<camera>/<topic>`, unless only the bare name has a remapping rule. Then the rule applies to every camera.
    """
    camera_topic = topics.join_topic(camera_name, topic)
    if is_remapped(node, camera_topic) or not is_remapped(node, topic):
        return camera_topic
    if is_only_camera or topic in MERGEABLE_TOPICS:
        return topic
    log.warning("the remapping of %s is not applied, because cameras cannot share it; remap %s", topic, camera_topic)
    return camera_topic


def get_output_topics(
    node: Node, camera_name: str, is_only_camera: bool, stages: tuple[str, ...], renamed: dict[str, str]
) -> dict[str, str]:
    """Return the topic of each output that a node with `stages` has, before remapping."""
    names = {
        output: get_camera_topic(node, renamed.get(output, output), camera_name, is_only_camera)
        for output in OUTPUT_TYPES
    }
    # Remapping a topic does not affect its children and siblings, so they are derived from the resolved name.
    restored_topic = node.resolve_topic_name(names[topics.RESTORED])
    names[topics.RESTORED_COMPRESSED] = f"{restored_topic}/compressed"
    if not is_remapped(node, names[topics.RESTORED_INFO]):
        names[topics.RESTORED_INFO] = topics.get_camera_info_topic(restored_topic)
    if "detect" not in stages:
        del names[topics.DETECTIONS]
    if stages == ("detect",):
        del names[topics.RESTORED], names[topics.RESTORED_COMPRESSED], names[topics.RESTORED_INFO]
    return names


class OutputPublishers:
    """`outputs` holds the message type and the topic of each output."""

    def __init__(self, node: Node, outputs: dict[str, tuple[str, str]]) -> None:
        self._node = node
        self._publishers = {
            output: create_publisher(node, *type_and_topic) for output, type_and_topic in outputs.items()
        }
        self.resolved_topics: list[str] = [publisher.topic_name for publisher in self._publishers.values()]
        self.unsent_count = 0

    def destroy_publishers(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def has_subscribers(self, output: str) -> bool:
        return output in self._publishers and self._publishers[output].get_subscription_count() > 0

    def publish_message(self, message: OutputMessage) -> bool:
        """Return False if the message is lost."""
        try:
            if message.topic in self._publishers:
                self._publishers[message.topic].publish(message.data)
        except RuntimeError:  # a subscriber that does not acknowledge has filled the writer's history
            self.unsent_count += 1
            return False
        return True
