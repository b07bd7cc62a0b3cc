"""A compact description of a frame, for the distance between frames and for finding near duplicates."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Bgr
from usv_derain.geometry.boxes import Boxes, compute_ious
from usv_derain.inference.resizing import resize_by_halving, resize_on_host

THUMBNAIL_SIZE = (72, 128)
GRID_WH = (16, 9)
VECTOR_LENGTH = 4 * GRID_WH[0] * GRID_WH[1]
# An object in a grid cell counts like a change of this many levels there.
OBJECT_WEIGHT = 50
# In grey levels of the thumbnail: the most that compression changes a pixel, and the least that a new structure does.
NOISE_LEVEL, CHANGE_LEVEL = 10, 16
MAX_CHANGED_SHARE, MAX_ADJACENT_CHANGED_SHARE = 0.002, 0.02
MAX_EXPOSURE_CHANGE = 20
BOX_PADDING = 0.01 * np.array([-1, -1, 1, 1])
SAME_OBJECT_IOU = 0.4


@dataclass(frozen=True)
class Signature:
    gray: Bgr
    # Coarse colours and the layout of the objects. The distance between frames is Euclidean in this space.
    vector: NDArray[Any]
    # As fractions of the frame: the reported objects, and those together with the weaker candidates.
    boxes: Boxes
    possible_boxes: Boxes


def compute_signature(bgr: Bgr, boxes: Boxes, possible_boxes: Boxes) -> Signature:
    thumbnail = resize_by_halving(resize_on_host, bgr, THUMBNAIL_SIZE)
    layout = np.zeros(GRID_WH[::-1], np.float32)
    for x1, y1, x2, y2 in (boxes.clip(0, 0.999) * (GRID_WH * 2)).astype(int):
        layout[y1 : y2 + 1, x1 : x2 + 1] = OBJECT_WEIGHT
    grid = np.dstack([cv2.resize(thumbnail.astype(np.float32), GRID_WH, interpolation=cv2.INTER_AREA), layout])
    gray = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY)
    return Signature(gray, grid.ravel() / np.float32(VECTOR_LENGTH**0.5), boxes, possible_boxes)


def is_near_duplicate(first: Signature, second: Signature, are_adjacent: bool = False) -> bool:
    """True if the frames are equal but for noise, or show the same objects in a scene that has only shaken.

    Frames that `are_adjacent` in time may differ more, and a difference in their detections is only flicker.
    """
    difference = first.gray.astype(np.float32) - second.gray
    if abs(exposure_change := float(difference.mean())) > MAX_EXPOSURE_CHANGE:
        return False
    if np.abs(difference - exposure_change).max() <= NOISE_LEVEL:
        return True
    changed_share = max(
        _measure_change(first, second, exposure_change), _measure_change(second, first, -exposure_change)
    )
    if are_adjacent:
        return changed_share <= MAX_ADJACENT_CHANGED_SHARE
    return changed_share <= MAX_CHANGED_SHARE and _has_objects_of(first, second) and _has_objects_of(second, first)


def _measure_change(frame: Signature, other: Signature, exposure_change: float) -> float:
    """Return the share of the pixels of `frame` that `other` does not have within one thumbnail pixel."""
    gray, kernel = frame.gray - np.float32(exposure_change), np.ones((3, 3), np.uint8)
    excess = np.maximum(gray - cv2.dilate(other.gray, kernel), cv2.erode(other.gray, kernel) - gray)
    return float((excess > CHANGE_LEVEL).mean())


def _has_objects_of(frame: Signature, other: Signature) -> bool:
    ious = compute_ious(other.boxes + BOX_PADDING, frame.possible_boxes + BOX_PADDING)
    return bool((ious >= SAME_OBJECT_IOU).any(1).all())
