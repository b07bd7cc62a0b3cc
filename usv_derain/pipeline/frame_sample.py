"""The host-side samples of a frame that the health check, the gate, the horizon and the motion estimate read."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Bgr, Size, get_size
from usv_derain.geometry.affine import Affine, make_translation
from usv_derain.inference.resizing import resize_by_halving, resize_on_host, warp_on_host
from usv_derain.networks.gauge import GAUGE_INPUT_SIZE
from usv_derain.pipeline.mask import HullMask

PATCH_SIDE = 64
PATCH_ROWS, PATCH_COLUMNS = 3, 4
# At this size the motion estimate is accurate to a fraction of a native pixel.
MAX_MOTION_SIDE = 512


@dataclass(frozen=True)
class FrameSample:
    frame_size: Size
    reduced: Bgr  # halved until it is at most `MAX_MOTION_SIDE` long
    thumbnail: Bgr
    gray: Bgr  # of the thumbnail
    corner_mask: NDArray[Any] | None  # of the thumbnail: zero on the hull
    motion_gray: Bgr  # of `reduced`
    # A mosaic of patches at native resolution, since downscaling removes rain streaks.
    patches: Bgr
    patch_origins: list[list[int]]  # y, x


def sample_frame(bgr: Bgr, mask: HullMask | None) -> FrameSample:
    reduced = bgr
    while max(reduced.shape) > MAX_MOTION_SIDE:
        reduced = resize_on_host(reduced, (max(len(reduced) // 2, 1), max(reduced.shape[1] // 2, 1)))
    thumbnail, corner_mask = resize_by_halving(resize_on_host, reduced, GAUGE_INPUT_SIZE).copy(), None
    if mask:
        thumbnail = mask.inpaint_hull_on_host(thumbnail)
        corner_mask = (mask.get_visibility(GAUGE_INPUT_SIZE) > 0.99).view(np.uint8)
    gray, motion_gray = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in (thumbnail, reduced))
    return FrameSample(get_size(bgr), reduced, thumbnail, gray, corner_mask, motion_gray, *_sample_patches(bgr, mask))


def align_patches(previous: FrameSample, sample: FrameSample, motion: Affine) -> Bgr:
    """Return the previous grey patches aligned to those of `sample`, and its own pixels where they do not overlap."""
    previous_gray, aligned = (cv2.cvtColor(each.patches, cv2.COLOR_BGR2GRAY) for each in (previous, sample))
    for index, (y, x) in enumerate(sample.patch_origins):
        cell = tuple(slice(each * PATCH_SIDE, (each + 1) * PATCH_SIDE) for each in divmod(index, PATCH_COLUMNS))
        to_previous = make_translation(-x, -y) @ np.linalg.inv(motion) @ make_translation(x, y)
        aligned[cell] = warp_on_host(previous_gray[cell], to_previous, (PATCH_SIDE,) * 2, aligned[cell].copy())
    return aligned


def _sample_patches(bgr: Bgr, mask: HullMask | None) -> tuple[Bgr, list[list[int]]]:
    padding = np.maximum(PATCH_SIDE - np.array(get_size(bgr)), 0)
    if padding.any():
        bgr = np.pad(bgr, ((0, padding[0]), (0, padding[1]), (0, 0)), mode="symmetric")
    origins = _select_patch_origins(get_size(bgr), mask)
    patches = np.stack([bgr[y : y + PATCH_SIDE, x : x + PATCH_SIDE] for y, x in origins])
    grid = patches.reshape(PATCH_ROWS, PATCH_COLUMNS, PATCH_SIDE, PATCH_SIDE, 3).swapaxes(1, 2)
    return grid.reshape(PATCH_ROWS * PATCH_SIDE, PATCH_COLUMNS * PATCH_SIDE, 3), origins


@lru_cache(32)
def _select_patch_origins(size: Size, mask: HullMask | None) -> list[list[int]]:
    # A low-discrepancy sequence, so the first points stay evenly spread whichever ones the mask excludes.
    fractions = (0.5 + np.arange(600)[:, None] * (0.5698403, 0.7548777)) % 1
    origins = (fractions * np.subtract(size, PATCH_SIDE)).astype(int)
    if mask:
        visible = mask.get_visibility(size)
        visible_fractions = [visible[y : y + PATCH_SIDE, x : x + PATCH_SIDE].mean().round(2) for y, x in origins]
        origins = origins[np.argsort(np.negative(visible_fractions), kind="stable")]
    return origins[: PATCH_ROWS * PATCH_COLUMNS].tolist()
