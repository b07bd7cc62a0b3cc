"""The horizon, and the detector's high-resolution pass along it."""

import cv2
import numpy as np
import pytest
from scenes import get_boxes, matches_all_boxes, render_clear, save_image
from test_backends import BACKENDS

from usv_derain import Pipeline
from usv_derain.geometry.affine import transform_boxes
from usv_derain.geometry.boxes import compute_ious
from usv_derain.geometry.horizon import find_horizon
from usv_derain.pipeline.frame_sample import sample_frame
from usv_derain.pipeline.horizon_band import HorizonBand
from usv_derain.synthetic.ship_sprites import render_ship_sprite

SIZE, HORIZON_ROW, SHIP_LENGTH = (1080, 1920), 420, 20
# The band's segments span columns 0..704, 608..1312 and 1216..1920, so these include every seam.
SHIP_COLUMNS = (300, 598, 694, 950, 1206, 1302, 1650)


def render_sea(ship_columns=(), roll_degrees=0, has_coast=False, has_horizon=True):
    """Return a 1080p frame and the boxes of its distant ships."""
    rng, frame = np.random.default_rng(0), np.full((*SIZE, 3), (205, 190, 175), np.float32)
    if has_coast:
        ridge = HORIZON_ROW - 260 + 90 * np.sin(np.arange(SIZE[1]) / 170) + 30 * np.sin(np.arange(SIZE[1]) / 47)
        frame[np.arange(SIZE[0])[:, None] > ridge] = (120, 115, 95)
    if has_horizon:
        waves = cv2.resize(rng.normal(0, 4, (220, 120)), (SIZE[1], SIZE[0] - HORIZON_ROW))
        frame[HORIZON_ROW:] = np.add((160, 140, 115), waves[..., None])
    sprite, boxes = render_ship_sprite(np.random.default_rng(1), SHIP_LENGTH, 1), []
    for left in ship_columns:
        boxes.append((left, HORIZON_ROW + 14 - len(sprite), left + SHIP_LENGTH, HORIZON_ROW + 14))
        region = frame[boxes[-1][1] : boxes[-1][3], left : left + SHIP_LENGTH]
        region[:] = region * (1 - sprite[..., 3:] / 255) + sprite[..., :3]
    roll = cv2.getRotationMatrix2D((SIZE[1] / 2, HORIZON_ROW), roll_degrees, 1)
    frame = cv2.warpAffine(frame, roll, SIZE[::-1], borderMode=cv2.BORDER_REPLICATE) + rng.normal(0, 1, (*SIZE, 1))
    return frame.clip(0, 255).astype(np.uint8), transform_boxes(np.reshape(boxes, (-1, 4)), roll)


@pytest.mark.parametrize("has_coast", [False, True])
@pytest.mark.parametrize("roll_degrees", [0, 4, -15])
def test_horizon_is_found_under_roll_and_below_a_coast(roll_degrees, has_coast):
    horizon = find_horizon(sample_frame(render_sea((), roll_degrees, has_coast)[0], None).thumbnail)
    half_rise = np.tan(np.radians(roll_degrees)) * SIZE[1] / 2
    expected_rows = HORIZON_ROW + half_rise, HORIZON_ROW - half_rise
    assert (horizon.left * SIZE[0], horizon.right * SIZE[0]) == pytest.approx(expected_rows, abs=20)


@pytest.mark.parametrize(
    "scene", [{}, {"roll_degrees": 8}, {"has_coast": True}, {"has_horizon": False}], ids=lambda scene: str(scene)
)
def test_each_distant_ship_is_reported_once(make_pipeline, scene):
    frame, expected_boxes = render_sea(SHIP_COLUMNS, **scene)
    boxes = get_boxes(make_pipeline(stages="detect")(frame))
    assert matches_all_boxes(boxes, expected_boxes) and ((compute_ious(expected_boxes, boxes) > 0).sum(1) == 1).all()
    assert not matches_all_boxes(get_boxes(make_pipeline(stages="detect", detector_size=640)(frame)), expected_boxes)


def test_near_ships_are_the_same_as_with_one_pass(make_pipeline):
    auto, one_pass = (
        make_pipeline(stages="detect", detector_size=size)(render_clear(0, SIZE)) for size in ("auto", 640)
    )
    assert auto.detections == one_pass.detections


@pytest.mark.parametrize(("backend", "device"), BACKENDS)
def test_band_is_dehazed_and_masked_alike_on_every_backend(backend, device, tmp_path):
    (frame, expected_boxes), mask = render_sea(SHIP_COLUMNS, 8), np.full((90, 160, 3), 255, np.uint8)
    mask[:, 130:] = 0
    settings = {"stages": "dehaze,detect", "gate": False, "mask": save_image(tmp_path / "mask.png", mask)}
    actual, expected = (
        get_boxes(Pipeline(backend=name, device=each, **settings).begin(frame))
        for name, each in ((backend, device), ("torch", "cpu"))
    )
    assert matches_all_boxes(actual, expected_boxes[:-1]) and matches_all_boxes(actual, expected, 0.8)
    assert actual[:, 0].max() < 130 * 12


@pytest.mark.parametrize("fps", [2, 4, 10, 15, 30, 60])
def test_every_segment_is_searched_within_half_a_second(fps):
    band, thumbnail = HorizonBand(SIZE), sample_frame(render_sea()[0], None).thumbnail
    schedule = [[segment.index for segment in band.select_segments(thumbnail, 1 / fps)] for _ in range(5 * fps)]
    assert schedule[0] == [0, 1, 2] and sum(map(len, schedule)) <= 3 + 5 * 3 / 0.3
    for index in range(3):
        assert np.diff([frame for frame, indices in enumerate(schedule) if index in indices]).max() / fps <= 0.5


def test_new_distant_ship_is_reported_within_half_a_second_and_then_on_every_frame(make_pipeline):
    pipeline, (empty, _), (frame, expected_boxes) = make_pipeline(stages="detect"), render_sea(), render_sea([1650])
    results = [pipeline(frame if index >= 12 else empty, index / 20) for index in range(50)]
    assert not any(result.detections for result in results[:12])
    is_found = [matches_all_boxes(get_boxes(result), expected_boxes) for result in results[12:]]
    assert is_found.index(True) <= 10 and all(is_found[is_found.index(True) :])
    assert len({detection.track_id for result in results for detection in result.detections} - {None}) == 1
