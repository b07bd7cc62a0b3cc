"""Real nodes report what a planner must know: blindness, age, calibration faults and their own configuration."""

import math
import os
import shutil
import signal
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from ros_harness import get_values, harness, make_raw_image, wait_for_status, wait_until  # noqa: F401
from scenes import SIZE, render_clear, save_image

# isort: split
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo

from usv_derain.ros import dds
from usv_derain.synthetic import visibility

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
MATRIX = np.array([[400.0, 0, 320], [0, 400, 180], [0, 0, 1]])
QUIET_LIMITS = {"latency_warn_ms": 5000.0, "drop_warn_share": 1.0}


def make_source(render):
    rng = np.random.default_rng(0)
    frames = [render(render_clear(index / 10), rng) for index in range(4)]
    return lambda index: make_raw_image(frames[index % 4])


def get_stamp(message):
    return message.header.stamp.sec, message.header.stamp.nanosec


def get_track_ids(log, count=4):
    return {detection.id for detection in log.wait_for_messages(count).detections} - {""}


def test_blind_and_degraded_views_are_reported_and_blindness_is_never_a_clear_sea(harness):
    harness.start_node(**QUIET_LIMITS)
    detection_log, diagnostics = harness.subscribe_topic(), harness.subscribe_topic("/diagnostics", DiagnosticArray)
    visibility_log, camera = harness.subscribe_topic("visibility", DiagnosticArray), harness.start_camera(rate_hz=5)
    for render, level, text in (
        (visibility.render_lens_cap, DiagnosticStatus.ERROR, "dark"),
        (visibility.render_whiteout, DiagnosticStatus.ERROR, "washed out"),
        (visibility.render_tarpaulin, DiagnosticStatus.ERROR, "covered"),
        (visibility.render_dusk, DiagnosticStatus.WARN, "degraded: low light"),
    ):
        camera.source = make_source(render)
        assert wait_for_status(visibility_log, text).level == level
        wait_until(lambda level=level, text=text: wait_for_status(diagnostics, text).level == level)
    camera.source = make_source(visibility.render_drops)
    status = wait_for_status(diagnostics, "drops or dirt")
    assert status.level == DiagnosticStatus.WARN and float(get_values(status)["lens_obscured"]) > 0.03
    blind_stamps = {get_stamp(message) for message in visibility_log if get_values(message.status[0])["blind"]}
    assert blind_stamps and all(message.detections for message in detection_log if get_stamp(message) in blind_stamps)

    camera.source, camera.stamp_ns = lambda _: make_raw_image(render_clear()), lambda index: 10**12 - index * 10**8
    assert wait_for_status(diagnostics, "blind: frozen").level == DiagnosticStatus.ERROR
    oversized = make_raw_image(render_clear())
    oversized.encoding, oversized.step = "mono8", SIZE[1]
    camera.source = lambda _: oversized
    assert wait_for_status(visibility_log, "bad frame").level == DiagnosticStatus.ERROR


def test_age_tells_a_backlog_from_a_clock_offset(harness):
    harness.start_node(stages="detect", **QUIET_LIMITS)
    diagnostics, camera = harness.subscribe_topic("/diagnostics", DiagnosticArray), harness.start_camera(rate_hz=5)
    camera.stamp_ns = lambda _: time.time_ns() - 3600 * 10**9
    status = wait_for_status(diagnostics, "constant clock offset: stamps are 3600")
    assert status.level == DiagnosticStatus.OK and "backlog" not in status.message
    camera.stamp_ns = lambda _: time.time_ns() - 10**8
    values = get_values(wait_for_status(diagnostics, "ok"))
    assert 100 <= float(values["frame_age_ms"]) < float(values["detection_age_ms"])
    start_ns = time.time_ns()
    camera.stamp_ns = lambda _: (start_ns + time.time_ns()) // 2
    assert wait_for_status(diagnostics, "growing backlog").level == DiagnosticStatus.WARN
    camera.stamp_ns = lambda _: time.time_ns() - 10 * 10**9
    assert wait_for_status(diagnostics, "every frame is that old").level == DiagnosticStatus.WARN


def test_a_latched_rectified_camera_info_gives_true_bearings_through_the_split_nodes(harness):
    projection = np.array([[300.0, 0, 310, 0], [0, 300, 180, 0], [0, 0, 1, 0]])
    info = CameraInfo(height=SIZE[0], width=SIZE[1], distortion_model="plumb_bob", d=[-0.3, 0.08, 0.0, 0.0, 0.0])
    info.k, info.p = MATRIX.ravel(), projection.ravel()
    publisher = harness.node.create_publisher(CameraInfo, "cam/camera_info", LATCHED)
    publisher.publish(info)
    harness.start_node(node="restore_node", image="cam/image_rect_color")
    harness.start_node(node="detect_node", image="restored/image")
    detection_log = harness.subscribe_topic()
    harness.start_camera("cam/image_rect_color", rate_hz=4)
    wait_until(lambda: detection_log.wait_for_messages().detections[0].results[0].pose.pose.position.z)
    for detection in detection_log[-1].detections:
        ray = detection.results[0].pose.pose.position
        assert math.atan2(ray.x, ray.z) == pytest.approx(math.atan2(detection.bbox.center.position.x - 310, 300))


