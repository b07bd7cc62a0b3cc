"""Eager PyTorch. In FP32 it is the reference for the other backends."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from usv_derain.core.frames import Size, get_size
from usv_derain.geometry.affine import Affine, make_scaling, make_translation
from usv_derain.inference.protocol import Buffer, GraphFunction, GraphRunner, GraphSpec


class TorchBackend:
    array_module: ModuleType = torch

    def __init__(self, device: str, use_fp16: bool = False) -> None:
        self.device, self._use_fp16 = device, use_fp16
        self.description = f"torch on {device}, {'FP16' if use_fp16 else 'FP32'}"

    def load_graph(self, spec: GraphSpec) -> GraphRunner:
        function = self._build_eager_function(spec)
        return lambda context, *inputs: function(*inputs)

    def upload_array(self, array: NDArray[Any]) -> Buffer:
        return torch.from_numpy(np.require(array, requirements=("C", "W")))

    def download_buffers(self, *buffers: Buffer) -> list[NDArray[Any]]:
        return [buffer.contiguous().numpy() for buffer in buffers]

    def resize_image(self, image: Buffer, size: Size, antialias: bool = False) -> Buffer:
        return _resample(image, lambda nchw: F.interpolate(nchw, size, mode="bilinear", antialias=antialias))

    def warp_image(self, image: Buffer, to_source: Affine, size: Size) -> Buffer:
        # `grid_sample` takes coordinates in -1..1. Broadcasting is exact, whereas a matrix product may use TF32.
        matrix = (
            make_translation(-1, -1) @ make_scaling(get_size(image), (2, 2)) @ to_source @ make_translation(0.5, 0.5)
        )
        ys, xs = np.arange(size[0])[:, None], np.arange(size[1])[:, None]
        terms = self.upload_array(np.r_[ys * matrix[:2, 1] + matrix[:2, 2], xs * matrix[:2, 0]].astype(np.float32))
        grid = terms[None, : size[0], None] + terms[size[0] :]
        return _resample(image, lambda nchw: F.grid_sample(nchw, grid, padding_mode="border", align_corners=False))

    def convert_to_gray(self, bgr: Buffer) -> Buffer:
        blue, green, red = bgr.split(1, 2)
        return (blue * 0.114).add_(green, alpha=0.587).add_(red, alpha=0.299).add_(0.5).to(torch.uint8)

    def pad_image(self, image: Buffer, top: int, bottom: int, left: int, right: int, value: int) -> Buffer:
        return F.pad(image, (0, 0, left, right, top, bottom), value=value)

    def take_rows(self, array: Buffer, indices: Buffer) -> Buffer:
        return array[indices]

    def _build_eager_function(self, spec: GraphSpec) -> GraphFunction:
        dtype = torch.float16 if self._use_fp16 and "fp16" in spec.precisions else torch.float32
        module = spec.build(False).eval().to(self.device, dtype)
        return torch.no_grad()(module.to(memory_format=torch.channels_last))


def _resample(image: Tensor, resample_nchw: Callable[[Tensor], Tensor]) -> Tensor:
    resampled = resample_nchw(image[None].permute(0, 3, 1, 2).float())[0].permute(1, 2, 0)
    return resampled if image.is_floating_point() else (resampled + 0.5).to(image.dtype)
