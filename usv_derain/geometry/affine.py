"""Affine transforms between images, as 3 x 3 matrices on coordinates in which pixel (0, 0) spans 0..1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Size
from usv_derain.geometry.boxes import Boxes

Affine = NDArray[Any]


def make_translation(x: float, y: float) -> Affine:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def make_scaling(source_size: Size, target_size: Size) -> Affine:
    return np.diag([target_size[1] / source_size[1], target_size[0] / source_size[0], 1])


def transform_boxes(boxes: Boxes, transform: Affine) -> Boxes:
    """Return the boxes that enclose the transformed `boxes`."""
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2 @ transform[:2, :2].T + transform[:2, 2]
    half_sides = (boxes[:, 2:] - boxes[:, :2]) / 2 @ np.abs(transform[:2, :2]).T
    return np.c_[centers - half_sides, centers + half_sides]
