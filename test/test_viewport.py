"""Frames between black bars."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import RAIN_AND_HAZE, SIZE, get_boxes, get_seascape, matches_all_boxes, render_clear, save_image

from usv_derain.pipeline.viewport import Viewport, find_viewport


def add_bars(frame, rows, columns, level=0):
    return np.pad(frame, ((rows, rows), (columns, columns), (0, 0)), constant_values=level)


@pytest.mark.parametrize(("rows", "columns"), [(70, 0), (0, 110), (40, 60)])
def test_bars_change_neither_the_weather_nor_the_picture_nor_the_detections(make_pipeline, rows, columns):
    picture = RAIN_AND_HAZE(render_clear(), 0)
    frame, margin = add_bars(picture, rows, columns, 16), (int(rows > 0), int(columns > 0))
    expected = make_pipeline()(picture[margin[0] : SIZE[0] - margin[0], margin[1] : SIZE[1] - margin[1]])
    actual, inside = make_pipeline()(frame), find_viewport(frame).get_slices()
    assert actual.weather == expected.weather and actual.applied == ("derain", "dehaze")
    frame[inside] = expected.image
    assert np.array_equal(actual.image, frame)
    assert np.allclose(get_boxes(actual), get_boxes(expected) + np.tile((inside[1].start, inside[0].start), 2))


@given(st.integers(8, 150), st.integers(0, 16), st.integers(30, 95), st.booleans())
def test_compressed_bars_with_a_timestamp_are_found(thickness, level, jpeg_quality, is_letterbox):
    frame = add_bars(render_clear(), thickness * is_letterbox, thickness * (not is_letterbox), level)
    cv2.putText(frame, "12:00:07", (2, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    viewport = find_viewport(cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])[1], 1))
    bars = (viewport.top_and_bottom, viewport.left_and_right)[:: 1 if is_letterbox else -1]
    assert bars[0] == pytest.approx((thickness, thickness), abs=8) and bars[1] == (0, 0)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 20), st.integers(0, 20), st.integers(0, 255))
def test_viewport_is_never_empty(height, width, rows, columns, level):
    frame = add_bars(np.full((height, width, 3), level, np.uint8), rows, columns)
    assert frame[find_viewport(frame).get_slices()].size


def test_night_scenes_have_no_bars():
    glow = np.exp(-(((np.arange(SIZE[0]) - 180) / 70) ** 2))[:, None, None]
    dark_sea = render_clear() * (np.arange(SIZE[0]) < 200)[:, None, None]
    for frame in (render_clear() * glow, render_clear() // 12, dark_sea):
        assert find_viewport(frame.astype(np.uint8)) == Viewport(SIZE)


def test_viewport_is_kept_through_a_dark_frame_and_dropped_with_the_bars():
    frame = add_bars(render_clear(), 60, 0)
    viewport = find_viewport(frame)
    assert find_viewport(frame // 30, viewport) == find_viewport(np.roll(frame, 1, 0), viewport) == viewport
    assert find_viewport(cv2.resize(render_clear(), frame.shape[1::-1]), viewport) == Viewport(frame.shape[:2])


def test_mask_covers_the_whole_frame_including_the_bars(make_pipeline, tmp_path):
    mask = add_bars(np.full((*SIZE, 3), 255, np.uint8), 0, 200, 255)
    mask[140:, : 200 + 270] = 0
    pipeline = make_pipeline(mask=save_image(tmp_path / "mask.png", mask[::2, ::2]))
    boxes = get_boxes(pipeline(add_bars(render_clear(), 0, 200)))
    assert len(boxes) == 2 and matches_all_boxes(boxes - (200, 0, 200, 0), get_seascape().get_boxes(0)[:2])


def test_white_picture_between_bars_is_blind(make_pipeline):
    assert make_pipeline(stages=())(add_bars(np.full((*SIZE, 3), 255, np.uint8), 60, 0)).blind == "washed out"
