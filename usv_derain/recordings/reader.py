"""Open a path as a recording: an image, an image directory, a video or a bag."""

from collections.abc import Iterator
from pathlib import Path

from usv_derain.core.errors import ConfigurationError, FrameError, RecordingError
from usv_derain.core.frame_range import ALL_FRAMES, FrameRange
from usv_derain.messages.encodings import read_image
from usv_derain.recordings.bag_files import list_bag_files
from usv_derain.recordings.images import IMAGE_SUFFIXES, list_files
from usv_derain.recordings.recording import Frame, Recording

VIDEO_SUFFIXES = (
    ".mp4",
    ".mkv",
    ".mov",
    ".avi",
    ".m4v",
    ".webm",
    ".mpg",
    ".mpeg",
    ".ts",
    ".mts",
    ".wmv",
    ".flv",
    ".h264",
)


class ImageFiles(Recording):
    """One image, or a directory of images. The frames have stamps, and form a sequence, only if `fps` is set."""

    def __init__(self, path: Path, fps: float | None = None, frame_range: FrameRange = ALL_FRAMES) -> None:
        if frame_range.has_time_limits and not fps:
            raise ConfigurationError(
                f"{path}: --start and --end are times, so images need --fps; with --fps 1 they count images"
            )
        self.root = path if path.is_dir() else path.parent
        self.paths = list_files(path) if path.is_dir() else [path]
        if not self.paths:
            raise RecordingError(f"{path}: no images ({', '.join(IMAGE_SUFFIXES)}) and no bag in this directory")
        super().__init__(path, len(self.paths), fps, frame_range)

    def exclude_directory(self, directory: Path) -> None:
        """Leave out a command's earlier output, if that is inside this directory."""
        if directory.resolve().is_relative_to(self.path.resolve()):
            self.paths = [path for path in self.paths if not path.resolve().is_relative_to(directory.resolve())]
            self.frame_count = len(self.paths)

    def read_frames(self) -> Iterator[Frame]:
        limits, fps = self.frame_range, self.fps or 1
        in_range = [
            (index, path)
            for index, path in enumerate(self.paths)
            if not (limits.is_before_start(index / fps) or limits.is_after_end(index / fps))
        ]
        for index, path in in_range[:: limits.stride]:
            name = str(path.relative_to(self.root))
            stamp_ns = round(index * 1e9 / self.fps) if self.fps else None
            try:
                frame = Frame(index, name, stamp_ns, read_image(path))
            except FrameError as error:
                frame = Frame(index, name, stamp_ns, None, str(error))
            yield frame


def is_bag(path: Path) -> bool:
    return bool(list_bag_files(path))


def open_recording(
    path: Path,
    topic: str | None = None,
    fps: float | None = None,
    excluded_topic: str | None = None,
    frame_range: FrameRange = ALL_FRAMES,
) -> Recording:
    """`topic` is optional if a bag has only one camera topic besides `excluded_topic`, such as the target topic."""
    if not path.exists():
        raise RecordingError(f"{path}: no such file or directory")
    if fps is not None and not 0 < fps <= 1000:
        raise ConfigurationError(f"fps must be above 0 and at most 1000, not {fps}")
    if is_bag(path):
        from usv_derain.recordings.bag_camera import BagCamera

        return BagCamera(path, topic, excluded_topic, frame_range)
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageFiles(path, fps, frame_range)
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise RecordingError(f"{path}: unsupported file type; expected an image, a video or a bag")
    from usv_derain.recordings.videos import Video

    return Video(path, frame_range)
