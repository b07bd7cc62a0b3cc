"""One camera in a node: connects its subscriptions, `CameraProcessor`, publishers and diagnostics."""

import logging
import time
from collections.abc import Callable
from functools import partial

from rclpy.node import Node

from usv_derain.camera_processor import OUTPUT_TYPES, CameraProcessor
from usv_derain.core.errors import ConfigurationError
from usv_derain.messages import cdr, topics
from usv_derain.messages.encodings import decode_message
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.ros.camera_info_subscription import CameraInfoSubscription
from usv_derain.ros.contact_publisher import ContactPublisher
from usv_derain.ros.diagnostics import CameraDiagnostics
from usv_derain.ros.publishers import OutputPublishers
from usv_derain.ros.subscription import ImageSubscription
from usv_derain.ros.worker import FrameWorker

log = logging.getLogger(__name__)

LOG_PERIOD_SEC = 5


class Camera:
    """`on_frame_done` is called after each decoded frame, with False if inference failed."""

    def __init__(
        self,
        node: Node,
        name: str,
        image_topic: str,
        output_topics: dict[str, str],
        pipeline: Pipeline,
        worker: FrameWorker,
        contacts: ContactPublisher | None,
        on_frame_done: Callable[[bool], None],
    ) -> None:
        self.name, self._worker, self._contacts, self._on_frame_done = name, worker, contacts, on_frame_done
        self.diagnostics, self.subscription = CameraDiagnostics(), ImageSubscription(node, image_topic, self._on_frame)
        if self.subscription.topic in map(node.resolve_topic_name, output_topics.values()):
            raise ConfigurationError(f"image: {self.subscription.topic} is this node's own output")
        self.publishers = OutputPublishers(
            node, {output: (OUTPUT_TYPES[output], topic) for output, topic in output_topics.items()}
        )
        self.processor = CameraProcessor(pipeline, self.subscription.topic, name)
        self._log_times: dict[str, float] = {}
        info_topic = topics.get_camera_info_topic(self.subscription.topic)
        self._info_subscription = CameraInfoSubscription(node, info_topic, self._on_camera_info)
        self._clock = node.get_clock()

    def poll_graph(self) -> None:
        self.subscription.poll_graph()
        self._info_subscription.poll_graph()

    def destroy_entities(self) -> None:
        self.subscription.destroy_subscription()
        self._info_subscription.destroy_subscription()
        self.publishers.destroy_publishers()

    def describe_configuration(self) -> dict[str, str]:
        """Return what decides which ships are reported, for /diagnostics."""
        pipeline, info_topic = self.processor.pipeline, self._info_subscription.topic
        settings = pipeline.settings
        values = {"stages": ",".join(settings.stages), "mask": settings.mask}
        if "detect" in settings.stages:
            values |= {
                "detector_model": settings.detector_model,
                "classes": ",".join(pipeline.models.get_detector().reported_classes),
                "confidence": ",".join((f"{settings.confidence:g}", *settings.class_confidence)),
            }
        return values | {"camera_info": info_topic if self.processor.camera_info else f"none on {info_topic}"}

    def log_throttled(self, key: str, text: str) -> None:
        if time.monotonic() - self._log_times.get(key, -LOG_PERIOD_SEC) >= LOG_PERIOD_SEC:
            self._log_times[key] = time.monotonic()
            log.warning("%s", text)

    def _on_camera_info(self, data: bytes) -> None:
        message = self.processor.process_camera_info(data)
        # Forwarding to the input topic would loop.
        if self._info_subscription.topic not in self.publishers.resolved_topics:
            self.publishers.publish_message(message)

    def _on_frame(self, msgtype: str, data: bytes) -> None:
        job = partial(self._process_frame, msgtype, data, time.monotonic(), self._read_clock())
        self._worker.submit_job(self, job, self.diagnostics.record_arrival)

    def _read_clock(self) -> float:
        return float(self._clock.now().nanoseconds / 1e9)

    def _process_frame(self, msgtype: str, data: bytes, arrival_time: float, arrival_clock_sec: float) -> None:
        image = None
        try:
            image = cdr.deserialize_message(data, msgtype)
            bgr = decode_message(image)
        except Exception as error:  # a decoder can raise any type on corrupt data, and the next frame may be valid
            if image:
                self.publishers.publish_message(
                    self.processor.create_failure_message(image.header, f"bad frame: {error}")
                )
            self.diagnostics.record_bad_frame(cdr.WARN, f"bad frame: {error}")
            self.log_throttled("decode", f"bad frame on {self.subscription.topic}: {error}")
            return
        try:
            frame = self.processor.process_image(image.header, bgr, arrival_time)
        except Exception as error:
            reason = f"detection failed, so the frame has no detections: {type(error).__name__}: {error}"
            self.publishers.publish_message(self.processor.create_failure_message(image.header, reason))
            self.diagnostics.record_bad_frame(cdr.ERROR, reason)
            self.log_throttled("detect", f"{self.subscription.topic}: {reason}")
            self._on_frame_done(False)
            return
        detection_time = time.monotonic()
        for message in self.processor.create_reports(frame, self.publishers.has_subscribers):
            is_sent = self.publishers.publish_message(message)
            if message.topic == topics.DETECTIONS:
                detection_time = time.monotonic()
                if not is_sent:
                    self.diagnostics.record_warning("detections were not sent, because a subscriber has stalled")
        if self._contacts:
            self._contacts.add_frame(self.processor, frame)
        for message in self.processor.create_images(frame, self.publishers.has_subscribers):
            self.publishers.publish_message(message)
        if self.processor.camera_info_error:
            self.diagnostics.record_warning(self.processor.camera_info_error)
        latency_ms, stamp_sec = 1e3 * (detection_time - arrival_time), cdr.get_stamp_ns(image.header) / 1e9
        self.diagnostics.record_result(frame.result, latency_ms, stamp_sec, arrival_clock_sec)
        self._on_frame_done(frame.result.searched or not frame.result.failures)
