import json
import sqlite3
from types import SimpleNamespace

import numpy as np
import pytest
from rosbags import rosbag1
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scenes import RAIN_AND_HAZE, START_NS, compute_psnr, render_clear, save_image, write_camera_bag

from usv_derain.messages.encodings import read_image
from usv_derain.recordings.reader import open_recording
from usv_derain.tools.destination import Destination
from usv_derain.tools.process import CameraInput, process_recording

DEGRADED_FRAMES = [RAIN_AND_HAZE(render_clear(index / 10), index / 10) for index in range(3)]
NO_STAGES = "--stages", "none"


def read_bag_messages(bag):
    messages = {}
    with AnyReader([bag]) as reader:
        for connection, _, data in reader.messages():
            is_known_type = connection.msgtype in reader.typestore.fielddefs
            messages.setdefault(connection.topic, []).append(
                reader.deserialize(data, connection.msgtype) if is_known_type else data
            )
    return messages


def test_image_is_restored_and_overwritten_only_with_force(run_cli, tmp_path):
    source, output = save_image(tmp_path / "in.png", DEGRADED_FRAMES[0]), tmp_path / "out.png"
    run_cli("process", source, output, "--detections", tmp_path / "ships.jsonl")
    restored = output.read_bytes()
    assert compute_psnr(read_image(output), render_clear()) > compute_psnr(DEGRADED_FRAMES[0], render_clear()) + 6
    assert len(json.loads((tmp_path / "ships.jsonl").read_text())["detections"]) >= 3
    assert "--force" in run_cli("process", source, output, code=2)
    assert "replace the input" in run_cli("process", source, source, "--force", code=2)
    assert output.read_bytes() == restored
    run_cli("process", source, output, "--force", *NO_STAGES)
    assert np.array_equal(read_image(output), DEGRADED_FRAMES[0])


def test_directory_with_stray_files_and_unusual_names(run_cli, tmp_path, caplog):
    directory, output = tmp_path / "à bord", tmp_path / "à bord/clean"
    for name, frame in zip(("frame10.PNG", "frame2.png", "deck/one two.bmp"), DEGRADED_FRAMES, strict=True):
        save_image(directory / name, frame)
    for name in ("notes.txt", "._frame2.png", "broken.jpg"):
        (directory / name).write_text("x")
    assert "3 frames" in run_cli("process", directory, output, *NO_STAGES)
    assert "broken.jpg" in caplog.text
    (output / "existing.txt").write_text("keep")
    assert "3 frames" in run_cli("process", directory, output, "--force", *NO_STAGES)
    assert [frame.name for frame in open_recording(output).read_frames()] == [
        "deck/one two.bmp",
        "frame2.png",
        "frame10.PNG",
    ]
    assert (output / "existing.txt").read_text() == "keep"


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_videos_keep_their_frames_timing_and_odd_size(run_cli, tmp_path, suffix):
    frames = [render_clear(index)[:301, :401] for index in range(3)]
    for index, frame in enumerate(frames):
        save_image(tmp_path / f"in/{index}.png", frame)
    run_cli("process", tmp_path / "in", tmp_path / f"one{suffix}", "--fps", 5, *NO_STAGES)
    run_cli("process", tmp_path / f"one{suffix}", tmp_path / f"two{suffix}", *NO_STAGES)
    result = list(open_recording(tmp_path / f"two{suffix}").read_frames())
    assert np.diff([frame.stamp_sec for frame in result]) == pytest.approx([0.2, 0.2])
    assert min(compute_psnr(frame.bgr, original) for frame, original in zip(result, frames, strict=True)) > 32


def test_a_video_with_latin1_metadata_opens(run_cli, tmp_path):
    run_cli("process", save_image(tmp_path / "in.png", render_clear()), tmp_path / "video.mkv", *NO_STAGES)
    content = (tmp_path / "video.mkv").read_bytes()
    assert b"Lavf" in content
    (tmp_path / "video.mkv").write_bytes(content.replace(b"Lavf", b"caf\xe9"))
    assert len(list(open_recording(tmp_path / "video.mkv").read_frames())) == 1


