"""A node's contacts: the TF subscriptions, the `ContactProcessor` that its cameras share, and the publishers."""

import math
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rclpy.node import Node

from usv_derain.camera_processor import CameraProcessor, ProcessedFrame
from usv_derain.contact_processor import CONTACT_OUTPUTS, ContactProcessor
from usv_derain.messages import cdr, topics
from usv_derain.ros.publishers import TRANSFORM_QOS, OutputPublishers, is_remapped
from usv_derain.ros.subscription import import_message_class, is_installed, release_subscription


class ContactPublisher:
    """Frames arrive on the worker thread and transforms on the executor's. Whichever is later publishes."""

    def __init__(self, node: Node) -> None:
        self._node, self._lock, self._failure = node, threading.Lock(), ""
        # A random prefix keeps the ids of two runs apart, with no clock or file that could be reset.
        self._processor = ContactProcessor(f"{secrets.token_hex(4)}-")
        # The other topics follow a remapping of `contacts`.
        base_topic = node.resolve_topic_name(topics.CONTACTS)
        outputs = {
            output: (
                msgtype,
                output if is_remapped(node, output) else base_topic + output.removeprefix(topics.CONTACTS),
            )
            for output, (msgtype, _) in CONTACT_OUTPUTS.items()
            if is_installed(msgtype)
        }
        self.publishers = OutputPublishers(node, outputs)
        self._subscriptions = [
            node.create_subscription(
                import_message_class(cdr.TRANSFORMS), topic, partial(self._on_transforms, topic), qos, raw=True
            )
            for topic, qos in (TRANSFORM_QOS.items() if is_installed(cdr.TRANSFORMS) else ())
        ]

    def add_frame(self, camera: CameraProcessor, frame: ProcessedFrame) -> None:
        with self._publish_afterwards():
            self._processor.add_frame(camera, frame, time.monotonic())

    def expire_frames(self) -> None:
        """Call several times a second."""
        with self._publish_afterwards():
            pass

    def describe_camera(self, camera: CameraProcessor) -> tuple[list[str], dict[str, str]]:
        """Return the warnings and the values for a camera's status."""
        with self._lock:
            queue, failure, self._failure = self._processor.queues[camera], self._failure, ""
            error, pose, has_failed = queue.last_error, queue.pose, queue.failure_count > 0
            queue.failure_count = int(pose is None and has_failed)
            # A stack that has no TF and reads no contacts lacks nothing.
            is_expected = bool(self._processor.transforms and camera.camera_info)
        is_expected |= any(map(self.publishers.has_subscribers, CONTACT_OUTPUTS))
        if not camera.pipeline.settings.target_frame:
            return [], {"contacts": "off"}
        warnings = [failure] * bool(failure) + [f"no contacts: {error}"] * (has_failed and is_expected)
        if pose is None:
            return warnings, {"contacts": error or "waiting for a frame"}
        return warnings, {
            "contacts": f"tracked in {pose.fixed_frame}"
            + ("" if pose.has_odometry else ", which moves with the vessel"),
            "camera_height_m": f"{pose.height_m:.2f}",
            "attitude_sigma_deg": f"{math.degrees(pose.attitude_sigma):.2f}",
        }

    def destroy_entities(self) -> None:
        for subscription in self._subscriptions:
            release_subscription(self._node, subscription)
        self.publishers.destroy_publishers()

    def _on_transforms(self, topic: str, data: bytes) -> None:
        with self._publish_afterwards():
            self._processor.add_transforms(data, topic == topics.TF_STATIC)

    @contextmanager
    def _publish_afterwards(self) -> Iterator[None]:
        """Run the block under the lock, then publish every frame that is ready. No error may stop the detections."""
        with self._lock:
            try:
                yield
                for stamped in self._processor.resolve_frames(time.monotonic()):
                    for message in stamped.create_messages(self.publishers.has_subscribers):
                        self.publishers.publish_message(message)
            except Exception as error:
                self._failure = f"contacts failed: {type(error).__name__}: {error}"
