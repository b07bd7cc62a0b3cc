"""The hull mask: its file, and what it hides."""

import cv2
import numpy as np
import pytest
from scenes import RAIN, RAIN_AND_HAZE, SIZE, get_boxes, get_seascape, matches_all_boxes, render_clear, save_image

from usv_derain import InputError
from usv_derain.pipeline.mask_file import read_visible_pixels

IS_SEA = np.ones(SIZE, bool)
IS_SEA[250:, 100:500] = False


def paint_mask(sea, hull):
    return np.where(IS_SEA[..., None], sea, hull).astype(np.uint8)


def render_large_ship():
    """Return a close-up of the largest ship, and its box."""
    size = 4 * SIZE[0], 4 * SIZE[1]
    box = max(get_seascape(size).get_boxes(0), key=lambda box: box[2] - box[0])
    scale = 400 / (box[2] - box[0])
    offset = np.array([320, 300]) - scale * np.array([(box[0] + box[2]) / 2, box[3]])
    frame = cv2.warpAffine(
        render_clear(0, size), np.c_[scale * np.eye(2), offset], SIZE[::-1], borderMode=cv2.BORDER_REPLICATE
    )
    return frame, box * scale + np.tile(offset, 2)


@pytest.mark.parametrize("hull_type", ["rail around the ship", "rail across the ship", "bow"])
def test_a_large_ship_behind_the_hull_is_detected_once(make_pipeline, tmp_path, hull_type):
    (frame, box), mask = render_large_ship(), np.full(SIZE, 255, np.uint8)
    x1, y1, x2, y2 = box.astype(int)
    if hull_type == "bow":
        cv2.fillPoly(mask, [np.array([[x1, 360], [320, (y1 + y2) // 2], [x2, 360]])], 0)
    else:
        inset, rail_y = (-12, y1 - 8) if hull_type == "rail around the ship" else (110, y2 - 30)
        mask[rail_y : rail_y + 6, x1 - 12 : x2 + 12] = 0
        mask[y1 - 8 : y2 + 20, [*range(x1 + inset, x1 + inset + 8), *range(x2 - inset - 8, x2 - inset)]] = 0
    frame[mask == 0] = 235
    boxes = get_boxes(make_pipeline(mask=save_image(tmp_path / "mask.png", mask))(frame))
    large_boxes = boxes[boxes[:, 2] - boxes[:, 0] > 200]
    assert len(large_boxes) == 1 and matches_all_boxes(large_boxes, box[None], 0.7)


def test_a_masked_bow_is_not_a_ship(make_pipeline, tmp_path):
    mask = cv2.fillPoly(np.full(SIZE, 255, np.uint8), [np.array([[120, 360], [320, 245], [520, 360]])], 0)
    boxes = get_boxes(make_pipeline(mask=save_image(tmp_path / "mask.png", mask))(render_clear()))
    assert len(boxes) == 3 and matches_all_boxes(boxes, get_seascape().get_boxes(0))


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("black.png", paint_mask([255] * 3, [0] * 3)),
        ("labels.png", paint_mask([1] * 3, [0] * 3)),
        ("grey.png", paint_mask([255] * 3, [70] * 3)),
        ("grey.jpg", paint_mask([255] * 3, [40] * 3)),
        ("erased.png", paint_mask([255] * 4, [255, 255, 255, 0])),
        ("overlay.png", paint_mask([0] * 4, [0, 0, 0, 255])),
        ("painted photo.png", paint_mask(render_clear().clip(min=20), 0)),
        ("erased photo.png", np.dstack([render_clear(), paint_mask(255, 0)])),
    ],
)
def test_masks_as_editors_save_them_are_equal(tmp_path, name, image):
    assert np.array_equal(read_visible_pixels(str(save_image(tmp_path / name, image))), IS_SEA)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (paint_mask([0] * 3, [0] * 3), "black nearly everywhere"),
        (paint_mask([255] * 3, [0, 0, 255]), "no black area"),
        (paint_mask([255] * 3, [190] * 3), "no black area"),
        (np.vstack([paint_mask([255] * 4, [0, 0, 0, 255]), paint_mask([255, 255, 255, 0], [255] * 4)]), "transparent"),
    ],
)
def test_an_ambiguous_mask_is_rejected(make_pipeline, tmp_path, image, cause):
    with pytest.raises(InputError, match=cause):
        make_pipeline(mask=save_image(tmp_path / "mask.png", image))


@pytest.mark.parametrize("name", ["~nouser/m.png", "a\0b.png", "x" * 5000, "/dev/null", "/"])
@pytest.mark.parametrize("setting", ["mask", "derain_model", "detector_model"])
def test_an_unusable_path_is_an_input_error(setting, name):
    from usv_derain import Pipeline

    with pytest.raises(InputError, match=setting):
        Pipeline(stages="detect" if setting == "detector_model" else (), **{setting: name}).configure(stages="derain")


def test_an_edited_mask_is_read_when_it_is_set_again(make_pipeline, tmp_path):
    path = save_image(tmp_path / "mask.png", paint_mask(255, 0))
    pipeline, mask = make_pipeline(mask=path), np.full(SIZE, 255, np.uint8)
    mask[140:, :270] = 0
    save_image(path, mask)
    pipeline.configure(confidence=0.3)
    assert len(pipeline(render_clear()).detections) == 3
    pipeline.configure(mask=path)
    assert len(pipeline(render_clear()).detections) == 2


def test_the_mask_hides_the_hull_from_the_detector(make_pipeline, tmp_path):
    mask = np.full((*SIZE, 3), 255, np.uint8)
    mask[140:, :270] = 0
    boxes = get_boxes(make_pipeline(mask=save_image(tmp_path / "mask.JPG", mask[::2, ::2]))(render_clear()))
    assert len(boxes) == 2 and matches_all_boxes(boxes, get_seascape().get_boxes(0)[:2])


def test_masked_pixels_do_not_affect_the_rest_of_the_frame(make_pipeline, tmp_path):
    mask = np.full((*SIZE, 3), 255, np.uint8)
    mask[250:] = 0
    pipeline, frames = (
        make_pipeline(stages="dehaze", mask=save_image(tmp_path / "mask.png", mask)),
        [RAIN_AND_HAZE(render_clear(), 0) for _ in range(2)],
    )
    frames[0][260:], frames[1][260:] = 10, RAIN(render_clear(), 0)[:100]
    first, second = map(pipeline, frames)
    assert first.weather == second.weather and first.applied == ("dehaze",)
    assert np.array_equal(first.image[:250], second.image[:250]) and (first.image[270:] == 10).all()
