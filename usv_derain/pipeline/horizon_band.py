"""The band around the horizon that the detector searches at high resolution, and its schedule on a stream."""

from dataclasses import dataclass

import numpy as np

from usv_derain.core.frames import Bgr, Size
from usv_derain.geometry.affine import Affine
from usv_derain.geometry.horizon import Horizon, find_horizon
from usv_derain.pipeline.tiling import compute_tile_spans

# A frame that the whole-frame pass reduces by less than this gains nothing from the band.
MIN_MAGNIFICATION = 1.3
# A wider frame is searched at this width, or at half its resolution if that is more.
MAX_BAND_WIDTH = 2560
BAND_HEIGHT_RATIO = 0.1
MIN_BAND_HEIGHT = 128
# Ships lie on the horizon or below it, so only this fraction of the band is above it.
SKY_FRACTION = 0.3
MAX_SEGMENT_WIDTH = 704
# A ship up to this long is fully inside some segment. The whole-frame pass detects longer ones.
SEGMENT_OVERLAP = 96
SCAN_PERIOD_SEC = 0.3
# A segment runs on every frame for this long after it found an object that the whole-frame pass could lose.
FOLLOW_SEC = 1.0


@dataclass(frozen=True)
class Segment:
    index: int
    size: Size
    to_frame: Affine
    # Whether the left, top, right and bottom edges can cut a ship that continues in the frame.
    interior_edges: tuple[bool, bool, bool, bool]


class HorizonBand:
    """Splits the band into segments of one size. Successive frames take turns, except where a ship is followed."""

    def __init__(self, frame_size: Size) -> None:
        height, width = self._frame_size = frame_size
        self._scale = min(max(MAX_BAND_WIDTH / max(frame_size), 0.5), 1)
        band_height = max(round(BAND_HEIGHT_RATIO * max(frame_size) * self._scale / 32) * 32, MIN_BAND_HEIGHT)
        self._band_height = min(band_height, max(int(height * self._scale), 1))
        self._spans = compute_tile_spans(max(int(width * self._scale), 1), MAX_SEGMENT_WIDTH, SEGMENT_OVERLAP)
        self._horizon: Horizon | None = None
        self._idle_sec, self._follow_sec = np.zeros((2, len(self._spans)))
        self._scan_credit = float(len(self._spans))

    def select_segments(self, thumbnail: Bgr, elapsed_sec: float) -> list[Segment]:
        """Return the segments to search on this frame: all of them on the first."""
        segment_count = len(self._spans)
        self._idle_sec += elapsed_sec
        self._follow_sec -= elapsed_sec
        self._scan_credit += segment_count * elapsed_sec / SCAN_PERIOD_SEC
        scan_count, self._scan_credit = divmod(self._scan_credit + 1e-6, 1)
        is_selected = self._follow_sec > 0
        is_selected[np.argsort(-self._idle_sec, kind="stable")[: int(scan_count)]] = True
        is_selected &= (self._follow_sec > 0) | (self._idle_sec >= SCAN_PERIOD_SEC / 2) | (self._horizon is None)
        if not is_selected.any():
            return []
        self._idle_sec[is_selected] = 0
        self._horizon = find_horizon(thumbnail, self._horizon)
        return [self._place_segment(index, self._horizon) for index in np.flatnonzero(is_selected).tolist()]

    def follow_objects(self, scores: dict[int, float], confidence: float) -> None:
        """`scores` holds, by segment index, the best score of an object that the whole-frame pass could lose."""
        for index, score in scores.items():
            if score >= confidence or (score > 0 and self._follow_sec[index] > 0):
                self._follow_sec[index] = FOLLOW_SEC

    def _place_segment(self, index: int, horizon: Horizon) -> Segment:
        """Columns are shifted vertically to level the horizon. A level band is copied without interpolation."""
        (height, width), span, step = self._frame_size, self._spans[index], 1 / self._scale
        rise, band_height = (horizon.right - horizon.left) * height, self._band_height * step
        slope = rise / width if abs(rise) > band_height / 4 else 0
        left, half_width = span.start * step, (span.stop - span.start) * step / 2
        center_top = horizon.left * height + rise * (left + half_width) / width - SKY_FRACTION * band_height
        top = round(min(max(center_top, 0), height - band_height) - slope * half_width)
        to_frame = np.array([[step, 0, left], [slope * step, step, top], [0, 0, 1]])
        interior_edges = index > 0, True, index < len(self._spans) - 1, True
        return Segment(index, (self._band_height, span.stop - span.start), to_frame, interior_edges)
