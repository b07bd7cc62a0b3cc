"""Batched synthetic rain for RGB tensors in 0..1. Strength 0 is the identity."""

import math

import torch
from torch import Tensor

from usv_derain.synthetic.sampling import (
    make_pixel_grid,
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_noise,
    sample_uniform,
)

# From far to near: the length and width of a lattice cell in pixels, and the fraction of cells that hold a streak.
STREAK_LAYERS = ((14, 2.5, 0.3), (24, 3.2, 0.2), (42, 4.5, 0.12), (70, 8.0, 0.05))


def render_streak_layer(like: Tensor, angle: Tensor, length: Tensor, width: Tensor, density: Tensor) -> Tensor:
    """Sample sparse drops on a lattice, and stretch them along the fall direction in one resampling."""
    xs, ys = make_pixel_grid(like)
    # Lattice coordinates, across and along the fall direction.
    lattice_x = (xs * angle.cos() - ys * angle.sin()) / width
    lattice_y = (xs * angle.sin() + ys * angle.cos()) / length
    row_count, column_count = 64, 1024 if max(like.shape[-2:]) > 256 else 128
    lattice_shape = (len(like), 1, row_count, column_count)
    has_drop = torch.rand(lattice_shape, device=like.device) < density
    lattice = has_drop * (0.3 + 0.7 * torch.rand(lattice_shape, device=like.device))
    # Each column has its own phase; otherwise the streaks would align in rows.
    phase = torch.rand(len(like), column_count, device=like.device)
    column = lattice_x.round()
    column_index = column.long() % column_count
    lattice_y = lattice_y + phase.gather(1, column_index.flatten(1)).view_as(column_index) * row_count
    row = lattice_y.floor()
    cell_index = (row.long() % row_count) * column_count + column_index
    intensity = lattice.flatten(1).gather(1, cell_index.flatten(1)).view_as(cell_index)
    taper = (math.pi * (lattice_y - row)).sin().clamp(min=0) ** sample_uniform(like, 0.2, 1.5)
    modulation = 1 + sample_uniform(like, 0, 0.35) * (lattice_y * sample_uniform(like, 8, 30) + column).sin()
    cross_section = (-((lattice_x - column) ** 2) * 16).exp()
    return intensity * taper * modulation * cross_section


def add_rain(clean: Tensor, strength: Tensor) -> Tensor:
    """Add far to near streak layers with a common fall angle. Strength 1 is heavy rain."""
    angle = (torch.randn_like(strength) * 0.3).clamp(-0.9, 0.9)
    scale = sample_log_uniform(clean, 0.7, 2.0)
    rain = clean.new_zeros(())
    for length, width, density in STREAK_LAYERS:
        layer = render_streak_layer(
            clean,
            angle + torch.randn_like(angle) * sample_uniform(clean, 0, 0.09),
            length * scale * sample_log_uniform(clean, 0.6, 1.7),
            (width * scale * sample_log_uniform(clean, 0.8, 1.3)).clamp(min=2.4),
            density * strength * sample_log_uniform(clean, 0.3, 1.8),
        )
        rain = rain + layer * sample_uniform(clean, 0.25, 1.0) * sample_bernoulli(clean, 0.8)
    rain = rain * (0.25 + 0.65 * strength) * (1 + 0.25 * sample_smooth_noise(clean)).clamp(min=0)
    rain = (rain * (1 + sample_uniform(clean, -0.04, 0.04, 3))).clamp(0, 1)
    use_screen_blend = sample_bernoulli(clean, 0.65)
    return (clean + rain * (1 - use_screen_blend * clean)).clamp(0, 1)


def add_drizzle(clean: Tensor, strength: Tensor) -> Tensor:
    """Add dense, fine streaks: noise, blurred along the fall direction, then thresholded."""
    batch_size, _, height, width = clean.shape
    frequency_y = torch.fft.fftfreq(height, device=clean.device).view(1, 1, -1, 1)
    frequency_x = torch.fft.rfftfreq(width, device=clean.device).view(1, 1, 1, -1)
    angle = (torch.randn_like(strength) * 0.45).clamp(-1.0, 1.0)
    sigma = sample_log_uniform(clean, 0.4, 1.3)
    gaussian_blur = (-2 * (math.pi * sigma) ** 2 * (frequency_y**2 + frequency_x**2)).exp()
    length = sample_log_uniform(clean, 10, 55)
    motion_blur = torch.sinc(length * (frequency_x * angle.sin() + frequency_y * angle.cos()))
    noise = torch.randn(batch_size, 1, height, width, device=clean.device)
    noise = (noise - sample_uniform(clean, -2, 2.2)).clamp(min=0)
    streaks = torch.fft.irfft2(torch.fft.rfft2(noise) * gaussian_blur * motion_blur, (height, width))
    streaks = (streaks - streaks.mean((2, 3), keepdim=True)) / streaks.std((2, 3), keepdim=True)
    rain = ((streaks - sample_uniform(clean, -0.8, 1.3)).clamp(min=0) * 0.22 * strength).clamp(max=1)
    return clean + rain * (1 - clean)
