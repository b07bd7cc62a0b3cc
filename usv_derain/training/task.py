"""The interface between the training loop and the data, loss and metrics of one type of network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from usv_derain.training.crops import Rng
from usv_derain.training.recipe import Recipe

Batch = dict[str, Tensor]
MAX_VALIDATION_CROPS = 96


class Task(ABC):
    training_image_count: int

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe = recipe
        self.device = device
        self.network_options: dict[str, Any] = dict(recipe.network)
        # The task's own modules and optimisers, which a checkpoint must also hold.
        self.checkpoint_parts: dict[str, Any] = {}

    @abstractmethod
    def sample_crops(self, rng: Rng, validation: bool = False) -> Batch:
        """Read and crop one batch on the host. May run in a data loader's worker process."""

    @abstractmethod
    def augment_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Apply augmentation and synthetic weather on the device. Return the network's inputs and targets.

        A fourth input channel is the frame difference, so `inputs.split(3, 1)` gives the network's arguments.
        """

    @abstractmethod
    def compute_loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def compute_validation_metrics(self, network: nn.Module) -> dict[str, float]: ...

    def prepare_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Move `batch` to the device and augment it."""
        device_batch = {key: value.to(self.device, non_blocking=True) for key, value in batch.items()}
        inputs, targets = self.augment_batch(device_batch)
        return inputs.contiguous(memory_format=torch.channels_last), targets

    def generate_fixed_batches(
        self, validation: bool = True, max_crops: int = MAX_VALIDATION_CROPS
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the same crops with the same augmentation on every call."""
        max_crops_per_image = 4 if validation else 32
        crop_count = min(max_crops, max_crops_per_image * self.training_image_count)
        for seed in range(max(crop_count // self.recipe.batch, 1)):
            torch.manual_seed(seed)
            yield self.prepare_batch(self.sample_crops(np.random.default_rng(seed), validation))
