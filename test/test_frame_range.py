"""`--start`, `--end` and `--stride`, and `process` with detections alone."""

import json

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import HAZE, render_clear, save_image, write_camera_bag

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.frame_range import FrameRange
from usv_derain.recordings.bag import open_bag
from usv_derain.recordings.reader import open_recording
from usv_derain.synthetic.seascape import SyntheticRecording
from usv_derain.tools.demo import write_synthetic_bag

FRAMES = [np.full((48, 64, 3), 20 + 4 * index, np.uint8) for index in range(50)]


def write_video(path, parameters):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"x264-params": f"keyint=8:scenecut=0:{parameters}", "crf": "5"})
        stream.codec_context.height, stream.codec_context.width = FRAMES[0].shape[:2]
        for bgr in FRAMES:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(bgr, format="bgr24")))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module", params=["images", "bag", "a.mp4", "open-gop.mp4", "a.mkv", "a.ts", "a.avi"])
def recording_path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("range") / request.param
    if request.param == "images":
        for index, bgr in enumerate(FRAMES):
            save_image(path / f"{index}.png", bgr)
        return path
    if request.param == "bag":
        return write_camera_bag(path, FRAMES)
    return write_video(path, f"bframes=3:b-adapt=0:open-gop={int('open' in request.param)}")


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"start": 1.7, "end": 3}, range(17, 30)),
        ({"start": "0:01.6", "stride": 7}, range(16, 50, 7)),
        ({"start": 2.3}, range(23, 50)),
        ({"end": 0.25}, range(3)),
        ({"stride": 20}, range(0, 50, 20)),
        ({"start": 60}, range(0)),
    ],
)
def test_a_range_selects_the_same_frames_of_every_recording(recording_path, limits, expected):
    recording = open_recording(recording_path, fps=10, frame_range=FrameRange(**limits))
    frames = list(recording.read_frames())
    assert [frame.index for frame in frames] == list(expected) and not recording.notes
    all_frames = list(open_recording(recording_path, fps=10).read_frames())
    assert all(np.array_equal(each.bgr, all_frames[each.index].bgr) for each in frames)
    assert [frame.stamp_ns for frame in frames] == [all_frames[index].stamp_ns for index in expected]
    assert recording.selected_count in (len(expected), None)


@given(st.text("0123456789:.-e ") | st.text())
def test_any_time_is_parsed_or_refused(text):
    try:
        assert 0 <= FrameRange(start=text).start < np.inf
    except ConfigurationError as error:
        assert str(error).startswith("start: ")


def test_clock_times_are_converted_to_seconds():
    assert [FrameRange(start=text).start for text in ("90", "1:30", "90:00", "1:02:03.5")] == [90, 90, 5400, 3723.5]


def test_an_invalid_range_names_the_cause(run_cli, tmp_path):
    bag, output_path = write_camera_bag(tmp_path / "bag", FRAMES[:3]), tmp_path / "out.jsonl"
    images = save_image(tmp_path / "images/0.png", FRAMES[0]).parent
    for source, flags, expected_message in (
        (bag, ("--start", 2, "--end", 1), "must be later than --start"),
        (bag, ("--stride", 0), "stride: "),
        (bag, ("--start", "1:00"), "none between --start (60 s) and its end"),
        (images, ("--end", 1), "images need --fps"),
    ):
        for command in (("process", source, output_path), ("evaluate", source), ("dataset", source, tmp_path / "set")):
            assert expected_message in run_cli(*command, *flags, code=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bag", "images"]


def test_a_part_of_a_bag_keeps_its_static_transforms_and_gives_contacts(run_cli, tmp_path):
    write_synthetic_bag(SyntheticRecording(20, (360, 640)), tmp_path / "bag")
    run_cli("process", tmp_path / "bag", "--start", 0.5, "--end", 1.7, "--stride", 2, tmp_path / "out")
    with open_bag(tmp_path / "out") as bag:
        counts = {connection.topic: connection.msgcount for connection in bag.connections}
        assert bag.duration_sec == pytest.approx(1.1)
    assert counts["/camera/image_raw"] == counts["/detections"] == counts["/contacts"] == 6
    assert (counts["/tf_static"], counts["/tf"]) == (1, 12)


def test_detections_alone_equal_those_of_a_full_run_and_have_the_weather(run_cli, tmp_path):
    bag = write_camera_bag(tmp_path / "bag", [HAZE(render_clear(index / 10), 0) for index in range(3)])
    run_cli("process", bag, tmp_path / "full", "--detections", tmp_path / "full.jsonl")
    run_cli("process", bag, tmp_path / "output.jsonl")
    run_cli("process", bag, "--detections", tmp_path / "flag.jsonl")
    (text,) = {(tmp_path / f"{name}.jsonl").read_text() for name in ("full", "output", "flag")}
    records = list(map(json.loads, text.splitlines()))
    assert len(records) == 3 and all(each["weather"]["haze"] > 0.5 > each["weather"]["rain"] for each in records)
    assert all(each["detections"] for each in records)
    assert "pass an OUTPUT" in run_cli("process", bag, code=2)
