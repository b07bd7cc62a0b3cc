"""The dehazing task: whole scenes with synthetic haze, real pairs, and clear frames that must not change."""

import torch
from torch import Tensor

from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.networks.veil import VEIL_INPUT_SIZE
from usv_derain.synthetic.sampling import sample_uniform
from usv_derain.training.crops import Rng, convert_to_rgb, sample_crop, sample_resized_crop, stack_images
from usv_derain.training.haze_scenes import sample_scene, synthesize_haze_pairs
from usv_derain.training.restoration_task import RestorationTask
from usv_derain.training.task import Batch


class HazeTask(RestorationTask):
    mse_floor = 6e-4

    def sample_crops(self, rng: Rng, validation: bool = False) -> Batch:
        uses_thumbnail = DESCRIPTORS[self.recipe.model].graph_kind == "haze_maps"
        size = VEIL_INPUT_SIZE if uses_thumbnail else self.recipe.crop_size
        pairs = [
            sample_resized_crop(rng, pair, size, rng.uniform(0.35, 1))
            if uses_thumbnail
            else sample_crop(rng, pair, size)
            for pair in self.sample_pairs(rng, validation)
        ]
        clear_paths = self.clear_paths.select(validation)
        clear = [sample_scene(rng, clear_paths, size, max_attempts=5) for _ in range(self.recipe.batch - len(pairs))]
        return {"pairs": stack_images(pairs, size, 6), "clear": stack_images(clear, size)}

    def augment_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        pair_inputs, pair_targets = (convert_to_rgb(bgr) for bgr in batch["pairs"].split(3, 3))
        if not len(batch["clear"]):
            return pair_inputs, pair_targets
        # Real pairs are few, so vary their exposure and white balance when they are mixed with clear frames.
        gain = sample_uniform(pair_inputs, 0.85, 1.15) * sample_uniform(pair_inputs, 0.96, 1.04, 3)
        pair_inputs, pair_targets = (pair_inputs * gain).clamp(max=1), (pair_targets * gain).clamp(max=1)
        hazy, clean, _ = synthesize_haze_pairs(convert_to_rgb(batch["clear"]), clear_probability=0.2)
        return torch.cat([hazy, pair_inputs]), torch.cat([clean, pair_targets])
