"""Graphs for restorers that map a whole frame to a whole frame.

Each also returns the mean of its residual, which exposes a NaN that the cast to uint8 would hide.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from usv_derain.inference.graphs.conversions import (
    convert_to_nchw,
    make_example_frame,
    pad_to_multiple,
    round_to_uint8,
    swap_red_and_blue,
)
from usv_derain.inference.protocol import GraphSpec
from usv_derain.networks.quantization import quantize_network
from usv_derain.networks.streak import CHANGE_GAIN
from usv_derain.networks.weights_file import Weights

# INT8 adds about this many grey levels of noise to the rain layer. Soft-thresholding it leaves dry pixels unchanged.
INT8_NOISE_LEVEL = 1.0
# Rain is translucent, so a larger brightening, in grey levels, is a flashing light or glitter. The frame difference
# is faded out around it, because the network would erase it as a drop.
FLASH_LEVELS = (125, 155)
FLASH_CELL_SIDE = 4


class ImageToImageGraph(nn.Module):
    def __init__(self, network: nn.Module, size_multiple: int) -> None:
        super().__init__()
        self.network, self.size_multiple = network, size_multiple

    def forward(self, bgr: Tensor, strength: Tensor) -> tuple[Tensor, Tensor]:
        height, width = bgr.shape[:2]
        rgb = swap_red_and_blue(pad_to_multiple(convert_to_nchw(bgr, self), self.size_multiple)) / 255
        residual = swap_red_and_blue(self.network(rgb).float() - rgb)[0, :, :height, :width].permute(1, 2, 0)
        return round_to_uint8(bgr.float() + residual * (255 * strength)), residual.mean().reshape(1)


class RainLayerGraph(nn.Module):
    """StreakNet with the BGR channel order and the pixel shuffle's layout folded into its first and last kernels."""

    def __init__(self, network: Any, size_multiple: int, calibration: dict[str, Tensor]) -> None:
        super().__init__()
        stride = network.stride
        channel_order = torch.arange(3 * stride**2).view(3, stride, stride).flip(0).permute(1, 2, 0).flatten()
        state = network.state_dict()
        # The stem's input is centred on 128, which INT8 represents exactly. The bias corrects the offset from 127.5.
        state["stem.bias"] = state["stem.bias"] + state["stem.weight"].sum((1, 2, 3)) * 2 / 255
        state["stem.weight"] = state["stem.weight"].flip(1)
        network.load_state_dict(state | {key: state[key][channel_order] for key in ("head.weight", "head.bias")})
        if calibration:
            quantize_network(
                network, calibration | {"head.kernel_step": calibration["head.kernel_step"][channel_order]}
            )
        self.network, self.size_multiple, self.is_quantized = network, size_multiple, bool(calibration)

    def forward(self, bgr: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """`inputs` are the grey frame and the aligned previous one, if the network reads them, then the strength."""
        network, (*grays, strength), (height, width) = self.network, inputs, bgr.shape[:2]
        centered = (pad_to_multiple(convert_to_nchw(bgr, self), self.size_multiple) - 128) * (4 / 255)
        features = network.stem(centered)
        if grays:
            change = self._compute_change(*grays)
            features = features + network.change_stem(change * (CHANGE_GAIN / 255))
        features = network.body(features)
        cells = network.head(features)
        rain = self._shuffle_pixels(cells, 3)[:height, :width] * (255 / 4)
        if grays:
            rain_fraction = self._shuffle_pixels(network.change_head(features).sigmoid(), 1)
            rain = rain + (rain_fraction * change[0].permute(1, 2, 0).clamp(min=0))[:height, :width]
        rain = rain * strength
        if self.is_quantized:  # integers cannot be NaN, so the mean is not computed
            return round_to_uint8(bgr.float() - rain * (rain.abs() - INT8_NOISE_LEVEL).clamp(0, 1)), strength * 0
        return round_to_uint8(bgr.float() - rain), cells.mean().float().reshape(1)

    def _compute_change(self, gray: Tensor, previous_gray: Tensor) -> Tensor:
        change = convert_to_nchw(gray, self) - convert_to_nchw(previous_gray, self)
        change, (low, high) = pad_to_multiple(change, self.size_multiple), FLASH_LEVELS
        peaks = F.max_pool2d(F.max_pool2d(change, FLASH_CELL_SIDE), 3, 1, 1)
        return change * F.interpolate(((high - peaks) / (high - low)).clamp(0, 1), scale_factor=FLASH_CELL_SIDE)

    def _shuffle_pixels(self, cells: Tensor, channel_count: int) -> Tensor:
        stride, (rows, columns) = self.network.stride, cells.shape[2:]
        blocks = cells.permute(0, 2, 3, 1).reshape(rows, columns, stride, channel_count * stride)
        return blocks.transpose(1, 2).reshape(rows * stride, columns * stride, channel_count)


def make_restorer_spec(weights: Weights) -> GraphSpec:
    descriptor = weights.descriptor

    def build_graph(int8: bool) -> nn.Module:
        if descriptor.graph_kind == "rain_layer":
            calibration = dict(weights.calibration) if int8 else {}
            return RainLayerGraph(weights.build_network(), descriptor.size_multiple, calibration)
        return ImageToImageGraph(weights.build_network(), descriptor.size_multiple)

    images = {"bgr": make_example_frame()}
    if weights.reads_previous_frame:
        images |= {name: make_example_frame()[..., :1].contiguous() for name in ("gray", "previous_gray")}
    return GraphSpec(
        weights.architecture,
        build_graph,
        images | {"strength": torch.ones(1)},
        ("restored", "residual_mean"),
        dynamic_inputs=tuple(images),
        weights_digest=weights.digest,
        precisions=tuple(name for name in descriptor.precisions if name != "int8" or weights.calibration),
    )
