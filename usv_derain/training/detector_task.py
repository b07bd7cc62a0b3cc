"""The ship detection task."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.frames import Bgr, fit_size, get_size, round_up_size
from usv_derain.evaluation.detection_metrics import match_frames
from usv_derain.geometry.boxes import Boxes
from usv_derain.geometry.detections import Detections
from usv_derain.messages.encodings import read_image
from usv_derain.networks.ship import PADDING_VALUE, STRIDES, predict_candidates
from usv_derain.networks.weights_file import read_weights
from usv_derain.recordings.images import write_image
from usv_derain.training.crops import Rng, convert_to_rgb, stack_images
from usv_derain.training.detector_data import DETECTOR_LONG_SIDE, LabeledImage, read_dataset
from usv_derain.training.detector_exports import extract_archive
from usv_derain.training.detector_loss import compute_detection_loss
from usv_derain.training.detector_weather import augment_mosaics
from usv_derain.training.initial_weights import read_initial_weights
from usv_derain.training.mosaics import sample_mosaic
from usv_derain.training.recipe import Recipe
from usv_derain.training.rehearsal import RehearsalLoss
from usv_derain.training.rehearsal_scenes import render_rehearsal_scene
from usv_derain.training.sources import DatasetSplit, Sources
from usv_derain.training.sprites import MAX_PASTE_COUNT, collect_sprites, paste_sprites
from usv_derain.training.task import Batch, Task

MAX_VALIDATION_IMAGES = 200


class DetectorTask(Task):
    def __init__(self, recipe: Recipe, device: torch.device, sources: Sources, cache_directory: Path) -> None:
        super().__init__(recipe, device)
        if sources.data is None:
            raise ConfigurationError(
                f"{recipe.model} requires --data, an Ultralytics data set or a labelling tool's export"
            )
        is_archive = sources.data.suffix.lower() == ".zip" and sources.data.is_file()
        data_path = extract_archive(sources.data, cache_directory / "export") if is_archive else sources.data
        self.class_names, self.original_images = read_dataset(data_path, sources.images)
        self.images = self.original_images
        if sources.restored:
            self.images = DatasetSplit(
                write_restored_images(self.images.training, cache_directory / "training", device),
                write_restored_images(self.images.validation, cache_directory / "validation", device),
            )
        self.rehearsal, self.scene_count = None, 0
        if recipe.rehearsal and recipe.start_from != "scratch":
            self.scene_count = max(recipe.batch // 2, 1)
            weights = read_initial_weights(recipe)
            self.rehearsal = RehearsalLoss(weights, self.class_names, self.scene_count, recipe.rehearsal, device)
        self.network_options["names"] = self.rehearsal.class_names if self.rehearsal else self.class_names
        self.training_image_count = len(self.images.training)
        self.sprites = collect_sprites(self.images.training) if recipe.paste_share else []
        # Boxes are padded to a fixed count: that of four images, or for crowded images at least that of one.
        max_boxes_per_image = max(len(image.boxes) for image in self.images.training) + MAX_PASTE_COUNT * bool(
            self.sprites
        )
        self.max_box_count = min(4 * max_boxes_per_image, max(max_boxes_per_image, 40)) or 1
        self.restorers = [read_weights(name).build_network().to(device) for name in ("streak-small", "veil")]

    def sample_crops(self, rng: Rng, validation: bool = False) -> Batch:
        images, size = self.images.select(validation), self.recipe.crop_size
        cumulative_weights = np.cumsum([image.sampling_weight for image in images])

        def sample_image() -> tuple[Bgr, Boxes]:
            labeled_image = images[int(cumulative_weights.searchsorted(rng.random() * cumulative_weights[-1]))]
            image, boxes = read_image(labeled_image.path), labeled_image.boxes
            if self.sprites and len(boxes) and rng.random() < self.recipe.paste_share:
                return paste_sprites(rng, image, boxes, self.sprites)
            return image, boxes

        mosaics = [sample_mosaic(rng, sample_image, size) for _ in range(self.recipe.batch)]
        padded_boxes = np.zeros((len(mosaics), self.max_box_count, 5), np.float32)
        for rows, (_, boxes) in zip(padded_boxes, mosaics, strict=True):
            rows[: len(boxes)] = boxes[: len(rows)]
        return {
            "images": stack_images([image for image, _ in mosaics], size),
            "boxes": torch.from_numpy(padded_boxes),
            "scenes": stack_images([render_rehearsal_scene(rng, size) for _ in range(self.scene_count)], size),
        }

    @torch.no_grad()
    def augment_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        rgb, boxes = convert_to_rgb(batch["images"]), batch["boxes"]
        rgb = augment_mosaics(rgb, boxes, self.restorers)
        if self.scene_count:
            no_boxes = torch.zeros_like(boxes[: self.scene_count])
            rgb = torch.cat([rgb, augment_mosaics(convert_to_rgb(batch["scenes"]), no_boxes, self.restorers)])
        return rgb, boxes

    def compute_loss(self, network: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        return (self.rehearsal or compute_detection_loss)(network, inputs, targets)

    def compute_validation_metrics(self, network: nn.Module) -> dict[str, float]:
        ground_truth_boxes, detections = [], []
        stride = 1 + len(self.images.validation) // MAX_VALIDATION_IMAGES
        for labeled_image in self.images.validation[::stride]:
            image = read_image(labeled_image.path)
            height, width = fit_size(get_size(image), DETECTOR_LONG_SIDE)
            canvas = np.full((*round_up_size((height, width), STRIDES[-1]), 3), PADDING_VALUE, np.uint8)
            canvas[:height, :width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
            candidates = predict_candidates(network, convert_to_rgb(torch.from_numpy(canvas)[None].to(self.device)))
            detections.append(Detections.from_candidates(candidates.cpu().numpy(), 0.01))
            ground_truth_boxes.append(labeled_image.boxes * (width, height, width, height, 1))
        return {"ap50": compute_mean_ap50(ground_truth_boxes, detections)}


def compute_mean_ap50(ground_truth: list[Boxes], detections: list[Detections]) -> float:
    """Return the mean AP50 of the classes in `ground_truth`, whose fifth column is the class ID."""
    ap50_per_class = [
        match_frames(
            [boxes[boxes[:, 4] == class_id, :4] for boxes in ground_truth],
            [frame[frame.class_ids == class_id] for frame in detections],
        ).ap50
        for class_id in np.unique(np.concatenate(ground_truth)[:, 4])
    ]
    return float(np.mean(ap50_per_class or [0]))


def write_restored_images(images: list[LabeledImage], directory: Path, device: torch.device) -> list[LabeledImage]:
    """Restore `images` with the default models, write the results to `directory`, and return them with their labels."""
    from usv_derain.pipeline.pipeline import Pipeline

    # The pipeline's detector also sees the image before its exposure is restored.
    pipeline = Pipeline(stages=("derain", "dehaze"), gate=False, keep_exposure=0, device=device.type)
    restored_images = [replace(image, path=directory / f"{index}.png") for index, image in enumerate(images)]
    for original, restored in zip(images, restored_images, strict=True):
        pipeline.reset()  # the images are not consecutive frames
        write_image(restored.path, pipeline(read_image(original.path)).image)
    return restored_images
