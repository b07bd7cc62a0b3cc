"""How steadily each labelled object is reported: dropouts, id switches and the time to its first detection."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from usv_derain.core.frames import Size
from usv_derain.evaluation.label_files import FrameLabels
from usv_derain.geometry.boxes import compute_ious

MAX_LINK_GAP_SEC = 1.05
MIN_LINK_IOU = 0.2
# Boxes are padded by this fraction of the frame, so that a distant ship overlaps itself while the camera rolls.
LINK_PADDING_FRACTION = 0.015


class LabelLinker:
    """Gives labels that have no ids those of the overlapping labels in the previous labelled frame."""

    def __init__(self) -> None:
        self._previous: FrameLabels | None = None
        self._stamp_sec, self._new_ids = 0.0, count()

    def assign_ids(self, labels: FrameLabels, stamp_sec: float, frame_size: Size) -> FrameLabels:
        if labels.ids:
            return labels
        ids, previous = [f"linked {next(self._new_ids)}" for _ in labels.classes], self._previous
        if previous and abs(stamp_sec - self._stamp_sec) <= MAX_LINK_GAP_SEC:
            padding = LINK_PADDING_FRACTION * max(frame_size) * np.array([-1, -1, 1, 1])
            ious = compute_ious(labels.boxes + padding, previous.boxes + padding)
            ious *= np.array(labels.classes, object)[:, None] == np.array(previous.classes, object)
            for index, previous_index in zip(*linear_sum_assignment(ious, maximize=True), strict=True):
                if ious[index, previous_index] >= MIN_LINK_IOU:
                    ids[index] = previous.ids[previous_index]
        self._previous, self._stamp_sec = replace(labels, ids=tuple(ids)), stamp_sec
        return self._previous


@dataclass
class ObjectHistory:
    first_sec: float
    frame_count: int = 0
    delay_sec: float | None = None
    # The stamp of the first frame of the current dropout.
    lost_sec: float | None = None
    dropout_count: int = 0
    longest_dropout_sec: float = 0
    track_id: int | None = None
    switch_count: int = 0

    def add_frame(self, stamp_sec: float, is_detected: bool, track_id: int | None) -> None:
        self.frame_count += 1
        if self.lost_sec is not None:
            self.longest_dropout_sec = max(self.longest_dropout_sec, stamp_sec - self.lost_sec)
        if is_detected:
            self.lost_sec = None
            self.delay_sec = stamp_sec - self.first_sec if self.delay_sec is None else self.delay_sec
            if track_id is not None:
                self.switch_count += self.track_id not in (None, track_id)
                self.track_id = track_id
        elif self.delay_sec is not None and self.lost_sec is None:
            self.lost_sec, self.dropout_count = stamp_sec, self.dropout_count + 1


@dataclass
class TrackRecord:
    """One method's history of each labelled object, and the gaps in its own tracks, which need no labels."""

    objects: dict[str, ObjectHistory] = field(default_factory=dict)
    last_frame_indices: dict[int, int] = field(default_factory=dict)
    gap_count: int = 0

    def add_label(self, object_id: str, stamp_sec: float, is_detected: bool, track_id: int | None) -> None:
        self.objects.setdefault(object_id, ObjectHistory(stamp_sec)).add_frame(stamp_sec, is_detected, track_id)

    def add_track_ids(self, frame_index: int, track_ids: Sequence[int | None]) -> None:
        for track_id in filter(None, track_ids):
            self.gap_count += self.last_frame_indices.get(track_id, frame_index) < frame_index - 1
            self.last_frame_indices[track_id] = frame_index


def summarize_tracks(records: Sequence[TrackRecord]) -> dict[str, float]:
    summary: dict[str, float] = {}
    if track_count := sum(len(record.last_frame_indices) for record in records):
        summary |= {"track_count": track_count, "track_gaps": sum(record.gap_count for record in records)}
    if objects := [each for record in records for each in record.objects.values() if each.frame_count > 1]:
        delays_sec = [each.delay_sec for each in objects if each.delay_sec is not None]
        summary |= {
            "objects": len(objects),
            "never_detected": len(objects) - len(delays_sec),
            "dropouts": sum(each.dropout_count for each in objects),
            "longest_dropout_sec": max(each.longest_dropout_sec for each in objects),
        }
        summary |= {"id_switches": sum(each.switch_count for each in objects)} if track_count else {}
        if delays_sec:
            summary |= {"first_detection_p50_sec": np.median(delays_sec).item()}
            summary |= {"first_detection_max_sec": max(delays_sec)}
    return summary
