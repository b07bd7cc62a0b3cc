"""HazeGauge, the gate's haze classifier."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

GAUGE_INPUT_SIZE = (128, 192)


class HazeGauge(nn.Module):
    """Return the logit that a thumbnail is hazy, from its local colour, dark channel and contrast."""

    def __init__(self, widths: tuple[int, ...] = (24, 32, 48, 64)) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for index, (in_channels, out_channels) in enumerate(pairwise((6, *widths))):
            layers += [nn.Conv2d(in_channels, out_channels, 3, 2 if index else 1, 1), nn.ReLU()]
        self.body = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Linear(2 * widths[-1], 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        dark_channel = -F.max_pool2d(-rgb.amin(1, keepdim=True), 4)
        gray = rgb.mean(1, keepdim=True)
        local_max = F.max_pool2d(gray, 4)
        log_contrast = (local_max + F.max_pool2d(-gray, 4) + 0.02).log()
        statistics = [
            F.avg_pool2d(rgb, 4) * 4 - 2,
            (dark_channel + 0.03).log() + 1,
            local_max * 4 - 2,
            log_contrast + 2.5,
        ]
        features = self.body(torch.cat(statistics, 1))
        return self.head(torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1))[:, 0]
