"""A CameraInfo subscription that also receives a message latched before the node started."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data

from usv_derain.messages import cdr
from usv_derain.ros.subscription import import_message_class, release_subscription


class CameraInfoSubscription:
    """Call `poll_graph` several times a second."""

    def __init__(self, node: Node, topic: str, on_message: Callable[[bytes], None]) -> None:
        self._node, self._unresolved_topic, self._on_message = node, topic, on_message
        self._qos = qos_profile_sensor_data
        self._subscription: Any = self._create_subscription()
        self.topic: str = self._subscription.topic_name

    def poll_graph(self) -> None:
        """A latched subscription is incompatible with a volatile publisher, so it is used only if there is none."""
        profiles = [info.qos_profile for info in self._node.get_publishers_info_by_topic(self.topic)]
        qos = qos_profile_sensor_data
        if profiles and all(profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in profiles):
            is_reliable = all(profile.reliability == ReliabilityPolicy.RELIABLE for profile in profiles)
            reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
            qos = QoSProfile(depth=1, reliability=reliability, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        if qos != self._qos:
            self.destroy_subscription()
            self._qos = qos
            self._subscription = self._create_subscription()

    def destroy_subscription(self) -> None:
        release_subscription(self._node, self._subscription)

    def _create_subscription(self) -> Any:
        message_class = import_message_class(cdr.CAMERA_INFO)
        return self._node.create_subscription(
            message_class, self._unresolved_topic, self._on_message, self._qos, raw=True
        )
