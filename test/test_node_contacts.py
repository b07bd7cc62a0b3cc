"""Contacts and the life cycle on real nodes."""

import sys
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
from ros_harness import (  # noqa: F401
    MAX_GAP_SEC,
    STARTUP_TIMEOUT_SEC,
    get_values,
    harness,
    make_raw_image,
    wait_for_status,
    wait_until,
)
from voyages import RIG, VOYAGE, get_stamp_ns, serialize_odometry, write_voyage_bag

# isort: split
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from usv_derain.contact_processor import CONTACT_OUTPUTS
from usv_derain.recordings.bag import open_bag
from usv_derain.ros.publishers import LATCHED_QOS, TRANSFORM_QOS
from usv_derain.ros.subscription import import_message_class

SMALL_RIG = replace(RIG, size=(360, 640))
LOCAL_TF = "-r", "/tf:=tf", "-r", "/tf_static:=tf_static"
QUIET_LIMITS = {"latency_warn_ms": 5000.0, "drop_warn_share": 1.0, "silence_sec": 60.0}


class Vessel:
    """Publishes a voyage step by step. The node's TF is remapped into the harness's namespace."""

    def __init__(self, harness, **rigs):
        self._harness, self._rigs, node = harness, rigs, harness.node
        self.tf, self.tf_static = (
            node.create_publisher(TFMessage, topic[1:], qos) for topic, qos in TRANSFORM_QOS.items()
        )
        self._images = {name: node.create_publisher(Image, f"{name}/image_raw", 5) for name in rigs}
        for name, rig in rigs.items():
            node.create_publisher(CameraInfo, f"{name}/camera_info", LATCHED_QOS).publish(rig.serialize_info(0))
        self.contacts = harness.subscribe_topic("contacts", Detection3DArray)
        self.diagnostics = harness.subscribe_topic("/diagnostics", DiagnosticArray)
        self.detections = {name: harness.subscribe_topic(f"{name}/detections") for name in rigs}

    def start_node(self, **parameters):
        topics = {"image": ",".join(f"{name}/image_raw" for name in self._rigs), "cameras": ",".join(self._rigs)}
        process = self._harness.start_node(*LOCAL_TF, **topics | QUIET_LIMITS | parameters)
        wait_until(lambda: all(each.get_subscription_count() for each in (self.tf, *self._images.values())))
        wait_until(
            lambda: all(
                "none" not in get_values(each)["camera_info"] for each in self.diagnostics.wait_for_messages().status
            )
        )
        return process

    def publish_mountings(self):
        for rig in self._rigs.values():
            self.tf_static.publish(rig.serialize_mounting())

    def publish_frames(self, time_sec):
        """Return once each camera's detections have arrived."""
        for name, rig in self._rigs.items():
            image, count = make_raw_image(VOYAGE.render_frame(rig, time_sec)), len(self.detections[name])
            image.header.frame_id = rig.frame_id
            image.header.stamp.sec, image.header.stamp.nanosec = divmod(get_stamp_ns(time_sec), 10**9)
            self._images[name].publish(image)
            wait_until(lambda name=name, count=count: len(self.detections[name]) > count)

    def run_steps(self, times_sec):
        """Publish TF and frames. Return the last contacts."""
        for time_sec in times_sec:
            count = len(self.contacts)
            self.tf.publish(serialize_odometry(VOYAGE, time_sec))
            self.publish_frames(time_sec)
            wait_until(lambda count=count: len(self.contacts) >= count + len(self._rigs))
        return self.contacts[-1]


def get_ids(message):
    return {detection.id for detection in message.detections}


def assert_true_positions(message, time_sec):
    points = [detection.results[0].pose.pose.position for detection in message.detections]
    positions = np.array(sorted((point.x, point.y, point.z) for point in points))
    expected = VOYAGE.get_ship_positions(time_sec)
    assert message.header.frame_id == "base_link" and positions.shape == expected.shape
    assert (np.linalg.norm(positions - expected, axis=1) < 0.2 * np.linalg.norm(expected, axis=1)).all()


def test_tf_that_is_absent_late_or_jumps_back_never_withholds_detections(harness):
    vessel = Vessel(harness, cam=SMALL_RIG)
    node = vessel.start_node(transform_timeout_sec=1.5)
    vessel.publish_frames(0)
    status = wait_for_status(vessel.diagnostics, "no transform from camera_optical_frame to base_link")
    assert status.level == DiagnosticStatus.WARN and not vessel.contacts

    vessel.publish_mountings()
    time.sleep(0.3)
    first_ids = get_ids(vessel.run_steps(np.arange(1, 10) / 10))
    assert_true_positions(vessel.contacts[-1], 0.9)
    count = len(vessel.contacts)
    vessel.publish_frames(1)
    assert len(vessel.contacts) == count, "the detections have not waited for the transform"
    vessel.tf.publish(serialize_odometry(VOYAGE, 1.02))
    wait_until(lambda: len(vessel.contacts) > count)
    assert (
        get_ids(vessel.contacts[-1]) == first_ids
        and vessel.contacts[-1].header.stamp == vessel.detections["cam"][-1].header.stamp
    )

    vessel.publish_frames(1.5)
    wait_for_status(vessel.diagnostics, "from base_link to odom is 0.48 s before")
    assert get_ids(vessel.run_steps([1.6, 2, 2.4])) == first_ids
    looped_ids = get_ids(vessel.run_steps([0, 0.1, 0.2]))
    assert_true_positions(vessel.contacts[-1], 0.2)
    assert (
        get_values(
            wait_until(
                lambda: (each := vessel.diagnostics.wait_for_messages().status[0]).level == DiagnosticStatus.OK and each
            )
        )["contacts"]
        == "tracked in odom"
    )

    node.terminate()
    node.wait(20)
    vessel.start_node()
    assert len(first_ids | looped_ids | get_ids(vessel.run_steps([0, 0.1]))) == 9


