"""Keep one method's worst misses and false alarms as image crops, in constant memory."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from usv_derain.core.frames import get_size
from usv_derain.evaluation.frame_matching import FrameMatches
from usv_derain.evaluation.gallery import GROUND_TRUTH_COLOR, JPEG_QUALITY
from usv_derain.evaluation.label_files import FrameLabels
from usv_derain.geometry.boxes import Boxes, compute_areas
from usv_derain.geometry.detections import stack_boxes
from usv_derain.geometry.drawing import BOX_COLOR
from usv_derain.messages.encodings import encode_jpeg
from usv_derain.pipeline.result import Result

MAX_ERRORS = 6
CROP_WH = np.array([400, 260])
CONTEXT_RATIO = 1.8
MAX_MAGNIFICATION = 4


@dataclass(frozen=True)
class ErrorExample:
    frame_name: str
    class_name: str
    box: tuple[float, ...]
    # A missed label's share of the frame, since the largest is the nearest, or a false alarm's score.
    severity: float
    jpeg: bytes


@dataclass
class ErrorGallery:
    """Holds at most one example per object or track, or per frame if there are no ids."""

    misses: dict[Hashable, ErrorExample] = field(default_factory=dict)
    false_alarms: dict[Hashable, ErrorExample] = field(default_factory=dict)

    def add_frame(self, frame_name: str, result: Result, labels: FrameLabels, matches: FrameMatches) -> None:
        def add_error(
            examples: dict[Hashable, ErrorExample], key: Hashable, name: str, box: Sequence[float], severity: float
        ) -> None:
            rival = key if key in examples else min(examples, key=lambda each: examples[each].severity, default=None)
            if key in examples or len(examples) == MAX_ERRORS:
                if examples[rival].severity >= severity:
                    return
                del examples[rival]
            jpeg = _render_crop(result, np.array(box), labels.boxes)
            examples[key] = ErrorExample(frame_name, name, tuple(box), severity, jpeg)

        shares = (compute_areas(labels.boxes) / np.prod(get_size(result.image))).tolist()
        for index in (index for index, detection in matches.label_matches.items() if detection is None):
            key = labels.ids[index] if labels.ids else frame_name
            add_error(self.misses, key, labels.classes[index], labels.boxes[index].tolist(), shares[index])
        for alarm in matches.false_alarms:
            add_error(self.false_alarms, alarm.track_id or frame_name, alarm.label, alarm.box, alarm.score)


def sort_examples(examples: dict[Hashable, ErrorExample]) -> list[ErrorExample]:
    return sorted(examples.values(), key=lambda example: -example.severity)


def _render_crop(result: Result, box: Boxes, label_boxes: Boxes) -> bytes:
    """Show `box` in its surroundings, with the frame's labels and detections. `box` has the thicker outline."""
    frame_wh = np.array(get_size(result.image)[::-1])
    scale = (CROP_WH / np.maximum(CONTEXT_RATIO * (box[2:] - box[:2]), 1)).min()
    scale = max(min(scale, MAX_MAGNIFICATION), (CROP_WH / frame_wh).min())
    source_wh = np.minimum(CROP_WH / scale, frame_wh).round().clip(min=1).astype(int)
    left, top = origin = ((box[:2] + box[2:] - source_wh) / 2).clip(0, frame_wh - source_wh).astype(int)
    crop = result.image[top : top + source_wh[1], left : left + source_wh[0]]
    size_wh = (source_wh * scale).round().clip(min=1).astype(int).tolist()
    canvas = cv2.resize(crop, size_wh, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    for boxes, color in ((label_boxes, GROUND_TRUTH_COLOR), (stack_boxes(result.detections), BOX_COLOR)):
        for each in boxes:
            x1, y1, x2, y2 = ((each - np.tile(origin, 2)) * scale).clip(-1e4, 1e4).round().astype(int).tolist()
            cv2.rectangle(canvas, (x1, y1), (x2, y2), color, 3 if np.array_equal(each, box) else 1)
    return encode_jpeg(canvas, JPEG_QUALITY).tobytes()
