"""Publish a recording as a camera."""

import itertools
import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from rclpy.node import Node

from usv_derain.core.errors import InputError, RecordingError
from usv_derain.core.node_configuration import NodeConfiguration
from usv_derain.core.paths import expand_path
from usv_derain.messages import cdr, topics
from usv_derain.recordings.bag_camera import BagCamera
from usv_derain.recordings.camera_context import CAMERA_INFO, read_frames_with_context
from usv_derain.recordings.reader import open_recording
from usv_derain.recordings.recording import Frame, Recording
from usv_derain.ros.arguments import parse_launch_arguments
from usv_derain.ros.publishers import LATCHED_QOS, TRANSFORM_QOS, create_publisher
from usv_derain.ros.runner import EXIT_CONFIGURATION_ERROR, StopEvent
from usv_derain.ros.subscription import import_message_class, is_installed
from usv_derain.synthetic.seascape import SyntheticRecording

log = logging.getLogger(__name__)

DEMO_FRAME_COUNT = 600
DEMO_FRAME_ID = "demo_camera_optical_frame"
MAX_FRAME_GAP_SEC = 2
DEFAULT_PARAMETERS = {"play": "demo", "topic": "", "fps": 10.0, "loop": True}


class Player:
    def __init__(self, node: Node, stop_event: StopEvent, output_topic: str) -> None:
        source, bag_topic, self._fps, self._loop = (node.get_parameter(name).value for name in DEFAULT_PARAMETERS)
        self._node, self._stop_event = node, stop_event
        self._publisher = create_publisher(node, cdr.IMAGE, output_topic)
        self._recording = self._open_source(source, bag_topic)
        self._context_publishers: dict[str, Any] = {}

    def play_recording(self) -> None:
        while not self._publisher.get_subscription_count():
            if self._stop_event.wait(0.1):
                return
        try:
            while self._publish_frames() and self._loop:
                pass
        except InputError as error:
            log.error("%s", error)
            self._stop_event.set_failed(EXIT_CONFIGURATION_ERROR)

    def _open_source(self, source: str, bag_topic: str) -> Recording:
        """Without `bag_topic`, play the bag's topic with the output's name, or else its only camera."""
        if source == "demo":
            return SyntheticRecording(DEMO_FRAME_COUNT, fps=self._fps)
        path = expand_path(source)
        try:
            return open_recording(path, bag_topic or self._publisher.topic_name, self._fps)
        except InputError:
            if bag_topic:
                raise
            return open_recording(path, None, self._fps)

    def _read_items(self) -> Iterable[Frame | tuple[str, bytes]]:
        recording = self._recording
        if isinstance(recording, BagCamera):
            return read_frames_with_context(recording)
        if isinstance(recording, SyntheticRecording):
            # No odometry, which could disturb a real vessel's. The horizon gives the attitude.
            rig = replace(recording.scene.rig, frame_id=DEMO_FRAME_ID)
            context = (CAMERA_INFO, rig.serialize_info(0)), (topics.TF_STATIC, rig.serialize_mounting())
            return itertools.chain(context, recording.read_frames())
        return recording.read_frames()

    def _publish_context(self, role: str, data: bytes) -> None:
        msgtype = cdr.CAMERA_INFO if role == CAMERA_INFO else cdr.TRANSFORMS
        if role not in self._context_publishers and is_installed(msgtype):
            topic = topics.get_camera_info_topic(self._publisher.topic_name) if role == CAMERA_INFO else role
            qos = TRANSFORM_QOS.get(role, LATCHED_QOS)
            self._context_publishers[role] = self._node.create_publisher(import_message_class(msgtype), topic, qos)
        with suppress(RuntimeError, KeyError):
            self._context_publishers[role].publish(data)

    def _publish_frames(self) -> bool:
        """Publish the recording once at its own rate. Return False if the node is stopping."""
        publish_time, previous_stamp_sec = time.monotonic(), None
        frame_id = DEMO_FRAME_ID if isinstance(self._recording, SyntheticRecording) else "camera"
        for frame in self._read_items():
            if not isinstance(frame, Frame):
                self._publish_context(*frame)
                continue
            if frame.bgr is None or frame.stamp_sec is None:
                log.warning("skipped %s", frame.error)
                continue
            gap_sec = 0 if previous_stamp_sec is None else frame.stamp_sec - previous_stamp_sec
            interval_sec = gap_sec if 0 < gap_sec < MAX_FRAME_GAP_SEC else 1 / self._fps
            publish_time = max(publish_time + interval_sec, time.monotonic())
            if self._stop_event.wait(publish_time - time.monotonic()):
                return False
            header = frame.header or cdr.make_header(self._node.get_clock().now().nanoseconds, frame_id)
            with suppress(RuntimeError):  # like a camera driver, drop a frame that the writer cannot accept
                self._publisher.publish(cdr.serialize_image(header, frame.bgr))
            previous_stamp_sec = frame.stamp_sec
        if previous_stamp_sec is None:
            raise RecordingError(f"{self._recording.path}: no frame could be read")
        return True


@contextmanager
def run_players(node: Node, stop_event: StopEvent, configuration: NodeConfiguration) -> Iterator[None]:
    """Publish on each of the pipeline's `image` topics. Without the launch file that is `image_raw`."""
    launch = parse_launch_arguments(sys.argv)
    launch_values = {"play": launch.play} if launch and launch.play else {}
    for name, value in (DEFAULT_PARAMETERS | launch_values).items():
        node.declare_parameter(name, value, ignore_override=name in launch_values)
    players = [Player(node, stop_event, topic) for topic in configuration.node_settings.image]
    threads = [threading.Thread(target=player.play_recording, name="player") for player in players]
    for thread in threads:
        thread.start()
    yield
    for thread in threads:
        thread.join()
