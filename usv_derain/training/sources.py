"""Training data: find and check the images, and split them into training and validation sets."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Generic, TypeVar

from usv_derain.core.errors import InputError, RecordingError
from usv_derain.core.frames import Size, get_size
from usv_derain.core.output_files import atomic_write
from usv_derain.messages.encodings import read_image
from usv_derain.recordings.images import list_files, write_image
from usv_derain.recordings.pairs import find_pairs

log = logging.getLogger(__name__)
T = TypeVar("T")
PathPair = tuple[Path, Path]  # a degraded image and its target

MAX_FRAMES_PER_RECORDING = 2000
MAX_VALIDATION_SCENES = 64


@dataclass(frozen=True)
class Sources:
    """The data flags of `usv-derain train`. Each field has the name of its flag."""

    clear: Sequence[Path] = ()
    pairs: Sequence[Path | PathPair] = ()  # directories, or single pairs
    streaks: Sequence[Path] = ()
    foggy: Sequence[Path] = ()
    data: Path | None = None
    images: Path | None = None
    topic: str | None = None
    restored: bool = False

    def list_paths(self) -> list[Path]:
        pairs = [path for item in self.pairs for path in ([item] if isinstance(item, Path) else item)]
        return [*self.clear, *pairs, *self.streaks, *self.foggy, *filter(None, [self.data, self.images])]


@dataclass(frozen=True)
class DatasetSplit(Generic[T]):
    training: list[T]
    validation: list[T]

    def select(self, validation: bool) -> list[T]:
        return self.validation if validation else self.training


def collect_images(input_paths: Sequence[Path], cache_directory: Path, topic: str | None = None) -> list[Path]:
    """List the readable images of directories. Extract evenly spaced frames of videos and bags to `cache_directory`."""
    from usv_derain.recordings.reader import ImageFiles, open_recording

    image_paths = []
    for input_index, input_path in enumerate(input_paths):
        recording = open_recording(input_path, topic)
        if isinstance(recording, ImageFiles):
            image_paths += recording.paths
            continue
        frame_directory = cache_directory / f"{input_index}-{input_path.name}"
        if not frame_directory.exists():
            stride = 1 + (recording.frame_count or 0) // MAX_FRAMES_PER_RECORDING
            with atomic_write(frame_directory) as temp_path:
                temp_path.mkdir()
                for frame in recording.read_frames():
                    if frame.bgr is None:
                        log.warning("skipped %s", frame.error)
                    elif frame.index % stride == 0:
                        write_image(temp_path / f"{frame.index}.png", frame.bgr)
        image_paths += list_files(frame_directory)
    return filter_readable(image_paths, is_readable_image, input_paths)


def collect_pairs(inputs: Sequence[Path | PathPair]) -> list[PathPair]:
    """List the readable pairs. Raise `RecordingError` if an image and its target differ in size."""

    def check_pair(pair: PathPair) -> bool:
        input_size, target_size = map(read_image_size, pair)
        if input_size and target_size and input_size != target_size:
            raise RecordingError(
                f"{pair[0]} is {input_size[1]}x{input_size[0]}, "
                f"but its target {pair[1]} is {target_size[1]}x{target_size[0]}"
            )
        return bool(input_size and target_size)

    pairs = [pair for item in inputs for pair in (find_pairs(item) if isinstance(item, Path) else [item])]
    # `previous/` holds the aligned previous frames of `input/`, which are not degraded images of their own.
    pairs = [pair for pair in pairs if pair[0].parent.name != "previous"]
    return filter_readable(pairs, check_pair, [pair[0].parent for pair in pairs[:1]])


def read_image_size(path: Path) -> Size | None:
    """Return the image's size. If it cannot be decoded, log a warning and return None."""
    try:
        return get_size(read_image(path))
    except InputError as error:
        log.warning("skipped %s", error)
        return None


def is_readable_image(path: Path) -> bool:
    return read_image_size(path) is not None


def filter_readable(items: Sequence[T], is_readable: Callable[[T], bool], input_paths: Sequence[Path]) -> list[T]:
    """Filter `items` in parallel. Raise `RecordingError`, naming `input_paths`, if they hold nothing readable."""
    with ThreadPoolExecutor() as pool:
        readable_items = list(compress(items, pool.map(is_readable, items)))
    if input_paths and not readable_items:
        raise RecordingError(f"no readable images in {', '.join(map(str, input_paths))}")
    return readable_items


def split_train_validation(items: Sequence[T], get_scene: Callable[[T], Path]) -> DatasetSplit[T]:
    """Hold out every twentieth scene for validation. A set too small to split is also its own validation set."""
    scenes = list(dict.fromkeys(map(get_scene, items)))
    validation_scenes = set(scenes[10 :: max(20, len(scenes) // MAX_VALIDATION_SCENES)])
    training = [item for item in items if get_scene(item) not in validation_scenes]
    validation = [item for item in items if get_scene(item) in validation_scenes]
    return DatasetSplit(training, validation or training)
