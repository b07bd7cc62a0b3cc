"""The streaming pass: run the pipeline on every frame, and keep the best frames in a pool on disk."""

import logging
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from usv_derain.core.errors import FrameError
from usv_derain.core.frames import Bgr, get_size
from usv_derain.messages.encodings import encode_jpeg
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.pipeline.result import Result
from usv_derain.recordings.prefetch import prefetch
from usv_derain.recordings.recording import Frame
from usv_derain.tools.dataset.candidate import Candidate, measure_reasons, normalize_boxes
from usv_derain.tools.dataset.pool import CandidatePool
from usv_derain.tools.dataset.signature import compute_signature
from usv_derain.tools.dataset.source import Source
from usv_derain.tools.dataset.track_filling import TrackFiller

log = logging.getLogger(__name__)

JPEG_QUALITY = 95
MAX_WEAK_DETECTIONS = 30


@dataclass
class Scanner:
    pool: CandidatePool
    pool_directory: Path
    # The source id and the index of each frame that an earlier run picked, even if the user has deleted it since.
    excluded_frames: Collection[tuple[str, int]]
    advance_progress: Callable[[], None]
    counts: Counter[str] = field(default_factory=Counter)
    # The latest time of a source that has no absolute stamps.
    end_sec: float = 0

    def scan_source(self, source: Source, pipeline: Pipeline) -> None:
        filler = TrackFiller()
        with closing(prefetch(source.recording.read_frames())) as frames:
            for frame in frames:
                self.advance_progress()
                if frame.bgr is None:
                    log.warning("skipped %s", frame.error)
                    self.counts["unreadable"] += 1
                    continue
                result = pipeline.begin(frame.bgr, frame.stamp_sec)
                if result.failures:
                    raise FrameError(f"{source.recording.path}, frame {frame.name}: {result.failures}")
                self.counts.update(read=1, blind=bool(result.blind))
                self._add_frame(source, frame, frame.bgr, result, filler)
        for note in source.recording.notes:
            log.warning("%s", note)

    def _add_frame(self, source: Source, frame: Frame, bgr: Bgr, result: Result, filler: TrackFiller) -> None:
        time_sec, size = source.compute_time(frame.index, frame.stamp_ns), get_size(bgr)
        self.end_sec = self.end_sec if source.topic else max(self.end_sec, time_sec)
        flicker_count = filler.add_frame(time_sec, result.detections, result.is_new_stream)
        if result.blind or (source.source_id, frame.index) in self.excluded_frames:
            return
        thresholds = source.settings.get_thresholds([detection.label for detection in result.detections])
        flicker_count += sum(each.score < limit for each, limit in zip(result.detections, thresholds, strict=True))
        weak_detections = result.candidates[:MAX_WEAK_DETECTIONS]
        boxes = normalize_boxes([*result.detections, *weak_detections], size)
        candidate = Candidate(
            source=source,
            frame_index=frame.index,
            frame_name=frame.name,
            stamp_ns=frame.stamp_ns,
            time_sec=time_sec,
            size=size,
            signature=compute_signature(bgr, boxes[: len(result.detections)], boxes),
            weather=result.weather,
            reason_levels=measure_reasons(result, flicker_count),
            detections=result.detections,
            weak_detections=weak_detections,
            image_path=self.pool_directory / f"{self.counts['read']}.jpg",
        )
        dropped = self.pool.add_candidate(candidate)
        if candidate not in dropped:
            candidate.image_path.write_bytes(encode_jpeg(bgr, JPEG_QUALITY).tobytes())
            filler.add_candidate(candidate)
        for each in dropped:
            each.image_path.unlink(missing_ok=True)
