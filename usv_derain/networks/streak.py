"""StreakNet, the real-time deraining network."""

from collections.abc import Mapping

import torch.nn.functional as F
from torch import Tensor, nn

from usv_derain.networks.unet import UNet, make_residual_blocks

# The input scale of the frame difference. That of the image is 4.
CHANGE_GAIN = 8


class StreakNet(nn.Module):
    """Predict and subtract the rain layer at native resolution. All operations are local, so tiling is exact.

    With `two_frame`, it also reads the difference from the previous frame, in which every streak is elsewhere.
    """

    def __init__(self, stride: int, widths: tuple[int, ...], depths: tuple[int, ...], two_frame: bool = False) -> None:
        super().__init__()
        self.stride, self.two_frame = stride, two_frame
        self.stem = nn.Conv2d(3, widths[0], 2 * stride, stride=stride, padding=stride // 2)
        self.body = UNet(widths, depths[:-1], make_residual_blocks(widths[-1], depths[-1]))
        self.head = nn.Conv2d(widths[0], 3 * stride**2, 3, padding=1)
        self.head.weight.data.mul_(0.1)
        nn.init.zeros_(self.head.get_parameter("bias"))
        if two_frame:
            self.change_stem = nn.Conv2d(1, widths[0], 2 * stride, stride, stride // 2, bias=False)
            self.change_head = nn.Conv2d(widths[0], stride**2, 3, padding=1)
            self.change_stem.weight.data.mul_(0.1)
            self.change_head.weight.data.mul_(0.1)
            nn.init.constant_(self.change_head.get_parameter("bias"), -2)

    def forward(self, rgb: Tensor, change: Tensor | None = None) -> Tensor:
        """`change` is the mean of R, G and B minus that of the aligned previous raw frame. `None` equals zero."""
        features = self.stem(rgb * 4 - 2)
        if change is None or not self.two_frame:
            return rgb - F.pixel_shuffle(self.head(self.body(features)), self.stride) / 4
        features = self.body(features + self.change_stem(change * CHANGE_GAIN))
        rain_fraction = F.pixel_shuffle(self.change_head(features), self.stride).float().sigmoid()
        return rgb - F.pixel_shuffle(self.head(features), self.stride) / 4 - rain_fraction * change.clamp(min=0)


def has_two_frame_layers(state: Mapping[str, Tensor]) -> bool:
    return "change_stem.weight" in state
