"""The detector passes over one image: the whole frame, and tiles or segments of the horizon band."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from numpy.typing import NDArray

from usv_derain.core.frames import Size, fit_size, get_size
from usv_derain.geometry.affine import make_scaling, make_translation, transform_boxes
from usv_derain.geometry.boxes import compute_areas
from usv_derain.geometry.detections import Detections
from usv_derain.inference.protocol import RunContext
from usv_derain.pipeline.detectors import Detector
from usv_derain.pipeline.horizon_band import SEGMENT_OVERLAP, Segment
from usv_derain.pipeline.lazy_image import LazyImage
from usv_derain.pipeline.mask import HullMask
from usv_derain.pipeline.pass_merging import merge_passes
from usv_derain.pipeline.tiling import compute_tile_spans

MAX_TILE_SIDE = 1024
# A box within this many pixels of a segment's interior edge is truncated.
EDGE_TOLERANCE = 2


def plan_tiles(frame_size: Size) -> list[Segment]:
    """Cover the frame with overlapping segments at native resolution."""
    height, width = frame_size
    spans = product(*(compute_tile_spans(length, MAX_TILE_SIDE, SEGMENT_OVERLAP) for length in frame_size))
    return [
        Segment(
            index,
            (rows.stop - rows.start, columns.stop - columns.start),
            make_translation(columns.start, rows.start),
            (columns.start > 0, rows.start > 0, columns.stop < width, rows.stop < height),
        )
        for index, (rows, columns) in enumerate(spans)
    ]


class DetectorPasses:
    """Runs the passes on construction. The caller downloads `outputs` and passes them to `decode_outputs`."""

    def __init__(
        self,
        context: RunContext,
        detector: Detector,
        image: LazyImage,
        long_side: int,
        segments: Sequence[Segment],
        min_score: float,
        mask: HullMask | None,
    ) -> None:
        self._detector, self._segments, self._min_score, self._mask = detector, segments, min_score, mask
        self._frame_size = get_size(image.pixels)
        self._input_size = fit_size(self._frame_size, long_side)
        whole_frame = image.render_pixels(context, self._input_size)
        inputs = [mask.inpaint_hull(whole_frame) if mask else whole_frame]
        for segment in segments:
            pixels = image.render_region(context, segment.to_frame, segment.size)
            inputs.append(mask.fill_hull_in_region(pixels, segment.to_frame, self._frame_size) if mask else pixels)
        self.outputs = [detector.run_network(context, each, min_score) for each in inputs]

    def decode_outputs(self, outputs: Iterator[NDArray[Any]]) -> tuple[Detections, dict[int, float]]:
        """Consume one array per pass. Return detections in frame pixels, sorted by descending score.

        Also return, by segment index, the best score among the objects that depend on that segment.
        """
        detections = self._detector.decode_output(next(outputs), self._input_size, self._min_score)
        scaling = make_scaling(self._input_size, self._frame_size)
        detections = self._keep_visible(detections.replace_boxes(transform_boxes(detections.xyxy, scaling)))
        if not self._segments:
            return detections, {}
        parts = [self._decode_segment(next(outputs), segment) for segment in self._segments]
        detections, dependent_scores = merge_passes(detections, parts, 1 / scaling[0, 0])
        return detections, {
            segment.index: score for segment, score in zip(self._segments, dependent_scores, strict=True)
        }

    def _decode_segment(self, output: NDArray[Any], segment: Segment) -> Detections:
        """Decode a segment's output in frame pixels, without the boxes that its interior edges truncate."""
        detections = self._detector.decode_output(output, segment.size, self._min_score)
        edge_distances = (detections.xyxy - (0, 0, *segment.size[::-1])) * (1, 1, -1, -1)
        detections = detections[~((edge_distances < EDGE_TOLERANCE) & segment.interior_edges).any(1)]
        return self._keep_visible(detections.replace_boxes(transform_boxes(detections.xyxy, segment.to_frame)))

    def _keep_visible(self, detections: Detections) -> Detections:
        detections = detections.replace_boxes(detections.xyxy.clip(0, self._frame_size[::-1] * 2))
        detections = detections[compute_areas(detections.xyxy) > 0]
        return self._mask.filter_detections(detections, self._frame_size) if self._mask else detections
