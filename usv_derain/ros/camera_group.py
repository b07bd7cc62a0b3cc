"""An active node's cameras, with the worker thread and the contacts that they share."""

import logging
import threading
import time
import traceback
from collections.abc import Sequence
from typing import Any

from rclpy.node import Node

from usv_derain.core.node_configuration import NodeConfiguration
from usv_derain.core.settings import NodeSettings
from usv_derain.messages import cdr, topics
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.ros.camera import Camera
from usv_derain.ros.contact_publisher import ContactPublisher
from usv_derain.ros.publishers import get_camera_topic, get_output_topics
from usv_derain.ros.roles import DETECT_ROLE, NodeRole
from usv_derain.ros.runner import EXIT_RUNTIME_ERROR, StopEvent
from usv_derain.ros.worker import FrameWorker

log = logging.getLogger(__name__)

# The node exits once both limits are exceeded.
MAX_CONSECUTIVE_FAILURES, FAILURE_TIMEOUT_SEC = 5, 5.0


class CameraGroup:
    """Subscribes, publishes and runs inference from its construction until `stop_cameras`."""

    def __init__(
        self,
        node: Node,
        stop_event: StopEvent,
        configuration: NodeConfiguration,
        pipelines: Sequence[Pipeline],
        role: NodeRole,
        is_split: bool,
    ) -> None:
        self._node, self._stop_event, self._role, self._worker = node, stop_event, role, FrameWorker()
        self._backend_description = pipelines[0].models.backend.description
        self._failure_count, self._first_failure_time = 0, 0.0
        self._contacts = ContactPublisher(node) if "detect" in role.stages else None
        self._cameras: list[Camera] = []
        self._thread = threading.Thread(target=self._run_jobs, name="worker")
        self._thread.start()
        try:
            for name, image_topic, pipeline in zip(
                configuration.camera_names, configuration.node_settings.image, pipelines, strict=True
            ):
                self._add_camera(name, image_topic, pipeline, len(pipelines) == 1, is_split)
        except BaseException:
            self.stop_cameras()
            raise
        self.poll_graph()
        for camera in self._cameras:
            log.info("outputs of %s: %s", camera.subscription.topic, ", ".join(camera.publishers.resolved_topics))
        if self._contacts:
            log.info("outputs of all cameras: %s", ", ".join(self._contacts.publishers.resolved_topics))
        log.info("ready for %s", ", ".join(camera.subscription.topic for camera in self._cameras))

    def stop_cameras(self) -> None:
        """Finish the current frame, then leave the graph."""
        self._worker.request_stop()
        self._thread.join()
        for camera in self._cameras:
            camera.destroy_entities()
        if self._contacts:
            self._contacts.destroy_entities()

    def poll_graph(self) -> None:
        for camera in self._cameras:
            camera.poll_graph()
        if self._contacts:
            self._contacts.expire_frames()

    def create_statuses(self, limits: NodeSettings, node_warnings: Sequence[str]) -> list[Any]:
        statuses = []
        for camera in self._cameras:
            warnings, contact_values = self._contacts.describe_camera(camera.processor) if self._contacts else ([], {})
            if "detect" in self._role.stages and "detect" not in camera.processor.pipeline.settings.stages:
                warnings.append("`detect` is not in `stages`, so no ships are reported")
            level, summary, values = camera.diagnostics.create_report(
                limits, camera.subscription.diagnose_no_frames, [*node_warnings, *warnings]
            )
            values |= camera.describe_configuration() | contact_values
            values |= {"unsent": camera.publishers.unsent_count, "backend": self._backend_description}
            name = f"{self._node.get_fully_qualified_name()[1:]}: {camera.name or 'camera'}"
            statuses.append(cdr.make_status(level, name, summary, camera.subscription.topic, values))
            if level == cdr.ERROR:
                camera.log_throttled("diagnostics", f"{camera.name or 'camera'}: {summary}")
        return statuses

    def _add_camera(
        self, name: str, image_topic: str, pipeline: Pipeline, is_only_camera: bool, is_split: bool
    ) -> None:
        node, role = self._node, self._role
        if is_split and role is DETECT_ROLE:
            image_topic = get_camera_topic(node, topics.RESTORED, name, is_only_camera)
        output_topics = get_output_topics(
            node, name, is_only_camera, role.stages, role.split_topics if is_split else {}
        )
        pipeline.reset()
        self._cameras.append(
            Camera(node, name, image_topic, output_topics, pipeline, self._worker, self._contacts, self._track_failures)
        )

    def _run_jobs(self) -> None:
        try:
            self._worker.run_jobs()
        except Exception:
            log.error("the worker thread failed: %s", traceback.format_exc())
            self._stop_event.set_failed(EXIT_RUNTIME_ERROR)

    def _track_failures(self, succeeded: bool) -> None:
        if not self._failure_count:
            self._first_failure_time = time.monotonic()
        self._failure_count = 0 if succeeded else self._failure_count + 1
        elapsed_sec = time.monotonic() - self._first_failure_time
        if self._failure_count >= MAX_CONSECUTIVE_FAILURES and elapsed_sec > FAILURE_TIMEOUT_SEC:
            log.error("%d consecutive frames failed on %s; exiting", self._failure_count, self._backend_description)
            self._stop_event.set_failed(EXIT_RUNTIME_ERROR)
