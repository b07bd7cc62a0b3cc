"""Two consecutive frames of a scene, and rain on them. Each frame is a batch of RGB tensors in 0..1."""

import torch
import torch.nn.functional as F
from torch import Tensor

from usv_derain.synthetic.haze import sample_airlight
from usv_derain.synthetic.sampling import (
    make_pixel_grid,
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_noise,
    sample_uniform,
)
from usv_derain.training.augment import add_rigging, add_sun_glint, blur_image, jitter_color, quantize_to_8_bits


def synthesize_frame_pair(rgb: Tensor) -> tuple[Tensor, Tensor]:
    """Return a rain-free frame and its aligned previous frame."""
    scene = jitter_color(rgb)
    current = add_rigging(scene)
    # Another vessel's rigging moves with the scene; the own vessel's moves relative to it.
    own_rigging = scene + (current - scene).roll(3, 3)
    previous = torch.lerp(sample_previous_frame(current), own_rigging, sample_bernoulli(rgb, 0.1))
    current = add_flashing_lights(current)
    transmission = sample_uniform(rgb, 0.35, 1) ** sample_bernoulli(rgb, 0.3)
    veil = sample_airlight(rgb) * (1 - transmission)
    sigma = sample_uniform(rgb, 0, 0.02) * sample_bernoulli(rgb, 0.35)
    current, previous = (
        quantize_to_8_bits(add_sun_glint(frame) * transmission + veil + sigma * torch.randn_like(frame[:, :1]))
        for frame in (current, previous)
    )
    return current, previous


def sample_previous_frame(scene: Tensor) -> Tensor:
    """Warp `scene` by an alignment error: small everywhere, and large on water and near objects."""
    xs, ys = make_pixel_grid(scene)
    height, width = scene.shape[2:]
    parallax = 12 * (sample_smooth_noise(scene) * 3 - 2.5).sigmoid() * sample_bernoulli(scene, 0.4)
    error_pixels = sample_log_uniform(scene, 0.05, 3) + parallax
    water = (ys / height - sample_uniform(scene, -0.5, 1)).clamp(0, 0.1) * sample_bernoulli(scene, 0.3)
    ripple_pixels = water * sample_uniform(scene, 5, 25)
    dx, dy = (
        sample_smooth_noise(scene, (2, 4)) * error_pixels + sample_smooth_noise(scene, (32,)) * ripple_pixels
        for _ in range(2)
    )
    grid = torch.stack([(xs + dx + 0.5) / width, (ys + dy + 0.5) / height], 4)[:, 0] * 2 - 1
    previous = F.grid_sample(scene, grid, padding_mode="reflection", align_corners=False)
    # Another scene replaces disoccluded regions, or the whole frame when the alignment fails.
    disocclusion = (sample_smooth_noise(scene) * 8 - 8).sigmoid() * sample_bernoulli(scene, 0.2)
    previous = torch.lerp(previous, scene.roll(1, 0), disocclusion.maximum(sample_bernoulli(scene, 0.02)))
    return previous * (1 + sample_uniform(scene, -0.03, 0.03) * sample_bernoulli(scene, 0.3))


def add_flashing_lights(rgb: Tensor, probability: float = 0.25) -> Tensor:
    """Draw round lights. Like rain, a buoy's flash is absent from the previous frame, but it must not be removed."""
    xs, ys = make_pixel_grid(rgb)
    has_lights = sample_bernoulli(rgb, probability)
    for _ in range(3):
        distance = torch.hypot(xs - sample_uniform(rgb, 0, rgb.shape[3]), ys - sample_uniform(rgb, 0, rgb.shape[2]))
        alpha = (1.5 * (-((distance / sample_log_uniform(rgb, 0.8, 4)) ** 2)).exp()).clamp(max=1)
        color = sample_uniform(rgb, 0.1, 1, 3) ** sample_bernoulli(rgb, 0.6)
        rgb = torch.lerp(rgb, (color / color.amax(1, keepdim=True)).expand_as(rgb), alpha * has_lights)
    return rgb


def composite_rain(scene: Tensor, layer: Tensor) -> Tensor:
    """Add `layer`, screen it, or blend towards the drops' brightness, which can be below that of the sky."""
    layer = torch.lerp(layer, blur_image(layer), sample_bernoulli(layer, 0.25)).clamp(0, 1)
    is_occluding = sample_bernoulli(scene, 0.6)
    brightness = 1 - is_occluding * sample_bernoulli(scene, 0.3) * sample_uniform(scene, 0, 0.35)
    return (scene + layer * (brightness - is_occluding * scene)).clamp(0, 1)
