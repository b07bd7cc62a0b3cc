"""Image resizing and warping that is the same on the host and on every backend."""

from collections.abc import Callable

import cv2
import numpy as np

from usv_derain.core.frames import Bgr, Size, get_size
from usv_derain.geometry.affine import Affine, make_translation
from usv_derain.inference.protocol import Buffer


def resize_on_host(image: Bgr, size: Size, antialias: bool = False) -> Bgr:
    if antialias:
        # A 5-tap prefilter widens the bilinear kernel to the variance of torch's antialiasing filter.
        side_weights = (np.divide(image.shape[:2], size) ** 2 - 1).clip(min=0) / 24
        half_kernels = np.c_[side_weights, 1 - 2 * side_weights, side_weights]
        kernel_y, kernel_x = (np.convolve(taps, taps) for taps in half_kernels)
        image = cv2.sepFilter2D(image, -1, kernel_x, kernel_y, borderType=cv2.BORDER_REPLICATE)
    return cv2.resize(image, size[::-1]).reshape(*size, *image.shape[2:])


def warp_on_host(image: Bgr, to_source: Affine, size: Size, background: Bgr | None = None) -> Bgr:
    """Outside `image`, the result has its replicated border, or `background`, which is modified in place."""
    matrix = make_translation(-0.5, -0.5) @ to_source @ make_translation(0.5, 0.5)
    border = cv2.BORDER_REPLICATE if background is None else cv2.BORDER_TRANSPARENT
    warped = cv2.warpAffine(image, matrix[:2], size[::-1], background, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, border)
    return warped.reshape(*size, *image.shape[2:])


def resize_by_halving(
    resize: Callable[[Buffer, Size, bool], Buffer], image: Buffer, size: Size, antialias: bool = False
) -> Buffer:
    """Halve `image` until one bilinear step reaches `size`, so that no small object falls between samples."""
    max_ratio = 2.5 if antialias else 2
    while (current_size := get_size(image)) != size:
        height, width = (
            length // 2 if length >= max_ratio * target else length
            for length, target in zip(current_size, size, strict=True)
        )
        is_last_step = (height, width) == current_size
        image = resize(image, size, antialias) if is_last_step else resize(image, (height, width), False)
    return image
