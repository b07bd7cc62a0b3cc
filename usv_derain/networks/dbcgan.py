"""DB-CGAN, the dual-branch conditional GAN for non-homogeneous haze (J. Computer Applications, 2023)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Module attribute names (`away`, `back`, `weigh`) are keys in weights files and checkpoints, so they cannot change.


def make_conv(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, padding_mode="reflect")


class SkipConnection(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(make_conv(width, width), nn.PReLU(), make_conv(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + 0.1 * self.body(x)


def make_residual_group(width: int) -> SkipConnection:
    return SkipConnection(*(ResidualBlock(width) for _ in range(3)))


class DenseFusion(nn.Module):
    """Dense feature fusion: back-project the difference to the features of each earlier scale, farthest first."""

    def __init__(self, width: int, octave_count: int, fuses_finer_scales: bool) -> None:
        super().__init__()
        fine_widths = [width >> (i + 1) if fuses_finer_scales else width << i for i in range(octave_count)]
        downs = nn.ModuleList(nn.Sequential(nn.Conv2d(w, 2 * w, 4, 2, 1), nn.PReLU()) for w in fine_widths)
        ups = nn.ModuleList(nn.Sequential(nn.ConvTranspose2d(2 * w, w, 4, 2, 1), nn.PReLU()) for w in fine_widths)
        # `away` resamples from the input's scale to an earlier scale, and `back` is the reverse.
        self.away, self.back = (ups, downs) if fuses_finer_scales else (downs, ups)

    def forward(self, x: Tensor, features_by_scale: list[Tensor]) -> Tensor:
        for index, feature in enumerate(features_by_scale):
            octave_count = len(features_by_scale) - index
            error = x
            for resample in list(self.away)[:octave_count]:
                error = resample(error)
            error = error - feature
            for resample in list(self.back)[:octave_count][::-1]:
                error = resample(error)
            x = x + error
        return x


class UNetBranch(nn.Module):
    """`enhanced` adds dense feature fusion and the strengthen-operate-subtract decoder to a standard U-Net."""

    def __init__(self, width: int, bottleneck: int, enhanced: bool) -> None:
        super().__init__()
        widths = [width << i for i in range(4)]
        fusion_widths = widths if enhanced else []
        self.enhanced = enhanced
        self.stem = make_conv(3, width, 11)
        self.encoders = nn.ModuleList(map(make_residual_group, widths))
        self.downs = nn.ModuleList(make_conv(w, 2 * w, stride=2) for w in widths)
        self.down_fusions = nn.ModuleList(
            DenseFusion(2 * w, i + 1, fuses_finer_scales=True) for i, w in enumerate(fusion_widths)
        )
        self.middle = nn.Sequential(*(ResidualBlock(16 * width) for _ in range(bottleneck)))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 3, 2, 1, output_padding=1) for w in widths[::-1])
        self.decoders = nn.ModuleList(map(make_residual_group, widths[::-1]))
        self.up_fusions = nn.ModuleList(
            DenseFusion(w, i + 1, fuses_finer_scales=False) for i, w in enumerate(fusion_widths[::-1])
        )

    def forward(self, rgb: Tensor) -> Tensor:
        features_by_scale, skips = [self.stem(rgb)], []
        for level, (encode, down) in enumerate(zip(self.encoders, self.downs, strict=True)):
            skips.append(encode(features_by_scale[-1]))
            x = down(skips[-1])
            if self.enhanced:
                x = self.down_fusions[level](x, features_by_scale)
            features_by_scale.append(x)
        features_by_scale = [self.middle(2 * features_by_scale[-1]) + features_by_scale[-1]]
        for level, (up, decode) in enumerate(zip(self.ups, self.decoders, strict=True)):
            x = up(features_by_scale[-1])
            decoded = decode(x + skips.pop())
            x = self.up_fusions[level](decoded - x, features_by_scale) if self.enhanced else decoded
            features_by_scale.append(x)
        return features_by_scale[-1]


class ChannelAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(nn.Conv2d(width, width // 8, 1), nn.ReLU(), nn.Conv2d(width // 8, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weigh(x.mean((2, 3), keepdim=True)).sigmoid()


def make_attention_branch(width: int, group_count: int, block_count: int) -> nn.Sequential:
    def make_zero_padded_conv() -> nn.Conv2d:
        return nn.Conv2d(width, width, 3, padding=1)

    def make_attention_block() -> SkipConnection:
        return SkipConnection(make_zero_padded_conv(), nn.ReLU(), make_zero_padded_conv(), ChannelAttention(width))

    def make_attention_group() -> SkipConnection:
        return SkipConnection(*(make_attention_block() for _ in range(block_count)), make_zero_padded_conv())

    stem = nn.Conv2d(3, width, 3, padding=1)
    return nn.Sequential(
        stem, SkipConnection(*(make_attention_group() for _ in range(group_count)), make_zero_padded_conv())
    )


class Generator(nn.Module):
    """The two-branch generator. The keyword options select the rows of the paper's ablation table."""

    def __init__(
        self,
        width: int = 16,
        bottleneck: int = 18,
        groups: int = 5,
        blocks: int = 10,
        *,
        unet: bool = True,
        enhanced: bool = True,
        attention: bool = True,
    ) -> None:
        super().__init__()
        if not (unet or attention):
            raise ValueError("DB-CGAN needs at least one branch (unet=False, attention=False)")
        self.unet = UNetBranch(width, bottleneck, enhanced) if unet else None
        self.attention = make_attention_branch(32, groups, blocks) if attention else None
        self.fuse = make_conv(width * unet + 32 * attention, 3, 7)
        self.fuse.weight.data.mul_(0.05)

    def forward(self, rgb: Tensor) -> Tensor:
        features = [branch(rgb) for branch in (self.unet, self.attention) if branch is not None]
        return (self.fuse(torch.cat(features, 1)).float().tanh() + 1) / 2


class Discriminator(nn.Module):
    """Return one logit per image: whether `candidate` is the real clean image of `hazy`."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        in_channels = 6
        for index, width in enumerate((64, 64, 128, 128, 256, 256, 512, 512)):
            layers.append(nn.Conv2d(in_channels, width, 3, 1 + index % 2, 1))
            layers += [nn.BatchNorm2d(width)] if index else []
            layers.append(nn.LeakyReLU(0.2))
            in_channels = width
        self.body = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Conv2d(512, 1024, 1), nn.LeakyReLU(0.2), nn.Conv2d(1024, 1, 1))

    def forward(self, hazy: Tensor, candidate: Tensor) -> Tensor:
        return self.head(F.adaptive_avg_pool2d(self.body(torch.cat([hazy, candidate], 1)), 1)).flatten()
