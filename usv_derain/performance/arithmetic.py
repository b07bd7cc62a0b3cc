"""The operation counts of the networks, and the machine's peak rate."""

import time
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from usv_derain.core.frames import Size, fit_size, round_up_size
from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.networks.ship import predict_candidates


def count_parameters(architecture: str, options: dict[str, Any]) -> int:
    return sum(parameter.numel() for parameter in DESCRIPTORS[architecture].build(**options).parameters())


def count_giga_macs(architecture: str, options: dict[str, Any], frame_size: Size, detector_size: int = 640) -> float:
    """Return the multiply-accumulate operations for one frame, in billions, without the horizon band."""
    descriptor = DESCRIPTORS[architecture]
    network, is_detector = descriptor.build(**options).eval().to("meta"), descriptor.stage == "detect"
    size = descriptor.input_size or (fit_size(frame_size, detector_size) if is_detector else frame_size)
    rgb = torch.zeros(1, 3, *round_up_size(size, descriptor.size_multiple), device="meta")
    inputs = (rgb, rgb[:, :1]) if options.get("two_frame") else (rgb,)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        _ = predict_candidates(network, rgb) if is_detector else network(*inputs)
    return counter.get_total_flops() / 2e9


def measure_peak_giga_macs(device: str) -> float:
    """Return the best GMAC/s of a large matrix product: FP32 on a CPU, FP16 on CUDA."""
    side, dtype = (1536, torch.float32) if device == "cpu" else (8192, torch.float16)
    matrix, durations_sec = torch.rand(side, side, dtype=dtype, device=device), []
    for _ in range(30):
        start_time = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        durations_sec.append(time.perf_counter() - start_time)
    return side**3 / min(durations_sec) / 1e9
