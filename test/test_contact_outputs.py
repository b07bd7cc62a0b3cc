"""Contacts through `process` and `evaluate`, and their messages."""

import json
from dataclasses import replace

import numpy as np
import pytest
from voyages import RIG, VOYAGE, BoxSimulation, write_voyage_bag

from usv_derain.messages import cdr, contact_messages
from usv_derain.recordings.bag import open_bag
from usv_derain.synthetic.voyage import Ship, Voyage


def read_topic(bag_path, topic, msgtype):
    with open_bag(bag_path) as bag:
        return [cdr.deserialize_message(data, msgtype) for _, _, data in bag.read_messages(topic)]


def read_cloud(data):
    cloud = cdr.deserialize_message(data, cdr.POINT_CLOUD)
    return np.frombuffer(cloud.data, [(field.name, "<f4") for field in cloud.fields], cloud.width)


def evaluate_contacts(run_cli, bag_path, *flags):
    json_path = bag_path.with_name("scores.json")
    run_cli("evaluate", bag_path, "--contact-labels", "/truth", "--stages", "detect", "--json", json_path, *flags)
    return json.loads(json_path.read_text())["recordings"][0]["arms"]["restored"]["contacts"]


@pytest.mark.parametrize("has_tf", [True, False])
def test_the_contacts_of_a_rendered_voyage_are_accurate(run_cli, tmp_path, has_tf):
    bag_path = write_voyage_bag(tmp_path / "bag", 30, black_indices=[12], has_tf=has_tf)
    scores = evaluate_contacts(run_cli, bag_path, *(() if has_tf else ("--camera-height-m", 3, "--camera-yaw-deg", 25)))
    assert scores["found_share"] > 0.92 and scores["id_switches"] == 0 and scores["range_known_share"] > 0.9
    assert scores["bearing_error_p90_deg"] < 1 and scores["range_error_p90"] < 0.2


def test_a_bag_without_tf_gets_detections_and_a_message_that_names_the_transform(run_cli, tmp_path):
    bag_path, cause = (
        write_voyage_bag(tmp_path / "bag", 2, has_tf=False),
        "no transform from camera_optical_frame to base_link",
    )
    assert f"2 frames without contacts ({cause})" in run_cli("process", bag_path, tmp_path / "out")
    assert len(read_topic(tmp_path / "out", "/detections", cdr.DETECTIONS)) == 2
    assert cause in run_cli("evaluate", bag_path, "--contact-labels", "/truth", code=2)


def test_process_takes_several_cameras_with_their_own_settings(run_cli, tmp_path):
    rigs = {"port": replace(RIG, yaw_deg=31, frame_id="port"), "bow": replace(RIG, yaw_deg=8, frame_id="bow")}
    bag_path, topics = write_voyage_bag(tmp_path / "bag", 5, rigs=rigs), ("--topic", "/port/image_raw,/bow/image_raw")
    assert "10 frames" in (output := run_cli("process", bag_path, tmp_path / "out", *topics)) and "3 contacts" in output
    assert len(read_topic(tmp_path / "out", "/contacts", cdr.CONTACTS)) == 10
    id_sets = [
        {each.id for each in read_topic(tmp_path / "out", f"/{name}/detections", cdr.DETECTIONS)[-1].detections}
        for name in rigs
    ]
    assert all(id_sets) and not id_sets[0] & id_sets[1]
    (tmp_path / "params.yaml").write_text("/**:\n  ros__parameters:\n    bow.confidence: 1.0\n")
    run_cli("process", bag_path, tmp_path / "out", *topics, "--force", "--params-file", tmp_path / "params.yaml")
    assert [
        bool(read_topic(tmp_path / "out", f"/{name}/detections", cdr.DETECTIONS)[-1].detections) for name in rigs
    ] == [True, False]
    assert "need a bag" in run_cli("process", bag_path, tmp_path / "out.mp4", *topics, code=2)


@pytest.mark.parametrize("frame_id", ["", "map", "base_link", "wamv/é"])
def test_the_direct_cdr_equals_that_of_rosbags(frame_id):
    contacts = replace(
        BoxSimulation(VOYAGE, RIG).run_frame(RIG, 0), ids=["1", "abcd-22", "é"], labels=["ship", "a", "sailing boat"]
    )
    data = contact_messages.serialize_contacts(cdr.make_header(10**9 + 5, frame_id), contacts)
    message = cdr.deserialize_message(data, cdr.CONTACTS)
    assert bytes(cdr.TYPESTORE.serialize_cdr(message, cdr.CONTACTS)).ljust(len(data), b"\0") == data
    last, position = message.detections[2], message.detections[2].bbox.center.position
    assert (last.id, last.results[0].hypothesis.class_id, last.results[0].hypothesis.score) == (
        "é",
        "sailing boat",
        0.8,
    )
    assert last.header == message.header and last.results[0].pose.pose == last.bbox.center
    assert [position.x, position.y, position.z, last.bbox.size.y] == [*contacts.positions[2], contacts.sizes[2, 1]]
    assert np.array_equal(last.results[0].pose.covariance.reshape(6, 6)[:3, :3], contacts.covariances[2])


def test_the_clouds_and_markers_tell_a_known_range_from_an_unknown_one():
    simulation, header = (
        BoxSimulation(Voyage([Ship(40, 35, 10), Ship(3000, 15, 200)], roll_deg=0.1), RIG),
        cdr.make_header(1, "base_link"),
    )
    contacts = simulation.run_frame(RIG, 0, jitter=0)
    motion = read_cloud(contact_messages.serialize_motion(header, contacts))
    assert np.isnan(motion["cpa_distance"]).tolist() == [False, True] and np.allclose(
        motion["x"], contacts.positions[:, 0]
    )
    points = read_cloud(contact_messages.serialize_obstacles(header, contacts))
    assert np.hypot(points["x"], points["y"]) == pytest.approx(40, rel=0.1)
    assert np.hypot(np.ptp(points["x"]), np.ptp(points["y"])) == pytest.approx(10, rel=0.1)
    markers = cdr.deserialize_message(contact_messages.serialize_markers(header, contacts), cdr.MARKERS).markers
    assert [each.ns for each in markers] == ["", "extent", "label", "label", "lines"] and "range unknown" in markers[
        3
    ].text
    empty = BoxSimulation(Voyage([]), RIG).run_frame(RIG, 0)
    assert not len(read_cloud(contact_messages.serialize_obstacles(header, empty)))
