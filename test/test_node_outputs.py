"""What the nodes publish, and how they start and stop."""

import signal
import sys
import time

import cv2
import numpy as np
import pytest
from ros_harness import get_values, harness, make_raw_image, wait_until  # noqa: F401
from scenes import RAIN_AND_HAZE, SIZE, compute_psnr, get_seascape, matches_all_boxes, render_clear, write_camera_bag

# isort: split
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

DEGRADED_FRAMES = [RAIN_AND_HAZE(render_clear(), index / 10) for index in range(4)]


def make_degraded_image(index):
    return make_raw_image(DEGRADED_FRAMES[index % 4], "rgb8")


def get_corners(message):
    rows = [(each.bbox.center.position, each.bbox.size_x / 2, each.bbox.size_y / 2) for each in message.detections]
    return np.array(
        [
            (center.x - half_width, center.y - half_height, center.x + half_width, center.y + half_height)
            for center, half_width, half_height in rows
        ]
    )


def test_every_output_with_remapped_topics(harness):
    harness.start_node("-r", "image_raw:=cam/image_raw", "-r", "restored/image:=clean/image")
    detection_log, images = harness.subscribe_topic(), harness.subscribe_topic("clean/image", Image)
    jpegs, previews = (
        harness.subscribe_topic(topic, CompressedImage) for topic in ("clean/image/compressed", "preview/compressed")
    )
    visibility, infos = (
        harness.subscribe_topic("visibility", DiagnosticArray),
        harness.subscribe_topic("clean/camera_info", CameraInfo),
    )
    camera = harness.start_camera("cam/image_raw", make_degraded_image, rate_hz=4)

    detections = detection_log.wait_for_messages(4)
    assert matches_all_boxes(get_corners(detections), get_seascape().get_boxes(0))
    assert all(each.id and each.results[0].hypothesis.class_id == "ship" for each in detections.detections)
    image = images.wait_for_messages()
    assert (image.encoding, image.height, image.width) == ("bgr8", *SIZE)
    assert (
        compute_psnr(np.reshape(image.data, (*SIZE, 3)), render_clear())
        > compute_psnr(DEGRADED_FRAMES[0], render_clear()) + 6
    )
    jpeg = jpegs.wait_for_messages()
    assert jpeg.format == "bgr8; jpeg compressed bgr8"
    assert (
        compute_psnr(cv2.imdecode(np.array(jpeg.data), 1), render_clear())
        > compute_psnr(DEGRADED_FRAMES[0], render_clear()) + 6
    )
    assert len(previews.wait_for_messages().data) < 30_000
    assert get_values(visibility.wait_for_messages().status[0])["applied"] == "derain,dehaze"
    stamps = {camera.stamp_ns(index) for index in range(camera.sent_count + 1)}
    for message in (detections, detections.detections[0], image, jpeg, previews[0], visibility[0]):
        assert message.header.frame_id == "optical"
        assert message.header.stamp.sec * 10**9 + message.header.stamp.nanosec in stamps

    info = CameraInfo(width=640, height=360, k=[500.0, 0.0, 320.0, 0.0, 500.0, 180.0, 0.0, 0.0, 1.0])
    publisher = harness.node.create_publisher(CameraInfo, "cam/camera_info", 1)
    wait_until(lambda: publisher.publish(info) or infos)
    assert infos[0] == info
    detections = detection_log.wait_for_messages(3)
    (x1, _, x2, y2), ray = get_corners(detections)[0], detections.detections[0].results[0].pose.pose.position
    assert np.linalg.norm([ray.x, ray.y, ray.z]) == pytest.approx(1)
    assert (320 + 500 * ray.x / ray.z, 180 + 500 * ray.y / ray.z) == pytest.approx(((x1 + x2) / 2, y2))


def test_restore_node_feeds_detect_node(harness):
    harness.start_node(node="restore_node")
    harness.start_node(node="detect_node", image="restored/image")
    detection_log = harness.subscribe_topic()
    harness.start_camera(source=make_degraded_image, rate_hz=4)
    assert matches_all_boxes(get_corners(detection_log.wait_for_messages(3)), get_seascape().get_boxes(0))


def test_player_plays_a_bag_in_a_loop(harness, tmp_path):
    bag = write_camera_bag(tmp_path / "bag", DEGRADED_FRAMES[:2])
    harness.start_node(node="player_node", wait=False, play=bag)
    images = harness.subscribe_topic("image_raw", Image)
    images.wait_for_messages(5, timeout_sec=60)
    assert {bytes(image.data) for image in images} == {frame.tobytes() for frame in DEGRADED_FRAMES[:2]}


