"""Weights files: safetensors whose metadata names the architecture and the format version."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from usv_derain.core.errors import WeightsError
from usv_derain.core.output_files import atomic_write
from usv_derain.core.paths import expand_path
from usv_derain.networks.descriptors import DESCRIPTORS, NetworkDescriptor
from usv_derain.networks.streak import has_two_frame_layers

FORMAT_VERSION = 1
CALIBRATION_PREFIX = "int8."
PAGE_BYTES = 4096
# An untrained or pruned layer may be all zeros.
MAX_ZERO_PAGE_SHARE = 0.05
WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")


@dataclass(frozen=True)
class Weights:
    architecture: str
    state: Mapping[str, Tensor]
    options: dict[str, Any] = field(default_factory=dict)
    calibration: Mapping[str, Tensor] = field(default_factory=dict)
    origin: str = ""  # the model name or path, for error messages

    @property
    def descriptor(self) -> NetworkDescriptor:
        return DESCRIPTORS[self.architecture]

    @property
    def class_names(self) -> list[str]:
        return list(self.options.get("names", ["ship"]))

    @property
    def reads_previous_frame(self) -> bool:
        return bool(self.options.get("two_frame"))

    @cached_property
    def digest(self) -> str:
        content = save(self._collect_tensors())
        return hashlib.sha256(f"{self.architecture}{self.options}".encode() + content).hexdigest()

    def build_network(self) -> nn.Module:
        try:
            network = self.descriptor.build(**self.options)
            network.load_state_dict(self.state)
        except (RuntimeError, TypeError, ValueError):
            raise WeightsError(f"{self.origin}: its tensors do not fit the {self.architecture} architecture") from None
        return network.eval()

    def write_file(self, path: Path, **extra_metadata: str) -> None:
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "architecture": self.architecture,
            "options": json.dumps(self.options),
        }
        with atomic_write(path) as temp_path:
            temp_path.write_bytes(save(self._collect_tensors(), metadata | extra_metadata))

    def _collect_tensors(self) -> dict[str, Tensor]:
        tensors = {key: value.half() if value.is_floating_point() else value for key, value in self.state.items()}
        tensors |= {CALIBRATION_PREFIX + key: value for key, value in self.calibration.items()}
        return {key: value.cpu().contiguous() for key, value in tensors.items()}


def list_shipped_models(stage: str | None = None) -> list[str]:
    return [
        name
        for name, descriptor in DESCRIPTORS.items()
        if descriptor.has_shipped_weights and stage in (None, descriptor.stage)
    ]


def get_weights_path(name: str) -> Path:
    return WEIGHTS_DIRECTORY / f"{name}.safetensors" if name in list_shipped_models() else expand_path(name)


def check_zeroed_pages(path: Path) -> None:
    """An interrupted copy or a power cut leaves zeros in a file of the right length, which then loads without error."""
    page_count = path.stat().st_size // PAGE_BYTES
    pages = np.fromfile(path, np.uint8, page_count * PAGE_BYTES).reshape(page_count, PAGE_BYTES)
    if (zero_count := page_count - pages.any(1).sum()) > MAX_ZERO_PAGE_SHARE * page_count:
        raise WeightsError(f"{path}: damaged; {zero_count / page_count:.0%} of the file is zeros. Copy it again")


def read_weights(name: str, stage: str | None = None) -> Weights:
    """Read a shipped model by name or a file by path. Raise `WeightsError` if it is invalid or not for `stage`."""
    path = get_weights_path(name)
    if not os.path.isfile(path):
        raise WeightsError(f"{name}: no such weights file, nor one of {', '.join(list_shipped_models(stage))}")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        version, options = int(metadata.get("format_version", 1)), json.loads(metadata.get("options", "{}"))
    except (SafetensorError, OSError, ValueError) as error:
        raise WeightsError(f"{name}: not a readable .safetensors file ({error})") from None
    if version > FORMAT_VERSION:
        raise WeightsError(f"{name}: weights format {version} needs a newer usv_derain")
    check_zeroed_pages(path)
    if not all(torch.isfinite(tensor.sum(dtype=torch.float32)) for tensor in tensors.values()):
        raise WeightsError(f"{name}: some weights are NaN or infinite")
    state = {key: value for key, value in tensors.items() if not key.startswith(CALIBRATION_PREFIX)}
    calibration = {key.removeprefix(CALIBRATION_PREFIX): value for key, value in tensors.items() if key not in state}
    if has_two_frame_layers(state):
        options |= {"two_frame": True}
    architecture = metadata.get("architecture") or _infer_architecture(state)
    if architecture not in DESCRIPTORS:
        raise WeightsError(f"{name}: its architecture ({architecture}) is not one of {', '.join(DESCRIPTORS)}")
    if stage not in (None, DESCRIPTORS[architecture].stage):
        raise WeightsError(f"{name}: a {DESCRIPTORS[architecture].stage} model cannot be used for the {stage} stage")
    return Weights(architecture, state, options, calibration, name)


def _infer_architecture(state: Mapping[str, Tensor]) -> str:
    """Identify a state dict that has no metadata by its tensor shapes."""
    shapes = {key: value.shape for key, value in state.items() if not key.startswith("change_")}
    for name, descriptor in DESCRIPTORS.items():
        if shapes == {key: value.shape for key, value in descriptor.build().state_dict().items()}:
            return name
    return "unknown"
