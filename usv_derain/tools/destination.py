"""The outputs of `usv-derain process`, and their validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from usv_derain.core.errors import ConfigurationError
from usv_derain.recordings.bag_camera import BagCamera
from usv_derain.recordings.images import IMAGE_SUFFIXES
from usv_derain.recordings.reader import VIDEO_SUFFIXES, ImageFiles
from usv_derain.recordings.recording import Recording

WRITABLE_VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi")
WRITABLE_BAG_SUFFIXES = (".mcap", ".db3")


@dataclass(frozen=True)
class Destination:
    path: Path | None  # None if only detections are written
    detections_path: Path | None = None
    draw_boxes: bool = False
    namespace: str = ""

    def validate_for(self, recordings: Sequence[Recording]) -> None:
        recording = recordings[0]
        is_bag = isinstance(recording, BagCamera)
        for output_path in filter(None, (self.path, self.detections_path)):
            if is_bag and output_path.resolve().is_relative_to(recording.path.resolve()):
                raise ConfigurationError(f"{output_path}: is inside the input bag")
        if len(recordings) > 1 and (not is_bag or (self.path and self.path.suffix.lower() in VIDEO_SUFFIXES)):
            raise ConfigurationError("--topic: several cameras need a bag as the input and as the output")
        if len({getattr(each, "topic", "") for each in recordings}) < len(recordings):
            raise ConfigurationError("--topic: a topic is listed twice")
        if self.path is None:
            if self.draw_boxes:
                raise ConfigurationError("--draw needs an OUTPUT of images, a video or a bag")
            return
        path, suffix = self.path, self.path.suffix.lower()
        is_single_image = isinstance(recording, ImageFiles) and recording.path.is_file()
        if suffix in VIDEO_SUFFIXES and suffix not in WRITABLE_VIDEO_SUFFIXES:
            raise ConfigurationError(f"{path}: videos are written as {', '.join(WRITABLE_VIDEO_SUFFIXES)}")
        if suffix in IMAGE_SUFFIXES and not is_single_image:
            raise ConfigurationError(f"{path}: several frames need a directory or a video, not one image")
        if suffix == ".bag" or (suffix in WRITABLE_BAG_SUFFIXES and not is_bag):
            raise ConfigurationError(f"{path}: bag output needs bag input, and is a ROS 2 directory, .mcap or .db3")
        if is_single_image and suffix and suffix not in IMAGE_SUFFIXES + WRITABLE_VIDEO_SUFFIXES:
            raise ConfigurationError(f"{path}: images are written as {', '.join(IMAGE_SUFFIXES)}")
        if path.is_file() and suffix not in (*IMAGE_SUFFIXES, *WRITABLE_VIDEO_SUFFIXES, *WRITABLE_BAG_SUFFIXES):
            raise ConfigurationError(f"{path}: is a file, but the output is a directory")
