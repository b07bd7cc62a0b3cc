"""The implementation of the three pipeline nodes: their parameters, their diagnostics and their life cycle."""

import gc
import logging
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from usv_derain.core.errors import InputError
from usv_derain.core.node_configuration import NodeConfiguration
from usv_derain.messages import cdr
from usv_derain.pipeline.mask_file import read_visible_pixels
from usv_derain.pipeline.models import Models
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.ros.arguments import parse_launch_arguments
from usv_derain.ros.camera_group import CameraGroup
from usv_derain.ros.parameters import NodeParameters
from usv_derain.ros.publishers import create_publisher
from usv_derain.ros.restart_state import RestartState
from usv_derain.ros.roles import DETECT_ROLE, PERCEPTION_ROLE, RESTORE_ROLE, NodeRole
from usv_derain.ros.runner import StopEvent

log = logging.getLogger(__name__)

GRAPH_POLL_PERIOD_SEC = 0.1
DIAGNOSTICS_PERIOD_SEC = 1.0


class PipelineNode:
    """Starts unconfigured. `load_models` and `start_cameras` make it active; the two other transitions undo them."""

    def __init__(
        self, node: Node, stop_event: StopEvent, configuration: NodeConfiguration, role: NodeRole, is_split: bool
    ) -> None:
        self._node, self._stop_event, self._role, self._is_split = node, stop_event, role, is_split
        self._configuration = role.adapt_configuration(configuration, is_split)
        self._pipelines: list[Pipeline] = []
        self._cameras: CameraGroup | None = None
        self.restart_state = RestartState(node.get_fully_qualified_name())
        self._track_ids = self.restart_state.create_track_ids()
        self._restore_errors: dict[str, str] = {}
        self._restore_parameters()
        self._parameters = NodeParameters(node, self._configuration, self._apply_changes)
        self._diagnostics_publisher = create_publisher(node, cdr.DIAGNOSTICS, "/diagnostics")
        # Simulated time can stop or jump, so the timers use the steady clock.
        steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        node.create_timer(GRAPH_POLL_PERIOD_SEC, self._poll_graph, clock=steady_clock)
        node.create_timer(DIAGNOSTICS_PERIOD_SEC, self._publish_diagnostics, clock=steady_clock)

    def load_models(self) -> None:
        """Load everything that the node can run, so that no parameter change waits for a model."""
        camera_settings = self._configuration.camera_settings
        models = Models(camera_settings[0], preload_fallbacks=True)
        Pipeline(models=models, stages=self._role.stages, track=True)
        models.get_gauge()
        self._pipelines = [
            Pipeline(settings, models=models, allow_fallback=True, track_ids=self._track_ids)
            for settings in camera_settings
        ]
        gc.freeze()  # a full collection over torch's objects would delay a frame by 100 ms

    def start_cameras(self) -> None:
        arguments = self._node, self._stop_event, self._configuration, self._pipelines, self._role, self._is_split
        self._cameras = CameraGroup(*arguments)

    def stop_cameras(self) -> None:
        if self._cameras:
            self._cameras.stop_cameras()
        self._cameras = None

    def unload_models(self) -> None:
        self.stop_cameras()
        references, self._pipelines = [weakref.ref(pipeline.models) for pipeline in self._pipelines], []
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        torch.cuda.empty_cache()
        if any(reference() for reference in references):
            log.warning("the models are still referenced, so their memory is not yet free")
        elif references:
            log.info("the models are unloaded")

    def _poll_graph(self) -> None:
        if self._cameras:
            self._cameras.poll_graph()

    def _publish_diagnostics(self) -> None:
        if self._cameras:
            statuses = self._cameras.create_statuses(
                self._configuration.node_settings, list(self._restore_errors.values())
            )
        else:
            summary = f"{'inactive' if self._pipelines else 'unconfigured'}, so no frames are processed"
            statuses = [cdr.make_status(cdr.WARN, self._node.get_fully_qualified_name()[1:], summary, "", {})]
        header = cdr.make_header(self._node.get_clock().now().nanoseconds, "")
        self._diagnostics_publisher.publish(cdr.serialize_diagnostics(header, statuses))

    def _restore_parameters(self) -> None:
        """Apply the changes that were made before a respawn. One that has become invalid must not stop the node."""
        for name, value in self.restart_state.parameters.items():
            try:
                self._apply_changes({name: value})
            except InputError as error:
                self._restore_errors[name] = f"{name} could not be restored after a restart: {error}"
                log.error("%s", self._restore_errors[name])

    def _apply_changes(self, changes: dict[str, Any]) -> NodeConfiguration:
        """Reconfigure every camera, or none if one rejects its settings."""
        configuration, snapshots = NodeConfiguration(self._configuration.values | changes), []
        self._role.check_stages(configuration)
        for index, (name, settings) in enumerate(
            zip(configuration.camera_names, configuration.camera_settings, strict=True)
        ):
            values = dict(settings)
            if not changes.keys() & {"mask", f"{name}.mask"}:
                del values["mask"]  # its file is read again only when it is set
            if self._pipelines:
                snapshots.append(self._pipelines[index].prepare_snapshot(**values))
            elif values.get("mask"):
                read_visible_pixels(settings.mask)
        for pipeline, snapshot in zip(self._pipelines, snapshots, strict=True):
            pipeline.apply_snapshot(snapshot)
        self._configuration = configuration
        self.restart_state.record_parameters(changes)
        for name, value in changes.items():
            self._restore_errors.pop(name, None)
            log.info("%s is now %r", name, value)
        return configuration


@contextmanager
def run_pipeline_node(
    role: NodeRole, node: Node, stop_event: StopEvent, configuration: NodeConfiguration
) -> Iterator[None]:
    launch = parse_launch_arguments(sys.argv)
    pipeline_node = PipelineNode(node, stop_event, configuration, role, is_split=bool(launch and launch.split))
    if configuration.node_settings.lifecycle:
        node.transitions = {
            "configure": pipeline_node.load_models,
            "activate": pipeline_node.start_cameras,
            "deactivate": pipeline_node.stop_cameras,
            "cleanup": pipeline_node.unload_models,
        }
        log.info("waiting for the configure transition")
    else:
        pipeline_node.load_models()
        pipeline_node.start_cameras()
    try:
        yield
    finally:
        pipeline_node.stop_cameras()
    if not stop_event.exit_code:
        pipeline_node.restart_state.remove_file()


run_perception_node = partial(run_pipeline_node, PERCEPTION_ROLE)
run_restore_node = partial(run_pipeline_node, RESTORE_ROLE)
run_detect_node = partial(run_pipeline_node, DETECT_ROLE)
