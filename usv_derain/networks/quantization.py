"""INT8 for CPUs: calibrate once after training, then rebuild the quantised network from the file.

With one scale per tensor, StreakNet's output has a PSNR of about 42 dB against FP32. Two techniques reduce the error:
one scale per input channel, and propagation of each weight's rounding error to the weights not yet rounded (GPTQ,
Frantar et al., 2023). The rounded kernels replace the trained ones, so every backend computes with the same weights.

A "step" is a quantisation scale. `input_step`, `kernel_step` and `signed` are keys in weights files.
"""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Seven bits: with eight, the sum of two products overflows 16 bits on CPUs without VNNI.
MAX_WEIGHT_LEVEL = 63
PATCHES_PER_BATCH = 4096


class QuantizedConv(nn.Module):
    """Exports as the quantise, dequantise, convolve pattern that OpenVINO runs in INT8."""

    input_gain: Tensor
    kernel_step: Tensor

    def __init__(self, conv: nn.Conv2d, input_step: Tensor, kernel_step: Tensor, signed: bool) -> None:
        super().__init__()
        self.conv = conv
        self.input_range = (-128, 127) if signed else (0, 255)
        conv.weight.data *= input_step.view(1, -1, 1, 1)
        self.register_buffer("input_gain", 1 / input_step.view(1, -1, 1, 1))
        self.register_buffer("kernel_step", kernel_step)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.fake_quantize_per_tensor_affine(x * self.input_gain, 1.0, 0, *self.input_range)
        zero_points = torch.zeros(self.conv.out_channels, dtype=torch.int32)
        kernel = torch.fake_quantize_per_channel_affine(self.conv.weight, self.kernel_step, zero_points, 0, -128, 127)
        return self.conv._conv_forward(x, kernel, self.conv.bias)


def quantize_network(network: nn.Module, calibration: Mapping[str, Tensor]) -> None:
    """Replace each calibrated convolution of `network` with a `QuantizedConv`, in place."""
    for name, conv in list(network.named_modules()):
        if isinstance(conv, nn.Conv2d) and f"{name}.signed" in calibration:
            input_step, kernel_step = calibration[f"{name}.input_step"], calibration[f"{name}.kernel_step"]
            parent_name, _, child_name = name.rpartition(".")
            replacement = QuantizedConv(conv, input_step, kernel_step, bool(calibration[f"{name}.signed"]))
            setattr(network.get_submodule(parent_name), child_name, replacement)


class InputStatistics:
    """A forward pre-hook that records a convolution's per-channel input range and its patch correlation matrix."""

    def __init__(self) -> None:
        self.peaks: list[Tensor] = []
        self.signed = False
        self.correlation = torch.zeros((), dtype=torch.float64)

    def __call__(self, conv: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        (x,) = inputs
        self.peaks.append(x.abs().amax((2, 3)).cpu())
        self.signed |= bool(x.min() < 0)
        for image in x.split(1):
            patches = F.unfold(image, conv.kernel_size, stride=conv.stride, padding=conv.padding)[0]  # type: ignore[arg-type]
            sample = patches[:, torch.randperm(patches.shape[1])[: PATCHES_PER_BATCH // len(x)]]
            self.correlation = self.correlation + (sample @ sample.T).double().cpu()

    def compute_step(self) -> Tensor:
        peak = torch.cat(self.peaks).amax(0)
        # A channel that is near zero on the calibration images may be larger in deployment.
        return peak.clamp(min=max(0.1 * float(peak.median()), 1e-4)) / (127 if self.signed else 255)


@torch.no_grad()
def calibrate_int8(network: nn.Module, batches: Sequence[Sequence[Tensor]]) -> dict[str, Tensor]:
    """Round the kernels of `network` in place, and return the steps that `quantize_network` needs.

    Each batch holds the arguments of one call to `network`.
    """
    # With one input channel, a convolution is faster in FP32.
    convs = {
        name: each for name, each in network.named_modules() if isinstance(each, nn.Conv2d) and each.in_channels > 1
    }
    statistics = {name: InputStatistics() for name in convs}
    hooks = [conv.register_forward_pre_hook(statistics[name]) for name, conv in convs.items()]
    for batch in batches:
        network(*batch)
    for hook in hooks:
        hook.remove()
    calibration = {}
    for name, conv in convs.items():
        input_statistics = statistics[name]
        # An image has 256 evenly spaced levels, so one step per level is exact.
        input_step = input_statistics.compute_step() if conv.in_channels > 3 else torch.full((3,), 4 / 255)
        column_steps = input_step.double().repeat_interleave(conv.weight[0, 0].numel())
        scaled = conv.weight.flatten(1).cpu() * column_steps
        rounded, kernel_step = round_kernel(scaled, input_statistics.correlation / column_steps / column_steps[:, None])
        conv.weight.copy_((rounded / column_steps).view(conv.weight.shape))
        calibration[f"{name}.input_step"], calibration[f"{name}.kernel_step"] = input_step, kernel_step.float()
        calibration[f"{name}.signed"] = torch.tensor(input_statistics.signed)
    return calibration


def round_kernel(kernel: Tensor, correlation: Tensor) -> tuple[Tensor, Tensor]:
    """Round the columns of `kernel` with GPTQ. Return the rounded kernel and the step of each output channel."""
    step = kernel.abs().amax(1).clamp(min=1e-12) / MAX_WEIGHT_LEVEL
    order = correlation.diagonal().argsort(descending=True)
    kernel, correlation = kernel[:, order], correlation[order][:, order]
    damped = correlation + (0.003 * correlation.diagonal().mean() + 1e-9) * torch.eye(len(order))
    inverse_cholesky = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(damped)), upper=True)
    for column in range(len(order)):
        rounded = (kernel[:, column] / step).round().clamp(-MAX_WEIGHT_LEVEL, MAX_WEIGHT_LEVEL) * step
        error = (kernel[:, column] - rounded) / inverse_cholesky[column, column]
        kernel[:, column:] -= error[:, None] * inverse_cholesky[column, column:]
    return kernel[:, order.argsort()], step
