"""The clean target image for each frame of one recording."""

from collections.abc import Callable
from pathlib import Path, PurePath

from usv_derain.core.errors import RecordingError
from usv_derain.core.frames import Bgr
from usv_derain.evaluation.frame_lookup import FileNumberLookup, compute_stamp_tolerance_ns
from usv_derain.messages.encodings import read_image
from usv_derain.recordings.bag_camera import BagCamera
from usv_derain.recordings.pairs import TargetIndex
from usv_derain.recordings.reader import ImageFiles
from usv_derain.recordings.recording import Frame, Recording

TargetLookup = Callable[[Frame], Bgr | None]


def open_targets(source: str, recording: Recording) -> TargetLookup:
    """`source` is an image, a directory of images, or a topic of the same bag."""
    if not Path(source).exists():
        if isinstance(recording, BagCamera):
            return _build_topic_lookup(BagCamera(recording.path, source), compute_stamp_tolerance_ns(recording))
        raise RecordingError(f"{source}: no such directory of targets")
    paths = ImageFiles(Path(source)).paths
    name_index = TargetIndex(paths)
    number_lookup = None
    if not isinstance(recording, ImageFiles):
        number_lookup = FileNumberLookup({str(path): path for path in paths}, recording, source)

    def find_target(frame: Frame) -> Bgr | None:
        if Path(source).is_file() and recording.frame_count == 1:
            return read_image(paths[0])
        path = number_lookup(frame) if number_lookup else name_index.find_target(PurePath(frame.name))
        return read_image(path) if path else None

    return find_target


def _build_topic_lookup(targets: Recording, tolerance_ns: int) -> TargetLookup:
    """The target topic is read in lockstep with the camera topic, so only one target is in memory at a time."""
    target_frames = targets.read_frames()
    next_target = next(target_frames, None)

    def find_target(frame: Frame) -> Bgr | None:
        nonlocal next_target
        stamp_ns = frame.stamp_ns or 0
        while next_target and (next_target.stamp_ns or 0) < stamp_ns - tolerance_ns:
            next_target = next(target_frames, None)
        if next_target is None or (next_target.stamp_ns or 0) > stamp_ns + tolerance_ns:
            return None
        target, next_target = next_target, next(target_frames, None)
        return target.bgr

    return find_target
