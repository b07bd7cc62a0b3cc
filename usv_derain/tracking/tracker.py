"""Track ids from BoT-SORT, which also decides which weak detections are reported. Boxes and scores are unchanged."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ultralytics.engine.results import Boxes as UltralyticsBoxes
from ultralytics.trackers.bot_sort import BOTSORT

from usv_derain.core.frames import Size
from usv_derain.geometry.affine import Affine
from usv_derain.geometry.boxes import Boxes, compute_ious
from usv_derain.geometry.detections import Detections

# BoT-SORT receives these in place of the scores, so that `confidence` can change while tracks exist.
STRONG_SCORE, WEAK_SCORE = 0.75, 0.25
BOTSORT_OPTIONS = SimpleNamespace(
    track_high_thresh=0.5,
    track_low_thresh=0,
    new_track_thresh=0,
    track_buffer=45,
    match_thresh=0.8,
    fuse_score=False,
    gmc_method=None,
    with_reid=False,
    model="auto",
    proximity_thresh=0.5,
    appearance_thresh=0.8,
)
# Boxes are padded by this fraction of the frame for matching. Otherwise a distant ship has zero IoU between frames.
BOX_PADDING_FRACTION = 0.015
MIN_RECOVERY_IOU = 0.5
CLASS_VOTE_DECAY = 0.9
# Weak detections are reported for this long after a track's last strong one, which bounds a false alarm's duration.
MAX_WEAK_SEC = 3.0


@dataclass
class TrackHistory:
    """A track's recent scores by class, so that one frame cannot flip its label, and the age of its last strong one."""

    class_votes: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    weak_sec: float = math.inf
    track_id: int | None = None  # assigned when the track is confirmed

    def vote_class(self, class_id: int, score: float) -> int:
        for each in self.class_votes:
            self.class_votes[each] *= CLASS_VOTE_DECAY
        self.class_votes[class_id] += score
        return max(self.class_votes, key=self.class_votes.__getitem__)


class MotionCompensator:
    """Ultralytics' motion compensation interface. The tracker passes the known transform in place of an image."""

    method = "external"

    def apply(self, motion: Affine, _boxes: Any = None) -> NDArray[Any]:
        return motion[:2]


class Tracker:
    """Takes each new track's id from `track_ids`, which other trackers may share."""

    def __init__(self, frame_size: Size, track_ids: Iterator[int]) -> None:
        self._frame_size, self._track_ids = frame_size, track_ids
        self._botsort = BOTSORT(BOTSORT_OPTIONS)
        self._botsort.gmc = MotionCompensator()
        self._thresholds = np.array(math.inf)
        self._histories: dict[int, TrackHistory] = {}  # by BoT-SORT's own id

    def has_tracks(self) -> bool:
        return bool(self._botsort.tracked_stracks or self._botsort.lost_stracks)

    def update_tracks(
        self, detections: Detections, thresholds: NDArray[Any], motion: Affine | None, elapsed_sec: float
    ) -> tuple[Detections, list[int | None]]:
        """Return the detections to report and their track ids. A new object may have no id on its first frame.

        A detection below its class's entry in `thresholds` is reported only if it continues a confirmed track.
        """
        boxes = detections.xyxy + BOX_PADDING_FRACTION * max(self._frame_size) * np.array([-1, -1, 1, 1])
        is_strong = detections.scores >= thresholds[detections.class_ids]
        scores = np.where(is_strong | self._find_recoveries(boxes, is_strong), STRONG_SCORE, WEAK_SCORE)
        rows = np.c_[boxes, scores, detections.class_ids].astype(np.float32)
        tracks = self._botsort.update(UltralyticsBoxes(rows, self._frame_size), motion)
        # After `confidence` is raised, each track needs a detection at the new value.
        self._advance_histories(math.inf if (thresholds > self._thresholds).any() else elapsed_sec)
        self._thresholds = thresholds
        is_reported, class_ids = is_strong.copy(), detections.class_ids.copy()
        track_ids: dict[int, int | None] = {}
        for track in tracks:
            index, history = int(track[-1]), self._histories[int(track[4])]
            track_ids[index] = history.track_id = history.track_id or next(self._track_ids)
            if is_strong[index]:
                history.weak_sec = 0
            is_reported[index] = history.weak_sec <= MAX_WEAK_SEC
            class_ids[index] = history.vote_class(class_ids[index], detections.scores[index])
        reported = Detections(detections.xyxy, detections.scores, class_ids)[is_reported]
        return reported, [track_ids.get(index) for index in np.flatnonzero(is_reported).tolist()]

    def _find_recoveries(self, boxes: Boxes, is_strong: NDArray[Any]) -> NDArray[Any]:
        """Flag the best weak detection on each lost track: ByteTrack's second association ignores lost tracks."""
        is_recovery = np.zeros(len(boxes), bool)
        if self._botsort.lost_stracks and len(boxes):
            ious = compute_ious(np.array([track.xyxy for track in self._botsort.lost_stracks]), boxes)
            is_unclaimed = (ious * is_strong).max(1) < 1 - BOTSORT_OPTIONS.match_thresh
            is_recovery[ious.argmax(1)[is_unclaimed & (ious.max(1) >= MIN_RECOVERY_IOU)]] = True
        return is_recovery

    def _advance_histories(self, elapsed_sec: float) -> None:
        live_tracks = *self._botsort.tracked_stracks, *self._botsort.lost_stracks
        live_ids = (track.track_id for track in live_tracks)
        self._histories = {track_id: self._histories.get(track_id) or TrackHistory() for track_id in live_ids}
        for history in self._histories.values():
            history.weak_sec += elapsed_sec
