"""The labels of a picked frame: its detections in the stream, a search of its whole horizon, and its tracks."""

from usv_derain.geometry.boxes import compute_ious
from usv_derain.geometry.detections import Detection, stack_boxes
from usv_derain.messages.encodings import read_image
from usv_derain.pipeline.pass_merging import SAME_OBJECT_IOU
from usv_derain.tools.dataset.candidate import Candidate


def prelabel_frame(candidate: Candidate) -> list[Detection] | None:
    """Return None if the frame is blind. A stream spreads that check and the horizon band over several frames."""
    labels = list(candidate.detections)
    if candidate.stamp_ns is None:
        return labels
    result = candidate.source.pipeline.begin(read_image(candidate.image_path))
    for additions in (result.detections, candidate.filled):
        ious = compute_ious(stack_boxes(additions), stack_boxes(labels))
        labels += [each for each, row in zip(additions, ious, strict=True) if (row < SAME_OBJECT_IOU).all()]
    return None if result.blind else labels
