"""Select a backend from the `device` and `backend` settings."""

import sys
from pathlib import Path

import torch

from usv_derain.core.errors import ConfigurationError
from usv_derain.inference.protocol import Backend


def is_jetson() -> bool:
    return Path("/etc/nv_tegra_release").exists()


def resolve_device(device: str) -> str:
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise ConfigurationError(f"device: torch {torch.__version__} finds no {device} device; run `usv-derain doctor`")
    return device


def create_backend(name: str, device: str, full_precision: bool, preload_fallbacks: bool = False) -> Backend:
    if name == "openvino" and device.startswith("cuda"):
        raise ConfigurationError(f"backend: openvino runs on the CPU, not on {device}")
    device = "cpu" if name == "openvino" else resolve_device(device)
    if device == "cpu" and name == "tensorrt":
        raise ConfigurationError("backend: tensorrt needs a CUDA device; run `usv-derain doctor`")
    try:
        if device == "cpu" and name != "torch":
            from usv_derain.inference.backends.openvino_cpu import OpenVinoBackend

            return OpenVinoBackend(full_precision, preload_fallbacks)
        if name == "tensorrt":
            from usv_derain.inference.backends.tensorrt_cuda import TensorRtBackend

            return TensorRtBackend(device, not full_precision)
    except ModuleNotFoundError as error:
        raise ConfigurationError(f"backend: {error.name} is not installed for {sys.executable}") from None
    from usv_derain.inference.backends.torch_cuda import CudaBackend
    from usv_derain.inference.backends.torch_eager import TorchBackend

    return TorchBackend(device) if device == "cpu" else CudaBackend(device, not full_precision)
