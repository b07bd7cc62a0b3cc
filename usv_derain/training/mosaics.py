"""The detector's training mosaics, composed on the host. Names that end in `_wh` hold a width and a height."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from usv_derain.core.frames import Bgr, Size
from usv_derain.geometry.boxes import Boxes, compute_areas
from usv_derain.networks.ship import PADDING_VALUE
from usv_derain.training.crops import Rng, sample_item, sample_log_uniform_scalar

# A cropped box is kept only above both limits.
MIN_VISIBLE_FRACTION = 0.25
MIN_BOX_AREA_PIXELS = 8


def sample_mosaic(rng: Rng, sample_image: Callable[[], tuple[Bgr, Boxes]], size: Size) -> tuple[Bgr, Boxes]:
    """Return a mosaic of one, two or four images, sometimes between bars, and its boxes in pixels.

    The boxes of `sample_image` are fractions of its image's size.
    """

    def sample_tile_edges(length: int, split_probability: float) -> list[int]:
        return [0, int(length * rng.uniform(0.3, 0.7)), length] if rng.random() < split_probability else [0, length]

    bar_width, bar_height, bar_level = _sample_bars(rng, size)
    height, width = size[0] - 2 * bar_height, size[1] - 2 * bar_width
    canvas = np.empty((height, width, 3), np.uint8)
    x_edges, y_edges = sample_tile_edges(width, 0.42), sample_tile_edges(height, 0.3)
    boxes_per_tile = []
    for left, right in pairwise(x_edges):
        for top, bottom in pairwise(y_edges):
            tile, tile_boxes = _sample_tile(rng, *sample_image(), np.array([right - left, bottom - top]))
            canvas[top:bottom, left:right] = tile
            boxes_per_tile.append(tile_boxes + np.array([left, top, left, top, 0]))
    boxes = np.concatenate(boxes_per_tile)
    frame = degrade_as_video(rng, canvas, boxes) if rng.random() < 0.3 else canvas
    if rng.random() < 0.15:
        draw_text_overlay(rng, frame, rng.uniform((-0.1, 0.03), (0.8, 1)) * len(frame))
    frame = np.pad(frame, ((bar_height, bar_height), (bar_width, bar_width), (0, 0)), constant_values=bar_level)
    return frame, boxes + np.array([bar_width, bar_height, bar_width, bar_height, 0])


def degrade_as_video(rng: Rng, image: Bgr, boxes: Boxes) -> Bgr:
    """Lower the resolution, saturation and contrast, and compress. The smallest box limits the loss."""
    min_side = np.sqrt(compute_areas(boxes)).min(initial=1e3)
    scale = 1 / sample_log_uniform_scalar(rng, 1, float(np.clip(min_side / 8, 1.01, 4.5)))
    small: Any = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    saturation, contrast = rng.uniform(0.3, 1), rng.uniform(0.35 if min_side > 12 else 0.6, 1)
    color_cast = rng.uniform(90, 215) * rng.uniform(0.9, 1.1, 3)
    matrix = np.c_[contrast * (saturation * np.eye(3) + (1 - saturation) / 3), color_cast * (1 - contrast)]
    small = cv2.transform(cv2.GaussianBlur(small, (5, 5), rng.uniform(0.3, 0.9)), matrix)
    _, jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(22, 90))])
    small = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    return cv2.resize(small, image.shape[1::-1], interpolation=sample_item(rng, (cv2.INTER_LINEAR, cv2.INTER_CUBIC)))


def _sample_bars(rng: Rng, size: Size) -> tuple[int, int, int]:
    """Return the width of the side bars, the height of the top and bottom bars, and their grey level."""
    bar_type = rng.choice(("letterbox", "pillarbox", "both", "padding", "none"), p=(0.13, 0.08, 0.03, 0.12, 0.64))
    if bar_type == "padding":  # to a multiple of the stride, as at inference
        return 0, int(size[0] * rng.uniform(0.005, 0.04)), PADDING_VALUE
    width = size[1] * rng.uniform(0.02, 0.23) * (bar_type in ("pillarbox", "both"))
    height = size[0] * rng.uniform(0.02, 0.21) * (bar_type in ("letterbox", "both"))
    return int(width), int(height), int(rng.integers(24) * (rng.random() < 0.25))


def _sample_tile(rng: Rng, image: Bgr, boxes: Boxes, tile_wh: Any) -> tuple[Bgr, Boxes]:
    """Flip, scale, roll and crop an image, usually around one of its boxes."""
    # From under half of the detector's default size to a little above the image's resolution.
    long_side = sample_log_uniform_scalar(rng, 300, np.clip(1.25 * max(image.shape), 900, 1600))
    image_wh = np.array(image.shape[1::-1]) * long_side / max(image.shape)
    image_wh[0] *= sample_log_uniform_scalar(rng, 0.85, 1.18)
    anchor = sample_item(rng, list(boxes)) if len(boxes) and rng.random() < 0.85 else np.tile(rng.random(2), 2)
    anchor_wh, anchor_center = anchor[2:4] - anchor[:2], (anchor[:2] + anchor[2:4]) / 2
    # Downscale until most of the anchor box fits: a crop that shows only hull gives no training signal.
    image_wh /= max(1, (anchor_wh * image_wh / tile_wh).max() / rng.uniform(0.8, 2.6 if rng.random() < 0.25 else 1.4))
    image_wh = np.maximum(image_wh.round(), 1)
    image = cv2.resize(image, image_wh.astype(int).tolist(), interpolation=cv2.INTER_AREA)

    jitter_range = np.maximum(tile_wh - anchor_wh * image_wh, 0.3 * tile_wh)
    origin = anchor_center * image_wh - tile_wh / 2 + rng.uniform(-0.5, 0.5, 2) * jitter_range
    origin = origin.clip(np.minimum(image_wh - tile_wh, 0), np.maximum(image_wh - tile_wh, 0)).round()
    roll, flip = rng.normal(0, 0.05) * (rng.random() < 0.4), sample_item(rng, (1, -1))
    rotation = np.array([[np.cos(roll) * flip, -np.sin(roll)], [np.sin(roll) * flip, np.cos(roll)]])
    translation = rotation @ (0.5 - origin - tile_wh / 2) + tile_wh / 2 - 0.5
    tile = cv2.warpAffine(image, np.c_[rotation, translation], tile_wh.tolist(), borderValue=(PADDING_VALUE,) * 3)

    centers = ((boxes[:, :2] + boxes[:, 2:4]) / 2 * image_wh - origin - tile_wh / 2) @ rotation.T + tile_wh / 2
    sides = (boxes[:, 2:4] - boxes[:, :2]) * image_wh
    # A hull does not fill the corners of its box, so a roll enlarges the box by less than the corners move.
    sides = sides + 0.4 * abs(roll) * sides[:, ::-1]
    boxes = np.c_[(centers - sides / 2).clip(0, tile_wh), (centers + sides / 2).clip(0, tile_wh), boxes[:, 4]]
    areas = compute_areas(boxes)
    return tile, boxes[(areas > MIN_VISIBLE_FRACTION * sides.prod(1)) & (areas > MIN_BOX_AREA_PIXELS)]


def draw_text_overlay(rng: Rng, canvas: Bgr, origin_xy: Any) -> None:
    """Draw random text: cameras overlay their name and the time, which resemble a row of distant ships."""
    characters = list("0123456789" * 4 + "::--//    ABCDEFGHIKLMNOPRSTUVW")
    text = "".join(rng.choice(characters, rng.integers(4, 24)))
    origin = [int(value) for value in origin_xy]
    font, scale = int(rng.integers(5)), sample_log_uniform_scalar(rng, 0.3, 1.1)
    if rng.random() < 0.5:
        cv2.putText(canvas, text, origin, font, scale, (0, 0, 0), 3, cv2.LINE_AA)
    cv2.putText(canvas, text, origin, font, scale, (sample_item(rng, (255, 255, 220, 20)),) * 3, 1, cv2.LINE_AA)
