"""`usv-derain dataset`."""

import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import SIZE, get_seascape, matches_all_boxes, render_clear, save_image, write_camera_bag

from usv_derain import Detection, InputError
from usv_derain.evaluation.dataset_manifest import MANIFEST_NAME, read_manifest
from usv_derain.evaluation.label_files import read_yolo
from usv_derain.recordings.videos import open_video_writer
from usv_derain.tools.dataset.pool import CandidatePool
from usv_derain.tools.dataset.signature import compute_signature, is_near_duplicate
from usv_derain.tools.dataset.splitting import AssignedFrame, TimeSplitter
from usv_derain.tools.dataset.track_filling import TrackFiller
from usv_derain.training.detector_data import read_dataset

NO_BOXES = np.zeros((0, 4))


def render_scene(index):
    return get_seascape(SIZE, index)(3.0 * index)


def write_video(path, frames):
    with open_video_writer(path, 10) as write_frame:
        for bgr in frames:
            write_frame(bgr, None)
    return path


def read_files(directory):
    return {path: path.read_bytes() for path in directory.glob("*/*/*")}


@pytest.mark.parametrize("scene_indices", [np.repeat(np.arange(24), 5), np.tile(np.arange(24), 5)])
def test_repeated_scenes_give_different_images_that_train_reads(run_cli, tmp_path, scene_indices):
    scenes = [render_scene(index) for index in range(24)]
    video = write_video(tmp_path / "my <clip>.mp4", (scenes[index] for index in scene_indices))
    output = run_cli("dataset", video, tmp_path / "set", "--frames", 20)
    entries = read_manifest(tmp_path / "set")
    assert len({scene_indices[entry.frame_index] for entry in entries}) == len(entries) == 20
    assert "120/120" in output and "model-labelled" in output
    assert all((entry.source, entry.stamp_ns) == (str(video), entry.frame_index * 10**8) for entry in entries)
    names, images = read_dataset(tmp_path / "set/data.yaml")
    assert names == ["ship", "buoy"] and len(images.validation) in (3, 4, 5) and len(images.training) >= 15
    splits = [entry.split for entry in entries]
    assert splits == sorted(splits)  # the entries are in time order, and validation is the end
    scene_index = scene_indices[entries[0].frame_index]
    boxes = read_yolo(tmp_path / "set" / entries[0].image.replace("images", "labels").replace(".jpg", ".txt"))
    assert matches_all_boxes(
        boxes[:, :4] * (SIZE[::-1] * 2), get_seascape(SIZE, scene_index).get_boxes(3 * scene_index)
    )
    assert cv2.imread(str(tmp_path / "set/contact_sheet_01.jpg")).shape[0] > 4 * 200
    assert len(json.loads((tmp_path / "set/label_studio/tasks_01.json").read_text())) == 20


