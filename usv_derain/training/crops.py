"""Random sampling, cropping and batching of training images on the host."""

from collections.abc import Sequence
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor

from usv_derain.core.frames import Bgr, Size, get_size

T = TypeVar("T")
Rng = np.random.Generator


def sample_item(rng: Rng, items: Sequence[T]) -> T:
    return items[int(rng.integers(len(items)))]


def sample_log_uniform_scalar(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_crop(rng: Rng, image: Bgr, size: Size) -> Bgr:
    """Return a random crop, randomly flipped, without resampling. A smaller image is padded by reflection."""
    padding = np.maximum(np.subtract(size, get_size(image)), 0)
    if padding.any():
        image = np.pad(image, ((0, padding[0]), (0, padding[1]), (0, 0)), mode="symmetric")
    top, left = rng.integers(np.subtract(get_size(image), size) + 1)
    column_step = sample_item(rng, (1, -1))
    return image[top : top + size[0], left : left + size[1]][:, ::column_step]


def sample_resized_crop(rng: Rng, image: Bgr, size: Size, side_fraction: float) -> Bgr:
    """Crop `side_fraction` of the height and width at random, and resize to `size`. `image` may have 6 channels."""
    height, width = (max(round(side * side_fraction), 1) for side in get_size(image))
    crop = np.ascontiguousarray(sample_crop(rng, image, (height, width)))
    interpolation = cv2.INTER_AREA if height > 1.5 * size[0] else cv2.INTER_LINEAR
    bgr_crops = np.dsplit(crop, crop.shape[2] // 3)
    return np.dstack([cv2.resize(bgr, size[::-1], interpolation=interpolation) for bgr in bgr_crops])


def stack_images(images: Sequence[Any], size: Size, channels: int = 3) -> Tensor:
    """Return a uint8 tensor of shape N x H x W x `channels`. `images` may be empty."""
    return torch.from_numpy(np.array(images, np.uint8).reshape(-1, *size, channels))


def convert_to_rgb(bgr: Tensor) -> Tensor:
    """Convert uint8 BGR of shape N x H x W x 3 to RGB in 0..1 of shape N x 3 x H x W."""
    return bgr.flip(3).permute(0, 3, 1, 2) / 255
