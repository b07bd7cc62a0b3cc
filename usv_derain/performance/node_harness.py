"""Camera publishers and subscribers around nodes in other processes, on loopback, for benchmarks and soak tests."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from usv_derain.core.errors import InputError
from usv_derain.core.frames import Bgr
from usv_derain.core.settings import Settings
from usv_derain.messages import cdr
from usv_derain.ros.dds import apply_large_frame_profile
from usv_derain.ros.subscription import import_message_class

TIMEOUT_SEC = 120
WARM_UP_FRAME_COUNT = 20


class NodeHarness:
    def __init__(self, camera_count: int, stack: ExitStack) -> None:
        self.camera_names, self._stack = [f"camera{index}" for index in range(camera_count)], stack
        self.node, self.executor = rclpy.create_node("harness"), SingleThreadedExecutor()
        stack.callback(self.node.destroy_node)
        stack.callback(self.executor.shutdown)
        self.executor.add_node(self.node)

    def start_perception_node(self, settings: Settings) -> "NodeProcess":
        parameters = {name: ",".join(value) if isinstance(value, tuple) else value for name, value in settings}
        return self._start_node("usv_derain.ros.perception_node", "/pipeline", parameters)

    def start_baseline_node(self, settings: Settings | None) -> "NodeProcess":
        """Without `settings` the node runs no network."""
        namespace, parameters = ("/baseline", {"settings": settings.model_dump_json()}) if settings else ("/echo", {})
        return self._start_node("usv_derain.performance.baseline_node", namespace, parameters)

    def subscribe_topic(self, msgtype: str, topic: str, on_message: Callable[[Any], None]) -> None:
        self.node.create_subscription(
            import_message_class(msgtype),
            topic,
            lambda data: on_message(cdr.deserialize_message(data, msgtype)),
            100,
            raw=True,
        )

    def _start_node(self, module: str, namespace: str, parameters: dict[str, Any]) -> "NodeProcess":
        names = self.camera_names
        cameras = {"image": ",".join(f"{name}/image_raw" for name in names), "cameras": ",".join(names)}
        file = self._stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".yaml"))  # noqa: SIM115
        yaml.safe_dump({"/**": {"ros__parameters": cameras | parameters}}, file, width=10**6)
        file.flush()
        arguments = ["--ros-args", "-r", f"__ns:={namespace}", "--params-file", file.name, "--log-level", "fatal"]
        process = self._stack.enter_context(subprocess.Popen([sys.executable, "-m", module, *arguments]))
        self._stack.callback(process.terminate)
        return NodeProcess(self, namespace, process)


class NodeProcess:
    """A running node. `on_detections` is called with the stamp of each detections message."""

    def __init__(self, harness: NodeHarness, namespace: str, process: "subprocess.Popen[bytes]") -> None:
        self._harness, self.process = harness, process
        self._latest_stamps_ns = dict.fromkeys(harness.camera_names, 0)
        self.on_detections: Callable[[int], None] = lambda stamp_ns: None
        self._publishers = [
            harness.node.create_publisher(import_message_class(cdr.IMAGE), f"{namespace}/{name}/image_raw", 1)
            for name in harness.camera_names
        ]
        for name in harness.camera_names:
            harness.subscribe_topic(cdr.DETECTIONS, f"{namespace}/{name}/detections", partial(self._record_stamp, name))
        self.wait_until(lambda: all(publisher.get_subscription_count() for publisher in self._publishers))

    def publish_frame(self, bgr: Bgr, stamp_ns: int) -> None:
        data = cdr.serialize_image(cdr.make_header(stamp_ns, "camera"), bgr)
        for publisher in self._publishers:
            publisher.publish(data)

    def prepare_round_trip(self, frames: Sequence[Bgr], fps: float) -> Callable[[int], object]:
        """Warm the node up, and return a function that publishes a frame to every camera and awaits the detections."""

        def run_round_trip(index: int) -> None:
            stamp_ns = 10**12 + round(index * 1e9 / fps)
            self.publish_frame(frames[index % len(frames)], stamp_ns)
            self.wait_until(lambda: set(self._latest_stamps_ns.values()) == {stamp_ns})

        time.sleep(1)  # for the node to discover the detections subscription
        for index in range(-WARM_UP_FRAME_COUNT, 0):
            run_round_trip(index)
        return run_round_trip

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT_SEC
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise InputError(f"the node exited or did not respond within {TIMEOUT_SEC} s; run `usv-derain doctor`")
            self._harness.executor.spin_once(0.1)

    def _record_stamp(self, camera_name: str, message: Any) -> None:
        self._latest_stamps_ns[camera_name] = stamp_ns = cdr.get_stamp_ns(message.header)
        self.on_detections(stamp_ns)


@contextmanager
def open_harness(camera_count: int) -> Iterator[NodeHarness]:
    # A separate domain on loopback, so that no test frame reaches the vessel's network.
    os.environ |= {"ROS_DOMAIN_ID": str(50 + os.getpid() % 50), "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    os.environ.pop("ROS_STATIC_PEERS", None)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    with ExitStack() as stack:
        stack.enter_context(apply_large_frame_profile())
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.try_shutdown)
        yield NodeHarness(camera_count, stack)
