"""The U-Net that both real-time networks are built on."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.second.weight.data.mul_(0.1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.relu(self.first(x)))


def make_residual_blocks(width: int, block_count: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(width) for _ in range(block_count)))


class UNet(nn.Module):
    """Only standard convolutions and ReLU, so that every runtime can fuse and quantise it."""

    def __init__(self, widths: tuple[int, ...], depths: tuple[int, ...], middle: nn.Module) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(map(make_residual_blocks, widths[:-1], depths))
        self.decoders = nn.ModuleList(map(make_residual_blocks, widths[:-1], depths))
        self.downs = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.middle = middle

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for encode, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encode(x))
            x = down(skips[-1])
        x = self.middle(x)
        for decode, up in zip(reversed(self.decoders), reversed(self.ups), strict=True):
            x = decode(skips.pop() + F.interpolate(up(x), scale_factor=2.0))
        return x
