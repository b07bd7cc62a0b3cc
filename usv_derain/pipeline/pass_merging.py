"""Merge the detections of the whole-frame pass with those of the high-resolution segments."""

from collections.abc import Sequence

import numpy as np

from usv_derain.geometry.boxes import compute_areas, compute_intersections, compute_ious
from usv_derain.geometry.detections import Detections

# Two passes disagree on a small box by a pixel or two, so a low IoU already means the same object.
SAME_OBJECT_IOU = 0.3
# The whole-frame pass needs no segment for an object that has this score and this IoU with the segment's box.
RELIABLE_SCORE, RELIABLE_IOU = 0.5, 0.6
MIN_PART_OVERLAP = 0.7
# The whole-frame pass has more context, and is the better judge of an object that it resolves. A segment's score
# fades out between these sizes: square roots of the box's area, in that pass's pixels.
FADE_SIDES = (10, 16)


def merge_passes(
    whole_frame: Detections, segments: Sequence[Detections], whole_frame_scale: float
) -> tuple[Detections, list[float]]:
    """Return the merged detections, and for each segment the best score of an object that depends on it.

    `whole_frame_scale` is the size of the whole-frame pass's input relative to the frame.
    """
    detailed = Detections.concatenate(segments)
    segment_indices = np.repeat(np.arange(len(segments)), list(map(len, segments)))
    sides = np.sqrt(compute_areas(detailed.xyxy)) * whole_frame_scale
    scores = detailed.scores * np.interp(sides, FADE_SIDES, (1, 0))
    detailed = Detections(detailed.xyxy, scores, detailed.class_ids)
    ious, mutual_ious = (compute_ious(detailed.xyxy, other.xyxy) for other in (whole_frame, detailed))
    overlaps = compute_intersections(detailed.xyxy, whole_frame.xyxy) / compute_areas(detailed.xyxy)[:, None]
    # A segment detects a funnel or a lifeboat as a ship.
    is_part = ((overlaps > MIN_PART_OVERLAP) & (whole_frame.scores > scores.clip(max=RELIABLE_SCORE)[:, None])).any(1)
    merged = Detections.concatenate([whole_frame, detailed])
    is_kept, is_used = np.arange(len(merged)) < len(whole_frame), np.zeros(len(detailed), bool)
    dependent_scores = [0.0] * len(segments)
    for index in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]:
        if (is_used & (mutual_ious[index] > SAME_OBJECT_IOU) & (segment_indices != segment_indices[index])).any():
            continue
        is_used[index], is_needed = True, not is_part[index]
        matches = np.flatnonzero((ious[index] > SAME_OBJECT_IOU) & is_kept[: len(whole_frame)])
        if len(matches):
            match = matches[whole_frame.scores[matches].argmax()]
            match_score = whole_frame.scores[match]
            if scores[index] < match_score / 2:
                continue
            is_kept[matches[whole_frame.scores[matches] <= scores[index]]] = is_kept[match] = False
            is_needed = match_score < RELIABLE_SCORE or ious[index, match] < RELIABLE_IOU
            merged.scores[len(whole_frame) + index] = max(scores[index], match_score)
        is_kept[len(whole_frame) + index] = len(matches) or is_needed
        if is_needed:
            segment_index = segment_indices[index]
            dependent_scores[segment_index] = max(dependent_scores[segment_index], float(scores[index]))
    return merged[is_kept].suppress_overlaps(), dependent_scores