def test_a_second_run_adds_new_frames_and_keeps_the_corrections(run_cli, tmp_path):
    blind_frames = [np.zeros((*SIZE, 3), np.uint8), np.full((*SIZE, 3), 255, np.uint8)]
    bag = write_camera_bag(tmp_path / "bag", [*map(render_scene, range(3)), *blind_frames])
    dataset = tmp_path / "set"
    assert "fewer than --frames 9" in run_cli("dataset", bag, dataset, "--frames", 9)
    assert [entry.frame_index for entry in read_manifest(dataset)] == [0, 1, 2]
    assert "labels of 1 frames are model-labelled" in run_cli("evaluate", dataset / "data.yaml")

    (dataset / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [person, Vessel]\n")
    for path in dataset.glob("labels/*/*"):
        path.write_text("0 0.5 0.5 0.1 0.1\n")
    min(dataset.glob("images/train/*")).unlink()
    corrected = read_files(dataset)
    assert "Added 0 frames" in run_cli("dataset", bag, dataset)
    for index in range(1, 6):
        save_image(tmp_path / f"more/{index}.png", render_scene(index))
    run_cli("dataset", tmp_path / "more", bag, dataset)
    assert [entry.frame for entry in read_manifest(dataset)[3:]] == ["3.png", "4.png", "5.png"]
    assert corrected.items() <= read_files(dataset).items()
    new_label_paths = set(dataset.glob("labels/*/*")) - corrected.keys()
    assert {class_id for path in new_label_paths for class_id in read_yolo(path)[:, 4]} == {1}
    assert read_dataset(dataset)[0] == ["person", "Vessel"]


def test_unusable_arguments_are_refused_and_nothing_is_written(run_cli, tmp_path):
    images = save_image(tmp_path / "images/0.png", render_clear()).parent
    dark = save_image(tmp_path / "dark/0.png", render_clear() * 0).parent
    for arguments, expected_message in (
        ((images, dark), "has no manifest.jsonl"),
        ((images, images), "would replace the input"),
        ((dark, tmp_path / "set"), "blind in all 1 frames"),
        ((images, tmp_path / "missing.mp4", tmp_path / "set"), "no such file"),
        ((images, tmp_path / "set", "--frames", 0), "--frames must be from 1"),
        ((images, tmp_path / "set", "--stages", "dehaze"), "needs the detect stage"),
    ):
        assert expected_message in run_cli("dataset", *arguments, code=2)
    assert {path.name for path in tmp_path.rglob("*")} == {"images", "dark", "0.png"}


def test_a_data_set_inside_its_input_is_not_read_as_input(run_cli, tmp_path):
    save_image(tmp_path / "0.png", render_clear())
    run_cli("dataset", tmp_path, tmp_path / "set")
    assert "Added 0 frames" in run_cli("dataset", tmp_path, tmp_path / "set")


def test_noise_and_shake_are_near_duplicates_but_a_new_ship_is_not():
    frame, rng = render_clear(), np.random.default_rng(0)
    with_ship, box = frame.copy(), np.array([[0.9, 0.43, 0.92, 0.46]])
    with_ship[155:165, 576:589] = 30
    variants = [
        (cv2.add(frame, rng.normal(5, 6, frame.shape), dtype=cv2.CV_8U), NO_BOXES),
        (np.pad(frame, ((2, 0), (3, 0), (0, 0)), "edge")[:-2, :-3], NO_BOXES),
        (frame, box),  # only the detector differs
        (with_ship, box),
        (render_clear(6), NO_BOXES),
    ]
    original = compute_signature(frame, NO_BOXES, NO_BOXES)
    results = [is_near_duplicate(original, compute_signature(bgr, boxes, boxes)) for bgr, boxes in variants]
    assert results == [True, True, True, False, False]


def test_the_pool_is_bounded_and_keeps_rare_and_valuable_frames():
    rng, pool = np.random.default_rng(0), CandidatePool(10, [])
    for index in range(500):
        bgr = rng.integers(60, size=(72, 128, 3), dtype=np.uint8) + (150 if index == 100 else 50)
        signature = compute_signature(bgr, NO_BOXES, NO_BOXES)
        pool.add_candidate(
            SimpleNamespace(index=index, time_sec=9 * index, signature=signature, value=3 if index == 200 else 1)
        )
        assert len(pool) == min(index + 1, 10)
    assert [candidate.index for candidate in pool.rank_candidates()][:2] == [200, 100]


def test_tracks_fill_a_miss_and_a_weak_start_but_not_across_a_cut():
    filler, candidates, flicker_counts = TrackFiller(), [], []
    for index, state in enumerate(["weak", "seen", "seen", "seen", "missed", "seen", "missed", "cut"]):
        ship = Detection((100 + index, 50, 160 + index, 70), 0.9, "ship", 1)
        detections = [ship] * (state in ("seen", "cut"))
        flicker_counts.append(filler.add_frame(index / 10, detections, state == "cut"))
        weak = [ship] * (state == "weak")
        candidates.append(SimpleNamespace(time_sec=index / 10, detections=detections, weak_detections=weak, filled=[]))
        filler.add_candidate(candidates[-1])
    filled = {index: each.filled[0].box for index, each in enumerate(candidates) if each.filled}
    assert filled == {0: (100, 50, 160, 70), 4: pytest.approx((104, 50, 164, 70))}
    assert flicker_counts == [0, 0, 0, 0, 1, 0, 1, 0]


@pytest.mark.parametrize("seed", range(3))
def test_neighbours_never_straddle_the_splits(seed):
    rng, gray = np.random.default_rng(seed), cv2.cvtColor(render_clear(), cv2.COLOR_BGR2GRAY)[::5, ::5]
    assigned = [AssignedFrame(500.0, gray, "val"), AssignedFrame(1500.0, gray, "train")]
    times_sec = rng.uniform(0, 2000, 300)
    splitter = TimeSplitter(sorted(times_sec), assigned)
    for time_sec in times_sec:
        if split := splitter.find_split(time_sec, gray):
            splitter.add_frame(time_sec, gray, split)
            assigned.append(AssignedFrame(time_sec, gray, split))
    training, validation = ([each.time_sec for each in assigned if each.split == split] for split in ("train", "val"))
    assert np.abs(np.subtract.outer(training, validation)).min() > 10
    assert len(assigned) > 270 and 0.12 < len(validation) / len(assigned) < 0.28


@given(st.binary() | st.lists(st.sampled_from([b"{", b"}", b'"image":', b'"a"', b"\n", b"1", b","])).map(b"".join))
def test_any_manifest_is_parsed_or_refused_with_its_line(tmp_path_factory, content):
    (tmp_path_factory.getbasetemp() / MANIFEST_NAME).write_bytes(content)
    try:
        assert read_manifest(tmp_path_factory.getbasetemp()) == []
    except InputError as error:
        assert f"{MANIFEST_NAME}, line " in str(error)