def test_cameras_are_served_fairly_and_a_silent_one_blocks_none(harness):
    harness.start_node(
        "-p", "left.stages:=detect", image="left/image_raw,right/image_raw,dead/image_raw", silence_sec=1
    )
    detection_log = {name: harness.subscribe_topic(f"{name}/detections") for name in ("left", "right")}
    visibility_logs = {name: harness.subscribe_topic(f"{name}/visibility", DiagnosticArray) for name in detection_log}
    diagnostics = harness.subscribe_topic("/diagnostics", DiagnosticArray)
    cameras = [
        harness.start_camera(f"{name}/image_raw", make_degraded_image, rate_hz)
        for name, rate_hz in (("left", 90), ("right", 40))
    ]
    detection_log["right"].wait_for_messages(10)
    initial_counts = {name: len(messages) for name, messages in detection_log.items()}
    detection_log["left"].wait_for_messages(20)
    assert len(detection_log["right"]) - initial_counts["right"] >= 16
    assert [get_values(visibility_logs[name][-1].status[0])["applied"] for name in detection_log] == [
        "",
        "derain,dehaze",
    ]
    left, _, dead = diagnostics.wait_for_messages(2).status
    assert left.level == DiagnosticStatus.WARN and "dropped" in left.message
    assert (
        dead.level == DiagnosticStatus.ERROR and f"no publisher on {harness.namespace}/dead/image_raw" in dead.message
    )

    for camera in cameras:
        camera.stop_publishing()
    for status in diagnostics.wait_for_messages(3).status:
        counts = {name: int(get_values(status)[name]) for name in ("received", "processed", "dropped", "bad")}
        assert counts.pop("received") == sum(counts.values())


def test_parameters_change_under_load(harness):
    harness.start_node(stages="detect")
    detection_log, visibility = harness.subscribe_topic(), harness.subscribe_topic("visibility", DiagnosticArray)
    harness.start_camera(source=make_degraded_image, rate_hz=40)
    detection_log.wait_for_messages(20)
    start_time = time.monotonic()
    for stages, applied in ((["derain", "dehaze", "detect"], "derain,dehaze"), ("dehaze,detect", "dehaze")):
        assert harness.set_parameter("stages", stages).successful
        assert get_values(visibility.wait_for_messages(4).status[0])["applied"] == applied
    for name, value, reason in (
        ("confidence", 7, "confidence"),
        ("stages", ["desnow"], "desnow"),
        ("mask", "/no/such.png", "/no/such.png"),
        ("dehaze_model", "dbcgan-slim", "read-only"),
    ):
        response = harness.set_parameter(name, value)
        assert not response.successful and reason in response.reason
    assert len(detection_log.wait_for_messages(3).detections) >= 3
    assert harness.set_parameter("confidence", 1).successful
    assert not detection_log.wait_for_messages(3).detections
    assert detection_log.get_max_gap_sec(start_time) < 1

    assert harness.set_parameter("stages", ["dehaze"]).successful
    visibility.wait_for_messages(3)
    count = len(detection_log)
    visibility.wait_for_messages(3)
    assert len(detection_log) == count, "with detection off, an empty list would imply that there are no ships"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_under_load_exits_cleanly(harness, signal_number):
    node, detection_log = harness.start_node(), harness.subscribe_topic()
    harness.subscribe_topic("restored/image", Image)
    harness.start_camera(source=make_degraded_image, rate_hz=40)
    detection_log.wait_for_messages(3)
    node.send_signal(signal_number)
    time.sleep(0.05)
    node.send_signal(signal_number)
    assert node.wait(10) == 0
    assert "Traceback" not in node.read_log()


@pytest.mark.parametrize(
    ("name", "value", "expected_text"),
    [
        ("confidence", 2, "confidence"),
        ("derain_model", __file__, __file__),
        ("confidense", 0.5, "did you mean confidence"),
    ],
)
def test_invalid_parameter_fails_startup_with_one_line(harness, name, value, expected_text):
    node = harness.start_node(wait=False, **{name: value})
    assert node.wait(120) == 2
    assert expected_text in node.read_log().splitlines()[-1]
    assert "Traceback" not in node.read_log()


def test_doctor_reports_a_topic(harness):
    harness.start_camera(source=make_degraded_image, reliable=False)
    doctor = harness.spawn_process(
        sys.executable, "-m", "usv_derain", "doctor", f"{harness.namespace}/image_raw", "--seconds", "1"
    )
    assert doctor.wait(120) == 0
    for expected_text in ("sensor_msgs/msg/Image", "best effort", "640x360, encoding rgb8", " Hz"):
        assert expected_text in doctor.read_log()


@pytest.mark.parametrize(("derain", "dehaze"), [("streak-base", "veil"), ("two-stage", "dbcgan-slim")])
def test_the_other_shipped_models_run_in_the_node(harness, derain, dehaze):
    harness.start_node(gate=False, derain_model=derain, dehaze_model=dehaze)
    visibility = harness.subscribe_topic("visibility", DiagnosticArray)
    harness.start_camera(source=lambda index: make_raw_image(DEGRADED_FRAMES[index % 4][140:236, :160]), rate_hz=2)
    assert get_values(visibility.wait_for_messages(2, timeout_sec=60).status[0])["applied"] == "derain,dehaze"
