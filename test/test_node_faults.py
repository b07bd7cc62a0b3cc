"""Fault tolerance: while frames arrive, no camera or subscriber behaviour interrupts the detections for a second."""

import signal
import sys
import time

import pytest
import torch
from ros_harness import MAX_GAP_SEC, get_values, harness, make_jpeg_image, make_raw_image, wait_until  # noqa: F401
from scenes import render_clear

# isort: split
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rosgraph_msgs.msg import Clock

from usv_derain.networks.weights_file import Weights, read_weights
from usv_derain.ros import dds

VIEWER_SCRIPT = """
import sys, rclpy
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("viewer")
node.create_subscription(Image, sys.argv[1], lambda _: print("seen", flush=True), 1)
rclpy.spin(node)
"""


def make_frame_source(size=(360, 640), make_message=make_raw_image, **options):
    frames = [make_message(render_clear(index / 10, size), **options) for index in range(3)]
    return lambda index: frames[index % 3]


def assert_continuous_output(detection_log, count=8):
    start_time = time.monotonic()
    detection_log.wait_for_messages(count)
    assert detection_log.get_max_gap_sec(start_time) < MAX_GAP_SEC


def test_camera_starts_late_restarts_and_changes_format(harness):
    node, detection_log = harness.start_node(), harness.subscribe_topic()
    wait_until(lambda: "no publisher on" in node.read_log())
    camera = harness.start_camera()
    assert_continuous_output(detection_log)
    for source in (
        make_frame_source((301, 403)),
        make_frame_source(encoding="mono8"),
        make_frame_source((480, 640), encoding="rgb8"),
    ):
        camera.source = source
        assert_continuous_output(detection_log)
    for source, reliable in (
        (make_frame_source(), True),
        (make_frame_source(), False),
        (make_frame_source(make_message=make_jpeg_image), True),
    ):
        camera.stop_publishing()
        camera = harness.start_camera(source=source, reliable=reliable)
        assert_continuous_output(detection_log)
        assert len(detection_log[-1].detections) == 3


@pytest.mark.skipif(
    dds.get_receive_buffer_limit() < dds.MIN_RECEIVE_BUFFER_BYTES, reason="net.core.rmem_max is under 4 MB"
)
def test_best_effort_1080p_camera_is_received(harness):
    harness.start_node()
    detection_log = harness.subscribe_topic()
    harness.start_camera(source=make_frame_source((1080, 1920)), reliable=False)
    assert len(detection_log.wait_for_messages(10).detections) == 3


def test_bad_frames_are_counted_and_the_next_is_processed(harness):
    node, detection_log, diagnostics = (
        harness.start_node(),
        harness.subscribe_topic(),
        harness.subscribe_topic("/diagnostics", DiagnosticArray),
    )
    valid_source, truncated, empty, depth, huge = (
        make_frame_source(),
        *(make_raw_image(render_clear()) for _ in range(4)),
    )
    truncated.data = truncated.data[:1000]
    empty.width = empty.height = 0
    depth.encoding, huge.width = "16UC1", 100_000
    camera = harness.start_camera(source=valid_source)
    detection_log.wait_for_messages(3)
    camera.source = lambda index: (truncated, empty, depth, huge)[index // 2 % 4] if index % 2 else valid_source(index)
    assert_continuous_output(detection_log, 12)
    status = diagnostics.wait_for_messages().status[0]
    assert int(get_values(status)["bad"]) >= 4 and "bad frame" in status.message
    assert 1 <= node.read_log().count("bad frame on") <= 3


def test_zero_stamps_and_a_looping_bag_on_sim_time(harness):
    harness.start_node(use_sim_time=True)
    detection_log, diagnostics = harness.subscribe_topic(), harness.subscribe_topic("/diagnostics", DiagnosticArray)
    camera = harness.start_camera()
    camera.stamp_ns = lambda _: 0
    detection_log.wait_for_messages(3)
    assert_continuous_output(detection_log)
    assert detection_log[-1].header.stamp.sec == 0 and all(each.id for each in detection_log[-1].detections)
    diagnostics.wait_for_messages()  # with no /clock at all

    publisher = harness.node.create_publisher(Clock, "/clock", 1)

    def get_looping_stamp(index):
        message = Clock()
        message.clock.sec, message.clock.nanosec = 50, index % 6 * 10**8
        publisher.publish(message)
        return 50 * 10**9 + message.clock.nanosec

    camera.stamp_ns = get_looping_stamp
    assert_continuous_output(detection_log, 20)
    assert diagnostics.wait_for_messages().header.stamp.sec == 50


def test_stopped_subscriber_does_not_delay_detections(harness):
    harness.start_node()
    detection_log = harness.subscribe_topic()
    harness.start_camera(source=make_frame_source((720, 1280)), rate_hz=5)
    viewer = harness.spawn_process(sys.executable, "-c", VIEWER_SCRIPT, f"{harness.namespace}/restored/image")
    wait_until(lambda: "seen" in viewer.read_log(), 60)
    viewer.send_signal(signal.SIGSTOP)
    assert_continuous_output(detection_log, 25)


def write_overflowing_weights(name, path):
    """Write finite weights whose activations overflow."""
    weights = read_weights(name)
    state = {key: value if value.dim() < 4 else torch.sign(value) * 6e4 for key, value in weights.state.items()}
    Weights(weights.architecture, state, weights.options).write_file(path)
    return path


def test_failing_restoration_sends_the_raw_frame_to_the_detector(harness, tmp_path):
    harness.start_node(gate=False, derain_model=write_overflowing_weights("streak-small", tmp_path / "bad.safetensors"))
    detection_log, diagnostics = harness.subscribe_topic(), harness.subscribe_topic("/diagnostics", DiagnosticArray)
    harness.start_camera(rate_hz=4)
    assert len(detection_log.wait_for_messages(3).detections) == 3
    status = diagnostics.wait_for_messages(2).status[0]
    assert status.level == DiagnosticStatus.WARN and "derain failed" in status.message


def test_failing_detector_publishes_nothing_and_exits(harness, tmp_path):
    node = harness.start_node(detector_model=write_overflowing_weights("ship-n", tmp_path / "bad.safetensors"))
    detection_log, diagnostics = harness.subscribe_topic(), harness.subscribe_topic("/diagnostics", DiagnosticArray)
    harness.start_camera()
    assert node.wait(60) == 1
    assert not detection_log
    assert any(
        each.status[0].level == DiagnosticStatus.ERROR and "detection failed" in each.status[0].message
        for each in diagnostics
    )
