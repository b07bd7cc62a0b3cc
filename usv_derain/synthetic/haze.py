"""Batched synthetic haze for RGB tensors in 0..1. Strength 0 is the identity."""

import torch
from torch import Tensor

from usv_derain.synthetic.sampling import sample_bernoulli, sample_log_uniform, sample_smooth_noise, sample_uniform


def sample_transmission(like: Tensor, strength: Tensor) -> Tensor:
    """Sample a transmission map: a depth ramp up to a horizon, as at sea, with non-uniform haze density."""
    ys = torch.linspace(0, 1, like.shape[-2], device=like.device).view(1, 1, -1, 1)
    horizon = sample_uniform(like, 0.1, 0.8)
    min_depth = sample_uniform(like, 0.2, 1.0)
    depth = min_depth + (1 - min_depth) / (1 + (ys - horizon).clamp(min=0) * sample_log_uniform(like, 2, 14))
    density = (sample_smooth_noise(like) * sample_uniform(like, 0, 0.7) ** 2 * 1.3).exp()
    return (-2.4 * strength * depth * density).exp().clamp(min=0.05)


def sample_airlight(like: Tensor) -> Tensor:
    """Sample the airlight: mostly bright and neutral, sometimes blue or mid grey, as dense fog under auto-exposure."""
    blue_shift = sample_uniform(like, -0.03, 0.09) * sample_bernoulli(like, 0.6)
    tint = blue_shift * like.new_tensor([-1.0, 0.0, 1.0]).view(1, 3, 1, 1)
    brightness = 1 - 0.6 * sample_uniform(like, 0, 1) ** 1.5
    return (brightness * (1 + tint + sample_uniform(like, -0.008, 0.008, 3))).clamp(max=1)


def add_haze(clean: Tensor, strength: Tensor) -> Tensor:
    """Apply the atmospheric scattering model (Koschmieder's law)."""
    return torch.lerp(sample_airlight(clean), clean, sample_transmission(clean, strength))
