"""Layout and type conversions at the inputs and outputs of a graph."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def make_example_frame(height: int = 64, width: int = 96) -> Tensor:
    return torch.zeros(height, width, 3, dtype=torch.uint8)


def convert_to_nchw(bgr: Tensor, module: nn.Module) -> Tensor:
    """Convert H x W x 3 uint8 to 1 x 3 x H x W in 0..255, with the dtype of `module`'s parameters."""
    return bgr.to(next(module.parameters()).dtype)[None].permute(0, 3, 1, 2)


def swap_red_and_blue(x: Tensor) -> Tensor:
    return torch.cat(x.split(1, 1)[::-1], 1)


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    bottom, right = ((multiple - side % multiple) % multiple for side in x.shape[2:])
    return F.pad(x, (0, right, 0, bottom), mode="reflect")


def round_to_uint8(x: Tensor) -> Tensor:
    return (x + 0.5).clamp(0, 255).to(torch.uint8)
