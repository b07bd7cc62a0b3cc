"""Keep the detector from forgetting: distil its initial weights wherever the data set has no answer."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from usv_derain.core.class_names import find_equivalent_class
from usv_derain.networks.weights_file import Weights
from usv_derain.training.detector_loss import (
    POSITIVE_CELLS_PER_BOX,
    HeadOutput,
    compute_supervised_loss,
    make_cell_grid,
    predict_logits,
)

BOX_WEIGHT = 2
# Above this score, the logits are matched too, since the cross-entropy barely constrains a weak detection.
MIN_LOGIT_SCORE = 0.01


def list_kept_classes(initial_names: Sequence[str], dataset_names: Sequence[str]) -> list[str]:
    """Return the classes of the initial weights that the data set has under no name."""
    return [name for name in initial_names if find_equivalent_class(name, dataset_names) is None]


class RehearsalLoss:
    """A batch is labelled mosaics, then `scene_count` rendered scenes. The kept classes follow the data set's."""

    def __init__(
        self, weights: Weights, dataset_names: Sequence[str], scene_count: int, weight: float, device: torch.device
    ) -> None:
        self._teacher = weights.build_network().requires_grad_(False).to(device)
        self._dataset_class_count, self._scene_count, self._weight = len(dataset_names), scene_count, weight
        self.class_names = [*dataset_names, *list_kept_classes(weights.class_names, dataset_names)]
        # Maps the teacher's classes to the student's. A new class has an empty column, so its target is 0.
        self._class_matrix = torch.tensor(
            [
                [float(find_equivalent_class(name, self.class_names) == other) for other in self.class_names]
                for name in weights.class_names
            ],
            device=device,
        )

    def __call__(self, network: Any, rgb: Tensor, ground_truth: Tensor) -> Tensor:
        count, first_kept = len(rgb) - self._scene_count, self._dataset_class_count
        student, teacher = predict_logits(network, rgb), predict_logits(self._teacher, rgb)
        with torch.autocast(rgb.device.type, enabled=False):
            labeled = HeadOutput(student.bin_logits[:count], student.class_logits[:count])
            loss = compute_supervised_loss(labeled, rgb, ground_truth, first_kept)
            # On the mosaics, only the kept classes are distilled, and a labelled object is not one of them.
            centers = make_cell_grid(rgb)[0]
            is_inside = (centers >= ground_truth[..., None, :2]) & (centers <= ground_truth[..., None, 2:4])
            is_background = ~is_inside.all(3).any(1)[..., None]
            teacher_scores = teacher.class_logits[:count].sigmoid() @ self._class_matrix
            kept_logits, kept_targets = labeled.class_logits[..., first_kept:], teacher_scores[..., first_kept:]
            kept_targets = kept_targets * is_background
            kept_loss = F.binary_cross_entropy_with_logits(kept_logits, kept_targets, reduction="sum")
            kept_loss = kept_loss / kept_targets.sum().clamp(min=POSITIVE_CELLS_PER_BOX * count)
            scenes = (HeadOutput(*(each[count:] for each in output)) for output in (student, teacher))
            return loss + kept_loss + self._weight * self._distill(*scenes)

    def _distill(self, student: HeadOutput, teacher: HeadOutput) -> Tensor:
        targets = (teacher.class_logits.sigmoid() @ self._class_matrix).clamp(max=1)
        scores = targets.amax(2)
        class_loss = F.binary_cross_entropy_with_logits(student.class_logits, targets, reduction="sum")
        log_bins, teacher_log_bins = (each.bin_logits.log_softmax(3) for each in (student, teacher))
        box_loss = F.kl_div(log_bins, teacher_log_bins, reduction="none", log_target=True).sum(3).mean(2)
        logit_errors = (student.class_logits - targets.logit(1e-6)) ** 2 * self._class_matrix.amax(0)
        logit_weights = scores.sqrt() * (scores > MIN_LOGIT_SCORE)
        logit_loss = (
            (logit_errors.sum(2) * logit_weights).sum() / logit_weights.sum().clamp(min=1) / len(self._class_matrix)
        )
        return (class_loss + BOX_WEIGHT * (box_loss * scores).sum()) / scores.sum().clamp(min=1) + logit_loss
