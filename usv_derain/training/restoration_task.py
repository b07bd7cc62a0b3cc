"""The base of the deraining and dehazing tasks: pairs, clear frames, a weighted loss and PSNR."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.frames import Bgr
from usv_derain.messages.encodings import read_image
from usv_derain.networks.dbcgan import Discriminator
from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.networks.veil import VeilNet, apply_maps
from usv_derain.training import distributed, losses
from usv_derain.training.crops import Rng, sample_item
from usv_derain.training.recipe import Recipe
from usv_derain.training.sources import PathPair, Sources, collect_images, collect_pairs, split_train_validation
from usv_derain.training.task import Task

MIN_MS_SSIM_PATCH_SIZE = 192


class RestorationTask(Task):
    mse_floor: float  # of the log-mse term

    def __init__(self, recipe: Recipe, device: torch.device, sources: Sources, cache_directory: Path) -> None:
        super().__init__(recipe, device)
        if not (sources.clear or sources.pairs):
            raise ConfigurationError(f"{recipe.model} requires --clear, --pairs or both")
        if not recipe.loss:
            raise ConfigurationError(f"loss: {recipe.model} requires at least one term, not {recipe.loss}")
        if "gain" in recipe.loss and DESCRIPTORS[recipe.model].graph_kind != "haze_maps":
            raise ConfigurationError(f"loss: the gain term is for veil only, not {recipe.model}")
        if "ms-ssim" in recipe.loss and min(recipe.crop_size) < MIN_MS_SSIM_PATCH_SIZE:
            raise ConfigurationError(
                f"patch: the ms-ssim term needs at least {MIN_MS_SSIM_PATCH_SIZE}, not {min(recipe.crop_size)}"
            )
        clear_paths = collect_images(sources.clear, cache_directory / "clear", sources.topic)
        self.clear_paths = split_train_validation(clear_paths, lambda path: path)
        self.pair_paths = split_train_validation(collect_pairs(sources.pairs), lambda pair: pair[1])
        self.training_image_count = len(self.clear_paths.training) + len(self.pair_paths.training)
        self.perceptual_loss = losses.PerceptualLoss(recipe.vgg).to(device) if "perceptual" in recipe.loss else None
        if "adversarial" in recipe.loss:
            self.discriminator = Discriminator().to(device)
            self.discriminator_optimizer = torch.optim.Adam(self.discriminator.parameters(), 1e-4)
            # These keys are stored in checkpoints, so they cannot change.
            self.checkpoint_parts = {"critic": self.discriminator, "critic_adam": self.discriminator_optimizer}

    def sample_pairs(self, rng: Rng, validation: bool) -> list[Bgr]:
        """Read the pairs of one batch."""
        if not self.clear_paths.training:
            pair_fraction = 1.0
        else:
            pair_fraction = self.recipe.pair_share if self.pair_paths.training else 0
        pair_count = int(self.recipe.batch * pair_fraction + rng.random())  # stochastic rounding
        pair_paths = self.pair_paths.select(validation)
        return [self.read_pair(sample_item(rng, pair_paths)) for _ in range(pair_count)]

    def read_pair(self, pair: PathPair) -> Bgr:
        """Return six channels: the degraded image, then its target."""
        return np.dstack([read_image(path) for path in pair])

    def compute_loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        if isinstance(network, VeilNet):
            maps = network.predict_maps(inputs)
            # The maps are smooth, so every second pixel gives the same training signal.
            output, targets = apply_maps(inputs[..., ::2, ::2].contiguous(), maps), targets[..., ::2, ::2].contiguous()
        else:
            output = network(*inputs.split(3, 1)).float()
        terms: dict[str, Callable[[], Any]] = {
            "log-mse": lambda: losses.log_mse_loss(output, targets, self.mse_floor),
            "mse": lambda: F.mse_loss(output, targets),
            "smooth-l1": lambda: F.smooth_l1_loss(output, targets),
            "perceptual": lambda: self.perceptual_loss and self.perceptual_loss(output, targets),
            "tv": lambda: losses.total_variation_loss(output),
            "ms-ssim": lambda: losses.ms_ssim_loss(output, targets),
            "adversarial": lambda: self._run_adversarial_step(inputs[:, :3], output, targets),
            "local": lambda: losses.high_pass_loss(output, targets),
            "worst": lambda: losses.max_block_loss(output, targets),
            "gain": lambda: losses.gain_loss(maps),
        }
        return torch.stack([weight * terms[name]() for name, weight in self.recipe.loss.items()]).sum()

    def compute_validation_metrics(self, network: nn.Module) -> dict[str, float]:
        mse_per_image = [
            (network(*inputs.split(3, 1)).clamp(0, 1) - targets).square().mean((1, 2, 3))
            for inputs, targets in self.generate_fixed_batches()
        ]
        # Capped at 50 dB, so that unchanged clear frames do not dominate the mean.
        return {"psnr": float(-10 * torch.cat(mse_per_image).clamp(min=1e-5).log10().mean())}

    def _run_adversarial_step(self, inputs: Tensor, output: Tensor, targets: Tensor) -> Tensor:
        """Train the discriminator for one step, then return the generator's loss for `output`."""
        self.discriminator_optimizer.zero_grad()
        real_logits = self.discriminator(inputs, targets).float()
        fake_logits = self.discriminator(inputs, output.detach()).float()
        losses.discriminator_loss(real_logits, fake_logits).backward()
        distributed.average_gradients(self.discriminator.parameters())
        self.discriminator_optimizer.step()
        return losses.generator_loss(self.discriminator(inputs, output).float())
