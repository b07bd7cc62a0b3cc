"""Real rclpy publishers and subscribers around nodes in other processes."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import cv2
import pytest

pytest.importorskip("rclpy", reason="no ROS 2: source it, or use test/run")
pytest.importorskip("vision_msgs", reason="no vision_msgs: install it, or use test/run")

import rclpy
from rcl_interfaces.srv import GetParameters, ListParameters, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.qos import QoSProfile, ReliabilityPolicy
from scenes import render_clear
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray

MAX_GAP_SEC = 1.0
STARTUP_TIMEOUT_SEC = 180
_namespaces = (f"/run{number}" for number in itertools.count())


def wait_until(condition, timeout_sec=20):
    deadline = time.monotonic() + timeout_sec
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_sec} s"
        time.sleep(0.02)
    return value


def wait_for_status(log, text):
    """Return the next status whose message contains `text`."""
    return wait_until(lambda: text in (status := log.wait_for_messages().status[0]).message and status)


def make_raw_image(bgr, encoding="bgr8"):
    pixels = {"bgr8": bgr, "rgb8": bgr[..., ::-1], "mono8": bgr[..., 1]}[encoding]
    message = Image(height=len(bgr), width=bgr.shape[1], encoding=encoding, step=pixels[0].size)
    message.data.frombytes(pixels.tobytes())
    return message


def make_jpeg_image(bgr):
    message = CompressedImage(format="jpeg")
    message.data.frombytes(cv2.imencode(".jpg", bgr)[1].tobytes())
    return message


def get_values(status):
    return {pair.key: pair.value for pair in status.values}


class MessageLog(list):
    def __init__(self):
        super().__init__()
        self.arrival_times = []

    def add_message(self, message):
        self.arrival_times.append(time.monotonic())
        self.append(message)

    def wait_for_messages(self, count=1, timeout_sec=20):
        """Wait for `count` new messages and return the last."""
        initial_count = len(self)
        wait_until(lambda: len(self) >= initial_count + count, timeout_sec)
        return self[-1]

    def get_max_gap_sec(self, start_time):
        times = [start_time, *(each for each in self.arrival_times if each > start_time), time.monotonic()]
        return max(later - earlier for earlier, later in itertools.pairwise(times))


class CameraPublisher:
    """Publishes `source(index)` at a fixed rate, with stamps from `stamp_ns(index)`."""

    def __init__(self, node, topic, source, rate_hz, reliable):
        self.source, self.sent_count = source, 0
        self.stamp_ns = lambda index: 10**11 + round(index * 1e9 / rate_hz)
        self._node, self._stop_event = node, threading.Event()
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        self._publisher = node.create_publisher(type(source(0)), topic, QoSProfile(depth=2, reliability=reliability))
        self._thread = threading.Thread(target=self._publish_frames, args=(rate_hz,))
        self._thread.start()

    def _publish_frames(self, rate_hz):
        while not self._stop_event.wait(1 / rate_hz):
            message = self.source(self.sent_count)
            message.header.frame_id = "optical"
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(self.stamp_ns(self.sent_count), 10**9)
            with suppress(RuntimeError):
                self._publisher.publish(message)
            self.sent_count += 1

    def stop_publishing(self):
        if not self._stop_event.is_set():
            self._stop_event.set()
            self._thread.join()
            self._node.destroy_publisher(self._publisher)


class RosHarness:
    def __init__(self, log_directory):
        self.namespace, self._log_directory = next(_namespaces), log_directory
        self._context = rclpy.Context()
        self._context.init(args=[])
        self.node = rclpy.create_node("harness", namespace=self.namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._is_running, self._processes, self._cameras = True, [], []
        self._thread = threading.Thread(target=self._spin_executor)
        self._thread.start()

    def _spin_executor(self):
        while self._is_running:
            self._executor.spin_once(0.05)

    def spawn_process(self, *command):
        path = self._log_directory / f"{len(self._processes)}.log"
        with path.open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, start_new_session=True)
        process.read_log = path.read_text
        self._processes.append(process)
        return process

    def start_node(self, *ros_arguments, node="perception_node", wait=True, arguments=(), **parameters):
        overrides = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        ros_arguments = ["--ros-args", "-r", f"__ns:={self.namespace}", *ros_arguments, *overrides]
        process = self.spawn_process(sys.executable, "-m", f"usv_derain.ros.{node}", *arguments, *ros_arguments)
        if wait:
            wait_until(lambda: "ready for" in process.read_log() or process.poll() is not None, STARTUP_TIMEOUT_SEC)
            assert process.poll() is None, process.read_log()
        return process

    def start_camera(self, topic="image_raw", source=None, rate_hz=10, reliable=True):
        frames = [render_clear(index / 10) for index in range(4)]
        source = source or (lambda index: make_raw_image(frames[index % 4]))
        self._cameras.append(CameraPublisher(self.node, topic, source, rate_hz, reliable))
        return self._cameras[-1]

    def subscribe_topic(self, topic="detections", msgtype=Detection2DArray):
        messages = MessageLog()
        self.node.create_subscription(msgtype, topic, messages.add_message, 50)
        return messages

    def set_parameter(self, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call_service(SetParameters, "perception_node/set_parameters", parameters=parameters).results[0]

    def get_parameters(self, node="perception_node"):
        names = self.call_service(ListParameters, f"{node}/list_parameters").result.names
        values = self.call_service(GetParameters, f"{node}/get_parameters", names=names).values
        return dict(zip(names, map(parameter_value_to_python, values), strict=True))

    def call_service(self, service_type, name, timeout_sec=20, **fields):
        client = self.node.create_client(service_type, name)
        assert client.wait_for_service(20)
        future = client.call_async(service_type.Request(**fields))
        wait_until(future.done, timeout_sec)
        return future.result()

    def close(self):
        for camera in self._cameras:
            camera.stop_publishing()
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGCONT)
                os.killpg(process.pid, signal.SIGINT)
                try:
                    process.wait(20)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
            print(process.read_log())
        self._is_running = False
        self._thread.join()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()


@pytest.fixture
def harness(tmp_path):
    instance = RosHarness(tmp_path)
    yield instance
    instance.close()
