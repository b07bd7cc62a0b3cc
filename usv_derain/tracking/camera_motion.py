"""Global camera motion between consecutive frames."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Bgr, Size, compute_mean_difference, get_size
from usv_derain.geometry.affine import Affine, make_scaling, make_translation

CORNER_COUNT = 48
MIN_INLIER_COUNT = 4
MIN_INLIER_FRACTION = 0.25
MAX_AREA_CHANGE = 0.2
# Below this mean difference, in grey levels, a view without trackable corners is treated as static.
MAX_STATIC_DIFFERENCE = 1.5


def estimate_camera_motion(
    previous_gray: Bgr, gray: Bgr, corner_gray: Bgr, corner_mask: NDArray[Any] | None, frame_size: Size
) -> Affine | None:
    """Return the similarity transform from the previous frame to this one in frame pixels, or `None` on failure.

    Corners are selected in `corner_gray`, a thumbnail of `previous_gray`, which is several times faster. A homography
    aligns no better, and is degenerate when all corners lie on the horizon.
    """
    corners = cv2.goodFeaturesToTrack(corner_gray, CORNER_COUNT, 0.01, 8, mask=corner_mask)
    if corners is not None:
        corners = _scale_points(corners + 0.5, get_size(corner_gray), get_size(gray)) - 0.5
        moved, is_tracked, _ = cv2.calcOpticalFlowPyrLK(previous_gray, gray, corners, corners.copy(), winSize=(15, 15))
        source, target = (points[is_tracked == 1] + 0.5 for points in (corners, moved))
        if len(source) >= MIN_INLIER_COUNT:
            transform, is_inlier = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=1, maxIters=200)
            if (
                transform is not None
                and is_inlier.sum() >= max(MIN_INLIER_COUNT, MIN_INLIER_FRACTION * len(corners))
                and abs(np.linalg.det(transform[:, :2]) - 1) < MAX_AREA_CHANGE
            ):
                scaling = make_scaling(get_size(gray), frame_size)
                return scaling @ np.r_[transform, [[0, 0, 1]]] @ np.linalg.inv(scaling)
    is_static = compute_mean_difference(previous_gray, gray) < MAX_STATIC_DIFFERENCE
    return make_translation(0, 0) if is_static else None


def _scale_points(points: NDArray[Any], source_size: Size, target_size: Size) -> NDArray[Any]:
    return points * np.divide(target_size, source_size, dtype=np.float32)[::-1]