def test_a_camera_info_with_nan_gives_no_bearings_and_a_warning(harness):
    harness.start_node(stages="detect")
    detection_log, diagnostics = harness.subscribe_topic(), harness.subscribe_topic("/diagnostics", DiagnosticArray)
    harness.start_camera(rate_hz=4)
    assert get_values(diagnostics.wait_for_messages().status[0])["camera_info"].startswith("none on")
    info = CameraInfo(distortion_model="equidistant", d=[math.nan, 0.0, 0.0, 0.0], k=MATRIX.ravel())
    harness.node.create_publisher(CameraInfo, "camera_info", LATCHED).publish(info)
    assert wait_for_status(diagnostics, "NaN").level == DiagnosticStatus.WARN
    rays = [detection.results[0].pose.pose.position for detection in detection_log.wait_for_messages().detections]
    assert {(ray.x, ray.y, ray.z) for ray in rays} == {(0, 0, 0)}


def save_mask(path, hull_width):
    return str(save_image(path, cv2.rectangle(np.full(SIZE, 255, np.uint8), (0, 140), (hull_width, 360), 0, -1)))


def test_diagnostics_show_the_configuration_and_changes_are_logged(harness, tmp_path):
    node, detection_log = harness.start_node(**QUIET_LIMITS), harness.subscribe_topic()
    diagnostics = harness.subscribe_topic("/diagnostics", DiagnosticArray)
    harness.start_camera(rate_hz=5)
    values = get_values(diagnostics.wait_for_messages().status[0])
    assert [values[key] for key in ("stages", "detector_model", "classes")] == [
        "derain,dehaze,detect",
        "ship-n",
        "ship,buoy",
    ]
    assert "no such file" in harness.set_parameter("mask", "~nouser/m.png").reason
    for hull_width, expected_count in ((20, 3), (270, 2)):
        assert harness.set_parameter("mask", save_mask(tmp_path / "mask.png", hull_width)).successful
        assert len(detection_log.wait_for_messages(3).detections) == expected_count
    (tmp_path / "mask.png").unlink()
    assert harness.set_parameter("stages", "derain").successful
    status = wait_for_status(diagnostics, "no ships are reported")
    assert status.level == DiagnosticStatus.WARN and get_values(status)["stages"] == "derain"
    assert "stages is now 'derain'" in node.read_log()


def test_a_restarted_node_keeps_its_parameters_and_no_two_ships_share_an_id(harness, tmp_path):
    parameters = {"image": "port/image_raw,bow/image_raw", "stages": "detect"}
    node, logs = (
        harness.start_node(**parameters),
        [harness.subscribe_topic(f"{name}/detections") for name in ("port", "bow")],
    )
    diagnostics = harness.subscribe_topic("/diagnostics", DiagnosticArray)
    for name in ("port", "bow"):
        harness.start_camera(f"{name}/image_raw", rate_hz=4)
    id_sets = list(map(get_track_ids, logs))
    for name, value in (
        ("confidence", 0.4),
        ("bow.mask", save_mask(tmp_path / "bow.png", 270)),
        ("port.mask", save_mask(tmp_path / "port.png", 20)),
    ):
        assert harness.set_parameter(name, value).successful
    os.kill(node.pid, signal.SIGKILL)
    (tmp_path / "port.png").unlink()
    node = harness.start_node(**parameters)
    id_sets += map(get_track_ids, logs)
    assert list(map(len, id_sets)) == [3, 3, 3, 2] and len(set().union(*id_sets)) == 11
    assert get_values(wait_for_status(diagnostics, "port.mask could not be restored"))["confidence"] == "0.4"
    node.send_signal(signal.SIGINT)
    assert node.wait(20) == 0
    harness.start_node(**parameters)
    assert get_values(diagnostics.wait_for_messages(2).status[0])["confidence"] == "0.25"


@pytest.mark.parametrize("source", ["copy", "edited copy", "variable"])
def test_the_users_dds_configuration_is_kept(harness, tmp_path, monkeypatch, source):
    profile_path = Path(shutil.copy(dds.PROFILE_PATH, tmp_path))
    if source == "edited copy":
        profile_path.write_text(profile_path.read_text().replace("<profiles", "<!-- edited --><profiles", 1))
    if source == "variable":
        monkeypatch.setenv(dds.TRANSPORTS_VARIABLE, "UDPv4")
    else:
        for variable in dds.PROFILE_VARIABLES:
            monkeypatch.setenv(variable, str(profile_path))
    node, detection_log = harness.start_node(stages="detect"), harness.subscribe_topic()
    harness.start_camera(source=lambda index: make_raw_image(render_clear(index / 10, (120, 160))), rate_hz=4)
    detection_log.wait_for_messages(2)
    assert ("in place of the package's Fast DDS profile" in node.read_log()) == (source != "copy")
    environment = dict(os.environ)
    with dds.apply_large_frame_profile():
        assert (dict(os.environ) == environment) == (source != "copy")
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
