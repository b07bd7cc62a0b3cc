"""Match one method's detections on one frame to its labels, class by class."""

from dataclasses import dataclass, field

import numpy as np

from usv_derain.evaluation.class_mapping import ClassMapping
from usv_derain.evaluation.detection_metrics import MatchRows, match_detections
from usv_derain.evaluation.label_files import FrameLabels
from usv_derain.geometry.detections import Detection, Detections, stack_boxes
from usv_derain.pipeline.result import Result


@dataclass
class FrameMatches:
    rows: dict[str, MatchRows] = field(default_factory=dict)
    # By the index of each scored label: the reported detection that matches it at IoU 0.5, if any.
    label_matches: dict[int, Detection | None] = field(default_factory=dict)
    false_alarms: list[Detection] = field(default_factory=list)
    # The class names of the reported detections that belong to no scored class.
    unscored_names: set[str] = field(default_factory=set)

    @property
    def net_score(self) -> float:
        """The summed scores of the true positives minus those of the false positives."""
        true_score = sum(detection.score for detection in self.label_matches.values() if detection)
        return true_score - sum(detection.score for detection in self.false_alarms)


def match_frame(frame_index: int, result: Result, labels: FrameLabels, mapping: ClassMapping) -> FrameMatches:
    records = [*result.detections, *result.candidates]
    names = [detection.label for detection in records]
    xyxy = stack_boxes(records)
    detections = Detections(xyxy, np.array([each.score for each in records], float), np.zeros(len(records), int))
    is_reported = np.arange(len(records)) < len(result.detections)
    matches, is_unscored = FrameMatches(), is_reported.copy()
    for scored_class in mapping.scored_classes:
        indices = np.flatnonzero(mapping.select_detections(scored_class, names))
        label_indices = np.flatnonzero(mapping.select_labels(scored_class, labels.classes))
        detection_rows, label_rows = matches.rows[scored_class] = match_detections(
            frame_index, labels.boxes[label_indices], detections[indices], is_reported[indices]
        )
        is_unscored[indices] = False
        if scored_class in mapping.groups:
            for label_index, row in zip(label_indices.tolist(), label_rows, strict=True):
                matches.label_matches[label_index] = records[indices[row["match"]]] if row["is_detected"] else None
            is_false = detection_rows["is_reported"] & ~detection_rows["true_positive"][:, 0]
            matches.false_alarms += [records[index] for index in indices[detection_rows["index"][is_false]]]
    matches.unscored_names = {names[index] for index in np.flatnonzero(is_unscored)}
    return matches
