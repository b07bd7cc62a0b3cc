"""VeilNet, the real-time dehazing network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from usv_derain.networks.unet import ResidualBlock, UNet

VEIL_INPUT_SIZE = (256, 384)


class GlobalContextBlock(nn.Module):
    """Scale and shift the features of every position by a function of their global mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = ResidualBlock(width)
        self.mix = nn.Sequential(nn.Conv2d(width, width, 1), nn.ReLU(), nn.Conv2d(width, 2 * width, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.local(x)
        gate, shift = self.mix(x.mean((2, 3), keepdim=True)).chunk(2, 1)
        return x * 2 * gate.sigmoid() + shift


class VeilNet(nn.Module):
    """Predict smooth per-channel gain and offset maps from a fixed-size thumbnail.

    The cost barely depends on the frame size, the maps can be smoothed over time, and they
    are too coarse to invent fine detail.
    """

    def __init__(self, widths: tuple[int, ...] = (24, 48, 64, 96)) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, widths[0], 8, stride=4, padding=2)
        middle = nn.Sequential(GlobalContextBlock(widths[-1]), GlobalContextBlock(widths[-1]))
        self.body = UNet(widths, (1,) * (len(widths) - 1), middle)
        self.head = nn.Conv2d(widths[0], 6, 3, padding=1)
        self.head.weight.data.mul_(0.1)
        nn.init.zeros_(self.head.get_parameter("bias"))

    def predict_maps(self, thumbnail: Tensor) -> Tensor:
        """Return three gain and three offset channels, at a quarter of the thumbnail's resolution."""
        head_output = self.head(self.body(self.stem(thumbnail * 4 - 2))).float()
        gain = (2.5 * (head_output[:, :3] / 2.5).tanh()).exp()
        local_mean = compute_local_mean(F.avg_pool2d(thumbnail, 4))
        return torch.cat([gain, local_mean * (1 - gain) + head_output[:, 3:] / 4], 1)

    def forward(self, rgb: Tensor) -> Tensor:
        thumbnail = F.interpolate(rgb, VEIL_INPUT_SIZE, mode="bilinear", antialias=True)
        return apply_maps(rgb, self.predict_maps(thumbnail))


def compute_local_mean(pooled: Tensor) -> Tensor:
    return F.avg_pool2d(pooled, 5, 1, 2, count_include_pad=False)


def apply_maps(image: Tensor, maps: Tensor) -> Tensor:
    maps = F.interpolate(maps, image.shape[-2:], mode="bilinear")
    return image * maps[:, :3] + maps[:, 3:]
