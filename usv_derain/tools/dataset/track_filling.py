"""Use the tracks of a stream to find frames that flicker, and to label the objects that they miss."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from usv_derain.geometry.boxes import Boxes, compute_ious
from usv_derain.geometry.detections import Detection, stack_boxes
from usv_derain.tools.dataset.candidate import Candidate

MAX_GAP_SEC = 1.0
# The least IoU between the box that a track predicts and a weak detection of the same object.
MIN_SUPPORT_IOU = 0.3
# Without a weak detection, a box is interpolated only if the object has moved this little during the gap.
MIN_STEADY_IOU = 0.5
# A shorter track may be a false alarm, which must not be copied to other frames.
MIN_TRACK_LENGTH = 3


class Sighting(NamedTuple):
    time_sec: float
    detection: Detection
    track_length: int


class TrackFiller:
    """Amends the `filled` lists of the last `MAX_GAP_SEC` of candidates, so that no image is held back."""

    def __init__(self) -> None:
        self._sightings: dict[int, Sighting] = {}
        self._recent: deque[Candidate] = deque()

    def add_frame(self, time_sec: float, detections: list[Detection], is_new_stream: bool) -> int:
        """Return the number of established tracks that this frame misses."""
        if is_new_stream:
            self._sightings.clear()
            self._recent.clear()
        while self._recent and time_sec - self._recent[0].time_sec > MAX_GAP_SEC:
            self._recent.popleft()
        missing = {key: each for key, each in self._sightings.items() if time_sec - each.time_sec <= MAX_GAP_SEC}
        self._sightings = missing.copy()
        for detection in detections:
            if detection.track_id is not None:
                previous = missing.pop(detection.track_id, None)
                sighting = Sighting(time_sec, detection, 1 + (previous.track_length if previous else 0))
                self._sightings[detection.track_id] = sighting
                if previous and sighting.track_length >= MIN_TRACK_LENGTH:
                    self._fill_gap(previous, sighting)
                if sighting.track_length == MIN_TRACK_LENGTH:
                    self._fill_before_start(detection)
        # An object at the frame's edge may have left it.
        return sum(each.track_length >= MIN_TRACK_LENGTH and not each.detection.cut_edges for each in missing.values())

    def add_candidate(self, candidate: Candidate) -> None:
        self._recent.append(candidate)

    def _fill_gap(self, before: Sighting, after: Sighting) -> None:
        first, last = stack_boxes([before.detection, after.detection])
        for candidate in self._recent:
            if before.time_sec < candidate.time_sec < after.time_sec:
                box = first + (last - first) * (candidate.time_sec - before.time_sec) / (
                    after.time_sec - before.time_sec
                )
                is_steady = compute_ious(first[None], last[None])[0, 0] >= MIN_STEADY_IOU
                _fill_box(candidate, box, after.detection, is_steady)

    def _fill_before_start(self, detection: Detection) -> None:
        for candidate in self._recent:
            _fill_box(candidate, np.array(detection.box), detection, allow_unsupported=False)


def _fill_box(candidate: Candidate, box: Boxes, template: Detection, allow_unsupported: bool) -> None:
    """Prefer the box of a weak detection to `box`, since it follows the camera's roll."""
    if (compute_ious(box[None], stack_boxes([*candidate.detections, *candidate.filled])) >= MIN_SUPPORT_IOU).any():
        return
    ious = compute_ious(box[None], stack_boxes(candidate.weak_detections))[0]
    if (ious >= MIN_SUPPORT_IOU).any():
        candidate.filled.append(replace(template, box=candidate.weak_detections[ious.argmax()].box))
    elif allow_unsupported:
        candidate.filled.append(replace(template, box=tuple(box.tolist())))
