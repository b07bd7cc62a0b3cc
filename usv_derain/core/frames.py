"""The frame type, its size limits and size arithmetic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from usv_derain.core.errors import FrameError

Bgr = NDArray[Any]  # uint8, H x W x 3; OpenCV's type stubs do not allow a narrower dtype
Size = tuple[int, int]  # height, width

MAX_SIDE = 8192


def check_size(width: int, height: int) -> None:
    if min(width, height) < 1:
        raise FrameError(f"the frame is empty ({width}x{height})")
    if max(width, height) > MAX_SIDE:
        raise FrameError(f"the frame size {width}x{height} exceeds the limit of {MAX_SIDE}x{MAX_SIDE}")


def check_frame(bgr: object) -> None:
    if not isinstance(bgr, np.ndarray):
        raise FrameError(f"a frame must be a NumPy array, not {type(bgr).__name__}")
    if bgr.dtype != np.uint8 or bgr.ndim != 3 or bgr.shape[2] != 3:
        raise FrameError(f"a frame must be uint8 BGR of shape H x W x 3, not {bgr.dtype} of shape {bgr.shape}")
    check_size(bgr.shape[1], bgr.shape[0])


def get_size(image: Any) -> Size:
    height, width = image.shape[:2]
    return height, width


def fit_size(size: Size, long_side: int) -> Size:
    """Scale `size` so that its longer side is `long_side`."""
    scale = long_side / max(size)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def round_up_size(size: Size, multiple: int) -> Size:
    return size[0] + -size[0] % multiple, size[1] + -size[1] % multiple


def compute_mean_difference(previous: Bgr, current: Bgr) -> float:
    import cv2  # a slow import, which the command line's start-up does not need

    return cv2.norm(previous, current, cv2.NORM_L1) / current.size
