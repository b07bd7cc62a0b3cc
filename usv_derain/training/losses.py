"""Loss terms for deraining and dehazing, including those of both papers."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from usv_derain.core.errors import WeightsError


class PerceptualLoss(nn.Module):
    """Mean squared distance at VGG16's relu1_2, relu2_2 and relu3_3, on unnormalised input."""

    def __init__(self, source: str) -> None:
        from torchvision.models.vgg import make_layers

        super().__init__()
        self.features = make_layers([64, 64, "M", 128, 128, "M", 256, 256, 256])
        try:
            state = _read_vgg_state(source)
            self.load_state_dict({key: state[key] for key in self.state_dict()})
        except (OSError, KeyError, RuntimeError, SafetensorError, ValueError) as error:
            raise WeightsError(f"vgg: could not load VGG16 from {source} ({error})") from None
        self.requires_grad_(False)

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        distances = []
        for layers in (self.features[:4], self.features[4:9], self.features[9:]):
            output, target = layers(output), layers(target)
            distances.append(F.mse_loss(output.float(), target.float()))
        return torch.stack(distances).mean()


def _read_vgg_state(source: str) -> dict[str, Tensor]:
    if source.endswith((".pth", ".pt")):
        return dict(torch.load(source, weights_only=True))
    if Path(source).suffix != ".safetensors":
        from huggingface_hub import hf_hub_download

        source = hf_hub_download(source, "model.safetensors")
    return load_file(source)


def total_variation_loss(output: Tensor) -> Tensor:
    """Total variation with beta = 2, as a mean over pixels."""
    return output.diff(dim=2).square().mean() + output.diff(dim=3).square().mean()


def ms_ssim_loss(output: Tensor, target: Tensor) -> Tensor:
    from pytorch_msssim import ms_ssim

    with torch.autocast(output.device.type, enabled=False):
        return 1 - ms_ssim(output, target, data_range=1)


def generator_loss(fake_logits: Tensor) -> Tensor:
    return F.softplus(-fake_logits).mean()


def discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    return F.softplus(-real_logits).mean() + F.softplus(fake_logits).mean()


def log_mse_loss(output: Tensor, target: Tensor, floor: float) -> Tensor:
    """Negative PSNR, up to scale. `floor` stops images with near-zero error from dominating the gradient."""
    return ((output - target).square().mean((1, 2, 3)) + floor).log().mean()


def max_block_loss(output: Tensor, target: Tensor) -> Tensor:
    """Log MSE of each image's worst 8x8 block: an erased cable barely changes the MSE of the whole image."""
    block_mse = F.avg_pool2d((output - target).square().mean(1), 8)
    return (block_mse.amax((1, 2)) + 4e-4).log().mean()


def high_pass_loss(output: Tensor, target: Tensor) -> Tensor:
    """Log MSE of the high-pass error, with chroma weighted by 3. Penalises halos and loss of contrast on ships."""
    error = output - target
    low_pass = F.avg_pool2d(F.avg_pool2d(error, 4), 5, 1, 2, count_include_pad=False)
    high_pass = error - F.interpolate(low_pass, error.shape[2:], mode="bilinear")
    gray = high_pass.mean(1, keepdim=True)
    return log_mse_loss(gray + 3**0.5 * (high_pass - gray), torch.zeros_like(high_pass), 1e-4)


def gain_loss(maps: Tensor) -> Tensor:
    """Penalise gain: it amplifies sensor noise, which a thumbnail hides, and unequal channel gains tint that noise."""
    log_gain = maps[:, :3].log()
    return log_gain.square().mean() + 30 * log_gain.var(1).mean()
