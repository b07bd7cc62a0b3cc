"""Assign frames to training or validation by time, so that neighbouring frames are never in different splits."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from usv_derain.core.frames import Bgr
from usv_derain.evaluation.dataset_manifest import Split
from usv_derain.pipeline.scene_cut import is_scene_cut

VALIDATION_SHARE = 0.2
FRAMES_PER_BLOCK, MAX_BLOCK_COUNT = 50, 5
# A boundary moves by up to this share of a block's frames, to the longest pause between them.
BOUNDARY_SLACK = 0.05
# Frames are neighbours if they show the same scene within this time, or within this share of a shorter selection.
NEIGHBOR_SEC, NEIGHBOR_SHARE = 10.0, 0.1


class AssignedFrame(NamedTuple):
    time_sec: float
    gray: Bgr
    split: Split
    is_existing: bool = True


class TimeSplitter:
    """Divides the sorted `times_sec` into blocks, and makes the end of each block validation data."""

    def __init__(self, times_sec: Sequence[float], existing: Sequence[AssignedFrame]) -> None:
        self._assigned = sorted(existing, key=attrgetter("time_sec"))
        frame_count, pauses_sec = len(times_sec), np.diff(times_sec)
        block_count = min(max(frame_count // FRAMES_PER_BLOCK, 1), MAX_BLOCK_COUNT)
        block_length = frame_count / block_count
        positions = [block + share for block in range(block_count) for share in (1 - VALIDATION_SHARE, 1)][:-1]
        self._boundaries_sec = []
        for position in positions if frame_count > 1 else ():
            first, last = (
                min(max(round((position + slack) * block_length), 1), frame_count - 1) - 1
                for slack in (-BOUNDARY_SLACK, BOUNDARY_SLACK)
            )
            # Of nearly equal pauses, the one in the middle wins.
            weights = 1 - 0.2 * np.abs(np.linspace(-1, 1, last + 1 - first))
            index = first + int((pauses_sec[first : last + 1] * weights).argmax())
            self._boundaries_sec.append(times_sec[index] + pauses_sec[index] / 2)
        # Long pauses lie between recordings, so they do not count.
        duration_sec = float(pauses_sec.clip(max=NEIGHBOR_SEC).sum())
        self._neighbor_sec = min(NEIGHBOR_SEC, NEIGHBOR_SHARE * duration_sec)

    def get_planned_split(self, time_sec: float) -> Split:
        return "val" if bisect_left(self._boundaries_sec, time_sec) % 2 else "train"

    def find_split(self, time_sec: float, gray: Bgr) -> Split | None:
        """Return None if the frame has a neighbour in the other split. A neighbour from an earlier run decides."""
        key = attrgetter("time_sec")
        first = bisect_left(self._assigned, time_sec - NEIGHBOR_SEC, key=key)
        neighbors = [
            frame
            for frame in self._assigned[first : bisect_right(self._assigned, time_sec + NEIGHBOR_SEC, key=key)]
            if frame.is_existing or abs(frame.time_sec - time_sec) <= self._neighbor_sec
            if not is_scene_cut(frame.gray, gray)
        ]
        existing = [frame for frame in neighbors if frame.is_existing]
        nearest = min(existing, key=lambda frame: abs(frame.time_sec - time_sec), default=None)
        split = nearest.split if nearest else self.get_planned_split(time_sec)
        is_close = (abs(frame.time_sec - time_sec) <= self._neighbor_sec for frame in neighbors if frame.split != split)
        return None if any(is_close) else split

    def add_frame(self, time_sec: float, gray: Bgr, split: Split) -> None:
        insort(self._assigned, AssignedFrame(time_sec, gray, split, is_existing=False), key=attrgetter("time_sec"))