def test_two_overlapping_cameras_give_one_contact_per_ship(harness):
    vessel = Vessel(
        harness,
        port=replace(SMALL_RIG, yaw_deg=31, frame_id="port"),
        bow=replace(SMALL_RIG, yaw_deg=8, height_m=4, frame_id="bow"),
    )
    vessel.publish_mountings()
    vessel.start_node()
    assert_true_positions(vessel.run_steps(np.arange(10) / 10), 0.9)
    assert sum(len(log[-1].detections) for log in vessel.detections.values()) >= 5
    assert len(set().union(*map(get_ids, vessel.contacts))) == 3


def test_a_node_publishes_the_contacts_that_process_writes(harness, tmp_path):
    bag_path, flags = (
        write_voyage_bag(tmp_path / "in", 8, rigs={"cam": SMALL_RIG}),
        ("--backend", "torch", "--device", "cpu"),
    )
    process = harness.spawn_process(sys.executable, "-m", "usv_derain", "process", bag_path, tmp_path / "out", *flags)
    assert process.wait(STARTUP_TIMEOUT_SEC) == 0
    vessel = Vessel(harness, cam=SMALL_RIG)
    classes = {topic: import_message_class(msgtype) for topic, (msgtype, _) in CONTACT_OUTPUTS.items()}
    logs = {topic: harness.subscribe_topic(topic, message_class) for topic, message_class in classes.items()}
    vessel.publish_mountings()
    vessel.start_node(backend="torch", device="cpu")
    with open_bag(tmp_path / "out") as bag:
        for _, _, data in bag.read_messages("/tf"):
            vessel.tf.publish(data)
        expected = {
            topic: [deserialize_message(data, classes[topic]) for _, _, data in bag.read_messages(f"/{topic}")]
            for topic in classes
        }
    for index in range(8):
        vessel.publish_frames(index / 10)
    wait_until(lambda: all(len(log) == 8 for log in logs.values()))
    prefix = logs["contacts"][0].detections[0].id.partition("-")[0] + "-"
    for detection in (each for message in logs["contacts"] for each in message.detections):
        detection.id = detection.id.removeprefix(prefix)
    for marker in (each for message in logs["contacts/markers"] for each in message.markers):
        marker.text = marker.text.replace(prefix, "")
    assert {topic: list(log) for topic, log in logs.items()} == expected


@pytest.mark.parametrize("source", ["bag", "demo"])
def test_the_player_provides_what_contacts_need(harness, tmp_path, source):
    harness.start_node(*LOCAL_TF, stages="detect")
    contacts = harness.subscribe_topic("contacts", Detection3DArray)
    recording = write_voyage_bag(tmp_path / "bag", 20, rigs={"cam": SMALL_RIG}) if source == "bag" else "demo"
    harness.start_node(*LOCAL_TF, node="player_node", wait=False, play=recording)
    assert len(contacts.wait_for_messages(5, STARTUP_TIMEOUT_SEC).detections) >= 2


def test_each_lifecycle_transition_works_under_load(harness, tmp_path):
    def change_state(name):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        return harness.call_service(
            ChangeState, "perception_node/change_state", STARTUP_TIMEOUT_SEC, transition=transition
        ).success

    def measure_cpu_share():
        cpu_sec = sum(process.cpu_times()[:2])
        time.sleep(0.5)
        return (sum(process.cpu_times()[:2]) - cpu_sec) / 0.5

    def assert_idle(state):
        wait_for_status(diagnostics, state)
        count = len(detection_log)
        wait_until(lambda: measure_cpu_share() < 0.3)  # a frame size may still be compiling
        assert len(detection_log) == count
        assert not harness.node.count_subscribers(f"{harness.namespace}/image_raw")

    node = harness.start_node(wait=False, lifecycle=True, mask=tmp_path / "missing.png")
    detection_log, diagnostics = harness.subscribe_topic(), harness.subscribe_topic("/diagnostics", DiagnosticArray)
    harness.start_camera(rate_hz=40)
    wait_until(lambda: "waiting for the configure" in node.read_log(), STARTUP_TIMEOUT_SEC)
    process, id_sets = psutil.Process(node.pid), []
    assert_idle("unconfigured")
    assert not change_state("configure") and "missing.png: no such file" in node.read_log()
    assert harness.set_parameter("mask", "").successful
    for _ in range(2):
        assert change_state("configure")
        assert_idle("inactive")
        for _ in range(2):
            assert change_state("activate")
            detection_log.wait_for_messages(3)
            start_time = time.monotonic()
            id_sets.append(get_ids(detection_log.wait_for_messages(5)))
            assert detection_log.get_max_gap_sec(start_time) < MAX_GAP_SEC
            assert change_state("deactivate")
        assert_idle("inactive")
        assert change_state("cleanup")
        assert_idle("unconfigured")
    assert len(set().union(*id_sets)) == 12 and node.read_log().count("the models are unloaded") == 2
    assert change_state("configure") and change_state("activate")
    detection_log.wait_for_messages(3)
    assert change_state("active_shutdown")
    assert_idle("unconfigured")
    node.terminate()
    assert node.wait(20) == 0 and "Traceback" not in node.read_log()
