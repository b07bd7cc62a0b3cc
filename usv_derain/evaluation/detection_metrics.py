"""COCO average precision, with the matches kept per detection for bootstrapping and per-frame plots.

COCO evaluators store every box as a dictionary and return only totals. The tests compare these
metrics with faster-coco-eval's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from usv_derain.geometry.boxes import Boxes, compute_areas, compute_ious
from usv_derain.geometry.detections import Detections

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_THRESHOLDS = np.linspace(0, 1, 101)
CANDIDATE_THRESHOLDS = np.linspace(0.05, 0.9, 86)
MAX_DETECTIONS_PER_FRAME = 100
AREA_RANGES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}

# `true_positive` has one flag per IoU threshold. `is_reported` is the operating point, which is stored per row
# because pooled recordings can differ in `confidence`. `index` is the position among the frame's detections.
DETECTION_DTYPE = np.dtype(
    [
        ("frame", "i4"),
        ("index", "i2"),
        ("score", "f4"),
        ("is_reported", "?"),
        ("true_positive", "?", len(IOU_THRESHOLDS)),
    ]
)
# `is_detected` is set if a reported detection matches at IoU 0.5, and `match` is then its `index`.
GROUND_TRUTH_DTYPE = np.dtype([("frame", "i4"), ("area", "f4"), ("is_detected", "?"), ("match", "i2")])
Array = NDArray[Any]
# The detection rows and the ground-truth rows of one or more frames.
MatchRows = tuple[Array, Array]


def match_detections(
    frame_index: int, ground_truth: Boxes, detections: Detections, is_reported: Array | None = None
) -> MatchRows:
    """Match one class greedily by descending score: each detection takes the unmatched box with the highest IoU.

    `is_reported` masks the detections that count for recall and false positives. By default, all do.
    """
    order = np.argsort(-detections.scores, kind="stable")[:MAX_DETECTIONS_PER_FRAME]
    detections = detections[order]
    detection_rows = np.zeros(len(detections), DETECTION_DTYPE)
    detection_rows["frame"], detection_rows["index"] = frame_index, order
    detection_rows["score"] = detections.scores
    detection_rows["is_reported"] = True if is_reported is None else is_reported[order]
    ground_truth_rows = np.zeros(len(ground_truth), GROUND_TRUTH_DTYPE)
    ground_truth_rows["frame"] = frame_index
    ground_truth_rows["area"] = compute_areas(ground_truth)

    ious = compute_ious(detections.xyxy.astype(float), ground_truth.astype(float)) + 1e-9
    is_unmatched = np.ones((len(IOU_THRESHOLDS), len(ground_truth)), bool)
    for index in np.flatnonzero((ious >= IOU_THRESHOLDS[0]).any(1)):
        candidate_ious = ious[index] * is_unmatched
        best_indices = candidate_ious.argmax(1)
        is_match = candidate_ious.max(1) >= IOU_THRESHOLDS
        is_unmatched[is_match, best_indices[is_match]] = False
        detection_rows["true_positive"][index] = is_match
        if is_match[0]:
            ground_truth_rows["is_detected"][best_indices[0]] = detection_rows["is_reported"][index]
            ground_truth_rows["match"][best_indices[0]] = order[index]
    return detection_rows, ground_truth_rows


@dataclass(frozen=True)
class Matches:
    """All detections of one method and class, by descending score, and all ground-truth boxes of that class."""

    detections: Array
    ground_truth: Array

    @classmethod
    def concatenate(cls, parts: Sequence[MatchRows]) -> "Matches":
        detections, ground_truth = (np.concatenate(rows) for rows in zip(*parts, strict=True))
        return cls(detections[np.argsort(-detections["score"], kind="stable")], ground_truth)

    @property
    def ap50(self) -> float:
        return float(self.compute_precisions().mean())

    @property
    def ap50_95(self) -> float:
        return float(np.mean([self.compute_precisions(iou_index) for iou_index in range(len(IOU_THRESHOLDS))]))

    def compute_precisions(self, iou_index: int = 0, frame_weights: Array | None = None) -> Array:
        """Return the interpolated precision at each recall threshold. A frame counts `frame_weights[frame]` times."""
        weights, ground_truth_count = np.ones(len(self.detections)), float(len(self.ground_truth))
        if frame_weights is not None:
            weights = frame_weights[self.detections["frame"]]
            ground_truth_count = frame_weights[self.ground_truth["frame"]].sum()
        true_positives = np.cumsum(weights * self.detections["true_positive"][:, iou_index])
        recalls = true_positives / max(ground_truth_count, 1e-9)
        # The appended 0 is the precision at recalls that are never reached.
        precisions = np.append(true_positives / np.maximum(np.cumsum(weights), 1e-9), 0)
        interpolated = np.maximum.accumulate(precisions[::-1])[::-1]
        return interpolated[np.searchsorted(recalls, RECALL_THRESHOLDS)]

    def compute_recall_by_size(self) -> dict[str, float | None]:
        is_detected, areas = self.ground_truth["is_detected"], self.ground_truth["area"]
        groups = {"all": is_detected}
        groups |= {name: is_detected[(areas >= low) & (areas < high)] for name, (low, high) in AREA_RANGES.items()}
        return {name: float(group.mean()) if len(group) else None for name, group in groups.items()}

    def recommend_threshold(self) -> float | None:
        """Return the confidence with the best F2 score, which weighs a miss four times as much as a false alarm."""
        is_true = self.detections["true_positive"][:, 0]
        if not is_true.any():
            return None
        counts = np.searchsorted(-self.detections["score"], -CANDIDATE_THRESHOLDS, "right")
        scores = np.append(0, np.cumsum(is_true))[counts] / (4 * len(self.ground_truth) + counts)
        # The middle of the near-best range generalises better than the peak of a few labels.
        near_best = CANDIDATE_THRESHOLDS[scores >= 0.95 * scores.max()]
        return round(float(near_best[len(near_best) // 2]), 2)

    def count_false_positives(self) -> int:
        return int((self.detections["is_reported"] & ~self.detections["true_positive"][:, 0]).sum())


def match_frames(ground_truth: Sequence[Boxes], detections: Sequence[Detections]) -> Matches:
    """Match `detections` to `ground_truth`, which both have one item per frame, regardless of class."""
    frames = zip(ground_truth, detections, strict=True)
    return Matches.concatenate([match_detections(index, *frame) for index, frame in enumerate(frames)])


def compute_gain_interval(
    baseline: Matches, candidate: Matches, frame_count: int, block_length: int, resample_count: int = 500
) -> tuple[float, float]:
    """Return the 95% interval of the AP50 gain, from a circular block bootstrap: adjacent frames are correlated."""
    rng = np.random.default_rng(0)
    block_count = math.ceil(frame_count / block_length)
    gains = []
    for _ in range(resample_count):
        starts = rng.integers(frame_count, size=block_count)
        indices = (starts[:, None] + np.arange(block_length)) % frame_count
        weights = np.bincount(indices.ravel()[:frame_count], minlength=frame_count)
        if weights[baseline.ground_truth["frame"]].any():
            candidate_ap50 = candidate.compute_precisions(frame_weights=weights).mean()
            baseline_ap50 = baseline.compute_precisions(frame_weights=weights).mean()
            gains.append(candidate_ap50 - baseline_ap50)
    low, high = np.quantile(gains, (0.025, 0.975))
    return float(low), float(high)
