"""An image subscription that matches the publisher's message type and reliability."""

import logging
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from usv_derain.core.errors import ConfigurationError
from usv_derain.messages.cdr import CAMERA_MSGTYPES
from usv_derain.ros import dds

log = logging.getLogger(__name__)


def import_message_class(msgtype: str) -> Any:
    package, _, name = msgtype.split("/")
    return getattr(import_module(f"{package}.msg"), name)


@cache
def is_installed(msgtype: str) -> bool:
    """A minimal ROS installation may lack `tf2_msgs` or `visualization_msgs`, and can still publish detections."""
    package = msgtype.partition("/")[0]
    if not (is_found := bool(find_spec(package))):
        log.warning("%s is not installed, so there is no topic of type %s", package, msgtype)
    return is_found


def release_subscription(node: Node, subscription: Any) -> None:
    """The executor can hold a destroyed subscription for a long time, and its callback holds the models."""
    node.destroy_subscription(subscription)
    subscription.callback = lambda _: None


class ImageSubscription:
    """Call `poll_graph` several times a second. `on_frame` gets serialised data, so dropped frames are not decoded."""

    def __init__(self, node: Node, topic: str, on_frame: Callable[[str, bytes], None]) -> None:
        self._node, self._unresolved_topic, self._on_frame = node, topic, on_frame
        try:
            self.topic = node.resolve_topic_name(topic)
        except (RuntimeError, ValueError):
            raise ConfigurationError(f"image: {topic!r} is not a valid topic name") from None
        self._subscription: Any = None
        self._publishers: dict[bytes, Any] = {}
        self.msgtype, self.is_reliable = "", False

    def poll_graph(self) -> None:
        """Subscribe, or resubscribe if the newest publisher's type or reliability has changed."""
        current = {bytes(info.endpoint_gid): info for info in self._node.get_publishers_info_by_topic(self.topic)}
        # Kept in discovery order, because a killed publisher stays in the graph until its lease expires.
        self._publishers = {gid: current[gid] for gid in (*self._publishers, *current) if gid in current}
        cameras = [info for info in self._publishers.values() if info.topic_type in CAMERA_MSGTYPES]
        if not cameras:
            return
        msgtype = cameras[-1].topic_type
        is_reliable = all(
            info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in cameras if info.topic_type == msgtype
        )
        if (msgtype, is_reliable) != (self.msgtype, self.is_reliable):
            self._create_subscription(msgtype, is_reliable)

    def diagnose_no_frames(self) -> str:
        """Return the likely cause, and after a semicolon the fix if there is one."""
        msgtypes = {info.topic_type for info in self._publishers.values()}
        if not msgtypes:
            camera_topics = ", ".join(
                name
                for name, types in self._node.get_topic_names_and_types()
                if set(types) & set(CAMERA_MSGTYPES) and "/restored/" not in name and "/preview/" not in name
            )
            hint = (
                f"available camera topics: {camera_topics}" if camera_topics else "check the camera and ROS_DOMAIN_ID"
            )
            return f"no publisher on {self.topic}; {hint}"
        if not msgtypes & set(CAMERA_MSGTYPES):
            return f"{self.topic} has type {', '.join(sorted(msgtypes))}, not Image or CompressedImage"
        if self.is_reliable:
            return f"{self.topic} has a publisher, but it sends no frames"
        return (
            f"{self.topic} is best effort and sends no frames, or they are lost in transport; start the camera with "
            f"{dds.get_profile_variable()}={dds.PROFILE_PATH}, "
            f"or raise net.core.rmem_max to {dds.MIN_RECEIVE_BUFFER_BYTES}"
        )

    def destroy_subscription(self) -> None:
        if self._subscription is not None:
            release_subscription(self._node, self._subscription)
            self._subscription, self.msgtype = None, ""

    def _create_subscription(self, msgtype: str, is_reliable: bool) -> None:
        self.destroy_subscription()
        if not is_reliable:
            dds.add_udp_reader_profile(self.topic)
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        try:
            self._subscription = self._node.create_subscription(
                import_message_class(msgtype),
                self._unresolved_topic,
                partial(self._on_frame, msgtype),
                QoSProfile(depth=2, reliability=reliability),
                raw=True,
            )
        except RuntimeError:
            # The topic keeps its old type until the executor releases the old subscription. The next poll retries.
            return
        self.msgtype, self.is_reliable = msgtype, is_reliable
