"""Convert one frame's boxes to bearings and inverse ranges on the sea surface, with their errors.

The inverse range is linear in the angle below the horizon, so its error stays Gaussian where the range's does not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from usv_derain.geometry.boxes import Boxes
from usv_derain.geometry.camera_model import CameraModel
from usv_derain.geometry.camera_pose import CameraPose
from usv_derain.geometry.detections import Detection

# A box's edge jitters by these pixels and this fraction of its size. The bias includes the reflection.
JITTER_PIXELS, JITTER_FRACTION = 1.0, 0.03
BIAS_PIXELS, WATERLINE_BIAS_FRACTION, CENTER_BIAS_FRACTION = 0.5, 0.05, 0.02
HEADING_SIGMA = math.radians(0.2)
# Heave and trim change the camera's height.
HEIGHT_SIGMA_M = 0.1
# Under roll one end of the hull is the box's lowest point. The hull's middle is this share of the way to the other end.
ROLL_OFFSET_SHARE = 0.35
# The range of a box that is cut at the bottom is anywhere below its bound.
CUT_RANGE_SIGMA_FRACTION = 0.3


@dataclass(frozen=True)
class Sightings:
    """N sightings from `origin`. A pair of columns is the bearing in the fixed frame, then the inverse range."""

    detections: Sequence[Detection]
    origin: NDArray[Any]  # x, y
    values: NDArray[Any]
    # The variances of the errors that change from frame to frame, and of those that persist.
    jitter_variances: NDArray[Any]
    bias_variances: NDArray[Any]
    angular_sizes: NDArray[Any]  # the width and the height, per metre of range
    is_cut: NDArray[Any]
    is_bottom_cut: NDArray[Any]
    # A lower inverse range cannot be told from the horizon.
    min_inverse_range: float


def measure_sightings(detections: Sequence[Detection], boxes: Boxes, model: CameraModel, pose: CameraPose) -> Sightings:
    """`boxes` are those of `detections`. One outside the range of the distortion model is left out."""
    x1, y1, x2, y2 = boxes.T
    (up_x, up_y, _), center_x, width, height = pose.rotation[2], (x1 + x2) / 2, x2 - x1, y2 - y1
    roll_offset = np.minimum(ROLL_OFFSET_SHARE * width * abs(up_x) / max(abs(up_y), 0.5), height / 2)
    is_bottom_cut = np.array(["bottom" in detection.cut_edges for detection in detections], bool)
    waterline = y2 - roll_offset * ~is_bottom_cut
    pixels = np.array([[center_x, x1, x2, center_x], [waterline, waterline, waterline, y1]]).reshape(2, -1).T
    x, y, z = (pose.rotation @ model.compute_rays(pixels).T).reshape(3, 4, -1)
    if not (has_ray := np.isfinite(x[0])).all():
        return measure_sightings(list(compress(detections, has_ray)), boxes[has_ray], model, pose)
    bearings, slopes, pixel_angle = np.arctan2(y, x), -z / np.maximum(np.hypot(x, y), 1e-6), 1 / model.matrix[1, 1]
    sizes = np.array([2 * np.tan(np.abs(wrap_angles(bearings[1] - bearings[2])) / 2), np.abs(slopes[0] - slopes[3])]).T
    sizes = np.where(sizes > 0, sizes, np.array([width, height]).T * pixel_angle)
    min_inverse_range = pose.attitude_sigma / pose.height_m
    inverse_ranges = np.maximum(slopes[0] / pose.height_m, min_inverse_range)
    # From angles to the units of the two columns.
    scales = np.array([np.ones(len(x1)), (1 + slopes[0] ** 2) / pose.height_m]).T ** 2
    attitude_variances = np.array([HEADING_SIGMA, pose.attitude_sigma]) ** 2 / 2
    jitter = attitude_variances + (JITTER_PIXELS * pixel_angle) ** 2 + (JITTER_FRACTION * sizes) ** 2
    bias = attitude_variances + (BIAS_PIXELS * pixel_angle) ** 2
    bias = bias + (sizes * (CENTER_BIAS_FRACTION, WATERLINE_BIAS_FRACTION)) ** 2
    bias[:, 1] += (roll_offset * pixel_angle / 3) ** 2
    bias *= scales
    bias[:, 1] += inverse_ranges**2 * (
        (HEIGHT_SIGMA_M / pose.height_m) ** 2 + CUT_RANGE_SIGMA_FRACTION**2 * is_bottom_cut
    )
    is_cut = np.array([bool(detection.cut_edges) for detection in detections], bool)
    values = np.array([bearings[0], inverse_ranges]).T
    return Sightings(
        detections, pose.position[:2], values, jitter * scales, bias, sizes, is_cut, is_bottom_cut, min_inverse_range
    )


def wrap_angles(angles: NDArray[Any]) -> NDArray[Any]:
    return (angles + np.pi) % (2 * np.pi) - np.pi
