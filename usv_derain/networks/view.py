"""ViewGauge, which recognises a blind camera and segments covers and drops on the lens."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

VIEW_INPUT_SIZE = (192, 288)
VIEW_MAP_SIZE = (24, 36)
VIEW_CLASSES = ("usable", "blank", "misted", "covered", "no signal")


def _make_convolution(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU())


class ViewGauge(nn.Module):
    """Return the logits of `VIEW_CLASSES`, and two maps of logits: each cell's share of cover, and of drops or dirt."""

    def __init__(self, widths: tuple[int, ...] = (16, 24, 40, 64, 80), decoder_width: int = 32) -> None:
        super().__init__()
        self.stem = _make_convolution(5, widths[0], 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_make_convolution(in_channels, width, 2), _make_convolution(width, width))
            for in_channels, width in pairwise(widths)
        )
        self.context = nn.Sequential(nn.Linear(2 * sum(widths[2:]), 96), nn.ReLU())
        self.class_head, self.context_projection = nn.Linear(96, len(VIEW_CLASSES)), nn.Linear(96, decoder_width)
        self.laterals = nn.ModuleList(nn.Conv2d(width, decoder_width, 1) for width in widths[:1:-1])
        self.decoders = nn.ModuleList(_make_convolution(decoder_width, decoder_width) for _ in self.laterals)
        self.map_head = nn.Conv2d(decoder_width, 2, 1)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        # The compressed high-pass and the logarithm keep a difference of two grey levels visible, in fog or at dusk.
        gray = rgb.mean(1, keepdim=True)
        detail = gray - F.avg_pool2d(F.pad(gray, (2, 2, 2, 2), mode="replicate"), 5, 1)
        inputs = [4 * rgb - 2, (gray + 0.02).log() + 1, 3 * detail / (detail.abs() + 0.03)]
        x, levels = self.stem(torch.cat(inputs, 1).contiguous(memory_format=torch.channels_last)), []
        for stage in self.stages:
            levels.append(x := stage(x))
        pooled = [pool for level in levels[1:] for pool in (level.mean((2, 3)), 0.3 * level.amax((2, 3)))]
        context = self.context(torch.cat(pooled, 1))
        x = self.context_projection(context)[..., None, None]
        for level, lateral, decoder in zip(levels[:0:-1], self.laterals, self.decoders, strict=True):
            x = decoder(lateral(level) + F.interpolate(x, level.shape[2:]))
        return self.class_head(context), self.map_head(x)
