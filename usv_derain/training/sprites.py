"""Copy-paste augmentation: cut objects out of training images, and paste them beside or in front of other objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Bgr
from usv_derain.geometry.boxes import Boxes, compute_areas
from usv_derain.messages.encodings import read_image
from usv_derain.training.crops import Rng, sample_item, sample_log_uniform_scalar
from usv_derain.training.detector_data import LabeledImage

MAX_SPRITE_SIDE = 128
MAX_SOURCE_IMAGES = 4000
MAX_PASTE_COUNT = 7
# The largest fraction of an object's box that a pasted sprite may cover.
MAX_OCCLUSION = 0.4


@dataclass(frozen=True)
class Sprite:
    bgra: Bgr
    class_id: int


def collect_sprites(images: Sequence[LabeledImage]) -> list[Sprite]:
    """Return the objects that have a uniform background, from evenly spaced `images`."""
    sprites = []
    for labeled_image in images[:: 1 + len(images) // MAX_SOURCE_IMAGES]:
        image = read_image(labeled_image.path)
        for box in labeled_image.boxes[:8]:
            if (bgra := _extract_object(image, box[:4])) is not None:
                sprites.append(Sprite(bgra, int(box[4])))
    return sprites


def paste_sprites(rng: Rng, image: Bgr, boxes: Boxes, sprites: Sequence[Sprite]) -> tuple[Bgr, Boxes]:
    """Paste sprites near the waterlines of `boxes`, which are fractions of the image size with a class ID."""
    image, scale = image.copy(), np.array([*image.shape[1::-1] * 2, 1])
    boxes = boxes * scale
    for _ in range(rng.integers(MAX_PASTE_COUNT) + 1):
        sprite, neighbor = sample_item(rng, sprites), sample_item(rng, list(boxes))
        box = _sample_position(rng, sprite.bgra.shape[1::-1], neighbor, image.shape[1])
        if _is_free_water(image, box, boxes, neighbor) and _blend_sprite(rng, image, box, sprite.bgra):
            boxes = np.vstack([boxes, [*box, sprite.class_id]])
    return image, boxes / scale


def _extract_object(image: Bgr, box: NDArray[Any]) -> Bgr | None:
    """The alpha is the colour distance to a per-row background, interpolated between the margins beside `box`."""
    sides = (box[2:] - box[:2]) * image.shape[1::-1]
    if sides.max() < 28 or sides.min() < 10:
        return None
    scale = min(1, MAX_SPRITE_SIDE / sides.max())
    pixels: Any = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA).astype(np.float32)
    x1, y1, x2, y2 = (box * np.tile(pixels.shape[1::-1], 2)).round().astype(int)
    if x1 < 5 or y1 < 1 or x2 > pixels.shape[1] - 5 or y2 >= len(pixels) or min(x2 - x1, y2 - y1) < 2:
        return None
    margins = pixels[y1:y2, max(x1 - 14, 0) : x1 - 1], pixels[y1:y2, x2 + 1 : x2 + 14]
    left, right = (np.median(margin, 1, keepdims=True) for margin in margins)
    deviation = np.abs(np.hstack(margins) - (left + right) / 2).max(2).mean(1, keepdims=True)
    if deviation.mean() > 11 or deviation.max() > 32:
        return None
    patch, background = pixels[y1:y2, x1:x2], left + (right - left) * np.linspace(0, 1, x2 - x1)[:, None]
    alpha = ((np.abs(patch - background).max(2) - 9 - 1.5 * deviation) / 16).clip(0, 1)
    alpha = cv2.morphologyEx(alpha, cv2.MORPH_CLOSE, np.ones((5, 3)))
    rows, columns = np.flatnonzero(alpha.max(1) > 0.5), np.flatnonzero(alpha.max(0) > 0.5)
    if not 0.2 < alpha.mean() < 0.8 or len(rows) < 0.75 * len(alpha) or len(columns) < 0.85 * alpha.shape[1]:
        return None
    return np.dstack([patch, 255 * alpha])[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].astype(np.uint8)


def _sample_position(rng: Rng, sprite_wh: tuple[int, ...], neighbor: NDArray[Any], image_width: int) -> NDArray[Any]:
    scale = min(sample_log_uniform_scalar(rng, 9, 110) / max(sprite_wh), 1.2)
    width, height = np.maximum(np.multiply(sprite_wh, (scale * rng.uniform(0.65, 1.15), scale)).round(), 4)
    if rng.random() < 0.3:  # in front of the neighbour's bow or stern
        left = neighbor[sample_item(rng, (0, 2))] - width * rng.uniform(0.2, 0.8)
        bottom = neighbor[3] + height * rng.uniform(0.05, 0.5)
    else:
        left = rng.random() * (image_width - width)
        bottom = neighbor[3] + rng.uniform(-0.15, 0.3) * min(neighbor[3] - neighbor[1], 40)
    return (np.floor([left, bottom] * 2) + np.array([0, -height, width, 0])).astype(int)


def _is_free_water(image: Bgr, box: NDArray[Any], boxes: Boxes, neighbor: NDArray[Any]) -> bool:
    """Water is uniform, and has the colour of that below `neighbor`."""
    x1, y1, x2, y2 = box
    if min(x1, y1) < 0 or x2 > image.shape[1] or y2 + 6 > len(image):
        return False
    overlaps = (np.minimum(boxes[:, 2:4], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0).prod(1)
    max_overlaps = np.minimum(MAX_OCCLUSION * compute_areas(boxes), 0.7 * (x2 - x1) * (y2 - y1))
    if (overlaps > max_overlaps * (boxes[:, 3] <= y2 + 2)).any():
        return False
    left, _, right, bottom = neighbor[:4].clip(0).astype(int)
    water, reference = image[y2 - 2 : y2 + 6, x1:x2], image[bottom + 2 : bottom + 14, left:right]
    if not reference.size or water.std((0, 1)).max() > 20:
        return False
    return bool(np.abs(water.mean((0, 1)) - reference.mean((0, 1))).max() <= 30)


def _blend_sprite(rng: Rng, image: Bgr, box: NDArray[Any], bgra: Bgr) -> bool:
    """Draw the sprite in the scene's light and haze. Return False, and draw nothing, if it would be invisible."""
    background = image[box[1] : box[3], box[0] : box[2]]
    alpha = bgra[..., 3:] / np.float32(255)
    premultiplied = np.dstack([bgra[..., :3] * alpha, alpha])[:, :: sample_item(rng, (1, -1))]
    resized: Any = cv2.resize(premultiplied, background.shape[1::-1], interpolation=cv2.INTER_AREA)
    color, alpha = resized[..., :3], resized[..., 3:]
    airlight, transmission = background.mean((0, 1)), rng.uniform(0.45, 1)
    color = color * min(airlight.max() / 150, 1.1) * rng.uniform(0.6, 1.25)
    blended = background * (1 - alpha) + color * transmission + airlight * alpha * (1 - transmission)
    if np.sqrt(np.square(blended - background).mean()) < 11 + 0.5 * background.std((0, 1)).mean():
        return False
    background[:] = cv2.GaussianBlur(blended.clip(0, 255).astype(np.uint8), (3, 3), rng.uniform(0.3, 0.7))
    return True
