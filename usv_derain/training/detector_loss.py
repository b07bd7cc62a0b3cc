"""The detection loss. Unlike Ultralytics', all of its shapes are fixed, as CUDA graph capture requires."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from usv_derain.networks.ship import STRIDES, compute_head_features

POSITIVE_CELLS_PER_BOX = 10
CONFUSION_WEIGHT = 4


class HeadOutput(NamedTuple):
    bin_logits: Tensor  # N x cells x 4 edges x bins
    class_logits: Tensor  # N x cells x classes


def predict_logits(network: Any, rgb: Tensor) -> HeadOutput:
    head, features = network.model[-1], compute_head_features(network, rgb)
    bin_logits, class_logits = (
        torch.cat(
            [branch(level).permute(0, 2, 3, 1).flatten(1, 2) for level, branch in zip(features, branches, strict=True)],
            1,
        ).float()
        for branches in (head.cv2, head.cv3)
    )
    return HeadOutput(bin_logits.unflatten(2, (4, head.reg_max)), class_logits)


def compute_detection_loss(network: Any, rgb: Tensor, ground_truth: Tensor) -> Tensor:
    output = predict_logits(network, rgb)
    with torch.autocast(rgb.device.type, enabled=False):
        return compute_supervised_loss(output, rgb, ground_truth)


def compute_supervised_loss(
    output: HeadOutput, rgb: Tensor, ground_truth: Tensor, labeled_count: int | None = None
) -> Tensor:
    """CIoU, distribution focal and class losses. `ground_truth` is N x boxes x 5, padded with rows of zeros.

    Only the first `labeled_count` classes are labelled, so a score of another class is not a false alarm.
    """
    (bin_logits, class_logits), (centers, strides) = output, make_cell_grid(rgb)
    bins, class_ids = (torch.arange(each.shape[-1], device=rgb.device) for each in output)
    distances = (bin_logits.softmax(3) * bins).sum(3) * strides
    boxes = torch.cat([centers - distances[..., :2], centers + distances[..., 2:]], 2)
    targets, scores = _assign_targets(ground_truth, centers, boxes.detach(), class_logits.detach())
    class_targets = scores[..., None] * (targets[..., 4:] == class_ids)
    target_distances = torch.cat([centers - targets[..., :2], targets[..., 2:4] - centers], 2) / strides
    bin_targets = (1 - (target_distances.clamp(0, len(bins) - 1.01)[..., None] - bins).abs()).clamp(min=0)
    focal_loss = -(bin_targets * bin_logits.log_softmax(3)).sum(3).mean(2)
    box_loss = 7.5 * (1 - compute_complete_iou(boxes, targets[..., :4])) + 1.5 * focal_loss
    class_losses = F.binary_cross_entropy_with_logits(class_logits, class_targets, reduction="none")
    # A detection takes the class with the highest score, which independent sigmoids are slow to separate.
    confusion_loss = -(class_targets * class_logits.log_softmax(2)).sum()
    class_loss = 0.8 * class_losses[..., :labeled_count].sum() + CONFUSION_WEIGHT * confusion_loss
    return ((box_loss * scores).sum() + class_loss) / scores.sum().clamp(min=1)


def compute_complete_iou(a: Tensor, b: Tensor) -> Tensor:
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.unbind(-1), b.unbind(-1)
    overlap = (ax2.minimum(bx2) - ax1.maximum(bx1)).clamp(min=0) * (ay2.minimum(by2) - ay1.maximum(by1)).clamp(min=0)
    iou = overlap / ((ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - overlap + 1e-6)
    squared_diagonal = (ax2.maximum(bx2) - ax1.minimum(bx1)) ** 2 + (ay2.maximum(by2) - ay1.minimum(by1)) ** 2 + 1e-6
    squared_distance = ((ax1 + ax2 - bx1 - bx2) ** 2 + (ay1 + ay2 - by1 - by2) ** 2) / 4
    angle = ((ax2 - ax1) / (ay2 - ay1 + 1e-3)).atan() - ((bx2 - bx1) / (by2 - by1 + 1e-3)).atan()
    aspect_error = angle**2 * (4 / math.pi**2)
    aspect_weight = (aspect_error / (aspect_error - iou + 1.00001)).detach()
    return iou - squared_distance / squared_diagonal - aspect_error * aspect_weight


def make_cell_grid(rgb: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centre in pixels and the stride of every cell of every level."""
    levels = []
    for stride in STRIDES:
        rows, columns = ((torch.arange(side // stride, device=rgb.device) + 0.5) * stride for side in rgb.shape[2:])
        ys, xs = torch.meshgrid(rows, columns, indexing="ij")
        levels.append(torch.stack([xs, ys, torch.full_like(xs, stride)], 2).flatten(0, 1))
    cells = torch.cat(levels)
    return cells[:, :2], cells[:, 2:]


def _assign_targets(ground_truth: Tensor, centers: Tensor, boxes: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Task-aligned assignment: return each cell's row of `ground_truth` and its target score, 0 for background."""
    truth, class_ids = ground_truth[:, :, None, :4], ground_truth[..., 4:].long()
    # The minimum ensures that a box smaller than a cell contains a cell's centre.
    half_sides = ((truth[..., 2:] - truth[..., :2]) / 2).clamp(min=STRIDES[0])
    is_inside = ((centers - (truth[..., :2] + truth[..., 2:]) / 2).abs() < half_sides).all(3) & (truth[..., 2] > 0)
    ious = compute_complete_iou(truth, boxes[:, None]).clamp(min=1e-3) * is_inside
    alignment = logits.mT.gather(1, class_ids.expand(-1, -1, len(centers))).sigmoid().clamp(min=1e-6).sqrt() * ious**6
    is_positive = (alignment >= alignment.topk(POSITIVE_CELLS_PER_BOX).values[..., -1:]) & is_inside
    box_indices = (ious * is_positive).argmax(1)
    is_positive &= box_indices[:, None] == torch.arange(ground_truth.shape[1], device=boxes.device)[:, None]
    alignment = alignment * is_positive
    scores = alignment / (alignment.amax(2, keepdim=True) + 1e-30) * (ious * is_positive).amax(2, keepdim=True)
    return ground_truth.gather(1, box_indices[..., None].expand(-1, -1, 5)), scores.amax(1)
