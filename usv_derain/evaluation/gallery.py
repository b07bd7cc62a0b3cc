"""Keep the frames with the largest gain and the largest loss from restoration, in constant memory."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2

from usv_derain.evaluation.label_files import FrameLabels
from usv_derain.geometry.drawing import draw_detections
from usv_derain.messages.encodings import encode_jpeg
from usv_derain.pipeline.result import Result

MAX_EXAMPLES = 3
MAX_IMAGE_SIDE = 880
JPEG_QUALITY = 80
GROUND_TRUTH_COLOR = (90, 230, 90)


@dataclass(frozen=True)
class Example:
    frame_name: str
    gain: float
    raw_jpeg: bytes
    restored_jpeg: bytes


@dataclass
class Gallery:
    # Both lists are sorted by descending absolute gain.
    improved: list[Example] = field(default_factory=list)
    degraded: list[Example] = field(default_factory=list)
    first: Example | None = None

    def add_candidate(self, gain: float, render_example: Callable[[], Example]) -> None:
        """Call `render_example` only if the frame is kept."""
        self.first = self.first or render_example()
        examples = self.improved if gain > 0 else self.degraded
        if gain and (len(examples) < MAX_EXAMPLES or abs(gain) > abs(examples[-1].gain)):
            examples.append(render_example())
            examples.sort(key=lambda example: -abs(example.gain))
            del examples[MAX_EXAMPLES:]


def render_annotated_jpeg(result: Result, labels: FrameLabels | None) -> bytes:
    canvas = draw_detections(result.image, result.detections, MAX_IMAGE_SIDE)
    for class_name, box in zip(labels.classes, labels.boxes, strict=True) if labels else ():
        x1, y1, x2, y2 = (box * canvas.shape[1] / result.image.shape[1]).round().astype(int).tolist()
        cv2.rectangle(canvas, (x1, y1), (x2, y2), GROUND_TRUTH_COLOR, 1)
        # Below the box, because a detection's text is above it.
        origin = x1, min(y2 + 12, canvas.shape[0] - 4)
        cv2.putText(canvas, class_name, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.4, GROUND_TRUTH_COLOR, 1, cv2.LINE_AA)
    return encode_jpeg(canvas, JPEG_QUALITY).tobytes()
