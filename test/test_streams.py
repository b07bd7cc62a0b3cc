"""The gate, temporal filtering and tracks."""

import itertools

import cv2
import numpy as np
import pytest
from scenes import (
    HAZE,
    RAIN,
    SIZE,
    compute_psnr,
    get_boxes,
    render_clear,
)

from usv_derain.geometry.affine import make_translation
from usv_derain.geometry.detections import Detections
from usv_derain.pipeline.gate import HysteresisGate
from usv_derain.tracking.tracker import Tracker


def add_noise(frame, seed=0, sigma=2):
    return (frame + np.random.default_rng(seed).normal(0, sigma, frame.shape)).clip(0, 255).astype(np.uint8)


def add_glitter(frame):
    frame, rng = frame.copy(), np.random.default_rng(0)
    for x, y in rng.integers((0, 200), (640, 360), (900, 2)).tolist():
        cv2.line(frame, (x, y), (x + int(rng.integers(6)), y), (255, 255, 255))
    return frame


@pytest.mark.parametrize(
    "frame",
    [render_clear(), add_glitter(render_clear()), add_noise(render_clear() // 5)],
    ids=["day", "glitter", "night"],
)
def test_closed_gate_leaves_the_frame_bit_identical(make_pipeline, frame):
    result = make_pipeline()(frame)
    assert result.applied == () and result.blind is None and np.array_equal(result.image, frame)


def test_each_weather_opens_its_own_stage_on_the_first_frame(make_pipeline):
    assert make_pipeline()(RAIN(render_clear(), 0), stamp_sec=5).applied == ("derain",)
    assert make_pipeline()(HAZE(render_clear(), 0), stamp_sec=5).applied == ("dehaze",)
    assert make_pipeline(haze_threshold=1)(HAZE(render_clear(), 0)).applied == ()


def test_rain_that_is_faint_against_bright_fog_opens_the_gate(make_pipeline):
    foggy = (0.25 * render_clear() + 0.75 * 250).astype(np.uint8)
    assert make_pipeline()(RAIN(foggy, 0)).applied == ("derain", "dehaze")


def test_the_gate_has_hysteresis_and_fades():
    gate = HysteresisGate()
    gate.update_level(0.1, 0.5, 0.1)
    blend_weights = [
        gate.update_level(level, 0.5, 0.1) or gate.blend_weight for level in [0.9] * 12 + [0.4, 0.55] * 10 + [0] * 12
    ]
    assert blend_weights[0] == 0 and set(blend_weights[11:32]) == {1} and blend_weights[-1] == 0
    assert np.abs(np.diff(blend_weights)).max() <= 0.26


def test_gate_closes_when_the_rain_stops(make_pipeline):
    pipeline = make_pipeline(stages="derain")
    applied = [
        pipeline(RAIN(render_clear(t), t) if t < 0.5 else render_clear(t), t).applied for t in np.arange(25) / 10
    ]
    assert applied[0] == applied[5] == ("derain",) and applied[-1] == ()


def test_constant_haze_causes_no_flicker_or_ghosting(make_pipeline):
    # With `keep_exposure`, the mean brightness would follow the input with or without the filter.
    pipeline, stateless = (make_pipeline(stages="dehaze", keep_exposure=0) for _ in range(2))
    times = np.arange(25) / 10
    streamed, independent = (
        [each(add_noise(HAZE(render_clear(t), t), int(10 * t)), t if each is pipeline else None).image for t in times]
        for each in (pipeline, stateless)
    )

    def compute_flicker(frames):
        return np.abs(np.diff([frame.mean() for frame in frames])).mean()

    assert compute_flicker(streamed) < min(compute_flicker(independent) / 3, 0.25)
    assert compute_psnr(streamed[-1], independent[-1]) > 33


@pytest.mark.parametrize(
    ("change", "stamp"), [(lambda f: f, 0.0), (lambda f: f, 60.0), (lambda f: f[::-1], 10.3), (lambda f: f[8:], 10.3)]
)
def test_time_jump_scene_cut_or_size_change_resets_the_stream(make_pipeline, change, stamp):
    pipeline, frame = make_pipeline(stages="dehaze", gate=False), np.ascontiguousarray(change(HAZE(render_clear(2), 0)))
    for index in range(3):
        pipeline(HAZE(render_clear(index / 10), 0), 10 + index / 10)
    assert compute_psnr(pipeline(frame, stamp).image, make_pipeline(stages="dehaze", gate=False)(frame).image) > 70


def get_ids_left_to_right(result):
    return [
        detection.track_id
        for detection in sorted(result.detections, key=lambda detection: detection.box[0])
        if detection.score > 0.5
    ]


def test_ids_persist_through_roll_and_missed_frames_and_boxes_are_unchanged(make_pipeline):
    pipeline, untracked, id_tuples = make_pipeline(stages="detect"), make_pipeline(stages="detect", track=False), set()
    for t in (0, 0.1, 0.2, 0.9, 1.0, 2.2, 2.3):
        result = pipeline(render_clear(t), t)
        id_tuples.add(tuple(get_ids_left_to_right(result)))
        assert np.array_equal(get_boxes(result), get_boxes(untracked(render_clear(t), t)))
    (ids,) = id_tuples
    assert len(set(ids) - {None}) == 3
    assert not set(get_ids_left_to_right(pipeline(render_clear(), 100))) & set(ids), "ids are not reused after a jump"
    pipeline.reset()
    assert set(get_ids_left_to_right(pipeline(render_clear(), 0))) == set(ids)
    assert set(get_ids_left_to_right(pipeline(render_clear()))) == {None}


def test_small_ship_keeps_its_id_through_camera_motion_and_a_gap():
    tracker, ids, previous_shift = Tracker((1280, 1920), itertools.count(1)), [], 0
    for shift, visible in ((0, True), (0, True), (90, True), (90, False), (90, False), (0, True)):
        ship = Detections(np.array([[900, 600 + shift, 912, 605 + shift]]), np.array([0.3]), np.array([0]))
        ids += tracker.update_tracks(
            ship[: int(visible)], np.array([0.25]), make_translation(0, shift - previous_shift), 0.1
        )[1]
        previous_shift = shift
    assert ids == [1] * 4


def test_new_ship_is_reported_immediately_without_an_id(make_pipeline):
    pipeline, empty = make_pipeline(stages="detect"), render_clear().copy()
    empty[100:230] = empty[100:230, :1]
    pipeline(empty, 0)
    assert get_ids_left_to_right(pipeline(render_clear(), 0.1)) == [None] * 3
    assert None not in get_ids_left_to_right(pipeline(render_clear(0.1), 0.2))


def test_a_cut_between_similar_scenes_does_not_pass_an_id_to_another_ship(make_pipeline):
    pipeline, id_sets = make_pipeline(stages="detect"), []
    for index in range(6):
        frame = render_clear(index / 30)
        frame = frame if index < 3 else cv2.resize(frame[20:-60, 130:], SIZE[::-1])
        detections = pipeline((0.4 * frame + 100).astype(np.uint8), index / 30).detections
        id_sets.append({each.track_id for each in detections} - {None})
    assert id_sets[0] and id_sets[0] == id_sets[2] and id_sets[5] and not id_sets[2] & id_sets[5]
