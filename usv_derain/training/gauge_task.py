"""The haze classification task: clear frames, the same frames with synthetic haze, and images of real fog."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from usv_derain.core.errors import ConfigurationError
from usv_derain.messages.encodings import read_image
from usv_derain.networks.gauge import GAUGE_INPUT_SIZE
from usv_derain.training.augment import jitter_color
from usv_derain.training.crops import Rng, convert_to_rgb, sample_item, sample_resized_crop, stack_images
from usv_derain.training.haze_scenes import sample_scene, synthesize_haze_pairs
from usv_derain.training.recipe import Recipe
from usv_derain.training.sources import Sources, collect_images, split_train_validation
from usv_derain.training.task import Batch, Task

# The target rises linearly from 0 to 1 between these values of the mean attenuation (1 - transmission).
MAX_CLEAR_ATTENUATION, MIN_HAZY_ATTENUATION = 0.08, 0.24


class GaugeTask(Task):
    def __init__(self, recipe: Recipe, device: torch.device, sources: Sources, cache_directory: Path) -> None:
        super().__init__(recipe, device)
        if not sources.clear:
            raise ConfigurationError(f"{recipe.model} requires --clear")
        clear_paths = collect_images(sources.clear, cache_directory / "clear", sources.topic)
        foggy_paths = collect_images(sources.foggy, cache_directory / "foggy", sources.topic)
        self.clear_paths = split_train_validation(clear_paths, lambda path: path)
        self.foggy_paths = split_train_validation(foggy_paths, lambda path: path)
        self.training_image_count = len(self.clear_paths.training)

    def sample_crops(self, rng: Rng, validation: bool = False) -> Batch:
        clear_paths, foggy_paths = self.clear_paths.select(validation), self.foggy_paths.select(validation)
        foggy_count = self.recipe.batch // 6 if self.foggy_paths.training else 0
        foggy = [
            sample_resized_crop(rng, read_image(sample_item(rng, foggy_paths)), GAUGE_INPUT_SIZE, rng.uniform(0.7, 1))
            for _ in range(foggy_count)
        ]
        clear_count = self.recipe.batch - foggy_count
        clear = [sample_scene(rng, clear_paths, GAUGE_INPUT_SIZE, max_attempts=1) for _ in range(clear_count)]
        return {"foggy": stack_images(foggy, GAUGE_INPUT_SIZE), "clear": stack_images(clear, GAUGE_INPUT_SIZE)}

    def augment_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        scenes, _, attenuation = synthesize_haze_pairs(
            convert_to_rgb(batch["clear"]), clear_probability=0.6, min_strength=0.12
        )
        targets = ((attenuation - MAX_CLEAR_ATTENUATION) / (MIN_HAZY_ATTENUATION - MAX_CLEAR_ATTENUATION)).clamp(0, 1)
        foggy = jitter_color(convert_to_rgb(batch["foggy"]), keep_brightness=True)
        return torch.cat([scenes, foggy]), F.pad(targets, (0, len(foggy)), value=1)

    def compute_loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(network(inputs).float(), targets)

    def compute_validation_metrics(self, network: nn.Module) -> dict[str, float]:
        is_correct = [(network(inputs) > 0) == (targets > 0.5) for inputs, targets in self.generate_fixed_batches()]
        return {"accuracy": float(torch.cat(is_correct).float().mean())}
