"""Random fields and filters on the host. An image is float32 BGR in 0..255, and a field is H x W x 1."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.networks.view import VIEW_INPUT_SIZE
from usv_derain.training.crops import Rng

Image = NDArray[Any]
Count = int | np.int64
HEIGHT, WIDTH = VIEW_INPUT_SIZE
YS, XS = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in VIEW_INPUT_SIZE), indexing="ij")
YS, XS = YS[..., None], XS[..., None]


def blur_field(image: Image, sigma: float) -> Image:
    """A wide Gaussian is computed at a lower resolution."""
    scale = min(1, 2.5 / sigma)
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 0.6 else image
    small = cv2.GaussianBlur(small, (0, 0), sigma * len(small) / len(image))
    return cv2.resize(small, image.shape[1::-1], interpolation=cv2.INTER_CUBIC).reshape(image.shape)


def sample_field(rng: Rng, rows: Count, columns: Count) -> Image:
    """Return smooth noise of about unit variance, interpolated from a `rows` x `columns` grid."""
    noise = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(noise, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]


def sample_ramp(rng: Rng) -> Image:
    """Return the signed distance from the centre along a random direction, which is often an axis."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else int(rng.integers(4)) * np.pi / 2
    return float(np.cos(angle)) * XS + float(np.sin(angle)) * YS


def sample_tint(rng: Rng, level: float, spread: float) -> Image:
    return (level * (1 + rng.uniform(-spread, spread, 3))).astype(np.float32)


def mix_images(first: Image, second: Any, weight: Any) -> Image:
    return (first + (second - first) * weight).astype(np.float32, copy=False)


def draw_dots(rng: Rng, count: Count, max_radius: float) -> Image:
    """Return a field of `count` discs, with values in 0..1."""
    field = np.zeros(VIEW_INPUT_SIZE, np.uint8)
    for x, y, radius, level in rng.uniform((0, 0, 0, 60), (WIDTH, HEIGHT, 1, 255), (count, 4)).tolist():
        cv2.circle(field, (int(x), int(y)), int(radius**2 * max_radius + 0.5), level, -1)
    return field[..., None] / np.float32(255)
