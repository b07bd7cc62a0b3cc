"""Detected objects: as arrays for computation, and as records for results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from usv_derain.geometry.boxes import Boxes

NMS_IOU_THRESHOLD = 0.6
MAX_CANDIDATES = 3000
MAX_DETECTIONS = 300


@dataclass(frozen=True)
class Detection:
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in the input's pixels
    score: float
    label: str
    track_id: int | None = None
    # Of left, right and bottom: the edges at which the frame or the mask may hide more of the object.
    cut_edges: tuple[str, ...] = ()


def stack_boxes(detections: Sequence[Detection]) -> Boxes:
    return np.array([detection.box for detection in detections], float).reshape(-1, 4)


@dataclass(frozen=True)
class Detections:
    """N detections as parallel arrays. Indexing with a mask or an index array selects a subset."""

    xyxy: Boxes
    scores: NDArray[Any]
    class_ids: NDArray[Any]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, selection: Any) -> "Detections":
        return Detections(self.xyxy[selection], self.scores[selection], self.class_ids[selection])

    @classmethod
    def from_candidates(cls, candidates: NDArray[Any], confidence: float) -> "Detections":
        """Threshold and suppress a network's output rows: x1, y1, x2, y2, then one score per class."""
        rows = candidates[candidates[:, 4:].max(1) >= confidence].astype(float)
        return cls(rows[:, :4], rows[:, 4:].max(1), rows[:, 4:].argmax(1)).suppress_overlaps()

    @classmethod
    def concatenate(cls, parts: Sequence["Detections"]) -> "Detections":
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.class_ids for part in parts]),
        )

    def replace_boxes(self, xyxy: Boxes) -> "Detections":
        return Detections(xyxy, self.scores, self.class_ids)

    def translate_boxes(self, offset_xy: ArrayLike) -> "Detections":
        return self.replace_boxes(self.xyxy + np.tile(offset_xy, 2))

    def suppress_overlaps(self) -> "Detections":
        """Apply class-agnostic non-maximum suppression. The result is sorted by descending score."""
        ranked = self[np.argsort(-self.scores, kind="stable")[:MAX_CANDIDATES]]
        xywh = np.c_[ranked.xyxy[:, :2], ranked.xyxy[:, 2:] - ranked.xyxy[:, :2]]
        kept_indices = cv2.dnn.NMSBoxes(xywh.tolist(), ranked.scores.tolist(), 0, NMS_IOU_THRESHOLD)
        return ranked[np.asarray(kept_indices, int)[:MAX_DETECTIONS]]
