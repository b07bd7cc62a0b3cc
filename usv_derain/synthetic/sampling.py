"""Random samples, one per image of the batch `like`, on that batch's device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def sample_uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    """Return a tensor of shape N x `channels` x 1 x 1, which broadcasts against `like`."""
    return torch.rand(len(like), channels, 1, 1, device=like.device) * (high - low) + low


def sample_log_uniform(like: Tensor, low: float, high: float) -> Tensor:
    return sample_uniform(like, math.log(low), math.log(high)).exp()


def sample_bernoulli(like: Tensor, probability: float) -> Tensor:
    return (sample_uniform(like, 0, 1) < probability).float()


def sample_smooth_noise(like: Tensor, grid_sizes: tuple[int, ...] = (2, 4, 9, 20)) -> Tensor:
    """Return N x 1 x H x W noise of about unit variance, with one octave per entry of `grid_sizes`."""
    height, width = like.shape[-2:]
    field = like.new_zeros(())
    for octave, grid_size in enumerate(grid_sizes):
        noise = torch.randn(len(like), 1, grid_size, grid_size + 1, device=like.device)
        field = field + F.interpolate(noise, (64, 64), mode="bicubic") * 0.55**octave
    return F.interpolate(field, (height, width), mode="bilinear")


def make_pixel_grid(like: Tensor) -> tuple[Tensor, Tensor]:
    """Return the x and y pixel coordinates, shaped to broadcast against `like`."""
    height, width = like.shape[-2:]
    xs, ys = torch.arange(width, device=like.device), torch.arange(height, device=like.device)
    return xs.view(1, 1, 1, -1), ys.view(1, 1, -1, 1)
