"""Camera and scene augmentations other than weather, for batched RGB tensors in 0..1."""

import torch
import torch.nn.functional as F
from torch import Tensor

from usv_derain.synthetic.sampling import (
    make_pixel_grid,
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_noise,
    sample_uniform,
)


def quantize_to_8_bits(rgb: Tensor) -> Tensor:
    return (rgb.clamp(0, 1) * 255).round() / 255


def blur_image(images: Tensor) -> Tensor:
    """Apply a 3x3 binomial filter."""
    return F.avg_pool2d(F.avg_pool2d(F.pad(images, (1, 1, 1, 1), mode="replicate"), 2, 1), 2, 1)


def add_noise(rgb: Tensor, max_sigma: float, probability: float = 1) -> Tensor:
    return rgb + torch.randn_like(rgb[:, :1]) * sample_uniform(rgb, 0, max_sigma) * sample_bernoulli(rgb, probability)


def jitter_color(rgb: Tensor, keep_brightness: bool = False) -> Tensor:
    """Randomise saturation, gamma, gain and white balance, with probability 0.5 per image.

    With `keep_brightness` it brightens as often as it darkens, so that a dehazer's targets teach no darkening.
    """
    gray = rgb.mean(1, keepdim=True)
    saturation = sample_uniform(rgb, 0.5, 1.2)
    gamma = sample_log_uniform(rgb, *((0.85, 1.2) if keep_brightness else (0.8, 1.4)))
    gain = sample_log_uniform(rgb, *((0.85, 1.12) if keep_brightness else (0.6, 1.15)))
    white_balance = sample_uniform(rgb, 0.96, 1.04, 3)
    jittered = (gray + (rgb - gray) * saturation).clamp(0, 1) ** gamma * gain * white_balance
    return torch.lerp(rgb, jittered.clamp(0, 1), sample_bernoulli(rgb, 0.5))


def add_jpeg_artifacts(rgb: Tensor) -> Tensor:
    """Quantise the 8x8 DCT coefficients of the luma, more coarsely at higher frequencies."""
    k = torch.arange(8.0, device=rgb.device)
    basis_1d = (torch.pi * (k + 0.5) * k[:, None] / 8).cos() / 2 * torch.where(k == 0, 0.5**0.5, 1.0)[:, None]
    basis = torch.kron(basis_1d, basis_1d).view(64, 1, 8, 8)
    luma = rgb.mean(1, keepdim=True)
    step = (10 + 7 * (k + k[:, None])).view(1, 64, 1, 1) / 255 * sample_uniform(rgb, 0.1, 0.7)
    coefficients = (F.conv2d(luma, basis, stride=8) / step).round() * step
    return rgb - luma + F.conv_transpose2d(coefficients, basis, stride=8)


def add_chroma_blocks(rgb: Tensor) -> Tensor:
    """Quantise the chroma in 8x8 blocks, as compression does. Too much gain on a flat sky makes them visible."""
    chroma = F.avg_pool2d(rgb - rgb.mean(1, keepdim=True), 8)
    step = sample_uniform(rgb, 0.5, 3) / 255
    return rgb + F.interpolate((chroma / step).round() * step - chroma, rgb.shape[2:]) * sample_bernoulli(rgb, 0.4)


def add_rigging(rgb: Tensor) -> Tensor:
    """Draw cables and poles: thin, uniform lines that, unlike rain streaks, extend to the edge of the crop."""
    xs, ys = make_pixel_grid(rgb)
    has_rigging = sample_bernoulli(rgb, 0.4)
    color = sample_uniform(rgb, 0.1, 1.5).clamp(max=1) * sample_uniform(rgb, 0.92, 1, 3)
    for _ in range(4):
        angle = torch.randn_like(has_rigging) * 0.35
        # Pixel offsets from the lower end of the line.
        x = xs - sample_uniform(rgb, 0, rgb.shape[3])
        y = ys - sample_uniform(rgb, 0.4, 1.6) * rgb.shape[2]
        distance = (x * angle.cos() - y * angle.sin()).abs()
        half_width = sample_log_uniform(rgb, 0.7, 2.5)
        alpha = (half_width - distance).clamp(0, 1) * (y < 0) * sample_uniform(rgb, 0.3, 1)
        rgb = torch.lerp(rgb, color.expand_as(rgb), alpha * has_rigging * sample_bernoulli(rgb, 0.6))
    return rgb


def add_sun_glint(rgb: Tensor) -> Tensor:
    """Draw sun glint and foam: bright spots that are elongated horizontally, whereas rain streaks are vertical."""
    noise = torch.rand_like(rgb[:, :1])
    density = sample_log_uniform(rgb, 0.001, 0.03) * sample_smooth_noise(rgb).clamp(min=0)
    spots = F.avg_pool2d((noise < density).float(), (1, 5), 1, (0, 2))
    alpha = (F.avg_pool2d(spots, 3, 1, 1) * sample_uniform(rgb, 3, 20)).clamp(max=1)
    return torch.lerp(rgb, torch.ones_like(rgb), alpha * sample_bernoulli(rgb, 0.1))


def sample_vignette(like: Tensor) -> Tensor:
    """Return a gain map that darkens the corners."""
    xs, ys = make_pixel_grid(like)
    squared_radius = (xs / like.shape[3] - 0.5) ** 2 + (ys / like.shape[2] - 0.5) ** 2
    return 1 - squared_radius * sample_uniform(like, 0, 0.6) * sample_bernoulli(like, 0.4)


def sample_foreground_mask(like: Tensor) -> Tensor:
    """Return the mask of a haze-free foreground, such as the vessel's bow or a near shore."""
    xs, ys = make_pixel_grid(like)
    xs, ys = xs / like.shape[3], ys / like.shape[2]
    apex_y, apex_x = sample_uniform(like, 0.55, 0.9), sample_uniform(like, -0.1, 1.1)
    edge_y = apex_y + (xs - apex_x).abs() * sample_uniform(like, 0, 1.6) ** 2
    edge_noise = sample_smooth_noise(like) * sample_uniform(like, 0, 0.25) ** 2
    return ((ys - edge_y + edge_noise) * 150).clamp(0, 1) * sample_bernoulli(like, 0.35)
