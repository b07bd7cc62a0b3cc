"""Locate the horizon, or a coast's waterline, in a thumbnail."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Bgr

STRIP_COUNT = 24
# The largest rise from the left edge to the right, as a fraction of the height: 24 degrees of roll at 16:9.
MAX_RISE = 0.8
RISE_STEP_ROWS = 3
# The gradient, in grey levels per row, at which an edge counts half. A low value weighs length above contrast.
HALF_GRADIENT = 1.0
# A line that leaves the frame is scored as if it crossed at least this fraction of the strips.
MIN_LENGTH_FRACTION = 0.7
MIN_LINE_SCORE = 0.3
# A line within about this fraction of the height from the previous horizon gets the bonus.
PREVIOUS_LINE_RADIUS = 0.06
PREVIOUS_LINE_BONUS = 0.1


@dataclass(frozen=True)
class Horizon:
    """A line, as the fractions of the frame's height at which it crosses the left and right edges."""

    left: float
    right: float


def find_horizon(thumbnail: Bgr, previous: Horizon | None = None) -> Horizon:
    """Return the longest straight, nearly level edge. `previous` keeps the choice stable between similar edges."""
    height, image = len(thumbnail), thumbnail.astype(np.float32)
    strips = cv2.resize(image, (STRIP_COUNT, height), interpolation=cv2.INTER_AREA)
    gradient = np.abs(cv2.Sobel(cv2.GaussianBlur(strips, (1, 3), 0), -1, 0, 1, ksize=1, scale=0.5)).mean(2)
    # Waves and foliage have gradients everywhere, so an edge must exceed its surroundings.
    edges = gradient / (gradient + cv2.blur(gradient, (1, 15)) + HALF_GRADIENT)
    rises, centers, indices, weights = _index_lines(height)
    scores = np.append(edges, np.float32(0)).take(indices).sum(0) * weights
    if scores.max() < MIN_LINE_SCORE:
        return _find_object_row(image, centers)
    if previous:
        distances = np.abs(centers - (previous.left + previous.right) / 2)
        scores *= 1 + PREVIOUS_LINE_BONUS * np.exp(-((distances / PREVIOUS_LINE_RADIUS) ** 2))
    rise_index, row = np.unravel_index(scores.argmax(), scores.shape)
    return Horizon(float(centers[row] - rises[rise_index] / 2), float(centers[row] + rises[rise_index] / 2))


def _find_object_row(image: NDArray[Any], centers: NDArray[Any]) -> Horizon:
    """In fog or at night only the distant objects mark the horizon. Return the row of the most distinct one."""
    contrast = np.abs(cv2.blur(image, (3, 1)) - cv2.blur(image, (9, 9))).sum(2).max(1)
    # Logarithmic, so that a bright text overlay near the border does not outweigh a faint ship.
    row = (np.log(contrast + np.e) * (1 - 4 * (centers - 0.5) ** 2)).argmax()
    return Horizon(float(centers[row]), float(centers[row]))


@lru_cache(1)
def _index_lines(height: int) -> tuple[NDArray[Any], ...]:
    """Return the lines' rises and centres, their flat index in each strip (-1 outside the frame) and their weights."""
    step_count = int(MAX_RISE * height / RISE_STEP_ROWS)
    rises = np.arange(-step_count, step_count + 1) * RISE_STEP_ROWS / height
    centers, strips = (np.arange(height) + 0.5) / height, np.arange(STRIP_COUNT)[:, None, None]
    rows = np.arange(height) + np.rint(((strips + 0.5) / STRIP_COUNT - 0.5) * rises[:, None] * height).astype(int)
    is_inside = (rows >= 0) & (rows < height)
    # Steep lines are less likely, and lines along the border are mostly text overlays.
    prior = (1 - 0.25 * np.abs(rises[:, None]) / MAX_RISE) * (1 - 0.4 * (2 * centers - 1) ** 4)
    weights = prior / is_inside.sum(0).clip(min=MIN_LENGTH_FRACTION * STRIP_COUNT)
    return rises, centers, np.where(is_inside, rows * STRIP_COUNT + strips, -1), weights
