"""Subscribe to a camera topic as the nodes do, for `usv-derain doctor`."""

import time
from dataclasses import dataclass

import rclpy
from rclpy.executors import SingleThreadedExecutor

from usv_derain.ros.dds import apply_large_frame_profile
from usv_derain.ros.subscription import ImageSubscription

DISCOVERY_TIMEOUT_SEC = 3


@dataclass(frozen=True)
class TopicStats:
    msgtype: str
    is_reliable: bool
    rate_hz: float
    last_message: bytes | None
    no_frames_diagnosis: str


def probe_topic(topic: str, duration_sec: float) -> TopicStats:
    arrival_times: list[float] = []
    last_messages: dict[str, bytes] = {}

    def on_frame(msgtype: str, data: bytes) -> None:
        arrival_times.append(time.monotonic())
        last_messages[msgtype] = data

    with apply_large_frame_profile():
        rclpy.init(args=[])
        try:
            node, executor = rclpy.create_node("usv_derain_doctor"), SingleThreadedExecutor()
            subscription = ImageSubscription(node, topic, on_frame)
            executor.add_node(node)
            discovery_deadline = time.monotonic() + DISCOVERY_TIMEOUT_SEC
            while rclpy.ok() and time.monotonic() < (arrival_times or [discovery_deadline])[0] + duration_sec:
                subscription.poll_graph()
                executor.spin_once(0.05)
            interval_count = len(arrival_times) - 1
            stats = TopicStats(
                subscription.msgtype,
                subscription.is_reliable,
                interval_count / (arrival_times[-1] - arrival_times[0]) if interval_count > 0 else 0,
                last_messages.get(subscription.msgtype),
                subscription.diagnose_no_frames(),
            )
            executor.shutdown()
            node.destroy_node()
            return stats
        finally:
            rclpy.try_shutdown()
