"""The deraining task: rendered streaks, streak images, real pairs, and rain-free frames that must not change."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from usv_derain.core.errors import RecordingError
from usv_derain.core.frames import Bgr
from usv_derain.messages.encodings import read_image
from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.synthetic.rain import add_drizzle, add_rain
from usv_derain.synthetic.sampling import sample_bernoulli, sample_log_uniform, sample_uniform
from usv_derain.training.augment import add_jpeg_artifacts, quantize_to_8_bits
from usv_derain.training.crops import (
    Rng,
    convert_to_rgb,
    sample_crop,
    sample_item,
    sample_log_uniform_scalar,
    stack_images,
)
from usv_derain.training.rain_scenes import composite_rain, synthesize_frame_pair
from usv_derain.training.recipe import Recipe
from usv_derain.training.restoration_task import RestorationTask
from usv_derain.training.sources import PathPair, Sources, collect_images
from usv_derain.training.task import Batch

# The probability that a clear crop gets no rain, a layer from --streaks, drizzle, rendered streaks, or distant streaks.
RAIN_TYPE_PROBABILITIES = np.array([4, 10, 3, 3, 1]) / 21


class RainTask(RestorationTask):
    mse_floor = 4e-5

    def __init__(self, recipe: Recipe, device: torch.device, sources: Sources, cache_directory: Path) -> None:
        super().__init__(recipe, device, sources, cache_directory)
        self.streak_paths = collect_images(sources.streaks, cache_directory / "streaks")
        self.crop_size = recipe.crop_size
        if DESCRIPTORS[recipe.model].graph_kind == "rain_layer":
            self.network_options.setdefault("two_frame", True)

    def read_pair(self, pair: PathPair) -> Bgr:
        """Append the aligned previous frame from `previous/`, beside `input/`. A still image is its own."""
        channels, previous_path = super().read_pair(pair), pair[0].parent.parent / "previous" / pair[0].name
        previous = read_image(previous_path) if previous_path.is_file() else channels[..., :3]
        if previous.shape[:2] != channels.shape[:2]:
            raise RecordingError(f"{previous_path} and {pair[0]} differ in size")
        return np.dstack([channels, previous])

    def sample_crops(self, rng: Rng, validation: bool = False) -> Batch:
        pairs = [sample_crop(rng, pair, self.crop_size) for pair in self.sample_pairs(rng, validation)]
        clear_count = self.recipe.batch - len(pairs)
        rain_type_counts = rng.multinomial(clear_count, RAIN_TYPE_PROBABILITIES)
        if not self.streak_paths:  # render streaks instead
            rain_type_counts += (0, -rain_type_counts[1], 0, rain_type_counts[1], 0)
        clear_paths = self.clear_paths.select(validation)
        clear = [
            sample_crop(rng, read_image(sample_item(rng, clear_paths)), self.crop_size) for _ in range(clear_count)
        ]
        streak_layers = [self._sample_streak_layer(rng) for _ in range(rain_type_counts[1])]
        return {
            "pairs": stack_images(pairs, self.crop_size, 9),
            "clear": stack_images(clear, self.crop_size),
            "streak_layers": stack_images(streak_layers, self.crop_size),
            "rain_type_counts": torch.from_numpy(rain_type_counts),
        }

    def augment_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        current, targets, previous = (convert_to_rgb(bgr) for bgr in batch["pairs"].split(3, 3))
        if len(batch["clear"]):
            clean, clean_previous = synthesize_frame_pair(convert_to_rgb(batch["clear"]))
            rainy, rainy_previous = self._add_rain(batch, clean, clean_previous)
            current, previous = torch.cat([rainy, current]), torch.cat([rainy_previous, previous])
            targets = torch.cat([clean, targets])
        if not self.network_options.get("two_frame"):
            return current, targets
        # Half of the differences are zero, as for a still image or the first frame of a stream.
        change = (current - previous).mean(1, keepdim=True) * sample_bernoulli(current, 0.5)
        return torch.cat([current, change], 1), targets

    def _add_rain(self, batch: Batch, current: Tensor, previous: Tensor) -> list[Tensor]:
        """Return both frames with rain, except for the rain-free crops at the start of the batch."""
        rain_free, _, drizzle, near, distant = torch.zeros_like(current).split(batch["rain_type_counts"].tolist())
        if len(rain_free) == len(current):
            return [current, previous]
        layers = [convert_to_rgb(batch["streak_layers"])]
        if len(drizzle):
            layers.append(add_drizzle(drizzle, sample_log_uniform(drizzle, 0.08, 1.1)))
        if len(near):
            layers.append(add_rain(near, sample_uniform(near, 0.05, 1.3)))
        if len(distant):
            layers.append(F.avg_pool2d(add_rain(distant.repeat(1, 1, 2, 2), sample_uniform(distant, 0.3, 1.3)), 2))
        layer = torch.cat(layers)
        layer = layer * sample_log_uniform(layer, 0.15, 1) ** sample_bernoulli(layer, 0.2)
        frames = torch.cat([current, previous], 1)
        # Rotated by 180 degrees, the layer keeps its slant and has its streaks at other positions.
        rainy = composite_rain(frames[len(rain_free) :], torch.cat([layer, layer.flip(2, 3)], 1))
        is_compressed = sample_bernoulli(rainy, 0.3)
        compressed = [torch.lerp(frame, add_jpeg_artifacts(frame), is_compressed) for frame in rainy.split(3, 1)]
        return list(torch.cat([frames[: len(rain_free)], quantize_to_8_bits(torch.cat(compressed, 1))]).split(3, 1))

    def _sample_streak_layer(self, rng: Rng) -> Bgr:
        if rng.random() < 0.4:
            return cv2.add(self._sample_streak_crop(rng), self._sample_streak_crop(rng))
        return self._sample_streak_crop(rng)

    def _sample_streak_crop(self, rng: Rng) -> Bgr:
        """Crop a random streak image, with a random rotation, scale, flip and gain."""
        image = read_image(sample_item(rng, self.streak_paths))
        center = rng.uniform(0.2, 0.8, 2) * image.shape[1::-1]
        angle_deg, scale = rng.uniform(-17, 17), sample_log_uniform_scalar(rng, 0.77, 2.2)
        matrix: Any = cv2.getRotationMatrix2D(tuple(center), angle_deg, scale)
        matrix[:, 2] += np.array(self.crop_size[::-1]) / 2 - center
        crop = cv2.warpAffine(image, matrix, self.crop_size[::-1], borderMode=cv2.BORDER_REFLECT)
        column_step, gain = sample_item(rng, (1, -1)), sample_log_uniform_scalar(rng, 0.4, 2)
        return cv2.convertScaleAbs(crop[:, ::column_step], alpha=gain)
