import shutil
import sqlite3

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag2
from scenes import START_NS, write_camera_bag

from usv_derain.core.errors import RecordingError
from usv_derain.messages import cdr
from usv_derain.recordings.reader import open_recording

FRAMES = list(np.random.default_rng(0).integers(256, size=(12, 128, 128, 3), dtype=np.uint8))
PLUGINS, MODES = rosbag2.StoragePlugin, rosbag2.CompressionMode


def read_recording(path, topic=None):
    recording = open_recording(path, topic)
    return [frame.bgr for frame in recording.read_frames()], recording.notes


def write_compressed_bag(path, plugin, mode):
    writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
    writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/cam", cdr.IMAGE, typestore=cdr.TYPESTORE)
        for index, bgr in enumerate(FRAMES):
            writer.write(connection, START_NS + index, cdr.serialize_image(cdr.make_header(index, ""), bgr))
    return path


@pytest.mark.parametrize("name", ["directory", "single.mcap", "single.db3", "run #1? 100%é/directory"])
def test_each_storage_format_round_trips(tmp_path, name):
    assert np.array_equal(read_recording(write_camera_bag(tmp_path / name, FRAMES))[0], FRAMES)
    assert [path.name for path in tmp_path.iterdir()] == [name.split("/")[0]]


@pytest.mark.parametrize(
    ("plugin", "mode"), [(PLUGINS.SQLITE3, MODES.FILE), (PLUGINS.SQLITE3, MODES.MESSAGE), (PLUGINS.MCAP, MODES.STORAGE)]
)
def test_compressed_bags_with_and_without_metadata(tmp_path, plugin, mode):
    bag = write_compressed_bag(tmp_path / "bag", plugin, mode)
    assert np.array_equal(read_recording(bag)[0], FRAMES)
    (bag / "metadata.yaml").unlink()
    assert np.array_equal(read_recording(bag)[0], FRAMES)


def test_split_files_are_read_in_numeric_order(tmp_path):
    for number, frames in ((2, FRAMES[:5]), (10, FRAMES[5:])):
        write_camera_bag(tmp_path / f"bag_{number}.db3", frames)
    assert np.array_equal(read_recording(tmp_path)[0], FRAMES)


def test_ambiguous_or_unknown_topic_error_lists_the_camera_topics(tmp_path):
    bag = write_camera_bag(tmp_path / "bag", FRAMES[:2], ("/port", "/bow"))
    with pytest.raises(RecordingError, match="--topic: /port, /bow"):
        read_recording(bag)
    with pytest.raises(RecordingError, match="it has /port, /bow"):
        read_recording(bag, "/stern")
    assert len(read_recording(bag, "bow")[0]) == 2


@pytest.mark.parametrize("mode", [MODES.NONE, MODES.STORAGE])
@pytest.mark.parametrize("tail", [b"", bytes(4096)], ids=["truncated", "zero_filled"])
def test_truncated_mcap_yields_its_intact_messages(tmp_path, mode, tail):
    (file,) = write_compressed_bag(tmp_path / "bag", PLUGINS.MCAP, mode).glob("*.mcap")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 7 // 10] + tail)
    frames, (note,) = read_recording(tmp_path / "bag")
    assert 7 <= len(frames) <= 8 and np.array_equal(frames, FRAMES[: len(frames)])
    assert f"the {len(frames)} messages" in note


def test_damaged_bag_error_names_the_repair_command(tmp_path):
    bag = write_camera_bag(tmp_path / "bag", FRAMES)
    (file,) = bag.glob("*.db3")
    shutil.copytree(bag, tmp_path / "yaml")
    (tmp_path / "yaml/metadata.yaml").write_text("[")
    file.write_bytes(file.read_bytes()[:100_000])
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n" + bytes(50))
    (tmp_path / "invalid.mcap").write_bytes(zstandard.compress(b"invalid"))
    for name, repair_command in {
        "bag": ".recover",
        "yaml": "ros2 bag reindex",
        "old.bag": "rosbag reindex",
        "invalid.mcap": "mcap recover",
    }.items():
        with pytest.raises(RecordingError, match=repair_command):
            read_recording(tmp_path / name)


def test_corrupt_message_affects_only_its_frame(tmp_path):
    bag = write_camera_bag(tmp_path / "bag.db3", FRAMES[:3])
    with sqlite3.connect(bag) as database:
        database.execute("UPDATE messages SET data = substr(data, 1, 100) WHERE id = 2")
    assert [frame is None for frame in read_recording(bag)[0]] == [False, True, False]


@pytest.fixture(scope="module")
def small_mcap(tmp_path_factory):
    return write_camera_bag(tmp_path_factory.mktemp("mcap") / "complete.mcap", [frame[:8, :8] for frame in FRAMES])


@given(st.floats(0, 1))
def test_mcap_truncated_at_any_offset_yields_a_prefix_or_an_error(small_mcap, fraction):
    truncated_path = small_mcap.with_name("truncated.mcap")
    truncated_path.write_bytes(small_mcap.read_bytes()[: int(fraction * small_mcap.stat().st_size)])
    try:
        frames, _ = read_recording(truncated_path)
    except RecordingError as error:
        assert "truncated" in str(error)
    else:
        assert np.array_equal(frames, [frame[:8, :8] for frame in FRAMES[: len(frames)]])
