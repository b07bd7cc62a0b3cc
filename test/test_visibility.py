"""Blind and degraded views, and drops on the lens."""

import json

import cv2
import numpy as np
import pytest
from scenes import SIZE, get_boxes, get_seascape, matches_all_boxes, render_clear, write_camera_bag

from usv_derain.messages import cdr
from usv_derain.networks.view import VIEW_CLASSES, VIEW_MAP_SIZE
from usv_derain.pipeline.camera_health import HealthMonitor
from usv_derain.pipeline.frame_sample import sample_frame
from usv_derain.pipeline.view_gauge import ViewMeasurement
from usv_derain.recordings.bag import open_bag
from usv_derain.synthetic import visibility
from usv_derain.synthetic.visibility import BLIND_RENDERERS, add_sensor_noise


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def render_empty_sea(rng):
    levels = np.repeat([(205, 190, 175), (150, 125, 95)], SIZE[0] // 2, 0)[:, None].repeat(SIZE[1], 1)
    return add_sensor_noise(levels, rng, 1.5)


@pytest.mark.parametrize("name", BLIND_RENDERERS)
def test_each_fault_is_blind_at_once_and_clears_at_once(make_pipeline, rng, name):
    pipeline, (render, reason) = make_pipeline(stages=()), BLIND_RENDERERS[name]
    frames = [render_clear(index / 10) for index in range(16)]
    frames[4:12] = [render(frame, rng) for frame in frames[4:12]]
    reasons = [pipeline(frame, index / 10).blind for index, frame in enumerate(frames)]
    assert reasons == [None] * 4 + [reason] * 8 + [None] * 4
    assert pipeline(frames[5]).blind == reason


@pytest.mark.parametrize(("level", "reason"), [(0, "dark"), (5, "dark"), (255, "washed out"), (140, "washed out")])
@pytest.mark.parametrize("text", ["", "2026-01-01 12:00:00"])
def test_blank_frame_is_blind_and_not_restored(make_pipeline, rng, level, reason, text):
    frame = add_sensor_noise(np.full((*SIZE, 3), level), rng, 2)
    cv2.putText(frame, text, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    result = make_pipeline(gate=False)(frame)
    assert result.blind == reason and result.applied == () and np.array_equal(result.image, frame)


def test_one_boat_in_uniform_fog_is_not_blind(make_pipeline):
    frame = np.full((*SIZE, 3), 150, np.uint8)
    frame[170:176, 300:320] = 120
    assert make_pipeline(stages=())(frame).blind is None


@pytest.mark.parametrize(
    ("render", "reason"),
    [
        (lambda bgr, rng: bgr, None),
        (lambda _, rng: render_empty_sea(rng), None),
        (lambda bgr, rng: visibility.render_dusk(bgr, rng, 0.5, 3), None),
        (lambda bgr, rng: visibility.render_fog(bgr, rng, 0.4), None),
        (visibility.render_dusk, "low light"),
        (visibility.render_night, "low light"),
        (lambda bgr, rng: visibility.render_fog(bgr, rng, 0.07), "dense fog"),
        (lambda bgr, rng: visibility.render_tarpaulin(bgr, rng, 0.38), "partly covered"),
        (lambda bgr, rng: visibility.render_drops(bgr, rng, 0.45), "wet or dirty lens"),
    ],
    ids=["clear", "empty sea", "evening", "haze", "dusk", "night", "fog", "cover", "drops"],
)
def test_a_poor_view_is_degraded_and_not_blind(make_pipeline, rng, render, reason):
    result = make_pipeline(stages=())(render(render_clear(), rng))
    assert (result.blind, result.degraded) == (None, reason)


def test_a_ship_beside_a_cover_is_reported_although_the_camera_is_blind(make_pipeline, rng):
    result = make_pipeline()(visibility.render_tarpaulin(render_clear(), rng, 0.62))
    boxes = get_seascape().get_boxes(0)
    visible_boxes = boxes[boxes[:, 0] > 0.66 * SIZE[1]]
    assert result.blind == "covered" and len(visible_boxes) and matches_all_boxes(get_boxes(result), visible_boxes)


def test_the_lens_share_follows_the_drops_and_falls_after_a_wipe(make_pipeline, rng):
    pipeline, shares = make_pipeline(stages=()), []
    for index in range(40):
        frame = render_clear(index / 10)
        shares.append(
            pipeline(visibility.render_drops(frame, rng, 0.15) if index < 20 else frame, index / 10).lens_obscured
        )
    assert 0.07 < shares[19] < 0.23 and shares[-1] < 0.01


@pytest.mark.parametrize("step", [0.1, 0, -0.1, 3])
@pytest.mark.parametrize("has_clock", [False, True])
def test_a_repeated_frame_is_frozen_until_it_moves(make_pipeline, step, has_clock):
    pipeline, reasons = make_pipeline(stages=()), []
    for index in range(40):
        frame = cv2.putText(render_clear().copy(), f"12:00:{index}" * has_clock, (8, 20), 0, 0.5, (255, 255, 255))
        reasons.append(pipeline(frame, 7 + index * step).blind)
    assert reasons[2] is None and reasons[-1] == "frozen"
    assert pipeline(render_clear(0.1), 7 + 40 * step).blind is None


def test_independent_frames_and_a_static_scene_with_noise_are_not_frozen(make_pipeline, rng):
    pipeline = make_pipeline(stages=())
    assert {pipeline(render_clear()).blind for _ in range(40)} == {None}
    assert {pipeline(add_sensor_noise(render_clear(), rng, 2), index / 10).blind for index in range(15)} == {None}


def test_history_decides_a_frame_that_is_ambiguous_alone():
    def assess_frame(monitor, bgr, misted_probability):
        probabilities = dict.fromkeys(VIEW_CLASSES, 0) | {
            "usable": 1 - misted_probability,
            "misted": misted_probability,
        }
        zeros = np.zeros(VIEW_MAP_SIZE)
        view = ViewMeasurement(probabilities, zeros, zeros, zeros, brightness=150, contrast=80, noise=0.5)
        return monitor.assess_frame(sample_frame(bgr, None), 0.3, lambda: view).blind

    monitor, blurred = HealthMonitor(), cv2.GaussianBlur(render_clear(), (0, 0), 14)
    assert assess_frame(HealthMonitor(), blurred, 0.5) is None
    steps = (render_clear(), 0), (render_clear(0.1), 0.5), (blurred, 0.5), (blurred, 0.5), (render_clear(0.2), 0.5)
    assert [assess_frame(monitor, *step) for step in steps] == [None, None, "misted", "misted", None]


def test_a_processed_bag_has_visibility_first_and_no_empty_detections_when_blind(run_cli, rng, tmp_path):
    frames = [
        render_empty_sea(rng),
        visibility.render_lens_cap(render_clear(), rng),
        visibility.render_dusk(render_clear(), rng),
    ]
    output = run_cli(
        "process", write_camera_bag(tmp_path / "in", frames), tmp_path / "out", "--detections", tmp_path / "d.jsonl"
    )
    assert "1 blind (dark)" in output and "1 degraded (low light)" in output
    with open_bag(tmp_path / "out") as bag:
        messages = [
            (connection.topic, data) for connection, _, data in bag.read_messages() if "image" not in connection.topic
        ]
    assert [topic for topic, _ in messages] == [
        "/visibility",
        "/detections",
        "/visibility",
        "/visibility",
        "/detections",
    ]
    statuses = [
        cdr.deserialize_message(data, cdr.DIAGNOSTICS).status[0] for topic, data in messages if topic == "/visibility"
    ]
    assert [(each.level, each.message) for each in statuses] == [
        (cdr.OK, "ok"),
        (cdr.ERROR, "dark"),
        (cdr.WARN, "degraded: low light"),
    ]
    records = [json.loads(line) for line in (tmp_path / "d.jsonl").read_text().splitlines()]
    assert [(each["blind"], each["degraded"]) for each in records] == [
        (None, None),
        ("dark", None),
        (None, "low light"),
    ]
