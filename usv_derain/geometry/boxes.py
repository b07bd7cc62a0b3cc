"""Box arithmetic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[Any]  # N x 4: x1, y1, x2, y2


def compute_areas(boxes: Boxes) -> NDArray[Any]:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def compute_intersections(first: Boxes, second: Boxes) -> NDArray[Any]:
    """Return the pairwise intersection areas, of shape len(first) x len(second)."""
    top_left = np.maximum(first[:, None, :2], second[None, :, :2])
    bottom_right = np.minimum(first[:, None, 2:4], second[None, :, 2:4])
    return (bottom_right - top_left).clip(min=0).prod(2)


def compute_ious(first: Boxes, second: Boxes) -> NDArray[Any]:
    intersections = compute_intersections(first, second)
    return intersections / (compute_areas(first)[:, None] + compute_areas(second) - intersections + 1e-9)
