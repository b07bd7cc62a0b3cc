"""The task of `view-gauge`: frames in which the camera can see, and the same frames with rendered obstructions."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.frames import Bgr
from usv_derain.messages.encodings import read_image
from usv_derain.networks.view import VIEW_CLASSES, VIEW_INPUT_SIZE
from usv_derain.training.crops import Rng, convert_to_rgb, sample_item, sample_resized_crop, stack_images
from usv_derain.training.recipe import Recipe
from usv_derain.training.sources import Sources, collect_images, split_train_validation
from usv_derain.training.task import Batch, Task
from usv_derain.training.view.scenes import render_view

FOGGY_SHARE = 0.12
COVER_LOSS_WEIGHT, DROPS_LOSS_WEIGHT = 2, 8


class ViewTask(Task):
    def __init__(self, recipe: Recipe, device: torch.device, sources: Sources, cache_directory: Path) -> None:
        super().__init__(recipe, device)
        if not sources.clear:
            raise ConfigurationError(f"{recipe.model} requires --clear")
        self.clear_paths, self.foggy_paths = (
            split_train_validation(collect_images(paths, cache_directory / name, sources.topic), lambda path: path)
            for name, paths in (("clear", sources.clear), ("foggy", sources.foggy))
        )
        self.training_image_count = len(self.clear_paths.training)

    def sample_crops(self, rng: Rng, validation: bool = False) -> Batch:
        def sample_scene() -> Bgr:
            paths = self.foggy_paths if self.foggy_paths.training and rng.random() < FOGGY_SHARE else self.clear_paths
            image = read_image(sample_item(rng, paths.select(validation)))
            return sample_resized_crop(rng, image, VIEW_INPUT_SIZE, min(rng.uniform(0.55, 1.2), 1))

        # Decoding costs as much as rendering, so each scene is rendered twice.
        scenes = [sample_scene() for _ in range((self.recipe.batch + 1) // 2)]
        images, targets = zip(*(render_view(rng, scene) for scene in (2 * scenes)[: self.recipe.batch]), strict=True)
        return {"images": stack_images(images, VIEW_INPUT_SIZE), "targets": torch.from_numpy(np.stack(targets))}

    def augment_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return convert_to_rgb(batch["images"]), batch["targets"]

    def compute_loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        class_logits, map_logits = (output.float() for output in network(inputs))
        map_targets = targets[:, len(VIEW_CLASSES) :].reshape(map_logits.shape)
        cover_loss, drops_loss = F.binary_cross_entropy_with_logits(map_logits, map_targets, reduction="none").mean(
            (0, 2, 3)
        )
        class_loss = F.cross_entropy(class_logits, targets[:, : len(VIEW_CLASSES)])
        return class_loss + COVER_LOSS_WEIGHT * cover_loss + DROPS_LOSS_WEIGHT * drops_loss

    def compute_validation_metrics(self, network: nn.Module) -> dict[str, float]:
        inputs, targets = (torch.cat(parts) for parts in zip(*self.generate_fixed_batches(), strict=True))
        is_correct = (network(inputs)[0].softmax(1)[:, 0] > 0.5) == (targets[:, 0] > 0.5)
        return {
            "accuracy": float(is_correct.float().mean()),
            "loss": float(self.compute_loss(network, inputs, targets)),
        }
