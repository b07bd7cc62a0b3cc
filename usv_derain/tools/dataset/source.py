"""One camera of one input, and its position on the timeline by which frames are split."""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import cached_property

from usv_derain.core.settings import Settings
from usv_derain.evaluation.dataset_manifest import ManifestEntry, Split
from usv_derain.evaluation.methods import build_pipeline
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.recordings.recording import Recording

# Assumed for images that have no stamps.
IMAGE_INTERVAL_SEC = 0.1
MAX_NAME_LENGTH = 40


@dataclass(eq=False)
class Source:
    recording: Recording
    settings: Settings
    # Videos and images have no absolute time, so each follows the previous one, as the files of a dashcam do.
    offset_sec: float = 0

    @property
    def topic(self) -> str | None:
        return getattr(self.recording, "topic", None)

    @cached_property
    def pipeline(self) -> Pipeline:
        return build_pipeline(self.settings)

    @cached_property
    def location(self) -> str:
        """The absolute path, as valid Unicode."""
        return os.fsencode(self.recording.path.resolve()).decode(errors="replace")

    @cached_property
    def source_id(self) -> str:
        """Includes the size, because a recorder may reuse a file name."""
        path = self.recording.path
        key = self.location, self.topic, self.recording.frame_count, path.stat().st_size * path.is_file()
        return hashlib.sha256(repr(key).encode()).hexdigest()[:8]

    def compute_time(self, frame_index: int, stamp_ns: int | None) -> float:
        elapsed_sec = frame_index * IMAGE_INTERVAL_SEC if stamp_ns is None else stamp_ns / 1e9
        return elapsed_sec if self.topic else self.offset_sec + elapsed_sec

    def find_entry_time(self, entry: ManifestEntry) -> float | None:
        """Return the time of an earlier run's frame, if it can be a neighbour of this source's frames."""
        is_comparable = entry.source == self.location or (entry.topic and self.topic)
        return self.compute_time(entry.frame_index, entry.stamp_ns) if is_comparable else None

    def format_image_name(self, frame_index: int, split: Split) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", self.recording.path.resolve().stem)[:MAX_NAME_LENGTH].strip("_")
        return f"{stem or 'frame'}-{self.source_id}-{split}-{frame_index:06}.jpg"