def test_ros2_bag_keeps_topics_of_unknown_type(run_cli, tmp_path):
    bag = write_camera_bag(tmp_path / "in.db3", DEGRADED_FRAMES)
    with sqlite3.connect(bag) as database:
        database.execute("INSERT INTO topics VALUES (9, '/sonar', 'boat_msgs/msg/Ping', 'cdr', '', '')")
        database.execute(
            "INSERT INTO messages (topic_id, timestamp, data) VALUES (9, ?, ?)", (START_NS, b"\0\1\0\0ping")
        )
    run_cli("process", bag, tmp_path / "out")
    messages = read_bag_messages(tmp_path / "out")
    assert set(messages) == {"/cam/image_raw", "/sonar", "/restored/image", "/detections", "/visibility"}
    assert messages["/sonar"] == [b"\0\1\0\0ping"]
    for original, restored, detections in zip(
        *(messages[name] for name in ("/cam/image_raw", "/restored/image", "/detections")), strict=True
    ):
        assert original.header == restored.header == detections.header and len(detections.detections) >= 3
    assert "--namespace" in run_cli(
        "process", tmp_path / "out", tmp_path / "again", "--topic", "/cam/image_raw", *NO_STAGES, code=2
    )
    assert not (tmp_path / "again").exists()


def test_ros1_bag_is_converted_to_ros2_with_bearings(run_cli, tmp_path):
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("Header header\nfloat32 knots", "boat_msgs/msg/Speed"))
    types = {name.split("/")[-1]: message_class for name, message_class in store.types.items()}
    header = types["Header"](7, store.types["builtin_interfaces/msg/Time"](100, 5), "cam")
    matrix, region = np.array([500.0, 0, 320, 0, 500, 180, 0, 0, 1]), types["RegionOfInterest"](0, 0, 0, 0, False)
    originals = {
        "/speed": types["Speed"](header, 6.5),
        "/cam/camera_info": types["CameraInfo"](
            header, 360, 640, "plumb_bob", np.zeros(5), matrix, np.zeros(9), np.zeros(12), 0, 0, region
        ),
        "/cam/image_raw": types["Image"](header, 360, 640, "rgb8", 0, 1920, render_clear()[..., ::-1].ravel()),
    }
    with rosbag1.Writer(tmp_path / "in.bag") as writer:
        for index, (topic, message) in enumerate(originals.items()):
            connection = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(connection, START_NS + index, store.serialize_ros1(message, message.__msgtype__))
    run_cli("process", tmp_path / "in.bag", tmp_path / "out")
    messages = {topic: first for topic, (first,) in read_bag_messages(tmp_path / "out").items()}
    assert messages["/speed"].knots == 6.5 and np.array_equal(messages["/cam/camera_info"].k, matrix)
    assert (
        np.array_equal(messages["/restored/image"].data, render_clear().ravel())
        and messages["/restored/image"].header.stamp.nanosec == 5
    )
    assert messages["/detections"].detections[0].results[0].pose.pose.position.z > 0.7


@pytest.mark.parametrize("name", ["out", "out.mp4", "out.mcap"])
def test_interrupted_run_leaves_no_output(make_pipeline, tmp_path, name):
    bag, pipeline = write_camera_bag(tmp_path / "in", DEGRADED_FRAMES), make_pipeline(stages=())

    def begin_or_interrupt(bgr, stamp_sec):
        if stamp_sec > 100.15:
            raise KeyboardInterrupt
        return pipeline.begin(bgr, stamp_sec)

    interrupted = SimpleNamespace(begin=begin_or_interrupt, settings=pipeline.settings)
    with pytest.raises(KeyboardInterrupt):
        process_recording(
            [CameraInput(open_recording(bag), interrupted)],
            Destination(tmp_path / name, tmp_path / "ships.jsonl"),
            show_progress=False,
        )
    assert list(tmp_path.iterdir()) == [bag]


def test_unusable_inputs_name_the_cause(run_cli, tmp_path):
    (tmp_path / "empty").mkdir()
    for name in ("clip.mp4", "photo.jpg", "notes.txt"):
        (tmp_path / name).write_text("not that")
    for name, cause in {
        "empty": "no images",
        "clip.mp4": "not a readable video",
        "photo.jpg": "not a JPEG",
        "notes.txt": "unsupported file type",
    }.items():
        assert cause in run_cli("process", tmp_path / name, tmp_path / "out.mp4", *NO_STAGES, code=2)
    assert not (tmp_path / "out.mp4").exists()
