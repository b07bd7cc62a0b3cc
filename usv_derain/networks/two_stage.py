"""The two-stage, two-channel attention deraining network (Applied Sciences, 2022)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Module attribute names (`weigh`, `squeeze`, `links`) are keys in weights files and checkpoints, so they cannot change.


def make_conv_relu(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 3, stride, 1), nn.ReLU())


class DenseBlock(nn.Module):
    def __init__(self, width: int, growth: int = 16, layer_count: int = 4) -> None:
        super().__init__()
        self.layers = nn.ModuleList(make_conv_relu(width + i * growth, growth) for i in range(layer_count))
        self.squeeze = nn.Conv2d(width + layer_count * growth, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        features = x
        for layer in self.layers:
            features = torch.cat([features, layer(features)], 1)
        return x + self.squeeze(features)


class DenselyConnectedBlocks(nn.Module):
    def __init__(self, width: int, block_count: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(DenseBlock(width) for _ in range(block_count))
        self.links = nn.ModuleList(nn.Conv2d(width * (i + 2), width, 1) for i in range(block_count))

    def forward(self, x: Tensor) -> Tensor:
        block_outputs = [x]
        for block, link in zip(self.blocks, self.links, strict=True):
            block_outputs.append(block(x))
            x = link(torch.cat(block_outputs, 1))
        return x


def pool_to_bins(x: Tensor, bin_count: int) -> Tensor:
    """Adaptive average pooling as two matrix products, which export to ONNX at any size."""

    def make_pooling_matrix(length: int) -> Tensor:
        position = torch.arange(length, device=x.device)
        start = torch.arange(bin_count, device=x.device)[:, None] * length
        is_in_bin = (((position + 1) * bin_count > start) & (position * bin_count < start + length)).float()
        return (is_in_bin / is_in_bin.sum(1, keepdim=True)).to(x.dtype)

    return make_pooling_matrix(x.shape[2]) @ x @ make_pooling_matrix(x.shape[3]).T


class AttentionPyramid(nn.Module):
    BIN_COUNTS = (1, 2, 3, 6)

    def __init__(self, width: int, pyramid: bool) -> None:
        super().__init__()
        self.weigh = nn.Sequential(
            nn.Conv2d(2 * width, width // 4, 1), nn.ReLU(), nn.Conv2d(width // 4, 2 * width, 1), nn.Sigmoid()
        )
        self.levels = nn.ModuleList(nn.Conv2d(width, width // 4, 1) for _ in self.BIN_COUNTS if pyramid)
        self.squeeze = nn.Conv2d(2 * width, width, 1) if pyramid else None

    def forward(self, main: Tensor, extension: Tensor) -> Tensor:
        pooled = torch.cat([main.mean((2, 3), keepdim=True), extension.mean((2, 3), keepdim=True)], 1)
        main_weight, extension_weight = self.weigh(pooled).chunk(2, 1)
        x = main * main_weight + extension * extension_weight
        if self.squeeze is None:
            return x
        pyramid = [
            F.interpolate(level(pool_to_bins(x, bin_count)), x.shape[-2:], mode="bilinear").to(x.dtype)
            for bin_count, level in zip(self.BIN_COUNTS, self.levels, strict=True)
        ]
        return self.squeeze(torch.cat([x, *pyramid], 1))


class Stage(nn.Module):
    def __init__(self, in_channels: int, width: int, extension: nn.Module | None, fuse: nn.Module | None) -> None:
        super().__init__()
        self.stem = make_conv_relu(in_channels, width)
        self.main = nn.Sequential(DenseBlock(width), DenseBlock(width))
        self.extension = extension
        self.fuse = fuse
        self.head = nn.Sequential(make_conv_relu(width, width), nn.Conv2d(width, 3, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        main = self.main(x)
        if self.extension is None:
            return self.head(self.fuse(main, main) if self.fuse else main)
        return self.head(self.fuse(main, self.extension(x)) if self.fuse else main + self.extension(x))


class TwoStageNet(nn.Module):
    """The paper's network by default.

    `sub_pixel=False, pyramid=False` is DTDNet; the other options are ablations.
    """

    def __init__(
        self,
        width: int = 32,
        *,
        attention: bool = True,
        pyramid: bool = True,
        sub_pixel: bool = True,
        first_extension: bool = True,
        second_extension: bool = True,
    ) -> None:
        super().__init__()

        def make_half_resolution_branch(blocks: nn.Module) -> nn.Sequential:
            up = nn.PixelShuffle(2) if sub_pixel else nn.Upsample(scale_factor=2.0, mode="bilinear")
            projection = nn.Conv2d(width, 4 * width if sub_pixel else width, 3, padding=1)
            return nn.Sequential(make_conv_relu(width, width, 2), blocks, projection, up)

        first_branch = make_half_resolution_branch(DenselyConnectedBlocks(width, 3)) if first_extension else None
        second_branch = (
            make_half_resolution_branch(nn.Sequential(DenseBlock(width), DenseBlock(width)))
            if second_extension
            else None
        )
        self.first = Stage(3, width, first_branch, AttentionPyramid(width, pyramid) if attention else None)
        self.second = Stage(6, width, second_branch, None)

    def forward(self, rgb: Tensor) -> Tensor:
        coarse = rgb - self.first(rgb)
        return coarse - self.second(torch.cat([rgb, coarse], 1))
