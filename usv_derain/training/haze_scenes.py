"""Whole scenes with and without haze, for the dehazing and haze classification tasks."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from usv_derain.core.frames import Bgr, Size
from usv_derain.messages.encodings import read_image
from usv_derain.synthetic.haze import sample_airlight, sample_transmission
from usv_derain.synthetic.sampling import sample_bernoulli, sample_smooth_noise, sample_uniform
from usv_derain.training.augment import (
    add_chroma_blocks,
    add_noise,
    blur_image,
    jitter_color,
    quantize_to_8_bits,
    sample_foreground_mask,
    sample_vignette,
)
from usv_derain.training.crops import Rng, sample_item, sample_log_uniform_scalar, sample_resized_crop

# An image counts as haze-free if the 2nd percentile of its dark channel is below this grey level.
MAX_DARK_CHANNEL_LEVEL = 40
HULL_POLYGON = np.array([[-1, -0.25], [1, -0.3], [0.8, 0.25], [-0.9, 0.25]])
HULL_COLORS = ((30, 30, 200), (20, 90, 230), (150, 60, 20), (25, 25, 25), (240, 240, 240))


def sample_scene(rng: Rng, paths: Sequence[Path], size: Size, max_attempts: int) -> Bgr:
    """Return a resized crop of a random image, sometimes with small hulls drawn on it.

    An image that is already hazy is not a valid target, so up to `max_attempts` are read to find a haze-free one.
    """
    for _ in range(max_attempts):
        image = read_image(sample_item(rng, paths))
        if np.quantile(image[::8, ::8].min(2), 0.02) < MAX_DARK_CHANNEL_LEVEL:
            break
    # Small crops of a clear scene, such as a wall or open water, are examples of low contrast without haze.
    side_fraction = sample_log_uniform_scalar(rng, 0.2, 0.6) if rng.random() < 0.2 else rng.uniform(0.7, 1)
    scene = sample_resized_crop(rng, image, size, side_fraction)
    hull_count = rng.integers(8) * (rng.random() < 0.4)
    for _ in range(hull_count):
        hull = HULL_POLYGON * size[1] * sample_log_uniform_scalar(rng, 0.005, 0.05)
        center = rng.uniform((0, 0.3), (1, 0.8)) * size[::-1]
        cv2.fillConvexPoly(scene, (hull + center).astype(np.int32), sample_item(rng, HULL_COLORS), cv2.LINE_AA)
    return scene


def synthesize_haze_pairs(
    scenes: Tensor, clear_probability: float, min_strength: float = 0.08
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the hazy inputs, their clean targets, and the mean attenuation (1 - transmission) of each.

    Each scene gets no haze with probability `clear_probability`.
    """
    is_clear = sample_bernoulli(scenes, clear_probability)
    clean = jitter_color(scenes, keep_brightness=True)

    # Overcast scenes are desaturated, but not hazy.
    desaturated = torch.lerp(clean.mean(1, keepdim=True), clean, sample_uniform(clean, 0.1, 0.6))
    clean = torch.lerp(clean, desaturated, sample_bernoulli(clean, 0.2))
    night_gain = 1 - is_clear * sample_bernoulli(clean, 0.12) * sample_uniform(clean, 0.3, 0.9)
    solid_color = sample_uniform(clean, -0.1, 1.2).clamp(0, 1) * sample_uniform(clean, 0.96, 1, 3)
    clean = torch.lerp(clean * night_gain, solid_color, is_clear * sample_bernoulli(clean, 0.04))

    strength = (min_strength + (1.13 - min_strength) * sample_uniform(clean, 0, 1) ** 1.3) * (1 - is_clear)
    hazy, attenuation = add_scene_haze(clean, strength, auto_exposure_probability=0.25)

    # The foreground's texture is another scene of the batch, flipped vertically.
    foreground = (scenes.roll(1, 0).flip(2) * sample_uniform(clean, 0.15, 1.2) * night_gain).clamp(max=1)
    foreground_mask = sample_foreground_mask(clean)
    vignette = sample_vignette(clean)
    hazy, clean = (torch.lerp(image, foreground, foreground_mask) * vignette for image in (hazy, clean))
    return quantize_to_8_bits(add_noise(add_chroma_blocks(hazy), 0.008)), clean, attenuation


def add_scene_haze(clean: Tensor, strength: Tensor, auto_exposure_probability: float) -> tuple[Tensor, Tensor]:
    """Return `clean` with haze that follows its layout, and the mean attenuation (1 - transmission) of each image."""
    # Without a depth map, bright and smooth regions count as farther than dark and textured ones.
    gray = clean.mean(1, keepdim=True)
    depth_cue = F.avg_pool2d(gray - 3 * (gray - blur_image(gray)).abs(), 16)
    depth_cue = (depth_cue - depth_cue.mean((2, 3), keepdim=True)) / (depth_cue.std((2, 3), keepdim=True) + 0.03)
    depth = F.interpolate(blur_image(depth_cue.tanh()), clean.shape[2:], mode="bilinear")
    exponent = 1 + depth * sample_uniform(clean, 0, 0.5) * sample_bernoulli(clean, 0.5)
    local_fog_mask = (sample_smooth_noise(clean) * sample_uniform(clean, 0.5, 2.5) - 0.5).sigmoid() * (strength > 0)
    local_attenuation = local_fog_mask * sample_uniform(clean, 0.3, 0.95) * sample_bernoulli(clean, 0.1)
    transmission = sample_transmission(clean, strength) ** exponent * (1 - local_attenuation)

    ys = torch.linspace(-1, 1, clean.shape[2], device=clean.device).view(1, 1, -1, 1)
    airlight_variation = 0.03 * sample_smooth_noise(clean, (2,)) - ys * sample_uniform(clean, -0.03, 0.15)
    airlight = sample_airlight(clean) * (1 + airlight_variation * sample_bernoulli(clean, 0.4))
    hazy = torch.lerp(airlight, clean, transmission)

    # Auto-exposure removes the brightness that the haze added.
    gain = (clean.mean((1, 2, 3), keepdim=True) + 0.02) / (hazy.mean((1, 2, 3), keepdim=True) + 0.02)
    gain = gain ** (sample_uniform(clean, 0.6, 1.05) * sample_bernoulli(clean, auto_exposure_probability))
    return (hazy * gain).clamp(max=1), 1 - transmission.mean((1, 2, 3))
